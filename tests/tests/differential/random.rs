//! Seeded random rules and selectors.

use fastrand::Rng;
use serde_json::{Value, json};

use super::case::{Case, Hook, allowing, labelling, rule, survey};
use super::matching::everything;
use super::requests;

pub fn cases(seed: u64) -> Vec<Case> {
    let random = &mut Rng::with_seed(seed);
    // In a small registration the entries are narrow, and in a large one they take everything.
    let sizes = [40, 40, 2, 2, 3, 3, 4, 4].into_iter().enumerate();
    let cases = sizes.map(|(round, size)| {
        let shared = (size < 10).then(|| selectors(random));
        let mut hooks: Vec<_> = (0..size).map(|_| hook(random, shared.as_ref())).collect();
        // One that is sure to be called, in a fail-open entry so that it does not widen the others'.
        hooks.push(allowing().on(everything()).ignoring_failure());
        let specs: Vec<_> = hooks
            .iter()
            .map(|hook| &hook.spec)
            .filter(|_| size < 10)
            .collect();
        survey(
            format!("seed {seed}, round {round} {}", json!(specs)),
            hooks,
            requests::assorted(),
        )
    });
    cases.collect()
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn hook(random: &mut Rng, shared: Option<&Value>) -> Hook {
    let hook = match random.u8(..8) {
        0 => labelling("app", "db"),
        1 => labelling("tier", "gold"),
        _ => allowing(),
    };
    let rules: Vec<_> = (0..random.usize(1..=3)).map(|_| any_rule(random)).collect();
    let selectors = shared
        .filter(|_| random.u8(..4) > 0)
        .cloned()
        .unwrap_or_else(|| selectors(random));
    hook.with(selectors).with(json!({
        "rules": rules,
        "matchPolicy": pick(random, &["Exact", "Equivalent", "Equivalent"]),
        "failurePolicy": pick(random, &["Fail", "Fail", "Ignore"]),
    }))
}

fn any_rule(random: &mut Rng) -> Value {
    let mut rule = rule(
        pick(
            random,
            &[
                "*",
                "*",
                "",
                "",
                ",apps",
                "example.com",
                "example.com,autoscaling",
                "core,apps",
            ],
        ),
        pick(random, &["*", "*", "v1", "v1", "v2", "v1beta1", "v2,v1"]),
        pick(
            random,
            &[
                "*",
                "*",
                "CREATE",
                "UPDATE",
                "CREATE,UPDATE",
                "DELETE,CONNECT",
            ],
        ),
        pick(
            random,
            &[
                "*",
                "*",
                "*/*",
                "*/*",
                "pods/*,configmaps",
                "*/scale,*/status",
                "*,pods/exec",
                "widgets",
                "widgets/status,gadgets",
                "namespaces,nodes/*",
                "horizontalpodautoscalers,deployments,Pod",
            ],
        ),
    );
    rule["scope"] = pick(random, &["*", "*", "*", "Cluster", "Namespaced"]).into();
    rule
}

fn selectors(random: &mut Rng) -> Value {
    json!({
        "namespaceSelector": selector(random, &[("env", "prod"), ("env", "dev"), ("tier", "gold"), ("kubernetes.io/metadata.name", "bare")]),
        "objectSelector": selector(random, &[("app", "web"), ("app", "db"), ("tier", "gold"), ("env", "prod")]),
    })
}

fn selector(random: &mut Rng, labels: &[(&str, &str)]) -> Value {
    let (mut equal, mut terms) = (json!({}), Vec::new());
    for _ in 0..pick(random, &[0, 0, 1, 1, 2]) {
        let (key, value) = pick(random, labels);
        match pick(
            random,
            &["=", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"],
        ) {
            "=" => equal[key] = value.into(),
            operator @ ("In" | "NotIn") => {
                terms.push(json!({"key": key, "operator": operator, "values": [value, pick(random, labels).1]}));
            }
            operator => terms.push(json!({"key": key, "operator": operator})),
        }
    }
    json!({"matchLabels": equal, "matchExpressions": terms})
}
