//! Policies with their bindings: those of `cases.yaml`, and seeded random ones that vary the matching.

use admission_gateway_tests::merged;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::differential::random::pick;

/// It takes only objects whose label `case` is its name.
pub struct Case {
    pub name: String,
    pub manifests: [Value; 2],
}

pub fn all(seed: u64) -> Vec<Case> {
    let written: Vec<Value> = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
    let mut variants = Vec::new();
    for case in written {
        variants.push((case.clone(), json!(["Deny"]), "Fail"));
        variants.push((case.clone(), json!(["Deny", "Audit"]), "Ignore"));
        if case["enforcedOnly"] != true {
            variants.push((case, json!(["Audit", "Warn"]), "Fail"));
        }
    }
    variants.push((json!({}), json!(["Audit"]), "Fail"));
    let random = &mut Rng::with_seed(seed);
    for _ in 0..60 {
        let case = json!({"policy": {"matchConstraints": resources(random, 1)}, "binding": {"matchResources": resources(random, 0)}});
        variants.push((case, json!(["Deny"]), "Fail"));
    }
    let numbered = variants.into_iter().enumerate();
    numbered
        .map(|(number, (case, actions, policy))| {
            Case::new(&format!("case-{number}"), &case, actions, policy)
        })
        .collect()
}

impl Case {
    pub fn new(name: &str, written: &Value, actions: Value, failure_policy: &str) -> Self {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"case": name}}},
            "validations": [{"expression": "false"}],
            "failurePolicy": failure_policy,
        });
        let binding = json!({"policyName": format!("{name}-policy"), "validationActions": actions});
        let manifest = |kind, name: &str, spec, key| {
            let spec = merged(spec, written.get(key).cloned().unwrap_or(json!({})));
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        };
        Self {
            name: name.into(),
            manifests: [
                manifest(
                    "ValidatingAdmissionPolicy",
                    &format!("{name}-policy"),
                    policy,
                    "policy",
                ),
                manifest("ValidatingAdmissionPolicyBinding", name, binding, "binding"),
            ],
        }
    }
}

fn resources(random: &mut Rng, least_rules: usize) -> Value {
    let mut rules =
        |least, most| Vec::from_iter((0..random.usize(least..=most)).map(|_| rule(random)));
    let mut resources =
        json!({"resourceRules": rules(least_rules, 3), "excludeResourceRules": rules(0, 1)});
    for (selector, key, values) in [
        ("namespaceSelector", "env", ["prod", "dev"]),
        ("objectSelector", "tier", ["web", "db"]),
    ] {
        let value = pick(random, &values);
        resources[selector] = match random.u8(..12) {
            0 => json!({"matchLabels": {key: value}}),
            1 => {
                json!({"matchExpressions": [{"key": key, "operator": pick(random, &["In", "NotIn"]), "values": [value]}]})
            }
            2 => {
                json!({"matchExpressions": [{"key": key, "operator": pick(random, &["Exists", "DoesNotExist"])}]})
            }
            _ => json!({}),
        };
    }
    resources
}

fn rule(random: &mut Rng) -> Value {
    let lists: [&[&[&str]]; 4] = [
        &[&["*"], &["*"], &[""], &["", "rbac.authorization.k8s.io"]],
        &[
            &["*"],
            &["*"],
            &["CREATE"],
            &["CREATE", "DELETE"],
            &["UPDATE", "DELETE"],
        ],
        &[
            &["*"],
            &["*/*"],
            &["*/status"],
            &["pods/*", "clusterroles"],
            &["configmaps"],
            &["configmaps", "namespaces", "pods"],
        ],
        &[&[], &[], &[], &[], &["a"], &["a", "b"]],
    ];
    let [groups, operations, resources, names] = lists.map(|choices| pick(random, choices));
    let scope = pick(random, &["*", "*", "*", "Namespaced", "Cluster"]);
    json!({"apiGroups": groups, "apiVersions": ["*"], "operations": operations, "resources": resources, "resourceNames": names, "scope": scope})
}
