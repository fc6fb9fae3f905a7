//! Reviews, backends and gateways that several tests need.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use admission_gateway_tests::{
    Backend, BackendBuilder, Gateway, eventually, fixture, merged, route_all,
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::wire::Connection;

pub const MIB: usize = 1 << 20;

pub fn pod() -> Value {
    fixture("pod-create")
}

pub fn named(name: &str) -> Value {
    merged(pod(), json!({"request": {"name": name}}))
}

/// A review whose object has an annotation of this many bytes.
pub fn padded(bytes: usize) -> Value {
    let mut review = named("large");
    review["request"]["object"]["metadata"]["annotations"]["padding"] = "x".repeat(bytes).into();
    review
}

/// One builder for HTTP and one for gRPC.
pub fn transports() -> [BackendBuilder; 2] {
    [Backend::builder(), Backend::builder().grpc()]
}

/// A configuration that sends everything to these backends.
pub fn routed(backends: &[Value]) -> Value {
    let names = backends.iter().map(|one| one["name"].as_str().unwrap());
    json!({"backends": backends, "routes": [route_all(&names.collect::<Vec<_>>())]})
}

/// A gateway with these `server` settings in front of one backend, named `policy`.
pub async fn serving(backend: &Backend, server: Value) -> Gateway {
    let config = routed(&[backend.config("policy")]);
    Gateway::start(merged(config, json!({"server": server}))).await
}

/// One backend's entry with all of these servers as its endpoints.
pub fn spread(name: &str, servers: &[Backend], settings: Value) -> Value {
    let urls: Vec<_> = servers.iter().map(Backend::url).collect();
    let entry = json!({"name": name, servers[0].transport(): {"urls": urls}});
    merged(entry, settings)
}

pub fn descriptors(gateway: &Gateway) -> usize {
    let directory = format!("/proc/{}/fd", gateway.process().pid());
    std::fs::read_dir(directory).unwrap().count()
}

/// Makes a change, and waits until the gateway logs `text` once more.
pub async fn logged(gateway: &Gateway, text: &str, change: impl FnOnce()) {
    let count = || gateway.logs().matches(text).count();
    let before = count();
    change();
    eventually(text, async || count() > before).await;
}

/// Reviews that must all be allowed, each on a new connection.
pub struct Traffic {
    stop: Arc<AtomicBool>,
    sending: JoinHandle<()>,
}

impl Traffic {
    pub fn start(gateway: &Gateway) -> Self {
        let (port, ca) = (gateway.port(), gateway.ca().clone());
        let stop = Arc::<AtomicBool>::default();
        let stopped = stop.clone();
        let sending = tokio::spawn(async move {
            loop {
                let mut connection = Connection::http1(port, &ca).await.unwrap();
                let verdict = connection.validate(&pod()).await.verdict();
                assert!(verdict.allowed(), "{verdict:?}");
                if stopped.load(SeqCst) {
                    return;
                }
            }
        });
        Self { stop, sending }
    }

    pub async fn finish(self) {
        self.stop.store(true, SeqCst);
        self.sending.await.unwrap();
    }
}
