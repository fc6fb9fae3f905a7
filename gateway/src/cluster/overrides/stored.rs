//! The ConfigMap's format, which is public: a key for each backend, whose value is YAML.

use admission_gateway_config::{Action, Until, did_you_mean, yaml};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use crate::record::Override;
use crate::text::shortened;

const MAX_PROBLEMS: usize = 10;
const MAX_TEXT_CHARS: usize = 500;
/// The author stands in a comment, since replicas of the first release ignore an entry with any other key.
const AUTHOR: &str = "# by ";

/// The name of the ConfigMap, for the name of the gateway's Service.
pub(crate) fn config_map_name(gateway: &str) -> String {
    format!("{gateway}-overrides")
}

/// The value of one key.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub(crate) action: OverrideAction,
    pub(crate) until: Until,
    pub(crate) reason: String,
}

impl Entry {
    pub(super) fn written(&self, author: Option<&str>) -> serde_json::Result<String> {
        let line = author.map(|name| format!("\n{AUTHOR}{}", name.escape_debug()));
        Ok(serde_json::to_string(self)? + &line.unwrap_or_default())
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub(crate) enum OverrideAction {
    Warn,
    Audit,
    Off,
}

/// What the ConfigMap holds.
pub(crate) struct Stored {
    /// Those that have not ended.
    pub(crate) overrides: Vec<Override>,
    /// Why other entries are ignored, for the first few.
    pub(crate) problems: Vec<String>,
}

impl Stored {
    /// Without `backends`, any name is taken for a backend's.
    pub(crate) fn read(
        found: Option<ConfigMap>,
        backends: Option<&[&str]>,
        now: Timestamp,
    ) -> Self {
        let (mut overrides, mut problems) = (Vec::new(), Vec::new());
        let found = found.unwrap_or_default();
        // kubectl stores a file there if it is not UTF-8, as PowerShell's are not.
        let binary = (found.binary_data.into_iter().flatten()).map(|(key, bytes)| (key, bytes.0));
        let text = (found.data.into_iter().flatten()).map(|(key, text)| (key, text.into_bytes()));
        for (backend, content) in text.chain(binary) {
            let checked = parse(&backend, &content).and_then(|one| {
                let backends = backends.filter(|_| now < one.until);
                backends.map_or(Ok(()), |known| require_known(&backend, known))?;
                Ok(one)
            });
            match checked {
                Ok(one) => overrides.extend((now < one.until).then_some(one)),
                Err(cause) => problems.push(shortened(
                    &format!("the override of {backend} is ignored: {cause}"),
                    MAX_TEXT_CHARS,
                )),
            }
        }
        problems.truncate(MAX_PROBLEMS);
        Self {
            overrides,
            problems,
        }
    }
}

pub(crate) fn require_known(backend: &str, known: &[&str]) -> Result<(), String> {
    if known.contains(&backend) {
        return Ok(());
    }
    let hint = did_you_mean(backend, known.iter().copied());
    let hint = hint.map_or(String::new(), |name| format!("; did you mean `{name}`?"));
    Err(format!("the gateway has no backend {backend:?}{hint}"))
}

fn parse(backend: &str, content: &[u8]) -> Result<Override, String> {
    let documents = yaml::documents(backend, content).map_err(|error| error.to_string())?;
    let [document] = &documents[..] else {
        return Err("it must be one map with `action`, `until` and `reason`".into());
    };
    let (entry, problems) = document.decode::<Entry>(backend);
    let Some(entry) = entry.filter(|_| problems.is_empty()) else {
        let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
        return Err(problems.join("; "));
    };
    let mut lines = str::from_utf8(content).unwrap_or_default().lines();
    Ok(Override {
        by: lines.find_map(|line| Some(shortened(line.strip_prefix(AUTHOR)?, MAX_TEXT_CHARS))),
        backend: backend.into(),
        action: match entry.action {
            OverrideAction::Warn => Some(Action::Warn),
            OverrideAction::Audit => Some(Action::Audit),
            OverrideAction::Off => None,
        },
        until: entry.until.end(),
        reason: shortened(&entry.reason, MAX_TEXT_CHARS),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(config_map: Value) -> Stored {
        let found = Some(serde_json::from_value(config_map).unwrap());
        let now = "2027-01-24T12:00:00Z".parse().unwrap();
        Stored::read(found, Some(&["images", "limits", "nonroot"]), now)
    }

    #[test]
    fn the_first_format_is_still_read() {
        let frozen = include_str!("../../../../tests/fixtures/compat/overrides-v1.json");
        let stored = read(serde_json::from_str(frozen).unwrap());
        assert_eq!(stored.problems, [""; 0]);
        let described = stored.overrides.iter().map(|one| {
            let action = one.action_name();
            format!("{} {action} {} {}", one.backend, one.until, one.reason)
        });
        assert_eq!(
            described.collect::<Vec<_>>(),
            [
                "images Off 2027-01-25T00:00:00Z 412",
                "limits Audit 2027-01-24T18:00:00Z INC-7",
                "nonroot Warn 2027-01-24T17:00:00Z saved as UTF-16",
            ]
        );
    }

    #[test]
    fn a_malformed_entry_is_named_and_costs_only_itself() {
        let good = "{action: Warn, until: 2027-01-24, reason: r}";
        for (key, value, cause) in [
            ("images", "{action: Off, reason: r}", "until"),
            (
                "images",
                "{action: Off, until: , reason: r}",
                "neither a day",
            ),
            (
                "images",
                "{action: Off, until: 2h, reason: r}",
                "neither a day",
            ),
            ("images", &good.replace("Warn", "Deny"), "Deny"),
            ("images", &good.replace("until", "untill"), "`until`"),
            ("images", "Off", "images:1:1"),
            ("images", "", "one map"),
            ("image", good, "did you mean `images`?"),
        ] {
            let stored = read(json!({"data": {key: value, "limits": good}}));
            assert_eq!(stored.overrides.len(), 1, "{value}");
            assert!(stored.problems[0].contains(cause), "{:?}", stored.problems);
        }
    }

    #[test]
    fn one_that_has_ended_is_no_problem_even_if_its_backend_is_gone() {
        let ended = "{action: Off, until: 2027-01-24T12:00:00Z, reason: r}";
        let stored = read(json!({"data": {"limits": ended, "removed": ended}}));
        assert!(stored.overrides.is_empty() && stored.problems.is_empty());
    }
}
