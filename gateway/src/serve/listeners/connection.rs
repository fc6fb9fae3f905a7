//! One connection from the API server, from handshake to close.
//!
//! The API server reuses connections and never repeats a request, so closing one that it may be
//! about to use fails a write. A healthy connection is only ever closed by saying so in a reply.

mod activity;
mod in_place;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use admission_gateway_backends::tls;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Version};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::io::InspectReader;
use tokio_util::task::AbortOnDropHandle;

use self::activity::Activity;
use self::in_place::in_place;
use super::{Server, admission};
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::observe::counters;
use crate::observe::response::Response;
use crate::throttle::Throttle;

/// What one connection may buffer beyond the reviews that count as in flight.
const BUFFER_BYTES: u32 = 128 << 10;
const TLS_RECORD_BYTES: usize = 17 << 10;
const MAX_HEADER_BYTES: u32 = 32 << 10;

struct Connection {
    server: Arc<Server>,
    activity: Activity,
    expires: Instant,
    /// A copy of the process's stage, which takes a lock to read.
    draining: AtomicBool,
    /// Tells an HTTP/2 connection to send GOAWAY.
    retire: Notify,
}

enum Ending {
    Graceful,
    Abrupt,
}

pub(super) async fn serve(server: Arc<Server>, stream: TcpStream, peer: SocketAddr) {
    static FAILURES: Throttle = Throttle::new();
    let read_timeout = server.settings.limits.read_timeout.0;
    let Some(acceptor) = server.tls.acceptor() else {
        return;
    };
    // rustls asks for 4 kB at a time, which would be two system calls for even a small review.
    let stream = BufReader::with_capacity(TLS_RECORD_BYTES, stream);
    let stream = match timeout(read_timeout, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => stream,
        // A TCP probe, or a connection that the caller found it did not need.
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => return,
        failed => {
            counters::refused("handshake");
            if let Some(left_out) = FAILURES.admit() {
                let cause = failed.ok().and_then(Result::err);
                let cause = cause.map_or("timed out".into(), |error| {
                    tls::explained(error).to_string()
                });
                tracing::warn!(%peer, cause, left_out, "a TLS handshake failed");
            }
            return;
        }
    };
    // Connections that opened together should not all close together.
    let age = server
        .settings
        .max_connection_age
        .0
        .mul_f64(0.8 + 0.2 * fastrand::f64());
    let connection = Arc::new(Connection {
        draining: server.lifecycle.draining.is_entered().into(),
        server,
        activity: Activity::default(),
        expires: Instant::now() + age,
        retire: Notify::new(),
    });
    let service = service_fn(|request| connection.clone().respond(request));
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        let serving = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(BUFFER_BYTES)
            .initial_connection_window_size(8 * BUFFER_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        connection
            .drive(serving, http2::Connection::graceful_shutdown)
            .await;
    } else {
        let stream = InspectReader::new(stream, |_| connection.activity.read_some());
        let serving = http1::Builder::new()
            .max_buf_size(BUFFER_BYTES as usize)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service);
        connection
            .drive(serving, http1::Connection::graceful_shutdown)
            .await;
    }
}

impl Connection {
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        let (_busy, version) = (self.activity.request(), request.version());
        let mut response = admission::respond(&self.server, request).await;
        if self.draining.load(Relaxed) || Instant::now() >= self.expires {
            if version == Version::HTTP_2 {
                self.retire.notify_one();
            } else {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
        }
        Ok(response)
    }

    /// The watching is a task of its own, or each wake-up for a request would poll all of it too.
    async fn drive<C: Future>(self: &Arc<Self>, serving: C, finish_and_close: fn(Pin<&mut C>)) {
        let mut serving = pin!(serving);
        let watching = AbortOnDropHandle::new(tokio::spawn(self.clone().watch()));
        tokio::select! {
            biased;
            _ = in_place(serving.as_mut()) => return,
            ending = watching => if !matches!(ending, Ok(Ending::Graceful)) {
                return;
            },
        }
        finish_and_close(serving.as_mut());
        tokio::select! {
            _ = timeout(LONGEST_TIMEOUT + Duration::from_secs(1), serving) => {}
            () = self.abandoned() => {}
        }
    }

    async fn watch(self: Arc<Self>) -> Ending {
        let lifecycle = &self.server.lifecycle;
        let retired = async {
            lifecycle.draining.entered().await;
            self.draining.store(true, Relaxed);
            lifecycle.stopping.entered().await;
        };
        tokio::select! {
            () = self.abandoned() => Ending::Abrupt,
            () = self.retire.notified() => Ending::Graceful,
            () = retired => Ending::Graceful,
        }
    }

    async fn abandoned(&self) {
        self.activity
            .abandoned(self.server.settings.limits.read_timeout.0)
            .await;
    }
}
