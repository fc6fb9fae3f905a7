//! The admin port: probes, metrics and the status page, in plain HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::request::Parts;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::{Server, listener};
use crate::observe::response::{Response, plain_text};

const MAX_CONNECTIONS: usize = 256;
const BUFFER_BYTES: usize = 32 << 10;

/// Never returns: probes are answered to the last.
pub(crate) async fn serve(server: Arc<Server>, listener: TcpListener) {
    let read_timeout = server.settings.limits.read_timeout.0;
    let respond = move |request: &_, peer| respond(&server, request, peer);
    serve_reads(listener, read_timeout, respond).await;
}

/// Answers `GET` and `HEAD` for ever.
pub(crate) async fn serve_reads(
    listener: TcpListener,
    read_timeout: Duration,
    respond: impl Fn(&Parts, SocketAddr) -> Response + Clone + Send + 'static,
) {
    listener::accept(listener, MAX_CONNECTIONS, move |stream, peer| {
        let respond = respond.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let (request, _) = request.into_parts();
            let response = match [Method::GET, Method::HEAD].contains(&request.method) {
                true => respond(&request, peer),
                false => plain_text(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "the admin port is read-only",
                ),
            };
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(read_timeout)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        connection.map(drop)
    })
    .await;
}

fn respond(server: &Server, request: &Parts, peer: SocketAddr) -> Response {
    let (lifecycle, unavailable) = (&server.lifecycle, StatusCode::SERVICE_UNAVAILABLE);
    match request.uri.path() {
        "/readyz" if lifecycle.draining.is_entered() => plain_text(unavailable, "shutting down"),
        "/readyz" if !lifecycle.ready.is_entered() => plain_text(
            unavailable,
            "waiting for a certificate, the overrides or the list of namespaces",
        ),
        "/readyz" | "/healthz" => plain_text(StatusCode::OK, "ok"),
        "/metrics" => server.observers.scrape(),
        _ => server.observers.status(request, peer),
    }
}
