//! Warnings as Events on the owner of an object.
//!
//! A decision becomes notices and perhaps a probe, whose warnings become notices too. A notice
//! becomes Events and perhaps a notification. Each step has its own queue, so none holds up another.

mod api;
mod dry_runs;
mod flux;
mod notice;
mod owners;
mod probe;
mod publish;
mod queue;
mod trust;

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Review;
use admission_gateway_backends::ownership::{ObjectId, Takeover};
use admission_gateway_config::Action;

use self::dry_runs::{Content, DryRuns};
use self::flux::Forwarder;
use self::notice::{Notice, Source};
use self::probe::Prober;
use self::publish::Publisher;
use self::trust::Claim;
use crate::call::Call;
use crate::cluster::Cluster;
use crate::decision::Decision;
use crate::secrets::Secrets;
use crate::snapshot::Snapshots;

pub(crate) struct Events {
    dry_runs: DryRuns,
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
            prober: Prober::start(cluster, snapshots, publisher.clone()),
            publisher,
            forwarder,
        }
    }

    pub(crate) fn is_own_probe(&self, review: &Review) -> bool {
        review.dry_run && self.prober.goes_by(&review.user.username)
    }

    pub(crate) fn observe(&self, decision: &Decision) {
        let (settings, review) = (&decision.snapshot.config.events, &*decision.review);
        if !settings.enabled || review.dry_run && !settings.on_dry_run {
            return;
        }
        let probed = decision.covers_probe && probe::wanted(settings, review);
        let mut vocal = decision.calls.iter().filter(|c| is_vocal(c)).peekable();
        if !probed && vocal.peek().is_none() || self.is_own_probe(review) {
            return;
        }
        let Some(claim) = trust::claim(settings, review) else {
            return;
        };
        let content = review.dry_run.then(|| Content::of(review));
        let secrets = Secrets::of_decision(decision);
        for call in vocal {
            let report = || self.report(decision, call, &claim, &secrets);
            self.dry_runs.once(content, Some(&call.backend), report);
        }
        if probed {
            let probe = || self.prober.enqueue(&claim, review);
            self.dry_runs.once(content, None, probe);
        }
    }

    /// Whether all that the call has to say was queued.
    fn report(&self, decision: &Decision, call: &Call, claim: &Claim, secrets: &Secrets) -> bool {
        let (config, review) = (&decision.snapshot.config, &*decision.review);
        let mut recipients = vec![claim.clone()];
        if config.backends[call.position].ownership.is_some()
            && let Ok(Some(takeover)) = Takeover::of(review)
        {
            let previous = takeover.previous.into_iter();
            let previous = previous.filter_map(|owner| trust::previous(&config.events, owner));
            recipients.extend(previous.filter(|other| other.owner != claim.owner));
        }
        let object = ObjectId::of(review);
        // The writer pays for what the previous owner is told, too.
        let payer = claim.payer(&object);
        let mut queued = true;
        for (reason, text) in notice::messages(call) {
            let text = secrets.scrub(&text);
            for recipient in &recipients {
                let notice = Notice::new(recipient.clone(), object.clone(), reason, &text);
                queued &= self.publisher.enqueue(&payer, notice, Source::Backend);
            }
        }
        queued
    }

    pub(crate) async fn flush(&self) {
        // In the order in which work moves, so that none slips between two looks.
        while !(self.prober.is_idle() && self.publisher.is_idle() && self.forwarder.is_idle()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Whether the client heard from this call. It runs for every review, so it builds no text.
fn is_vocal(call: &Call) -> bool {
    match &call.result {
        _ if call.action == Action::Audit => false,
        Ok(verdict) => verdict.denial.is_some() || !verdict.warnings.is_empty(),
        Err(_) => call.effect().refuses(),
    }
}
