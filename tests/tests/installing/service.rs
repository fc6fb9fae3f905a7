//! Stands in for kube-proxy. The test cluster's Service addresses are on loopback.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

/// Hands each connection to the next of its endpoints.
pub struct Service {
    endpoints: Arc<Mutex<Vec<u16>>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Service {
    pub async fn listen(cluster_ip: &str, port: u16) -> Self {
        let listener = TcpListener::bind((cluster_ip, port)).await.unwrap();
        let endpoints = Arc::<Mutex<Vec<u16>>>::default();
        let ports = endpoints.clone();
        let accepting = tokio::spawn(async move {
            for turn in 0.. {
                let (mut caller, _) = listener.accept().await.unwrap();
                let ports = ports.lock().clone();
                tokio::spawn(async move {
                    let port = *ports.get(turn % ports.len().max(1))?;
                    let mut pod = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
                    caller.set_nodelay(true).and(pod.set_nodelay(true)).ok()?;
                    tokio::io::copy_bidirectional(&mut caller, &mut pod)
                        .await
                        .ok()
                });
            }
        });
        Self {
            endpoints,
            _accepting: AbortOnDropHandle::new(accepting),
        }
    }

    pub fn add(&self, port: u16) {
        self.endpoints.lock().push(port);
    }

    pub fn remove(&self, port: u16) {
        self.endpoints.lock().retain(|known| *known != port);
    }
}
