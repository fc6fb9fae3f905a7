//! A decision in the queue, and how it becomes a line.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Labels, Review};
use bytes::Bytes;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::record::{self, About, CallRecord, Record, Redaction};
use crate::call::{Call, Phase};
use crate::decision::Decision;
use crate::registration::Selection;
use crate::routing::{NamespaceLabels, Subject};
use crate::secrets::Secrets;
use crate::snapshot::Snapshot;

/// The bodies are copies: the originals count as bytes in flight, so a stuck disk that held on to
/// them would get requests refused.
pub(super) struct Pending {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) size: usize,
    phase: Phase,
    selection: Selection,
    body: Bytes,
    mutated: Option<Bytes>,
    namespace_labels: Option<Arc<Labels>>,
    arrived: SystemTime,
    elapsed: Duration,
    calls: Vec<Call>,
    allowed: bool,
    patch: Option<Vec<u8>>,
}

impl Pending {
    pub(super) fn size_of(decision: &Decision) -> usize {
        let reviews = decision.mutated.iter().chain([&decision.review]);
        let verdicts = decision.calls.iter().flat_map(|call| &call.result);
        reviews.map(|review| review.body().len()).sum::<usize>()
            + verdicts.map(|verdict| verdict.size()).sum::<usize>()
            + decision.answer.patch.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn new(decision: &Decision, size: usize) -> Self {
        let copy = |review: &Arc<Review>| Bytes::copy_from_slice(review.body());
        Self {
            snapshot: decision.snapshot.clone(),
            size,
            phase: decision.phase,
            selection: decision.selection,
            body: copy(&decision.review),
            mutated: decision.mutated.as_ref().map(copy),
            namespace_labels: decision.namespace_labels.clone(),
            arrived: decision.arrived,
            elapsed: decision.elapsed,
            calls: decision.calls.clone(),
            allowed: decision.answer.denial.is_none(),
            patch: decision.answer.patch.clone(),
        }
    }

    pub(super) async fn into_line(self) -> anyhow::Result<Vec<u8>> {
        let review = Arc::new(Review::parse(self.body.clone())?);
        let mutated = self.mutated.clone().map(Review::parse).transpose()?;
        let mutated = mutated.map(Arc::new);
        let secrets = Secrets::of_both(&review, mutated.as_deref());
        let calls = self.calls.iter();
        let mut record = Record {
            version: record::VERSION,
            time: self.arrived.try_into()?,
            configuration: self.snapshot.hash.clone(),
            phase: self.phase,
            entry: self.entry(),
            about: About::new(&review),
            allowed: self.allowed,
            elapsed_ms: record::milliseconds(self.elapsed),
            calls: calls
                .map(|c| CallRecord::new(c, &review, &secrets))
                .collect(),
            patch: (self.patch.as_ref()).and_then(|p| record::redacted_patch(p, &review, &secrets)),
            elsewhere: Vec::new(),
            namespace_labels: None,
            redacted: Vec::new(),
            review: None,
        };
        let settings = &self.snapshot.config.decision_log;
        if settings.requests {
            record.elsewhere = self.elsewhere(mutated.as_ref().unwrap_or(&review)).await;
            record.namespace_labels = self.namespace_labels.as_deref().cloned();
            if let Ok((review, redacted)) = for_recording(&review) {
                (record.review, record.redacted) = (Some(review), redacted);
            }
        }
        let mut line = serde_json::to_vec(&record)?;
        if settings.requests && (record.review.is_none() || line.len() >= settings.max_bytes.0) {
            (record.review, record.redacted) = (None, vec![Redaction::Review]);
            line = serde_json::to_vec(&record)?;
        }
        line.push(b'\n');
        Ok(line)
    }

    fn entry(&self) -> Option<String> {
        let Selection::Entry(number) = self.selection else {
            return None;
        };
        let entries = &self.snapshot.plan.entries;
        let in_phase = entries.iter().filter(|entry| entry.phase == self.phase);
        (in_phase.count() > 1).then(|| entries[number].path.clone())
    }

    /// Their records may be in another replica's log. `replay` must not take them for uncalled.
    async fn elsewhere(&self, review: &Arc<Review>) -> Vec<String> {
        let Snapshot { router, plan, .. } = &*self.snapshot;
        if plan.entries.len() < 2 {
            return Vec::new();
        }
        let labels = self.namespace_labels.as_ref();
        let labels = labels.map_or(NamespaceLabels::Unknown, NamespaceLabels::Given);
        let deadline = Instant::now() + Duration::from_secs(1);
        let subject = Subject::new(review.clone(), labels, deadline);
        let mut names = Vec::new();
        for phase in [Phase::Mutate, Phase::Validate] {
            for one in router.reach(phase, &subject).await {
                if phase != self.phase || !plan.selects(self.selection, one.backend, one.action) {
                    names.push(self.snapshot.callers[one.backend].name.to_string());
                }
            }
        }
        names
    }
}

fn for_recording(review: &Review) -> anyhow::Result<(Box<RawValue>, Vec<Redaction>)> {
    let without_values = review.without_secret_values()?;
    let review = without_values.as_ref().unwrap_or(review);
    let without_extra = review.without_user_extra()?;
    let review = without_extra.as_ref().unwrap_or(review);
    let redacted = [
        without_values.as_ref().map(|_| Redaction::SecretValues),
        without_extra.as_ref().map(|_| Redaction::UserExtra),
    ];
    // In JSON a line break can only stand between values.
    let one_line = str::from_utf8(review.body())?.replace(['\n', '\r'], " ");
    let redacted = redacted.into_iter().flatten().collect();
    Ok((RawValue::from_string(one_line)?, redacted))
}
