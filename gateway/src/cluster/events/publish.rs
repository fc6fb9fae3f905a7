//! Writes notices as Events.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::ownership::Owner;
use kube::Client;

use super::Pipeline;
use super::api::{self, ApiError};
use super::event::Event;
use super::notice::{Notice, REPORTER, Source};
use super::owners::{self, Reference};
use super::queue::Item;
use crate::observe::counters;
use crate::throttle::Throttle;

pub(super) const QUEUE: &str = "events";
pub(super) const MAX_QUEUED_BYTES: usize = 8 << 20;
const MAX_NOTE_BYTES: usize = 1024;
/// A backend and the probe may report the same warning about one write, up to this far apart.
pub(super) const DUPLICATE_WINDOW: Duration = Duration::from_secs(10);

impl Pipeline {
    /// Returns whether it was accepted. It counts against the rate limit of `quota_owner`.
    pub(super) fn enqueue_notice(
        &self,
        quota_owner: &Owner,
        notice: Notice,
        source: Source,
    ) -> bool {
        let key = notice.key();
        if self.first_source.get_with(key, || source) != source {
            return true;
        }
        let item = Item {
            key,
            bytes: notice.size(),
            tokens: 1 + (notice.size() / MAX_NOTE_BYTES) as u32,
            work: notice,
        };
        self.notices.push(quota_owner, item)
    }

    pub(super) async fn deliver_notice(self: Arc<Self>, notice: Notice, count: u32) {
        static FAILURES: Throttle = Throttle::new();
        if !self.snapshots.borrow().config.events.enabled {
            return;
        }
        if let Err(error) = self.publish(&notice, count).await {
            counters::delivered("event", false);
            counters::dropped(QUEUE, "failed");
            if let Some(left_out) = FAILURES.admit() {
                let (owner, error) = (&notice.to.owner, error.to_string());
                tracing::warn!(%owner, error, left_out, "could not publish an Event");
            }
        }
    }

    async fn publish(&self, notice: &Notice, count: u32) -> Result<(), ApiError> {
        let client = api::client(&self.cluster)?;
        let Some(owner) = owners::confirm(client, &notice.to, &notice.object).await? else {
            counters::dropped(QUEUE, "no_owner");
            return Ok(());
        };
        self.enqueue_notification(&owner, notice);
        write(client, &owner, notice, count).await
    }
}

/// Writes each part of the notice as an Event that stands for `count` occurrences.
pub(super) async fn write(
    client: &Client,
    owner: &Reference,
    notice: &Notice,
    count: u32,
) -> Result<(), ApiError> {
    let pod = std::env::var("HOSTNAME").ok();
    let pod = pod.filter(|name| (1..=128).contains(&name.len()));
    for (part, note) in notice.parts(MAX_NOTE_BYTES).iter().enumerate() {
        let name = event_name(owner, notice, part);
        let event = Event {
            owner,
            name: &name,
            reason: notice.reason,
            note,
            count,
            instance: pod.as_deref().unwrap_or(REPORTER),
        };
        event.write(client).await?;
        counters::delivered("event", true);
    }
    Ok(())
}

/// The same on every replica and after a restart, which is what makes repeats one series.
fn event_name(owner: &Reference, notice: &Notice, part: usize) -> String {
    let digest = blake3::keyed_hash(notice.key().as_bytes(), owner.uid.as_bytes());
    let stem = &owner.name[..owner.name.floor_char_boundary(200)];
    let stem = stem.trim_end_matches(['.', '-']);
    format!("{stem}.{}{part:03}", &digest.to_hex()[..20])
}
