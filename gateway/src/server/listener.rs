//! Accepts connections, up to a limit.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Server, connection};
use crate::logging::Throttle;
use crate::telemetry::metrics;

const BACKLOG: u32 = 4096;

pub(crate) fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("can't listen on {address}"))
}

/// Returns when the process is stopping. Connections live on in its `work`.
pub(crate) async fn serve_admission(server: Arc<Server>, listener: TcpListener) {
    let limit = server.settings.limits.max_connections as usize;
    let accepting = accept(listener, limit, |stream, peer, slot| {
        let connection = connection::serve(server.clone(), stream, peer);
        server.life.work.spawn(async move {
            connection.await;
            drop(slot);
        });
    });
    server.life.stopping.run_until_cancelled(accepting).await;
}

/// Never returns. A connection counts towards the limit until its slot is dropped.
pub(super) async fn accept(
    listener: TcpListener,
    limit: usize,
    mut serve: impl FnMut(TcpStream, SocketAddr, OwnedSemaphorePermit),
) {
    static COMPLAINTS: Throttle = Throttle::new();
    let slots = Arc::new(Semaphore::new(limit));
    loop {
        let cause = match (listener.accept().await, slots.clone().try_acquire_owned()) {
            (Ok((stream, peer)), Ok(slot)) => {
                stream.set_nodelay(true).ok();
                serve(stream, peer, slot);
                continue;
            }
            (Ok(_), Err(_)) => format!("{limit} connections are open"),
            (Err(error), _) => {
                // Out of descriptors, most likely, which trying again at once won't mend.
                tokio::time::sleep(Duration::from_millis(50)).await;
                error.to_string()
            }
        };
        metrics::refused("connections");
        if let Some(left_out) = COMPLAINTS.admit() {
            tracing::warn!(cause, left_out, "refused a connection");
        }
    }
}
