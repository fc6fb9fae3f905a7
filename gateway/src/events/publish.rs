//! Writes notices as Events.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::ownership::Owner;
use http::StatusCode;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use serde_json::{Value, json};

use super::api::{self, ApiError, Verb};
use super::flux::Forwarder;
use super::notice::{Notice, Reason, Source};
use super::owners::{self, Reference};
use super::queue::{Item, Queue};
use crate::cluster::Cluster;
use crate::logging::Throttle;
use crate::snapshot::Snapshots;
use crate::telemetry::metrics;

pub(super) const REPORTER: &str = "admission-gateway";
const QUEUE: &str = "events";
const MAX_QUEUED_BYTES: usize = 8 << 20;
const MAX_NOTE_BYTES: usize = 1024;
/// How far apart a backend and the probe may be when they speak of one write.
const ECHO: Duration = Duration::from_secs(10);

pub(super) struct Publisher {
    queue: Arc<Queue<Notice>>,
    /// Who said it first.
    heard: Cache<blake3::Hash, Source>,
    cluster: Arc<Cluster>,
    snapshots: Snapshots,
    forwarder: Arc<Forwarder>,
    instance: String,
}

impl Publisher {
    pub(super) fn start(
        cluster: Arc<Cluster>,
        snapshots: Snapshots,
        forwarder: Arc<Forwarder>,
    ) -> Arc<Self> {
        let heard = Cache::builder()
            .max_capacity(10_000)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(ECHO);
        let pod = std::env::var("HOSTNAME").ok();
        let pod = pod.filter(|name| (1..=128).contains(&name.len()));
        let publisher = Arc::new(Self {
            queue: Queue::new(QUEUE, MAX_QUEUED_BYTES, Duration::from_secs(1)),
            heard: heard.build(),
            cluster,
            snapshots,
            forwarder,
            instance: pod.unwrap_or_else(|| REPORTER.into()),
        });
        let worker = publisher.clone();
        (publisher.queue).serve(move |notice, count| worker.clone().deliver(notice, count));
        publisher
    }

    /// Whether it was taken. It counts against the pace of `payer`.
    pub(super) fn enqueue(&self, payer: &Owner, notice: Notice, source: Source) -> bool {
        let key = notice.key();
        if self.heard.get_with(key, || source) != source {
            return true;
        }
        let item = Item {
            key,
            bytes: notice.size(),
            steps: 1 + (notice.size() / MAX_NOTE_BYTES) as u32,
            work: notice,
        };
        self.queue.push(payer, item)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    async fn deliver(self: Arc<Self>, notice: Notice, count: u32) {
        static FAILURES: Throttle = Throttle::new();
        if !self.snapshots.borrow().config.events.enabled {
            return;
        }
        if let Err(error) = self.publish(&notice, count).await {
            metrics::delivered("event", false);
            metrics::dropped(QUEUE, "failed");
            if let Some(left_out) = FAILURES.admit() {
                let (owner, error) = (&notice.to.owner, error.to_string());
                tracing::warn!(%owner, error, left_out, "could not publish an Event");
            }
        }
    }

    async fn publish(&self, notice: &Notice, count: u32) -> Result<(), ApiError> {
        let Some(owner) = owners::confirm(&self.cluster, &notice.to, &notice.object).await? else {
            metrics::dropped(QUEUE, "no_owner");
            return Ok(());
        };
        self.forwarder.enqueue(&owner, notice);
        for (part, note) in notice.parts(MAX_NOTE_BYTES).iter().enumerate() {
            let name = event_name(&owner, notice, part);
            self.record(&owner, &name, notice.reason, note, count)
                .await?;
            metrics::delivered("event", true);
        }
        Ok(())
    }

    /// Creates the Event or extends its series. Another replica or its expiry may come between.
    async fn record(
        &self,
        owner: &Reference,
        name: &str,
        reason: Reason,
        note: &str,
        count: u32,
    ) -> Result<(), ApiError> {
        // The API server takes exactly six digits.
        let now = format!("{:.6}", jiff::Timestamp::now());
        let series = |before: u64| {
            let count = (before + u64::from(count)).min(i32::MAX as u64);
            (count > 1).then(|| json!({"count": count, "lastObservedTime": now}))
        };
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name},
            "regarding": owner,
            "type": "Warning",
            "reason": reason.as_str(),
            "action": "Admit",
            "note": note,
            "eventTime": now,
            "series": series(0),
            "reportingController": REPORTER,
            "reportingInstance": self.instance,
        });
        let path = |name| api::path("events.k8s.io/v1", &owner.namespace, "events", name);
        let raced = [StatusCode::CONFLICT, StatusCode::NOT_FOUND];
        let mut tries = 0;
        loop {
            tries += 1;
            let mut reply = api::send(&self.cluster, Verb::Create(&event), &path("")).await?;
            if reply.status == StatusCode::CONFLICT {
                reply = api::send(&self.cluster, Verb::Get, &path(name)).await?;
                if let Ok(stored) = reply.json::<Value>() {
                    let patch = json!({
                        "metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]},
                        "series": series(stored["series"]["count"].as_u64().unwrap_or(1)),
                    });
                    reply = api::send(&self.cluster, Verb::MergePatch(&patch), &path(name)).await?;
                }
            }
            if reply.status.is_success() {
                return Ok(());
            } else if tries == 4 || !raced.contains(&reply.status) {
                return Err(reply.refusal());
            }
        }
    }
}

/// The same on every replica and after a restart, which is what makes repeats one series.
fn event_name(owner: &Reference, notice: &Notice, part: usize) -> String {
    let digest = blake3::keyed_hash(notice.key().as_bytes(), owner.uid.as_bytes());
    let stem = &owner.name[..owner.name.floor_char_boundary(200)];
    let stem = stem.trim_end_matches(['.', '-']);
    format!("{stem}.{}{part:03}", &digest.to_hex()[..20])
}
