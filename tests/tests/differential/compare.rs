//! Compares what was seen, after undoing the differences that apply to every request.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use admission_gateway_tests::read;
use regex::Regex;
use serde_json::{Value, json};

use super::case::{Case, Facet};
use super::runner::{OUT_OF_TIME, Seen};

/// The entries of the manual that this file allows for everywhere.
const EVERYWHERE: [&str; 4] = ["uid", "denial-text", "failure-text", "audit-keys"];

pub fn is_in_the_manual(entry: &str) -> bool {
    static MANUAL: LazyLock<String> = LazyLock::new(|| read("docs/reference/differences.md"));
    MANUAL.contains(&format!("\n| `{entry}` |"))
}

/// Every way in which the case did not go as it says.
pub fn surprises(case: &Case, direct: &[Seen], imported: &[Seen]) -> Vec<String> {
    let difference = case.difference.as_ref();
    let entries = EVERYWHERE.into_iter().chain(difference.map(|d| d.entry));
    let unlisted = entries.filter(|entry| !is_in_the_manual(entry));
    let mut found: Vec<_> = unlisted
        .map(|entry| format!("the manual lacks `{entry}`"))
        .collect();
    if case.code.is_none() && direct.iter().all(|seen| seen.calls.is_empty()) {
        found.push("no webhook was ever called".into());
    }
    for ((request, direct), imported) in case.requests.iter().zip(direct).zip(imported) {
        let mut report = |what| found.push(format!("{} {}: {what}", request.method, request.path));
        for (way, seen, code) in [
            ("directly", direct, case.code),
            ("imported", imported, difference.map(|d| d.code)),
        ] {
            if code.is_some_and(|code| code != seen.response.status) {
                report(format!(
                    "{way}, expected {code:?} but got {}",
                    seen.response.body
                ));
            }
        }
        for facet in [Facet::Outcome, Facet::Warnings, Facet::Calls, Facet::Audit] {
            let (before, after) = (view(direct, facet), view(imported, facet));
            match (
                before == after,
                difference.is_some_and(|d| d.facets.contains(&facet)),
            ) {
                (true, true) => report(format!("{facet:?} no longer differs: {before}")),
                (false, false) => {
                    let change = json!(json_patch::diff(&before, &after)).to_string();
                    report(format!(
                        "{facet:?} differs by {change:.1500}\n  directly: {:.1500}",
                        before.to_string()
                    ));
                }
                _ => {}
            }
        }
    }
    let named = found
        .into_iter()
        .map(|what| format!("{}: {what}", case.name));
    named.collect()
}

fn view(seen: &Seen, facet: Facet) -> Value {
    match facet {
        Facet::Outcome => outcome(seen),
        // Validators answer in no fixed order.
        Facet::Warnings => json!(BTreeSet::from_iter(seen.response.warnings())),
        // On a busy machine the time may be up before any call.
        Facet::Calls if seen.response.body == OUT_OF_TIME => Value::Null,
        Facet::Calls => {
            let mut calls: Vec<_> = seen.calls.iter().collect();
            calls.sort_by_key(|call| call.path.starts_with("/v").then_some(&call.path));
            let order: Vec<_> = calls.iter().map(|call| &call.path).collect();
            let reviews = calls.iter().map(|call| {
                let mut review = call.json().clone();
                review["request"]["uid"].take();
                for key in ["object", "oldObject"] {
                    forget_what_varies(&mut review["request"][key]);
                }
                review
            });
            json!({"order": order, "reviews": reviews.collect::<Vec<_>>()})
        }
        Facet::Audit => {
            static KEY: LazyLock<Regex> =
                LazyLock::new(|| Regex::new(r"([mv]\d+\.case-\d+\.test)[./](.*)").unwrap());
            let annotations = seen.audit_annotations.as_object().into_iter().flatten();
            let own = annotations.filter_map(|(key, value)| {
                let (_, [hook, key]) = KEY.captures(key)?.extract();
                (!["mutated", "failed-open"].contains(&key))
                    .then(|| (format!("{hook} {key}"), value.clone()))
            });
            Value::Object(own.collect())
        }
    }
}

fn outcome(seen: &Seen) -> Value {
    static FORMS: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
        let gateway =
            r#"^admission webhook "[^"]+\.admission-gateway\.internal" denied the request: "#;
        [
            (
                format!(r"{gateway}(\S+): call failed: (?:[^;]|; [^mv])*$"),
                "call of $1 failed",
            ),
            (
                r#"(?s)^Internal error occurred: failed calling webhook "(\S+\.test)".*"#.into(),
                "call of $1 failed",
            ),
            (
                format!(r"{gateway}\S+: route \S+: condition .*"),
                "a condition failed",
            ),
            (
                r"(?s).* is forbidden: .*expression .* resulted in error.*".into(),
                "a condition failed",
            ),
            (format!(r"(?s){gateway}(\S+): (.*)"), "denied by $1: $2"),
            (
                r#"(?s)^admission webhook "(\S+)" (?:denied the request: )?(.*)"#.into(),
                "denied by $1: $2",
            ),
        ]
        .map(|(pattern, plain)| (Regex::new(&pattern).unwrap(), plain))
    });
    let mut body = seen.response.json();
    forget_what_varies(&mut body);
    let message = body["message"].as_str().unwrap_or_default().to_owned();
    if let Some((form, plain)) = FORMS.iter().find(|(form, _)| form.is_match(&message)) {
        body["message"] = form.replace(&message, *plain).into();
        if plain.ends_with("failed") {
            body["details"] = Value::Null;
        }
    }
    let retry_after = seen
        .response
        .headers
        .get("retry-after")
        .map(|value| value.to_str().unwrap());
    json!({"code": seen.response.status, "retryAfter": retry_after, "body": body})
}

/// What the API server makes up anew for each request.
fn forget_what_varies(value: &mut Value) {
    const VARYING: [&str; 6] = [
        "uid",
        "creationTimestamp",
        "deletionTimestamp",
        "time",
        "resourceVersion",
        "lastTransitionTime",
    ];
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                match member {
                    Value::String(text) if VARYING.contains(&key.as_str()) => text.clear(),
                    other => forget_what_varies(other),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(forget_what_varies),
        _ => {}
    }
}
