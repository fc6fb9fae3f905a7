//! Review results as SARIF 2.1.0, for code scanning. Each backend is a rule.

use std::collections::BTreeSet;
use std::path::Path;

use admission_gateway_config::{Action, Problem};
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::cli::output::inert;
use crate::record::{CallRecord, Outcome};
use crate::tools::review::Reviewed;

/// A failed call or an unreadable manifest is no finding, but makes the run unsuccessful.
pub(super) fn log(reviews: &[Reviewed], problems: &[Problem]) -> Value {
    let (mut rules, mut results, mut errors) = (BTreeSet::new(), Vec::new(), Vec::new());
    for reviewed in reviews {
        let entry = |level: &str, text: &str| {
            let text = format!("{}: {text}", reviewed.about);
            entry(level, &text, &reviewed.file, reviewed.line)
        };
        for call in &reviewed.calls {
            rules.insert(&call.backend);
            if call.cause.is_some() {
                let text = format!("the call to {} failed: {}", call.backend, call.message);
                errors.push(entry("error", &text));
            }
            for (level, text) in findings(call) {
                let mut result = entry(level, &text);
                result["ruleId"] = json!(call.backend);
                results.push(result);
            }
        }
    }
    for problem in problems {
        let line = problem.position.map_or(1, |position| position.line);
        errors.push(entry("error", &problem.message, &problem.file, line));
    }
    let rule = |id| json!({"id": id, "shortDescription": {"text": format!("The backend {id}")}});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "admission-gateway",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Value::from_iter(rules.into_iter().map(rule)),
            }},
            "invocations": [{
                "executionSuccessful": errors.is_empty(),
                "toolExecutionNotifications": errors,
            }],
            "results": results,
        }],
    })
}

/// The level and text of each finding of the call. Under `Warn` a denial is among the warnings.
fn findings(call: &CallRecord) -> impl Iterator<Item = (&str, String)> {
    let level = match call.effect {
        Outcome::Denied => Some("error"),
        Outcome::WouldDeny if call.action == Action::Audit => Some("note"),
        _ => None,
    };
    let denial = level.map(|level| (level, call.describe()));
    let warnings = call.warnings.iter();
    (denial.into_iter()).chain(warnings.map(|text| ("warning", text.to_string())))
}

fn entry(level: &str, text: &str, file: &str, line: u64) -> Value {
    // SARIF reads `{0}` as a placeholder and `[a](b)` as a link.
    let text = inert(text).replace('{', "{{").replace('}', "}}");
    let text = text
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]");
    json!({
        "level": level,
        "message": {"text": text},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri(Path::new(file))},
            "region": {"startLine": line},
        }}],
    })
}

/// Code scanning wants paths from the root of the repository, which is where CI runs commands.
fn uri(file: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = file.strip_prefix(here).or_else(|_| file.strip_prefix("./"));
    let path = relative.unwrap_or(file).to_string_lossy();
    let encoded: String = byte_serialize(path.as_bytes()).collect();
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    scheme.to_owned() + &encoded.replace('+', "%20").replace("%2F", "/")
}
