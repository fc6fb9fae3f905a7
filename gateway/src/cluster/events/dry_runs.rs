//! Flux repeats the same dry run on every reconcile. Only one in each interval is reported.

use std::collections::BTreeMap;

use admission_gateway_backends::Review;
use admission_gateway_backends::ownership::ObjectId;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Pipeline;
use crate::record::CallRecord;

/// A hash of an object's identity and desired state, without its status and server-set metadata.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct DesiredState(blake3::Hash);

impl DesiredState {
    pub(super) fn of(review: &Review) -> Self {
        #[derive(Deserialize)]
        struct Chosen<'a> {
            #[serde(borrow)]
            labels: Option<&'a RawValue>,
            #[serde(borrow)]
            annotations: Option<&'a RawValue>,
        }
        let mut hasher = blake3::Hasher::new();
        let mut add = |text: &str| {
            hasher.update(text.as_bytes()).update(&[0]);
        };
        add(review.operation.as_str());
        add(&ObjectId::of(review).to_string());
        let object = review.object().unwrap_or_default();
        let members: BTreeMap<String, &RawValue> =
            serde_json::from_slice(&object).unwrap_or_default();
        for (key, value) in members.iter().filter(|(key, _)| *key != "status") {
            add(key);
            if key != "metadata" {
                add(value.get());
            } else if let Ok(chosen) = serde_json::from_str::<Chosen>(value.get()) {
                add(chosen.labels.map_or("", RawValue::get));
                add(chosen.annotations.map_or("", RawValue::get));
            }
        }
        Self(hasher.finalize())
    }
}

impl Pipeline {
    /// Runs `act` unless it lately succeeded for this content and call (`None` is the probe).
    /// A real write has no content here, and always acts.
    pub(super) fn once(
        &self,
        content: Option<DesiredState>,
        call: Option<&CallRecord>,
        act: impl FnOnce() -> bool,
    ) {
        let Some(DesiredState(content)) = content else {
            act();
            return;
        };
        // One backend may be asked about a workload, and about its Pod too. A warning may become a denial.
        let source = format!(
            "{:?}",
            call.map(|call| (&call.backend, call.template, call.effect))
        );
        let key = blake3::keyed_hash(content.as_bytes(), source.as_bytes());
        if self.dry_runs.entry(key).or_insert(()).is_fresh() && !act() {
            self.dry_runs.invalidate(&key);
        }
    }
}
