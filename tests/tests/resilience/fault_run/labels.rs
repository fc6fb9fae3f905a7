//! A namespace whose label changes each time that the replicas are cut off from the API server.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use admission_gateway_tests::{Cluster, Gateway, Relay, Scrape};
use parking_lot::Mutex;
use serde_json::json;

pub const NAMESPACE: &str = "default";
/// The gateway trusts labels for this long after the API server last confirmed them.
const MAX_AGE: Duration = Duration::from_secs(30);
/// Time for some reviews to meet labels that are too old.
const STALE_FOR: Duration = Duration::from_secs(3);

pub struct Labels {
    relay: Relay,
    state: Mutex<State>,
    cluster: Cluster,
}

#[derive(Clone, Copy)]
struct State {
    /// How many times the API server has been away. The namespace is selected after an odd number.
    outages: u64,
    is_away: bool,
    restored: Instant,
    /// Absent while the label is changing.
    changed: Option<Instant>,
}

impl Labels {
    pub async fn start() -> Self {
        let cluster = Cluster::start().await;
        Self {
            relay: Relay::to(&cluster.url()).await,
            cluster,
            state: Mutex::new(State {
                outages: 0,
                is_away: false,
                restored: Instant::now(),
                changed: Instant::now().checked_sub(MAX_AGE),
            }),
        }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.relay.kubeconfig(&self.cluster)
    }

    pub fn outages(&self) -> u64 {
        self.state.lock().outages
    }

    /// Whether some outage has come to its end.
    pub fn has_been_back(&self) -> bool {
        let state = *self.state.lock();
        state.outages > u64::from(state.is_away)
    }

    /// Whether a review sent at that time must find the namespace selected, or must not. `None` if
    /// the label is so new that the old one may still count.
    pub fn is_selected(&self, sent: Instant) -> Option<bool> {
        let state = *self.state.lock();
        (sent >= state.changed? + MAX_AGE).then_some(state.outages % 2 == 1)
    }

    /// Whether the API server has been away since that time.
    pub fn was_away_since(&self, time: Instant) -> bool {
        let state = *self.state.lock();
        state.is_away || state.restored >= time
    }

    /// Ends an outage that has made the labels too old, or starts one once they are current.
    pub async fn advance(&self, replicas: &[Gateway]) {
        let state = *self.state.lock();
        if state.is_away {
            if state
                .changed
                .is_some_and(|at| at.elapsed() > MAX_AGE + STALE_FOR)
            {
                self.restore();
            }
            return;
        }
        for replica in replicas {
            let age = Scrape::of(replica)
                .await
                .get("namespace_labels_age_seconds");
            if age.unwrap() >= MAX_AGE.as_secs_f64() {
                return;
            }
        }
        let outages = state.outages + 1;
        let is_odd = outages % 2 == 1;
        if is_odd {
            self.relay.cut();
        } else {
            self.relay.freeze();
        }
        *self.state.lock() = State {
            outages,
            is_away: true,
            changed: None,
            ..state
        };
        let labels = json!({"metadata": {"labels": {"selected": is_odd.to_string()}}});
        let path = format!("/api/v1/namespaces/{NAMESPACE}");
        self.cluster.api().patch(&path, &labels).await.success();
        self.state.lock().changed = Some(Instant::now());
    }

    fn restore(&self) {
        self.relay.restore();
        let mut state = self.state.lock();
        (state.is_away, state.restored) = (false, Instant::now());
    }

    /// Runs `work` while the replicas have no connection to the API server.
    pub async fn disconnected<T>(&self, work: impl Future<Output = T>) -> T {
        self.relay.cut();
        let outcome = work.await;
        if !self.state.lock().is_away {
            self.relay.restore();
        }
        outcome
    }
}
