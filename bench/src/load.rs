//! Sends reviews over TLS and HTTP/1.1 keep-alive, each with a new uid, and checks every verdict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission_gateway_tests::{client_tls, fixture_path};
use bytes::Bytes;
use futures_util::future::join_all;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use memchr::memmem;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::backend::FORBIDDEN;

/// Where a contender takes reviews.
pub struct Address {
    pub port: u16,
    pub path: &'static str,
    pub ca_pem: String,
}

/// A Pod review that a real API server sent.
#[derive(Clone)]
pub struct Review(pub String);

impl Review {
    pub fn pod() -> Self {
        Self(std::fs::read_to_string(fixture_path("pod-create")).unwrap())
    }

    /// Grown with more environment variables, so that it stays as dense in keys and strings.
    pub fn padded_to(bytes: usize) -> Self {
        let (pod, variable) = (Self::pod().0, r#"{"name":"SETTING_0","value":"value-0"},"#);
        let more = variable.repeat(bytes.saturating_sub(pod.len()) / variable.len() + 1);
        Self(pod.replacen(variable, &more, 1))
    }

    pub fn forbidden(&self) -> Self {
        Self(self.0.replacen("registry.example.com", FORBIDDEN, 1))
    }
}

pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    path: &'static str,
}

impl Connection {
    pub async fn open(address: &Address) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", address.port))
            .await
            .unwrap();
        stream.set_nodelay(true).unwrap();
        let tls = TlsConnector::from(Arc::new(client_tls(&address.ca_pem, None)));
        let stream = tls
            .connect("127.0.0.1".try_into().unwrap(), stream)
            .await
            .unwrap();
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self {
            sender,
            path: address.path,
        }
    }

    pub async fn open_many(address: &Address, count: usize) -> Vec<Self> {
        join_all((0..count).map(|_| Self::open(address))).await
    }

    /// Panics unless the reply has this verdict and this request's uid.
    pub async fn expect(&mut self, review: &Review, allowed: bool) {
        static SENT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let uid = format!(
            "{:036}",
            SENT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
        );
        let (mut body, marker) = (review.0.clone(), r#""uid":""#);
        let at = body.find(marker).unwrap() + marker.len();
        body.replace_range(at..at + uid.len(), &uid);
        let request = Request::post(format!("{}?timeout=10s", self.path))
            .header("host", "127.0.0.1")
            .header("content-type", "application/json")
            .header("accept", "application/json, */*")
            .header("user-agent", "kube-apiserver-admission");
        self.sender.ready().await.unwrap();
        let response = self
            .sender
            .send_request(request.body(body.into()).unwrap())
            .await
            .unwrap();
        let reply = response.into_body().collect().await.unwrap().to_bytes();
        let holds = |text: &str| memmem::find(&reply, text.as_bytes()).is_some();
        let verdict = if allowed {
            r#""allowed":true"#
        } else {
            r#""allowed":false"#
        };
        assert!(
            holds(verdict) && holds(&uid) && !holds("failed"),
            "wrong reply: {reply:?}"
        );
    }
}

/// Each connection sends its next review as soon as it has an answer. Returns how many were sent.
pub async fn closed_loop(connections: &mut [Connection], review: &Review, time: Duration) -> u64 {
    let end = Instant::now() + time;
    let counts = connections.iter_mut().map(async |connection| {
        let mut sent = 0;
        while sent == 0 || Instant::now() < end {
            connection.expect(review, true).await;
            sent += 1;
        }
        sent
    });
    join_all(counts).await.into_iter().sum()
}

/// One review each `interval`, however late the answers. A latency counts from when its review was
/// due, so a stall is charged to every review that it delays.
pub async fn open_loop(
    connections: Vec<Connection>,
    review: &Review,
    interval: Duration,
    count: u32,
) -> Vec<Duration> {
    let (mut queues, mut workers) = (Vec::new(), Vec::new());
    for mut connection in connections {
        let (queue, mut due) = tokio::sync::mpsc::unbounded_channel::<Instant>();
        let review = review.clone();
        queues.push(queue);
        workers.push(tokio::spawn(async move {
            let mut latencies = Vec::new();
            while let Some(due) = due.recv().await {
                connection.expect(&review, true).await;
                latencies.push(due.elapsed());
            }
            latencies
        }));
    }
    // tokio's timers are too coarse for an interval of a millisecond.
    std::thread::spawn(move || {
        let start = Instant::now();
        for (number, queue) in (1..=count).zip(queues.iter().cycle()) {
            let due = start + interval * number;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            queue.send(due).ok();
        }
    });
    join_all(workers)
        .await
        .into_iter()
        .flat_map(Result::unwrap)
        .collect()
}
