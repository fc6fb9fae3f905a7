//! One replica's pass over the certificate, the Lease, the webhook configurations and the last good copy.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::api::{Handle, Names, describe, is_conflict};
use super::changes;
use super::chart::Chart;
use super::last_good::{LastGood, OwnConfigMap};
use super::lease::Coordinator;
use super::reachability::Reachability;
use super::secret::{InstallCertificate, SharedCertificate};
use super::trust::Trust;
use super::webhooks::{Desired, Live, Webhooks, WritePolicy};
use crate::cluster::changes::Changes;
use crate::engine::snapshot::Snapshot;
use crate::lifecycle::Lifecycle;

const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const MIN_INTERVAL: Duration = Duration::from_millis(50);
const PASS_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Reconciler {
    pub(super) names: Names,
    changes: Changes,
    chart: Option<Chart>,
    webhooks: Webhooks,
    coordinator: Coordinator,
    certificate: Option<SharedCertificate>,
    last_good: Option<LastGood>,
    reachability: Reachability,
    /// How the live registration differed from the desired one in the last pass.
    drift: Option<String>,
    /// The last CAs that could be read, so that a broken file does not cost this replica its CA.
    trust: Option<Trust>,
    /// The errors of the last pass, so that each is logged only once.
    failures: Vec<String>,
}

impl Reconciler {
    pub(super) fn new(
        client: &kube::Client,
        names: Names,
        install: &InstallCertificate,
        own: Option<OwnConfigMap>,
    ) -> Self {
        let secret = names.secret.as_deref();
        Self {
            changes: changes::of_objects(client, &names),
            chart: Chart::new(client, &names),
            webhooks: Webhooks::new(client, &names.registration),
            coordinator: Coordinator::new(client, &names),
            certificate: secret.map(|name| {
                let secret = Handle::namespaced(client, &names.namespace, name);
                SharedCertificate::new(secret, install.clone())
            }),
            last_good: own.map(|own| LastGood::new(client, &names.namespace, own)),
            reachability: Reachability::default(),
            drift: None,
            trust: None,
            failures: Vec::new(),
            names,
        }
    }

    /// Makes one pass, and tells `report` why the registration is not current, if it is not.
    /// Returns when the next pass is due.
    pub(super) async fn reconcile(
        &mut self,
        snapshot: &Snapshot,
        lifecycle: &Lifecycle,
        report: impl FnOnce(Option<String>),
    ) {
        let config = &snapshot.config;
        let ready = lifecycle.ready.is_entered();
        let ca_file_changed = changes::of_ca_file(config);
        let serving = ready && !lifecycle.draining.is_entered();
        let errors = timeout(PASS_TIMEOUT, self.pass(snapshot, serving)).await;
        let errors = errors.unwrap_or_else(|_| {
            self.coordinator.forget_questions();
            vec![anyhow::anyhow!("the API server did not answer in time")]
        });
        self.log(&errors);
        report(self.drift.clone().map(|drift| match self.failures.first() {
            Some(cause) => format!("{drift}: {cause}"),
            None => drift,
        }));

        let waiting = !errors.is_empty()
            || self.coordinator.is_waiting()
            || self.reachability.is_waiting()
            || (self.certificate.as_ref()).is_some_and(SharedCertificate::is_waiting);
        let interval = if waiting {
            RETRY_INTERVAL
        } else {
            RESYNC_INTERVAL.min(config.registration.certificate.lifetime.0 / 10)
        };
        sleep(MIN_INTERVAL).await;
        tokio::select! {
            () = sleep(interval) => {}
            () = self.changes.next() => {}
            () = ca_file_changed => {}
            Some(()) = async { self.last_good.as_mut()?.changed().await } => {}
            () = lifecycle.ready.entered(), if !ready => {}
        }
    }

