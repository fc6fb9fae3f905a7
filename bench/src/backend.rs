//! Backends that count their calls, and answer at once unless their path says otherwise.
//! They refuse any review that holds [`FORBIDDEN`].

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use admission_gateway_backends::proto::admission_backend_server::{
    AdmissionBackend, AdmissionBackendServer,
};
use admission_gateway_backends::proto::{ReviewRequest, ReviewResponse};
use admission_gateway_tests::{Ca, server_tls};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub const FORBIDDEN: &str = "forbidden.example.com";

static CALLS: AtomicU64 = AtomicU64::new(0);

/// The calls that all backends together have had.
pub fn calls() -> u64 {
    CALLS.load(Relaxed)
}

pub struct Backends {
    pub ca: Ca,
    pub http_port: u16,
    /// Three endpoints of the same server.
    https_ports: [u16; 3],
    pub grpc_port: u16,
}

impl Backends {
    /// On a thread of their own, apart from the load.
    pub fn start() -> Self {
        let ca = Ca::generate();
        let tls = TlsAcceptor::from(Arc::new(server_tls(&ca.loopback(), None)));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let entered = runtime.enter();
        let http_port = listen(serve_http);
        let https_ports = [(); 3].map(|()| {
            let tls = tls.clone();
            listen(move |stream| {
                let handshake = tls.accept(stream);
                async move {
                    if let Ok(stream) = handshake.await {
                        serve_http(stream).await;
                    }
                }
            })
        });
        let grpc_port = listen(async |stream| {
            let service = TowerToHyperService::new(AdmissionBackendServer::new(Grpc));
            let builder = http2::Builder::new(TokioExecutor::new());
            builder
                .serve_connection(TokioIo::new(stream), service)
                .await
                .ok();
        });
        drop(entered);
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Self {
            ca,
            http_port,
            https_ports,
            grpc_port,
        }
    }

    pub fn https_url(&self, endpoint: usize, path: &str) -> String {
        format!("https://127.0.0.1:{}/{path}", self.https_ports[endpoint])
    }

    pub fn http_url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.http_port)
    }
}

fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener: TcpListener = socket.listen(4096).unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            tokio::spawn(serve(stream));
        }
    });
    port
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin) {
    let connection =
        http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(review));
    connection.await.ok();
}

fn allows(content: &[u8]) -> bool {
    CALLS.fetch_add(1, Relaxed);
    memmem::find(content, FORBIDDEN.as_bytes()).is_none()
}

/// Under `/wait/MILLISECONDS/N`, every Nth call waits that long.
fn wait(path: &str) -> Option<Duration> {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let (milliseconds, every) = path.strip_prefix("/wait/")?.split_once('/')?;
    let is_due = SEEN
        .fetch_add(1, Relaxed)
        .is_multiple_of(every.parse().ok()?);
    is_due.then_some(Duration::from_millis(milliseconds.parse().ok()?))
}

/// Under `/mutate/NAME` it also adds the label NAME.
async fn review(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body
        .collect()
        .await
        .map(|body| body.to_bytes())
        .unwrap_or_default();
    if let Some(time) = wait(head.uri.path()) {
        tokio::time::sleep(time).await;
    }
    let patch = head
        .uri
        .path()
        .strip_prefix("/mutate/")
        .map_or(String::new(), |label| {
            let patch =
                format!(r#"[{{"op":"add","path":"/metadata/labels/{label}","value":"set"}}]"#);
            format!(
                r#","patchType":"JSONPatch","patch":"{}""#,
                BASE64_STANDARD.encode(patch)
            )
        });
    // The request's own uid is the first in what the API server and the gateway send.
    let marker = br#""uid":""#;
    let uid = memmem::find(&body, marker).and_then(|at| body.get(at + marker.len()..)?.get(..36));
    let reply = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{}","allowed":{}{patch}}}}}"#,
        String::from_utf8_lossy(uid.unwrap_or_default()),
        allows(&body),
    );
    let response = Response::builder().header("content-type", "application/json");
    Ok(response.body(reply.into()).unwrap())
}

struct Grpc;

#[tonic::async_trait]
impl AdmissionBackend for Grpc {
    async fn review(
        &self,
        request: tonic::Request<ReviewRequest>,
    ) -> tonic::Result<tonic::Response<ReviewResponse>> {
        let allowed = allows(&request.get_ref().object);
        Ok(ReviewResponse {
            allowed,
            ..ReviewResponse::default()
        }
        .into())
    }
}
