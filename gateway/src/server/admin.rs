//! The admin port: probes, metrics and the status page, in plain HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::{Server, listener};
use crate::response::{Response, plain_text};

const MAX_CONNECTIONS: usize = 256;
const BUFFER_BYTES: usize = 32 << 10;

/// Never returns: probes are answered to the last.
pub(crate) async fn serve(server: Arc<Server>, listener: TcpListener) {
    listener::accept(listener, MAX_CONNECTIONS, |stream, peer, slot| {
        let (server, patience) = (server.clone(), server.settings.limits.read_timeout.0);
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(&server, &request, peer)))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            connection.await.ok();
            drop(slot);
        });
    })
    .await;
}

fn respond(server: &Server, request: &Request<Incoming>, peer: SocketAddr) -> Response {
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return plain_text(
            StatusCode::METHOD_NOT_ALLOWED,
            "the admin port is read-only",
        );
    }
    let (life, unavailable) = (&server.life, StatusCode::SERVICE_UNAVAILABLE);
    match request.uri().path() {
        "/readyz" if life.draining.is_cancelled() => plain_text(unavailable, "shutting down"),
        "/readyz" if !life.ready.is_cancelled() => plain_text(
            unavailable,
            "waiting for a certificate or the list of namespaces",
        ),
        "/readyz" | "/healthz" => plain_text(StatusCode::OK, "ok"),
        "/metrics" => server.observers.telemetry.scrape(),
        _ => server.observers.status.respond(request, peer),
    }
}
