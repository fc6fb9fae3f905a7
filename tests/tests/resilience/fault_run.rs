//! Two replicas under traffic while everything around them changes and fails.
//!
//! `FAULT_RUN_REVIEWS=1000000` makes it the long run.

mod case;
mod footprint;
mod labels;
mod policies;
mod service;
mod stalled;
mod traffic;

use std::sync::Arc;

use admission_gateway_tests::{Ca, Gateway, Scrape, Signal, eventually, within};
use serde_json::json;

use self::footprint::{Footprint, HEAP_SOCKET};
use self::labels::Labels;
use self::policies::{DECISION_LOG, Policies, TEAM_FILE};
use self::service::Service;
use self::stalled::StalledLogs;
use self::traffic::{Tally, Traffic};
use super::common::{MIB, descriptors};
use super::mount;
use super::wire::served_certificate;

const SHORT_RUN: u64 = 4000;

struct Run {
    replicas: Vec<Gateway>,
    policies: Policies,
    labels: Arc<Labels>,
    service: Arc<Service>,
    tally: Arc<Tally>,
    /// How many times each replica has been through every disturbance.
    rounds: u64,
    restarts: u64,
    /// The size of the largest objects.
    large: usize,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn verdicts_stay_right_and_in_time_through_reloads_rotations_restarts_and_faults() {
    let reviews = std::env::var("FAULT_RUN_REVIEWS").map_or(SHORT_RUN, |count| {
        count.parse().expect("FAULT_RUN_REVIEWS must be a number")
    });
    let mut run = Run::start().await;
    let fresh = run.replicas.iter().map(descriptors).max().unwrap();

    // A restart would hide a leak, so the replicas then stay up: to warm up, and to be measured.
    run.disturb_until(reviews * 2 / 10, true).await;
    let logs = StalledLogs::of(&run.replicas[0]);
    run.disturb_until(reviews * 4 / 10, false).await;
    let (warm, warm_after) = (run.settle(fresh, &logs).await, run.tally.sent());
    for large in [0, 2 * MIB] {
        run.large = large;
        run.disturb_until(run.tally.sent() + reviews * 3 / 10, false)
            .await;
        run.settle(fresh, &logs).await;
        let since = run.tally.sent() - warm_after;
        for (replica, warm) in run.replicas.iter().zip(warm) {
            // It may still be listing the namespaces again.
            let is_back = async || Footprint::of(replica).await.is_no_more_than(warm, since);
            within(10, &format!("memory to be back at {warm:?}"), is_back).await;
        }
    }

    println!(
        "{}\n{} rounds of disturbances, {} restarts, {} outages of the API server",
        run.tally,
        run.rounds,
        run.restarts,
        run.labels.outages(),
    );
    assert!(run.tally.sent() >= reviews);
    run.tally.assert_all_were_right();
    let mut overloaded = 0.0;
    for replica in &run.replicas {
        let scrape = Scrape::of(replica).await;
        overloaded += scrape.sum("backend_failures_total", &["auditor", "overload"]);
    }
    assert!(overloaded > 0.0, "advisory memory never ran out");
}

impl Run {
    async fn start() -> Self {
        let (ca, policies) = (Ca::generate(), Policies::start().await);
        let (labels, mut replicas) = (Arc::new(Labels::start().await), Vec::new());
        // Both logs of the first replica stall.
        for logs in [
            StalledLogs::commands(),
            format!("ln -sf /dev/null {DECISION_LOG}"),
        ] {
            let commands = format!("rm -f {HEAP_SOCKET}; export HEAP_SOCKET={HEAP_SOCKET}; {logs}");
            let builder = Gateway::builder(policies.config(0, 0)).ca(&ca);
            let builder = builder.file(policies::CA_FILE, policies.ca_bundle());
            let builder = builder.file(TEAM_FILE, policies.team_file(0, 0));
            let builder = builder.env("KUBECONFIG", labels.kubeconfig());
            replicas.push(builder.after_shell(&commands).start().await);
        }
        Self {
            service: Service::start(&replicas),
            replicas,
            policies,
            labels,
            tally: Arc::default(),
            rounds: 0,
            restarts: 0,
            large: 0,
        }
    }

