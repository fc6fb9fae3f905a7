//! A TCP relay on loopback, for breaking the network between two programs.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::Cluster;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Open,
    Frozen,
    Cut,
}

struct State {
    link: Link,
    target: u16,
    /// Connections that were made under another number are closed.
    generation: u64,
}

/// Passes connections on to another loopback port, until it is dropped.
pub struct Relay {
    port: u16,
    state: Arc<watch::Sender<State>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Relay {
    /// Starts a relay to a loopback URL such as `https://127.0.0.1:6443`.
    pub async fn to(url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(watch::Sender::new(State {
            link: Link::Open,
            target: port_of(url),
            generation: 0,
        }));
        let accepting = tokio::spawn(accept(listener, state.clone()));
        Self {
            port,
            state,
            _accepting: AbortOnDropHandle::new(accepting),
        }
    }

    /// The port to connect to instead.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// A kubeconfig file that reaches the cluster through this relay, as the admin.
    pub fn kubeconfig(&self, cluster: &Cluster) -> PathBuf {
        let path = cluster.kubeconfig();
        let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let server = format!("https://127.0.0.1:{}", self.port);
        config["clusters"][0]["cluster"]["server"] = server.into();
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.state.receiver_count()
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.state.send_modify(|state| {
            state.link = Link::Cut;
            state.generation += 1;
        });
    }

    /// Keeps and accepts connections, but passes nothing on.
    pub fn freeze(&self) {
        self.state.send_modify(|state| state.link = Link::Frozen);
    }

    /// Undoes a cut or a freeze. Frozen connections go on where they stopped.
    pub fn restore(&self) {
        self.state.send_modify(|state| state.link = Link::Open);
    }

    /// Closes every connection, and passes new ones to another loopback URL.
    pub fn redirect(&self, url: &str) {
        self.state.send_modify(|state| {
            state.target = port_of(url);
            state.generation += 1;
        });
    }
}

fn port_of(url: &str) -> u16 {
    url.parse::<http::Uri>().unwrap().port_u16().unwrap()
}

async fn accept(listener: TcpListener, state: Arc<watch::Sender<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(relay(client, state.subscribe()));
    }
}

async fn relay(mut client: TcpStream, mut state: watch::Receiver<State>) {
    let (target, generation) = {
        let state = state.borrow();
        (state.target, state.generation)
    };
    let mut copying = std::pin::pin!(async {
        let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    });
    loop {
        let link = match &*state.borrow_and_update() {
            now if now.link == Link::Cut || now.generation != generation => return,
            now => now.link,
        };
        tokio::select! {
            biased;
            Ok(()) = state.changed() => {}
            _ = &mut copying, if link == Link::Open => return,
            else => return,
        }
    }
}
