//! Backends whose answers a test scripts.

mod call;
mod grpc;
mod reply;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

pub use self::call::Call;
pub use self::reply::Reply;
use self::server::Server;
use crate::pki::server_tls;
use crate::port::Port;
use crate::{Ca, Identity, Protocol, merged};

/// How a [`Backend`] is served. The default is plain HTTP, with calls recorded.
#[derive(Default)]
#[must_use]
pub struct BackendBuilder {
    grpc: bool,
    ca: Option<Ca>,
    identity: Option<Identity>,
    client_ca: Option<Ca>,
    alpn: Option<Vec<Protocol>>,
    unrecorded: bool,
    calls_per_connection: Option<usize>,
}

impl BackendBuilder {
    /// Speaks gRPC.
    pub fn grpc(mut self) -> Self {
        self.grpc = true;
        self
    }

    /// Serves TLS with a loopback certificate from this authority.
    pub fn tls(mut self, ca: &Ca) -> Self {
        self.ca = Some(ca.clone());
        self
    }

    /// With [`tls`](Self::tls), presents this certificate instead.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// With [`tls`](Self::tls), demands a client certificate from this authority.
    pub fn client_ca(mut self, ca: &Ca) -> Self {
        self.client_ca = Some(ca.clone());
        self
    }

    /// With [`tls`](Self::tls), offers only these protocols. The default is both.
    pub fn alpn(mut self, protocols: &[Protocol]) -> Self {
        self.alpn = Some(protocols.to_vec());
        self
    }

    /// Counts calls without keeping them, for tests that send many.
    pub fn unrecorded(mut self) -> Self {
        self.unrecorded = true;
        self
    }

    /// Ends each connection gracefully after this many calls, over HTTP/2 with GOAWAY.
    pub fn retiring_after(mut self, calls: usize) -> Self {
        self.calls_per_connection = Some(calls);
        self
    }

    /// Starts serving on the test's runtime.
    pub async fn start(self, script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Backend {
        let tls = self.ca.as_ref().map(|ca| {
            let identity = self.identity.unwrap_or_else(|| ca.loopback());
            let mut config = server_tls(&identity, self.client_ca.as_ref());
            let alpn = self.alpn.unwrap_or(vec![Protocol::Http2, Protocol::Http1]);
            config.alpn_protocols = alpn.into_iter().map(Protocol::alpn).collect();
            TlsAcceptor::from(Arc::new(config))
        });
        let state = Arc::new(State {
            grpc: self.grpc,
            tls,
            calls_per_connection: self.calls_per_connection,
            script: Box::new(script),
            calls: (!self.unrecorded).then(Mutex::default),
            count: AtomicUsize::new(0),
            connections: AtomicUsize::new(0),
        });
        let port = Port::claim();
        let server = Some(Server::start(port.number, state.clone()).await);
        Backend {
            server,
            state,
            ca: self.ca,
            port,
        }
    }
}

/// What outlasts a restart.
struct State {
    grpc: bool,
    tls: Option<TlsAcceptor>,
    calls_per_connection: Option<usize>,
    script: Box<dyn Fn(&Call) -> Reply + Send + Sync>,
    calls: Option<Mutex<Vec<Arc<Call>>>>,
    count: AtomicUsize,
    connections: AtomicUsize,
}

impl State {
    async fn answer(&self, call: &Arc<Call>) -> Reply {
        if let Some(calls) = &self.calls {
            calls.lock().push(call.clone());
        }
        self.count.fetch_add(1, Ordering::SeqCst);
        (self.script)(call).due().await
    }
}

/// A scripted backend on a loopback port, stopped on drop.
pub struct Backend {
    server: Option<Server>,
    state: Arc<State>,
    ca: Option<Ca>,
    port: Port,
}

impl Backend {
    /// Prepares a backend with TLS or other options.
    pub fn builder() -> BackendBuilder {
        BackendBuilder::default()
    }

    /// Starts a plain HTTP backend.
    pub async fn http(script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::builder().start(script).await
    }

    /// Starts a plain gRPC backend.
    pub async fn grpc(script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::builder().grpc().start(script).await
    }

    /// The port, which survives restarts.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// The URL, with no path. An HTTP backend answers on every path.
    pub fn url(&self) -> String {
        let scheme = if self.ca.is_some() { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.port())
    }

    /// The key of its transport in a configuration: `http` or `grpc`.
    pub fn transport(&self) -> &'static str {
        if self.state.grpc { "grpc" } else { "http" }
    }

    /// Its entry for a configuration's `backends`, with the `caBundle` if it serves TLS.
    pub fn config(&self, name: &str) -> Value {
        let mut connection = json!({"url": self.url()});
        if let Some(ca) = &self.ca {
            connection["caBundle"] = ca.bundle().into();
        }
        json!({"name": name, self.transport(): connection})
    }

    /// [`config`](Self::config) with more settings [`merged`] in.
    pub fn config_with(&self, name: &str, settings: Value) -> Value {
        merged(self.config(name), settings)
    }

    /// The calls so far, in order of arrival, answered or not.
    pub fn calls(&self) -> Vec<Arc<Call>> {
        self.recording().lock().clone()
    }

    /// Returns the calls so far and forgets them.
    pub fn take_calls(&self) -> Vec<Arc<Call>> {
        std::mem::take(&mut self.recording().lock())
    }

    fn recording(&self) -> &Mutex<Vec<Arc<Call>>> {
        self.state.calls.as_ref().expect("recording is off")
    }

    /// How many calls have ever arrived.
    pub fn count(&self) -> usize {
        self.state.count.load(Ordering::SeqCst)
    }

    /// How many connections it has ever accepted.
    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    /// Closes the port and every connection, as if the process had died.
    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
    }

    /// Stops if it is running, and serves again on the same port.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.server = Some(Server::start(self.port(), self.state.clone()).await);
    }
}
