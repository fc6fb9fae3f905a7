//! Flux repeats the same dry run on every reconcile. This lets one through now and then.

use std::collections::BTreeMap;
use std::time::Duration;

use admission_gateway_backends::Review;
use admission_gateway_backends::ownership::ObjectId;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Half an Event's life, so that a warning that still holds never lapses.
const QUIET: Duration = Duration::from_secs(30 * 60);
const MAX_REMEMBERED: u64 = 50_000;

/// An object and what its deployer wants it to be, less what changes by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Content(blake3::Hash);

impl Content {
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

pub(super) struct DryRuns(Cache<blake3::Hash, ()>);

impl DryRuns {
    pub(super) fn new() -> Self {
        let cache = Cache::builder()
            .max_capacity(MAX_REMEMBERED)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(QUIET);
        Self(cache.build())
    }

    /// Runs `act` unless it lately succeeded for this content and backend (`None` is the probe).
    /// A real write has no content here, and always acts.
    pub(super) fn once(
        &self,
        content: Option<Content>,
        backend: Option<&str>,
        act: impl FnOnce() -> bool,
    ) {
        let Some(Content(content)) = content else {
            act();
            return;
        };
        let key = blake3::keyed_hash(content.as_bytes(), backend.unwrap_or("").as_bytes());
        if self.0.entry(key).or_insert(()).is_fresh() && !act() {
            self.0.invalidate(&key);
        }
    }
}
