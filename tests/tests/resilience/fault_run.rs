//! Two replicas under traffic while everything around them changes and fails.
//!
//! `FAULT_RUN_REVIEWS=100000` makes it the long run.

mod policies;
mod service;
mod traffic;

use std::fs;
use std::sync::Arc;

use admission_gateway_tests::{Ca, Gateway, Signal, eventually};
use serde_json::json;

use self::policies::Policies;
use self::service::Service;
use self::traffic::{Tally, Traffic};
use crate::mount;
use crate::scene::{MIB, logged};
use crate::wire::served_certificate;

const SHORT_RUN: u64 = 4000;
/// What the allocator may keep of bursts without anything having leaked.
const MEMORY_SLACK: u64 = 4 * MIB as u64;
const RELOADED: &str = "reloaded the configuration";

struct Run {
    replicas: Vec<Gateway>,
    policies: Policies,
    service: Arc<Service>,
    tally: Arc<Tally>,
    /// How many times each replica has been through every disturbance.
    rounds: u64,
    restarts: u64,
}

#[tokio::test(flavor = "multi_thread")]
async fn verdicts_stay_right_and_in_time_through_reloads_rotations_restarts_and_faults() {
    let reviews = std::env::var("FAULT_RUN_REVIEWS").map_or(SHORT_RUN, |count| {
        count.parse().expect("FAULT_RUN_REVIEWS must be a number")
    });
    let mut run = Run::start().await;
    let fresh = run.replicas.iter().map(descriptors).max().unwrap();

    // A restart would hide a leak, so the replicas then stay up: to warm up, and to be measured.
    run.disturb_until(reviews * 3 / 10, true).await;
    run.disturb_until(reviews / 2, false).await;
    let warm = run.settle(fresh).await;
    let warm_after = run.tally.sent();
    run.disturb_until(warm_after + reviews / 2, false).await;
    let end = run.settle(fresh).await;

    println!(
        "{}\n{} rounds of disturbances, {} restarts, {fresh} descriptors at start and end\n\
         KiB of heap and stacks: {:?} after {warm_after} reviews, {:?} at the end",
        run.tally,
        run.rounds,
        run.restarts,
        warm.map(|bytes| bytes / 1024),
        end.map(|bytes| bytes / 1024),
    );
    assert!(run.tally.sent() >= reviews);
    run.tally.assert_every_outcome_occurred();
    for (warm, end) in warm.into_iter().zip(end) {
        assert!(end <= warm + MEMORY_SLACK, "memory grew");
    }
}

impl Run {
    async fn start() -> Self {
        let (ca, policies) = (Ca::generate(), Policies::start().await);
        let mut replicas = Vec::new();
        for _ in 0..2 {
            let builder = Gateway::builder(policies.config(0, 0)).ca(&ca);
            let builder = builder.file(policies::CA_FILE, policies.ca_bundle());
            replicas.push(builder.start().await);
        }
        Self {
            service: Service::start(&replicas),
            replicas,
            policies,
            tally: Arc::default(),
            rounds: 0,
            restarts: 0,
        }
    }

    /// Runs whole rounds, at least one, until this many reviews have been sent in all.
    async fn disturb_until(&mut self, reviews: u64, with_restarts: bool) {
        let traffic = Traffic::start(&self.service, &self.tally);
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
                }
            }
            println!("round {}: {}", self.rounds, self.tally);
            if self.tally.sent() >= reviews || traffic.has_failed() {
                return traffic.finish().await;
            }
        }
    }

    async fn reload_and_rotate(&self, replica: &Gateway) {
        let identity = replica.ca().loopback();
        mount::certificate(replica, &identity);
        let spoil = || mount::configuration(replica, json!({"routes": "none"}));
        logged(replica, "can't reload the configuration", spoil).await;
        let reload = || mount::configuration(replica, self.policies.config(self.rounds, 0));
        logged(replica, RELOADED, reload).await;
        let rotate = || replica.write(policies::CA_FILE, self.policies.ca_bundle());
        logged(replica, "reloaded the backends' TLS files", rotate).await;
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
    async fn settle(&self, fresh: usize) -> [u64; 2] {
        self.service.close_connections();
        for replica in &self.replicas {
            let config = self.policies.config(self.rounds, self.rounds);
            logged(replica, RELOADED, || mount::configuration(replica, config)).await;
            let closed = async || descriptors(replica) <= fresh;
            eventually("every descriptor to be closed", closed).await;
            assert!(!replica.logs().contains("panicked"));
        }
        [0, 1].map(|turn| anonymous_memory(&self.replicas[turn]))
    }
}

fn descriptors(gateway: &Gateway) -> usize {
    let directory = format!("/proc/{}/fd", gateway.process().pid());
    fs::read_dir(directory).unwrap().count()
}

/// Resident memory without the executable, whose pages come and go.
fn anonymous_memory(gateway: &Gateway) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.process().pid())).unwrap();
    let (_, rest) = status.split_once("RssAnon:").unwrap();
    let kibibytes: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kibibytes * 1024
}
