//! The API server's way to the replicas: kept-alive connections through a Service, and no retries.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use admission_gateway_tests::{Ca, Client, Gateway, Response};
use parking_lot::Mutex;

use crate::resilience::wire::{Connection, says_close};

const PROBE_EVERY: Duration = Duration::from_millis(200);
/// A connection that nobody used for all of `shutdownDelay` can only be closed without notice, and no
/// server can win the race with a request that is sent on it at that moment.
const LONGEST_IDLE: Duration = Duration::from_secs(2);

pub struct Service {
    ca: Ca,
    /// Each replica's port, and what its last readiness probe said.
    replicas: Vec<(u16, AtomicBool)>,
    /// Each with the time of its last request.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Service {
    pub fn start(replicas: &[Gateway]) -> Arc<Self> {
        let ready = |replica: &Gateway| (replica.port(), AtomicBool::new(true));
        let service = Arc::new(Self {
            ca: replicas[0].ca().clone(),
            replicas: replicas.iter().map(ready).collect(),
            idle: Mutex::default(),
        });
        for (index, replica) in replicas.iter().enumerate() {
            tokio::spawn(probe(Arc::downgrade(&service), index, replica.admin_url()));
        }
        service
    }

    pub fn is_ready(&self, replica: usize) -> bool {
        self.replicas[replica].1.load(SeqCst)
    }

    pub fn close_connections(&self) {
        self.idle.lock().clear();
    }

    /// An open connection is used whatever has become of its replica. Any error fails the run.
    /// The time leaves out connecting, which the gateway's deadline can't know of.
    pub async fn post(&self, path: &str, body: String) -> (Response, Duration) {
        let idle = std::iter::from_fn(|| self.idle.lock().pop())
            .find(|(one, used)| !one.is_closed() && used.elapsed() < LONGEST_IDLE);
        let mut connection = match idle {
            Some((connection, _)) => connection,
            None => self.connect().await,
        };
        let start = Instant::now();
        let response = connection.post(path, body).await.expect("a call failed");
        if !says_close(&response) {
            self.idle.lock().push((connection, start));
        }
        (response, start.elapsed())
    }

    async fn connect(&self) -> Connection {
        let ready = self.replicas.iter().filter(|(_, ready)| ready.load(SeqCst));
        let (port, _) = fastrand::choice(ready.collect::<Vec<_>>()).expect("no replica is ready");
        let connection = Connection::http1(*port, &self.ca).await;
        connection.expect("a ready replica took no connection")
    }
}

/// Like the kubelet, it makes a new connection each time.
async fn probe(service: Weak<Service>, replica: usize, admin_url: String) {
    while let Some(service) = service.upgrade() {
        let response = Client::plain(&admin_url).get("/readyz").await;
        let ready = response.is_ok_and(|response| response.status == 200);
        service.replicas[replica].1.store(ready, SeqCst);
        tokio::time::sleep(PROBE_EVERY).await;
    }
}
