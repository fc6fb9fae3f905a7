//! `matchPolicy`, on resources that are served in several versions.

use serde_json::json;

use super::case::Facet::Calls;
use super::case::{Case, Hook, allowing, case, labelling, rule, survey};
use super::requests;

fn widgets(hook: Hook, versions: &str) -> Hook {
    hook.on(rule("example.com", versions, "*", "widgets/*"))
}

fn autoscalers(hook: Hook, versions: &str) -> Hook {
    hook.on(rule(
        "autoscaling",
        versions,
        "*",
        "horizontalpodautoscalers",
    ))
}

fn exact(hook: Hook) -> Hook {
    hook.with(json!({"matchPolicy": "Exact"}))
}

fn of(name: &str, hooks: impl Into<Vec<Hook>>) -> Case {
    survey(name, hooks, requests::versioned())
}

/// Sharing a registration, these need dedicated entries.
pub fn together() -> Vec<Case> {
    let sees = |expression| widgets(allowing(), "v1").when(&[expression]);
    vec![
        of(
            "validators of different versions",
            ["v1", "v2", "v1beta1", "v2,v1", "*", "v9"].map(|v| widgets(allowing(), v)),
        ),
        of(
            "exact validators",
            ["v1", "v2", "*"].map(|v| exact(widgets(allowing(), v))),
        ),
        of(
            "mutators of different versions",
            [
                widgets(labelling("a", "1"), "v1"),
                widgets(labelling("b", "2"), "*"),
                widgets(labelling("c", "3"), "v2"),
            ],
        ),
        of(
            "autoscalers of different versions",
            ["v1", "v2", "v2beta2", "*"].map(|v| autoscalers(allowing(), v)),
        ),
        of(
            "one version of any group",
            [
                allowing().on(rule("*", "v1", "*", "*/*")),
                allowing().on(rule("*", "v2", "*", "*")),
            ],
        ),
        of(
            "conditions after a conversion",
            [
                sees("request.resource.version == 'v2'"),
                sees("request.kind.version == 'v1'"),
                sees("request.requestKind.version == 'v2'"),
            ],
        ),
    ]
}

/// Each in a registration of its own, where a shared entry does the converting.
pub fn apart() -> Vec<Case> {
    vec![
        of(
            "one version for all",
            [
                widgets(labelling("a", "1"), "v2"),
                exact(widgets(labelling("b", "2"), "v2")),
                autoscalers(labelling("c", "3"), "v1"),
                widgets(allowing(), "v1"),
                widgets(allowing(), "v1").when(&["request.resource.version == 'v2'"]),
                exact(widgets(allowing(), "v1")),
                autoscalers(allowing(), "v1"),
            ],
        ),
        of(
            "an exact rule before a pinned one",
            [exact(widgets(allowing(), "v1")), widgets(allowing(), "v2")],
        ),
        case(
            "the same versions in another order",
            201,
            [preferring("v1", "v2"), preferring("v2", "v1")],
        )
        .sending(requests::create_widget("v1beta1"))
        .differs("versions", &[Calls], 201),
    ]
}

fn preferring(first: &str, second: &str) -> Hook {
    let rules = [first, second].map(|version| rule("example.com", version, "*", "widgets"));
    allowing().with(json!({"rules": rules}))
}