    /// Runs whole rounds, at least one, until this many reviews have been sent in all. A replica
    /// can't start without the API server, so rounds take that away only if they have no restarts.
    async fn disturb_until(&mut self, reviews: u64, with_restarts: bool) {
        let traffic = Traffic::start(&self.service, &self.labels, &self.tally, self.large);
        loop {
            self.rounds += 1;
            for turn in 0..2 {
                self.policies.kill(turn).await;
                self.reload_and_rotate(&self.replicas[turn]).await;
                self.policies.revive(turn).await;
                // One retry covers one death, so no review may live through two.
                traffic.catch_up(&self.tally).await;
                if with_restarts {
                    self.restart(turn).await;
                } else {
                    self.labels.advance(&self.replicas).await;
                }
            }
            println!("round {}: {}", self.rounds, self.tally);
            let is_done =
                self.tally.sent() >= reviews && (with_restarts || self.labels.has_been_back());
            if is_done || traffic.has_failed() {
                return traffic.finish().await;
            }
        }
    }

    async fn reload_and_rotate(&self, replica: &Gateway) {
        let identity = replica.ca().loopback();
        mount::certificate(replica, &identity);
        let spoil = || mount::configuration(replica, json!({"routes": "none"}));
        reloaded(replica, "configuration", false, spoil).await;
        let reload = || mount::configuration(replica, self.policies.config(self.rounds, 0));
        reloaded(replica, "configuration", true, reload).await;
        reloaded(replica, "teams", false, || {
            replica.write(TEAM_FILE, "routes: none")
        })
        .await;
        let mend = || replica.write(TEAM_FILE, self.policies.team_file(self.rounds, 0));
        reloaded(replica, "teams", true, mend).await;
        let rotate = || replica.write(policies::CA_FILE, self.policies.ca_bundle());
        reloaded(replica, "credentials", true, rotate).await;
        let is_served = async || served_certificate(replica).await == identity.der();
        eventually("the new certificate", is_served).await;
    }

    /// As a rolling update does: only while the other replica is in the Service.
    async fn restart(&mut self, turn: usize) {
        eventually("the other replica", async || {
            self.service.is_ready(1 - turn)
        })
        .await;
        let replica = &mut self.replicas[turn];
        replica.signal(Signal::TERM);
        replica.wait().await.success();
        assert!(!replica.logs().contains("panicked"));
        replica.restart().await;
        self.restarts += 1;
    }

    /// Replaces every backend, which closes their pools, so that any descriptor left is a leak.
    async fn settle(&self, fresh: usize, logs: &StalledLogs) -> [Footprint; 2] {
        self.service.close_connections();
        assert!(!logs.drain(&self.replicas[0]).await.contains("panicked"));
        for replica in &self.replicas {
            let replace =
                || replica.write(TEAM_FILE, self.policies.team_file(self.rounds, self.rounds));
            reloaded(replica, "configuration", true, replace).await;
            let config = self.policies.config(self.rounds, self.rounds);
            reloaded(replica, "configuration", true, || {
                mount::configuration(replica, config)
            })
            .await;
            let closed = async || descriptors(replica) <= fresh;
            let closing = eventually("every descriptor to be closed", closed);
            self.labels.disconnected(closing).await;
            let is_free = async || Scrape::of(replica).await.sum("memory_used_bytes", &[]) == 0.0;
            eventually("the memory account to be empty", is_free).await;
            assert!(!replica.logs().contains("panicked"));
        }
        let footprints = [
            Footprint::of(&self.replicas[0]).await,
            Footprint::of(&self.replicas[1]).await,
        ];
        println!("after {} reviews: {footprints:?}", self.tally.sent());
        footprints
    }
}

/// Makes a change, and waits until the replica has taken or refused it. Its log may be stalled.
async fn reloaded(replica: &Gateway, source: &str, succeeds: bool, change: impl FnOnce()) {
    let tries = |scrape: &Scrape| scrape.sum("reloads_total", &[source]);
    let before = tries(&Scrape::of(replica).await);
    change();
    eventually(source, async || {
        let scrape = Scrape::of(replica).await;
        tries(&scrape) > before
            && scrape.sum("last_reload_successful", &[source]) == f64::from(succeeds)
    })
    .await;
}
