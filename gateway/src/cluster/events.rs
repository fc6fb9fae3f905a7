//! Warnings as Events on the owner of an object.
//!
//! A decision becomes notices and perhaps a probe, whose warnings become notices too. A notice
//! becomes Events and perhaps a notification. Each step has its own queue, so none holds up another.

mod api;
mod controllers;
mod dry_runs;
mod event;
mod flux;
mod notice;
mod owners;
mod probe;
mod publish;
mod queue;
mod stored;
mod trust;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admission_gateway_backends::ownership::{ObjectId, Takeover};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use serde_json::Value;
use tokio::sync::Semaphore;

use self::controllers::{BURST_WINDOW, Report};
use self::dry_runs::DesiredState;
use self::notice::{Notice, Source};
use self::probe::Probe;
use self::queue::Queue;
pub(crate) use self::stored::tell_owner;
use self::trust::Claim;
use crate::background;
use crate::cluster::Cluster;
use crate::engine::decision::{Decision, Origin};
use crate::engine::routing::probe::is_probed;
use crate::engine::snapshot::Snapshots;
use crate::engine::workloads;
use crate::record::{CallRecord, Record};

/// Half the time for which Events are kept, so that a warning that still holds never disappears.
const REPORT_INTERVAL: Duration = Duration::from_secs(30 * 60);
const MAX_REMEMBERED: u64 = 50_000;

pub(crate) struct Events(Arc<Pipeline>);

/// The queues, and what their workers share. Each step adds its methods in its own module.
struct Pipeline {
    cluster: Arc<Cluster>,
    snapshots: Snapshots,
    reports: Arc<Queue<Report>>,
    probes: Arc<Queue<Probe>>,
    notices: Arc<Queue<Notice>>,
    notifications: Arc<Queue<Value>>,
    /// The keys of the dry runs that were lately acted on.
    dry_runs: Cache<blake3::Hash, ()>,
    /// The keys of the reports that were just queued, and of those that need no other look.
    tried: Cache<blake3::Hash, ()>,
    settled: Cache<blake3::Hash, ()>,
    /// Bounds the reports that wait for an inventory.
    waiting_bytes: Arc<Semaphore>,
    /// Which source reported each recent notice first. The other one's copy is dropped.
    first_source: Cache<blake3::Hash, Source>,
    /// It is made at first use, since it reads the system's certificates.
    flux_client: OnceLock<reqwest::Result<reqwest::Client>>,
}

impl Events {
    pub(crate) fn start(cluster: Arc<Cluster>, snapshots: Snapshots) -> Self {
        let (fast, slow) = (Duration::from_millis(200), Duration::from_secs(1));
        let pipeline = Arc::new(Pipeline {
            cluster,
            snapshots,
            reports: Queue::new(controllers::QUEUE, controllers::MAX_QUEUED_BYTES, fast),
            probes: Queue::new(probe::QUEUE, probe::MAX_QUEUED_BYTES, fast),
            notices: Queue::new(publish::QUEUE, publish::MAX_QUEUED_BYTES, slow),
            notifications: Queue::new(flux::QUEUE, flux::MAX_QUEUED_BYTES, slow),
            dry_runs: recent(MAX_REMEMBERED, REPORT_INTERVAL),
            tried: recent(MAX_REMEMBERED, BURST_WINDOW),
            settled: recent(MAX_REMEMBERED, REPORT_INTERVAL),
            waiting_bytes: Arc::new(Semaphore::new(controllers::MAX_QUEUED_BYTES)),
            first_source: recent(10_000, publish::DUPLICATE_WINDOW),
            flux_client: OnceLock::new(),
        });
        pipeline.serve(&pipeline.notifications, Pipeline::deliver_notification);
        pipeline.serve(&pipeline.notices, Pipeline::deliver_notice);
        pipeline.serve(&pipeline.reports, Pipeline::deliver_report);
        pipeline.serve(&pipeline.probes, Pipeline::deliver_probe);
        background::spawn(probe::QUEUE, pipeline.clone().learn_username());
        Self(pipeline)
    }

