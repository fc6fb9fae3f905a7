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

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::ownership::{ObjectId, Takeover};

use self::controllers::Follower;
use self::dry_runs::{DesiredState, DryRuns};
use self::flux::Forwarder;
use self::notice::{Notice, Source};
use self::probe::Prober;
use self::publish::Publisher;
pub(crate) use self::stored::tell_owner;
use self::trust::Claim;
use crate::cluster::Cluster;
use crate::engine::decision::{Decision, Origin};
use crate::engine::routing::probe::is_probed;
use crate::engine::snapshot::Snapshots;
use crate::engine::workloads;
use crate::record::{CallRecord, Record};

/// Half the time for which Events are kept, so that a warning that still holds never disappears.
const REPORT_INTERVAL: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Events {
    dry_runs: DryRuns,
    follower: Arc<Follower>,
    prober: Arc<Prober>,
    publisher: Arc<Publisher>,
    forwarder: Arc<Forwarder>,
}

impl Events {
    pub(crate) fn start(cluster: Arc<Cluster>, snapshots: Snapshots) -> Self {
        let forwarder = Forwarder::start(snapshots.clone());
        let publisher = Publisher::start(cluster.clone(), snapshots.clone(), forwarder.clone());
        Self {
            dry_runs: DryRuns::new(),
            follower: Follower::start(cluster.clone(), snapshots.clone(), publisher.clone()),
            prober: Prober::start(cluster, snapshots, publisher.clone()),
            publisher,
            forwarder,
        }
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
                self.follower.enqueue(review, &calls);
            }
            return;
        };
        let content = review.dry_run.then(|| DesiredState::of(review));
        for call in with_messages {
            let report = || self.report(decision, call, &claim);
            self.dry_runs.once(content, Some(call), report);
        }
        if probed {
            let probe = || self.prober.enqueue(&claim, review);
            self.dry_runs.once(content, None, probe);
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
                queued &= self
                    .publisher
                    .enqueue(&quota_owner, notice, Source::Backend);
            }
        }
        queued
    }

    pub(crate) async fn flush(&self) {
        // The queues are checked in the order in which work moves through them, so none is missed.
        while !(self.follower.is_idle()
            && self.prober.is_idle()
            && self.publisher.is_idle()
            && self.forwarder.is_idle())
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Whether the client got a denial or a warning from this call.
fn has_message(call: &CallRecord) -> bool {
    call.effect.refuses() || !call.warnings.is_empty()
}
