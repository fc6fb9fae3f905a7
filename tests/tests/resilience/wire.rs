//! Single connections, with no pool or retry to hide what the gateway does to them.

use std::io;
use std::sync::Arc;

use admission_gateway_tests::{Ca, Gateway, LONGEST_WAIT, Protocol, Response, client_tls};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::task::AbortOnDropHandle;

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

pub async fn tls(port: u16, ca: &Ca, protocol: Protocol) -> io::Result<TlsStream<TcpStream>> {
    let mut config = client_tls(&ca.pem(), None);
    config.alpn_protocols = vec![match protocol {
        Protocol::Http1 => b"http/1.1".into(),
        Protocol::Http2 => b"h2".into(),
    }];
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    let connector = TlsConnector::from(Arc::new(config));
    let name = "localhost".try_into().unwrap();
    connector.connect(name, stream).await
}

/// A connection for HTTP/1.1 written by hand.
pub async fn raw(gateway: &Gateway) -> TlsStream<TcpStream> {
    let stream = tls(gateway.port(), gateway.ca(), Protocol::Http1);
    stream.await.unwrap()
}

pub async fn served_certificate(gateway: &Gateway) -> CertificateDer<'static> {
    let stream = raw(gateway).await;
    stream.get_ref().1.peer_certificates().unwrap()[0].clone()
}

/// Whatever arrives until the peer closes or resets the connection.
pub async fn until_closed(mut stream: impl AsyncRead + Unpin) -> String {
    let mut received = Vec::new();
    let closed = timeout(LONGEST_WAIT, stream.read_to_end(&mut received)).await;
    closed.expect("the connection stayed open").ok();
    String::from_utf8_lossy(&received).into_owned()
}

/// Closed on drop, even in the middle of a request.
pub struct Connection {
    sender: Sender,
    driver: AbortOnDropHandle<hyper::Result<()>>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    pub async fn to(gateway: &Gateway, protocol: Protocol) -> Self {
        let opening = Self::open(gateway.port(), gateway.ca(), protocol);
        opening.await.unwrap()
    }

    pub async fn http1(port: u16, ca: &Ca) -> io::Result<Self> {
        Self::open(port, ca, Protocol::Http1).await
    }

    async fn open(port: u16, ca: &Ca, protocol: Protocol) -> io::Result<Self> {
        let stream = TokioIo::new(tls(port, ca, protocol).await?);
        let (sender, driver) = match protocol {
            Protocol::Http1 => {
                let (sender, driver) = http1::handshake(stream).await.map_err(io::Error::other)?;
                (Sender::Http1(sender), tokio::spawn(driver))
            }
            Protocol::Http2 => {
                let handshake = http2::handshake(TokioExecutor::new(), stream);
                let (sender, driver) = handshake.await.map_err(io::Error::other)?;
                (Sender::Http2(sender), tokio::spawn(driver))
            }
        };
        let driver = AbortOnDropHandle::new(driver);
        Ok(Self { sender, driver })
    }

    pub fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }

    pub async fn validate(&mut self, review: &Value) -> Response {
        self.post("/validate", review.to_string()).await.unwrap()
    }

    pub async fn post(&mut self, path: &str, body: impl Into<Bytes>) -> hyper::Result<Response> {
        let target = match self.sender {
            Sender::Http1(_) => path.to_owned(),
            Sender::Http2(_) => format!("https://localhost{path}"),
        };
        let request = http::Request::post(target)
            .header("host", "localhost")
            .header("content-type", "application/json")
            .body(Full::new(body.into()))
            .unwrap();
        let exchange = async {
            let response = match &mut self.sender {
                Sender::Http1(sender) => {
                    sender.ready().await?;
                    sender.send_request(request).await?
                }
                Sender::Http2(sender) => sender.send_request(request).await?,
            };
            let (head, body) = response.into_parts();
            Ok(Response {
                status: head.status.as_u16(),
                version: head.version,
                headers: head.headers,
                body: String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned(),
            })
        };
        timeout(LONGEST_WAIT, exchange).await.expect("no reply")
    }
}

pub fn says_close(response: &Response) -> bool {
    let header = response.headers.get("connection");
    header.is_some_and(|value| value == "close")
}