    /// Whether [`Self::observe`] has anything to do. It runs for every review, so it reads no object.
    pub(crate) fn concern(decision: &Decision, record: &Record) -> bool {
        let (settings, review) = (&decision.snapshot.config.events, &*decision.review);
        settings.enabled
            && (!review.dry_run || settings.on_dry_run)
            && decision.origin != Origin::Probe
            && (decision.covers_probe && is_probed(settings, review)
                || record.calls.iter().any(has_message))
    }

    /// Owners are found in the decision's review. What they are told comes from the record alone.
    pub(crate) fn observe(&self, decision: &Decision, record: &Record) {
        if !Self::concern(decision, record) {
            return;
        }
        let (settings, review) = (&decision.snapshot.config.events, &*decision.review);
        let probed = decision.covers_probe && is_probed(settings, review);
        let with_messages = record.calls.iter().filter(|call| has_message(call));
        // A controller's Pod has whatever marks a tenant put in the template.
        let claim =
            trust::claim(settings, review).filter(|_| !workloads::is_controllers_pod(review));
        let Some(claim) = claim else {
            let calls: Vec<_> = with_messages.collect();
            if !calls.is_empty() && controllers::is_followed(&decision.snapshot.config, review) {
                self.0.enqueue_report(review, &calls);
            }
            return;
        };
        let content = review.dry_run.then(|| DesiredState::of(review));
        for call in with_messages {
            let report = || self.report(decision, call, &claim);
            self.0.once(content, Some(call), report);
        }
        if probed {
            let probe = || self.0.enqueue_probe(&claim, review);
            self.0.once(content, None, probe);
        }
    }

    /// Returns whether all of the call's messages were queued.
    fn report(&self, decision: &Decision, call: &CallRecord, claim: &Claim) -> bool {
        let (config, review) = (&decision.snapshot.config, &*decision.review);
        let mut recipients = vec![claim.clone()];
        if (config.backends.iter()).any(|one| one.ownership.is_some() && one.name == *call.backend)
            && let Ok(Some(takeover)) = Takeover::of(review)
        {
            let previous = takeover.previous.into_iter();
            let previous = previous.filter_map(|owner| trust::previous(&config.events, owner));
            recipients.extend(previous.filter(|other| other.owner != claim.owner));
        }
        let object = ObjectId::of(review);
        // The notice to the previous owner counts against the writer's quota too.
        let quota_owner = claim.quota_owner(&object);
        let mut queued = true;
        for (reason, text) in notice::messages(call) {
            for recipient in &recipients {
                let notice = Notice::new(recipient.clone(), object.clone(), reason, &text);
                queued &= self.0.enqueue_notice(&quota_owner, notice, Source::Backend);
            }
        }
        queued
    }

    pub(crate) async fn flush(&self) {
        // The queues are checked in the order in which work moves through them, so none is missed.
        while !(self.0.reports.is_idle()
            && self.0.probes.is_idle()
            && self.0.notices.is_idle()
            && self.0.notifications.is_idle())
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Pipeline {
    fn serve<T: Send + 'static, F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        queue: &Arc<Queue<T>>,
        deliver: fn(Arc<Self>, T, u32) -> F,
    ) {
        let pipeline = self.clone();
        queue.serve(move |work, count| deliver(pipeline.clone(), work, count));
    }
}

/// Remembers each key for `time`, and forgets the least recently used when it is full.
fn recent<V: Clone + Send + Sync + 'static>(most: u64, time: Duration) -> Cache<blake3::Hash, V> {
    let cache = Cache::builder().eviction_policy(EvictionPolicy::lru());
    cache.max_capacity(most).time_to_live(time).build()
}

/// Whether the client got a denial or a warning from this call.
fn has_message(call: &CallRecord) -> bool {
    call.effect.refuses() || !call.warnings.is_empty()
}
