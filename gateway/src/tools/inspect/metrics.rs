//! What one API server has counted of its admission, since it started.

use std::collections::HashMap;

use serde::Serialize;

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Calls {
    pub(crate) count: u64,
    /// Of all of them together.
    pub(crate) seconds: f64,
    pub(crate) rejections: u64,
    /// Those that failed open too.
    pub(crate) failures: u64,
    pub(crate) failed_open: u64,
}

/// By the webhook's `type`, which is empty for a policy, and its name.
pub(super) struct Metrics(HashMap<(String, String), Calls>);

impl Metrics {
    pub(super) fn parse(page: &str) -> Self {
        let mut all = Self(HashMap::new());
        for line in page.lines() {
            all.add(line);
        }
        all
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let starts = [
            "apiserver_admission_webhook_",
            "apiserver_validating_admission_policy_",
        ];
        let (metric, rest) = starts
            .iter()
            .find_map(|start| line.strip_prefix(start))?
            .split_once('{')?;
        let (labels, value) = rest.rsplit_once("} ")?;
        // No value of these labels can hold a comma or a quote.
        let label = |key: &str| {
            labels.split(',').find_map(|pair| {
                pair.strip_prefix(key)?
                    .strip_prefix("=\"")?
                    .strip_suffix('"')
            })
        };
        let (name, value) = (
            label("name").or(label("policy"))?,
            value.parse::<f64>().ok()?,
        );
        let calls = self
            .0
            .entry((label("type").unwrap_or_default().into(), name.into()))
            .or_default();
        let count = value as u64;
        match (metric, label("error_type") == Some("no_error")) {
            ("admission_duration_seconds_count" | "check_duration_seconds_count", _) => {
                calls.count += count
            }
            ("admission_duration_seconds_sum" | "check_duration_seconds_sum", _) => {
                calls.seconds += value
            }
            ("rejection_count", true) => calls.rejections += count,
            ("check_total", true) if label("enforcement_action") == Some("deny") => {
                calls.rejections += count
            }
            ("rejection_count" | "check_total", false) => calls.failures += count,
            ("fail_open_count", _) => {
                calls.failures += count;
                calls.failed_open += count;
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn of(&self, phase: &str, name: &str) -> Calls {
        self.0
            .get(&(phase.into(), name.into()))
            .copied()
            .unwrap_or_default()
    }
}
