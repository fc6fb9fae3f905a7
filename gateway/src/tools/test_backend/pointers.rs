//! Finds view pointers that match nothing. Under `only`, the backend would never see that field.

use std::sync::Arc;

use admission_gateway_backends::{Review, json};
use admission_gateway_config::{Pointer, did_you_mean};
use serde_json::Value;

use super::{Finding, Grade};

/// The requests to look pointers up in. Whatever an object can hold, an old object can too.
pub(super) fn targets(reviews: &[Arc<Review>]) -> Vec<Value> {
    let bodies = reviews.iter().flat_map(|review| json::parse(review.body()));
    let both_ways = |mut body: Value| {
        let request = body["request"].take();
        [serde_json::json!({"oldObject": request["object"]}), request]
    };
    bodies.flat_map(both_ways).collect()
}

/// A pointer that no request has gets a warning, or fails if it looks like a typo.
pub(super) fn check(pointer: &Pointer, requests: &[Value]) -> Option<Finding> {
    let mut reached: Vec<&Value> = requests.iter().collect();
    for step in &pointer.0 {
        let next = Vec::from_iter(reached.iter().flat_map(|value| children(value, step)));
        if next.is_empty() {
            let maps = reached.iter().filter_map(|value| value.as_object());
            let meant = did_you_mean(step, maps.flatten().map(|(key, _)| key.as_str()));
            let in_list = reached.iter().all(|v| v.is_array()) && step.parse::<usize>().is_err();
            let (grade, hint) = match meant {
                Some(meant) => (Grade::Fail, format!("did you mean {meant:?} for {step:?}?")),
                None if in_list => (Grade::Fail, format!("a list needs `*` before {step:?}")),
                None => (
                    Grade::Warn,
                    format!("name a file that has {step:?} to check it"),
                ),
            };
            let message = format!("{pointer} matches nothing in any sample; {hint}");
            return Some(Finding { grade, message });
        }
        reached = next;
    }
    None
}

fn children<'a>(value: &'a Value, step: &str) -> Vec<&'a Value> {
    match value {
        Value::Object(members) if step == "*" => members.values().collect(),
        Value::Array(items) if step == "*" => items.iter().collect(),
        Value::Array(items) => Vec::from_iter(step.parse().ok().and_then(|i: usize| items.get(i))),
        other => Vec::from_iter(other.get(step)),
    }
}
