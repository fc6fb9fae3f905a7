//! Selectors and conditions that no request can satisfy, which turns a policy off without a sign.

use std::sync::LazyLock;

use admission_gateway_config::{Fault, LabelSelector, Operator};
use regex::Regex;

use super::ResolvedRoute;

/// A field whose letter case Kubernetes fixes, compared with a literal or a list of them.
static COMPARISON: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let fields = r"request\.(?:operation|subResource|resource\.resource|kind\.kind)|(?:object|oldObject)\.kind";
    Regex::new(&format!(
        r#"\b({fields})\s*(?:[=!]=\s*('[^']*'|"[^"]*")|in\s*\[([^\]]*)\])"#
    ))
    .ok()
});

pub(super) fn of(resolved: &ResolvedRoute<'_>) -> Vec<Fault> {
    let matcher = &resolved.route.matcher;
    let mut found = Vec::new();
    for (key, selector) in [
        ("match.namespaceSelector", &matcher.namespace_selector),
        ("match.objectSelector", &matcher.object_selector),
    ] {
        found.extend(contradicted_label(selector).map(|label| {
            let message = format!(
                "no value of the label {label:?} meets all its terms, so this matches nothing; for \
                 \"either\", list the values in one `In`, or match each apart"
            );
            resolved.hazard(key, message)
        }));
    }
    for (index, condition) in matcher.match_conditions.iter().enumerate() {
        let key = format!("match.matchConditions[{index}].expression");
        found.extend(miscased(&condition.expression).map(|message| resolved.hazard(&key, message)));
    }
    found
}

fn miscased(expression: &str) -> Option<String> {
    let mut comparisons = COMPARISON.as_ref()?.captures_iter(expression);
    comparisons.find_map(|found| {
        let (field, literals) = (&found[1], found.get(2).or(found.get(3))?.as_str());
        let mut texts = literals.split(['\'', '"']).skip(1).step_by(2);
        let (wrong, spelling) = if field == "request.operation" {
            let wrong =
                texts.find(|text| !["CREATE", "UPDATE", "DELETE", "CONNECT"].contains(text));
            (wrong?, "CREATE, UPDATE, DELETE or CONNECT")
        } else if field.ends_with("kind") {
            let wrong = texts.find(|text| text.starts_with(char::is_lowercase));
            (wrong?, "a Kind, such as Pod")
        } else {
            let wrong = texts.find(|text| text.contains(char::is_uppercase));
            (wrong?, "lower case, as in `rules`")
        };
        Some(format!("{field} is never {wrong:?}; write {spelling}"))
    })
}

/// Only a label that some term pins to listed values, or wants absent, can be contradicted.
pub(crate) fn contradicted_label(selector: &LabelSelector) -> Option<&str> {
    let terms = &selector.match_expressions;
    let possible = |key: &String, value: Option<&String>| {
        let wanted = selector.match_labels.get(key);
        let mut own_terms = terms.iter().filter(|term| term.key == *key);
        wanted.is_none_or(|wanted| value == Some(wanted))
            && own_terms.all(|term| term.admits(value))
    };
    let contradicted = terms.iter().find(|term| match term.operator {
        Operator::In => !term.values.iter().any(|v| possible(&term.key, Some(v))),
        Operator::DoesNotExist => !possible(&term.key, None),
        Operator::NotIn | Operator::Exists => {
            (selector.match_labels.get(&term.key)).is_some_and(|value| !term.admits(Some(value)))
        }
    });
    contradicted.map(|term| term.key.as_str())
}
