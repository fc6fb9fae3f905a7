//! Several mutators: their order, what each sees, and the second pass.

use admission_gateway_tests::Reply;
use serde_json::json;

use super::case::Facet::{Calls, Outcome};
use super::case::{Case, Hook, allowing, case, labelling, mutator, patching, rule};
use super::requests;

/// Changes the object on every call, so the result spells out the order of calls.
fn appending(letter: char) -> Hook {
    mutator(move |call| {
        let so_far = call.object()["data"]["a"].as_str().unwrap();
        Reply::allow()
            .patch(json!([{"op": "add", "path": "/data/a", "value": format!("{so_far}{letter}")}]))
    })
}

fn idle() -> Hook {
    mutator(|_| Reply::allow())
}

fn selecting(hook: Hook, app: &str) -> Hook {
    hook.with(json!({"objectSelector": {"matchLabels": {"app": app}}}))
}

fn adding_a_container() -> Hook {
    patching(
        json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "side", "image": "side:1"}}]),
    )
}

fn relying_on_defaults() -> Hook {
    patching(
        json!([{"op": "add", "path": "/spec/containers/1/resources/limits", "value": {"cpu": "1"}}]),
    )
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    // Each of three mutators is idle or changes the object, and is called once or if needed.
    for pattern in 0..64 {
        let hooks = [0, 1, 2].map(|index| {
            let bits = pattern >> (2 * index);
            let hook = if bits & 1 == 0 {
                idle()
            } else {
                appending(['x', 'y', 'z'][index])
            };
            if bits & 2 == 0 {
                hook
            } else {
                hook.reinvoked()
            }
        });
        cases.push(case(format!("the chain {pattern:06b}"), 201, hooks));
    }
    let deny = || mutator(|_| Reply::deny("no"));
    let broken = || mutator(|_| Reply::raw(500, ""));
    let relabel = || labelling("app", "db");
    let denies_a_change = mutator(|call| match call.object()["data"]["a"].as_str() {
        Some("1") => Reply::allow().warn("first"),
        _ => Reply::deny("changed").warn("second"),
    });
    let on_namespaces = |hook: Hook| hook.on(rule("", "v1", "CREATE", "namespaces"));
    let on_widgets = |hook: Hook| hook.on(rule("example.com", "v1", "CREATE", "widgets"));
    let in_prod = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let new_namespace =
        requests::create("/api/v1/namespaces", json!({"metadata": {"name": "new"}}));
    cases.extend([
        case(
            "a denial ends the chain",
            400,
            [appending('x'), deny(), appending('y'), allowing()],
        ),
        case(
            "a failure ends the chain",
            500,
            [appending('x'), broken(), appending('y')],
        ),
        case(
            "an ignored failure does not",
            201,
            [broken().ignoring_failure().reinvoked(), appending('y')],
        ),
        case(
            "a denial in the second pass",
            400,
            [denies_a_change.reinvoked(), appending('x')],
        ),
        case(
            "a patch without effect on a custom resource",
            201,
            [idle().reinvoked(), labelling("app", "web")].map(on_widgets),
        )
        .sending(requests::create_widget("v1")),
        case(
            "a patch without effect on a built-in kind",
            201,
            [idle().reinvoked(), labelling("app", "web")],
        )
        .differs("idle-patch", &[Calls], 201),
        case(
            "a new label selects",
            201,
            [
                relabel(),
                selecting(appending('x'), "db"),
                selecting(allowing(), "db"),
            ],
        ),
        case(
            "a lost label deselects",
            201,
            [relabel(), selecting(appending('x'), "web")],
        ),
        case(
            "nobody joins in the second pass",
            201,
            [selecting(appending('x'), "db").reinvoked(), relabel()],
        ),
        case(
            "nobody deselected has a second pass",
            201,
            [selecting(appending('x'), "web").reinvoked(), relabel()],
        ),
        case(
            "a condition sees the object so far",
            201,
            [
                appending('x'),
                appending('y').when(&["object.data.a == '1x'"]),
            ],
        ),
        case(
            "a Namespace is selected by its labels so far",
            201,
            [
                labelling("env", "prod"),
                labelling("seen", "yes").with(in_prod),
            ]
            .map(on_namespaces),
        )
        .sending(new_namespace),
        case(
            "a later mutator sees no defaults",
            201,
            [adding_a_container(), idle()],
        )
        .sending(requests::create_pod())
        .differs("defaulting", &[Calls], 201),
        case(
            "a later patch needs a default",
            201,
            [adding_a_container(), relying_on_defaults()],
        )
        .sending(requests::create_pod())
        .differs("defaulting", &[Outcome, Calls], 500),
    ]);
    cases
}

/// A condition that only the API server can evaluate gives its webhook an entry of its own.
pub fn with_dedicated_entries() -> Vec<Case> {
    let authorized =
        |hook: Hook| hook.when(&["authorizer.requestResource.check('create').allowed()"]);
    let stranger = "authorizer.serviceAccount('dev', 'nobody').group('').resource('pods').check('create').allowed()";
    vec![
        case(
            "a dedicated mutator keeps its place",
            201,
            [appending('x'), authorized(appending('y')), appending('z')],
        ),
        case(
            "a dedicated mutator brings a second pass",
            201,
            [
                appending('x').reinvoked(),
                idle(),
                authorized(appending('y')),
            ],
        ),
        case(
            "a dedicated mutator has a second pass",
            201,
            [authorized(appending('x')).reinvoked(), appending('y')],
        ),
        case(
            "a dedicated mutator sees defaults",
            201,
            [adding_a_container(), authorized(relying_on_defaults())],
        )
        .sending(requests::create_pod()),
        case(
            "the authorizer says yes",
            201,
            [
                authorized(allowing()),
                authorized(allowing()).ignoring_failure(),
            ],
        ),
        case(
            "the authorizer says no",
            201,
            [deny_all().when(&[stranger])],
        ),
        case(
            "the format library",
            400,
            [deny_all()
                .when(&["!format.dns1123Label().validate(object.metadata.name).hasValue()"])],
        ),
    ]
}

fn deny_all() -> Hook {
    super::case::validator(|_| Reply::deny("no"))
}
