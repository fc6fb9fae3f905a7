//! Review results as SARIF 2.1.0, for code scanning. Each backend is a rule.

use std::collections::BTreeSet;
use std::path::Path;

use admission_gateway_config::{Action, Config, Problem};
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::cli::output::inert;
use crate::record::{CallRecord, Outcome};
use crate::tools::review::Reviewed;

/// The rule of what could not be reviewed. No backend can have this name.
const UNREVIEWED: &str = "admission-gateway/unreviewed";

/// Code scanning shows nothing of a run that is unsuccessful. So what could not be reviewed is a result too.
pub(super) fn log(
    config: &Config,
    reviews: &[Reviewed],
    problems: &[Problem],
    skipped: &[String],
) -> Value {
    let (mut rules, mut results) = (BTreeSet::new(), Vec::new());
    for reviewed in reviews {
        for call in &reviewed.calls {
            rules.insert(&*call.backend);
            for (level, text) in findings(call) {
                let text = format!("{}: {text}", reviewed.about);
                results.push(result(
                    &call.backend,
                    level,
                    &text,
                    &reviewed.file,
                    reviewed.line,
                    reviewed.columns,
                ));
            }
        }
    }
    for problem in problems {
        let (line, column) = problem.position.map_or((1, 1), |at| (at.line, at.column));
        rules.insert(UNREVIEWED);
        results.push(result(
            UNREVIEWED,
            "error",
            &problem.message,
            &problem.file,
            line,
            [column, column + 1],
        ));
    }
    let skipped = skipped.iter().map(|name| json!({"level": "warning", "message": {"text": format!("The backend {name} was skipped.")}}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "admission-gateway",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Value::from_iter(rules.into_iter().map(|id| rule(config, id))),
            }},
            "invocations": [{
                "executionSuccessful": true,
                "toolConfigurationNotifications": Value::from_iter(skipped),
            }],
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    })
}

fn rule(config: &Config, id: &str) -> Value {
    let texts = match config.backends.iter().find(|backend| backend.name == id) {
        None => [
            "A manifest could not be reviewed",
            "It is invalid, or its result rests on something that the review was not given.",
            "The message says what to mend or to supply.",
        ]
        .map(String::from),
        Some(backend) => {
            let routes = || {
                config
                    .routes
                    .iter()
                    .filter(|route| route.backends.contains(&backend.name))
            };
            let description = backend
                .description
                .as_ref()
                .or(routes().find_map(|route| route.description.as_ref()));
            let owner = backend.owner_on(routes()).unwrap_or("the cluster's admin");
            let title = format!("The admission policy {id}");
            let help = format!(
                "Change the manifest as the message says, or ask {owner} for an exception."
            );
            [title.clone(), description.cloned().unwrap_or(title), help]
        }
    };
    let [short, full, help] = texts.map(|text| message(text.trim()));
    json!({"id": id, "shortDescription": short, "fullDescription": full, "help": help})
}

/// The level and text of each finding of the call. Under `Warn` a denial is among the warnings.
fn findings(call: &CallRecord) -> impl Iterator<Item = (&str, String)> {
    let failure = || format!("the call to {} failed: {}", call.backend, call.message);
    let denial = match call.effect {
        Outcome::FailedClosed => Some(("error", failure())),
        _ if call.cause.is_some() => Some(("warning", failure())),
        Outcome::Denied => Some(("error", call.describe())),
        Outcome::WouldDeny if call.action == Action::Audit => Some(("note", call.describe())),
        _ => None,
    };
    let warnings = call.warnings.iter();
    (denial.into_iter()).chain(warnings.map(|text| ("warning", text.to_string())))
}

fn result(
    rule: &str,
    level: &str,
    text: &str,
    file: &str,
    line: u64,
    [start, end]: [u64; 2],
) -> Value {
    json!({
        "ruleId": rule,
        "level": level,
        "message": message(text),
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri(Path::new(file))},
            "region": {"startLine": line, "startColumn": start, "endLine": line, "endColumn": end},
        }}],
    })
}

fn message(text: &str) -> Value {
    // SARIF reads `{0}` as a placeholder and `[a](b)` as a link.
    let text = inert(text).replace('{', "{{").replace('}', "}}");
    json!({"text": text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]")})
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
