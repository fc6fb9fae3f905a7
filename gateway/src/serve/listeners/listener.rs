//! Accepts connections, up to a limit.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, TryFutureExt};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::coop::unconstrained;
use tower::{Service, ServiceBuilder, ServiceExt};

use super::{Server, connection};
use crate::observe::counters;
use crate::throttle::Throttle;

const BACKLOG: u32 = 4096;

pub(crate) fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let (socket, address) = socket_for(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("can't listen on {address}"))
}

/// `[::]` takes both families whatever the system's default, and IPv4 on a kernel without IPv6.
fn socket_for(address: SocketAddr) -> io::Result<(TcpSocket, SocketAddr)> {
    if address.is_ipv4() {
        return Ok((TcpSocket::new_v4()?, address));
    }
    match TcpSocket::new_v6() {
        Ok(socket) => {
            SockRef::from(&socket).set_only_v6(false)?;
            Ok((socket, address))
        }
        Err(_) if address.ip().is_unspecified() => {
            socket_for((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        Err(error) => Err(error),
    }
}

/// Returns when the process is stopping. Connections live on in its `work`.
pub(crate) async fn serve_admission(server: Arc<Server>, listener: TcpListener) {
    let limit = server.settings.limits.max_connections as usize;
    let accepting = accept(listener, limit, |stream, peer| {
        (server.lifecycle.work).track_future(connection::serve(server.clone(), stream, peer))
    });
    tokio::select! {
        () = accepting => {}
        () = server.lifecycle.stopping.entered() => {}
    }
}

/// Never returns. A connection beyond the limit is closed at once.
pub(super) async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    limit: usize,
    serve: impl Fn(TcpStream, SocketAddr) -> F,
) {
    let mut connections = ServiceBuilder::new()
        .load_shed()
        .concurrency_limit(limit)
        .service_fn(|(stream, peer)| serve(stream, peer).never_error());
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                stream.set_nodelay(true).ok();
                // tower learns here whether there is room. Under tokio's budget it would find none.
                unconstrained(connections.ready()).await.ok();
                let serving = connections.call((stream, peer));
                tokio::spawn(
                    serving.map_err(move |_| refused(format!("{limit} connections are open"))),
                );
            }
            Err(error) => {
                refused(error.to_string());
                // Out of descriptors, most likely, which trying again at once won't mend.
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

fn refused(cause: String) {
    static COMPLAINTS: Throttle = Throttle::new();
    counters::refused("connections");
    if let Some(left_out) = COMPLAINTS.admit() {
        tracing::warn!(cause, left_out, "refused a connection");
    }
}