    /// A step that fails holds up only the steps that depend on it.
    async fn pass(&mut self, snapshot: &Snapshot, serving: bool) -> Vec<anyhow::Error> {
        let config = &snapshot.config;
        let mut errors = Vec::new();
        let own = self.last_good.as_ref().map(LastGood::original);
        let own = own.map(|name| (&*self.names.namespace, name));
        let desired = Desired::new(
            config,
            &snapshot.plan,
            &snapshot.unloaded,
            &snapshot.hash,
            own,
        );
        if let Some(chart) = &self.chart {
            errors.extend(chart.own_namespaced_objects().await.err());
        }
        self.drift = Some("it could not be read".into());
        // These are read before the Lease, so that a replica which has just lost it gets a conflict.
        let live = self.webhooks.read().await;
        let live = live.map_err(|error| errors.push(error)).ok();
        if let Some(live) = &live {
            self.drift = live.drift(&desired);
        }
        let trust = match &mut self.certificate {
            Some(certificate) => {
                errors.extend(certificate.reconcile(config, live.as_ref()).await.err());
                certificate.trust()
            }
            None => Trust::from_files(config).map_err(|e| errors.push(e)).ok(),
        };
        self.trust = trust.or(self.trust.take());
        match &live {
            Some(live) => errors.extend(self.register(desired, live, snapshot, serving).await),
            None => self.coordinator.forget_questions(),
        }
        self.drift = self.drift.take().or_else(|| live.as_ref()?.refusal());
        if let Some(certificate) = &mut self.certificate {
            errors.extend(certificate.serve(config).err());
        }
        errors
    }

    async fn register(
        &mut self,
        mut desired: Desired,
        live: &Live,
        snapshot: &Snapshot,
        serving: bool,
    ) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        let Some(trust) = &self.trust else {
            self.coordinator.forget_questions();
            return errors;
        };
        let mut copy = None;
        if let Some(last_good) = &self.last_good {
            copy = last_good.read().await.map_err(|e| errors.push(e)).ok();
            if live.has_routes() || self.drift.is_none() {
                self.reachability = Reachability::default();
            } else if let Some(copy) = copy.as_ref().filter(|_| live.has_own_entry()) {
                let arrived = last_good.check_reachability(copy).await;
                errors.extend(self.reachability.note(arrived, &snapshot.config).err());
            }
            // Until the Service routes, an entry that fails closed would refuse every write it covers.
            let has_service = snapshot.config.registration.service.is_some();
            if has_service && !live.has_routes() && !self.reachability.is_proven() {
                desired.remove_routes();
            }
        }
        let installation = async { self.chart.as_ref()?.installation().await.transpose() };
        let installation = match installation.await.transpose() {
            Ok(found) => found,
            Err(error) => {
                self.coordinator.forget_questions();
                errors.push(error);
                return errors;
            }
        };
        let mark = installation
            .as_ref()
            .and_then(|found| found.mark.as_deref());
        let agreed = self.coordinator.agree(&desired, live, trust, serving, mark);
        // Without the Lease a replica may still add its CA, which needs nobody's agreement.
        let policy = agreed.await.unwrap_or_else(|error| {
            errors.push(error);
            WritePolicy::default()
        });
        let owner = installation.as_ref().map(|found| &found.owner);
        for writer in &mut self.webhooks.0 {
            let written = writer.write(live, &desired, trust, &policy, owner).await;
            errors.extend(written.err());
        }
        if let Some((chart, mark)) = self.chart.as_ref().zip(mark)
            && policy.is_glass_broken
        {
            errors.extend(chart.remove_mark(mark).await.err());
        }
        if let Some((last_good, copy)) = self.last_good.as_mut().zip(copy)
            && policy.holds_lease
        {
            errors.extend(last_good.save(copy, &snapshot.hash).await.err());
        }
        errors
    }

    fn log(&mut self, errors: &[anyhow::Error]) {
        let failures = errors.iter().filter(|error| !is_conflict(error));
        let failures: Vec<_> = failures.map(describe).collect();
        for cause in failures.iter().filter(|f| !self.failures.contains(f)) {
            tracing::warn!(cause, "can't keep the registration; trying again");
        }
        self.failures = failures;
    }
}
