//! Reads the status of an installed gateway's replicas, through the API server's port-forwarding.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Service;
use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::Request;
use http::header::HOST;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use super::forwarding::{Tunnel, ports_and_pods, target_port};
use crate::observe::status::{ACTIVITY_PATH, Activity, CONFIGURATION_PATH, Reading};

const TIMEOUT: Duration = Duration::from_secs(10);
/// More than a replica has to say when all of its lists are full of the longest texts.
const MAX_BODY_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Replica {
    pub(crate) name: String,
    /// Its Pod has been deleted, but it may still be answering reviews.
    pub(crate) is_ending: bool,
    namespace: String,
    /// Its admin port, or why there is none to connect to.
    port: Result<u16, String>,
}

/// The Pods behind the gateway's Service, ready or not, but for those that have finished.
pub(crate) async fn list(client: &kube::Client, service: &Service) -> anyhow::Result<Vec<Replica>> {
    let listing = async {
        let (ports, pods) = in_time("the API server", ports_and_pods(client, service)).await?;
        let admin = (ports.iter()).find(|port| port.name.as_deref() == Some("admin"));
        let admin = admin.context("the Service has no port named admin")?;
        let replicas = pods.iter().filter_map(|pod| {
            let port = match pod.status.as_ref()?.phase.as_deref()? {
                "Succeeded" | "Failed" => return None,
                "Running" => target_port(pod, admin).map_err(|error| error.to_string()),
                phase => Err(format!("its Pod is {phase}")),
            };
            Some(Replica {
                name: pod.name_any(),
                is_ending: pod.metadata.deletion_timestamp.is_some(),
                namespace: service.namespace.clone(),
                port,
            })
        });
        anyhow::Ok(replicas.collect())
    };
    let (namespace, name) = (&service.namespace, &service.name);
    (listing.await).with_context(|| format!("can't list the replicas of {namespace}/{name}"))
}

impl Replica {
    pub(crate) async fn connect(&self, client: &kube::Client) -> anyhow::Result<Connection> {
        let port = self.port.clone().map_err(anyhow::Error::msg)?;
        let opening = Tunnel::open(client, &self.namespace, &self.name, port);
        let tunnel = in_time("the API server or the node", opening).await?;
        let (near, far) = tokio::io::duplex(BUFFER_BYTES);
        Connection::over(near, tunnel.relay(far)).await
    }
}

/// A connection to a replica's admin port. After an error it is of no more use.
pub(crate) struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    /// It ends with the kubelet's complaint, if there is one.
    transport: AbortOnDropHandle<anyhow::Result<()>>,
}

impl Connection {
    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        relay: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let transport = AbortOnDropHandle::new(tokio::spawn(async {
            tokio::select! {
                biased;
                Err(complaint) = relay => Err(complaint),
                _ = connection => Ok(()),
            }
        }));
        Ok(Self { sender, transport })
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    /// The configuration is read only if it is another than the `last` reading's.
    pub(crate) async fn read(&mut self, last: Option<&Reading>) -> anyhow::Result<Reading> {
        let activity: Arc<Activity> = self.get(ACTIVITY_PATH).await?;
        let is_current = |last: &&Reading| {
            last.configuration.hash == activity.hash && last.activity.started == activity.started
        };
        let configuration = match last.filter(is_current) {
            Some(last) => last.configuration.clone(),
            None => self.get(CONFIGURATION_PATH).await?,
        };
        Ok(Reading {
            configuration,
            activity,
        })
    }

    async fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        let body = in_time("it", self.body(path)).await?;
        serde_json::from_slice(&body)
            .map_err(|_| anyhow!("its answer is not a gateway's status, or is another release's"))
    }

    async fn body(&mut self, path: &str) -> anyhow::Result<Bytes> {
        let request = Request::get(path).header(HOST, "localhost");
        let request = request.body(Empty::new())?;
        let sending = async {
            self.sender.ready().await?;
            self.sender.send_request(request).await
        };
        let Ok(response) = sending.await else {
            (&mut self.transport).await??;
            bail!("the connection ended without an answer");
        };
        let status = response.status();
        ensure!(status.is_success(), "it answered {status}");
        let body = Limited::new(response.into_body(), MAX_BODY_BYTES).collect();
        let body = body.await.map_err(|error| anyhow!("its answer: {error}"))?;
        Ok(body.to_bytes())
    }
}

async fn in_time<T>(who: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let outcome = tokio::time::timeout(TIMEOUT, work).await;
    outcome.map_err(|_| anyhow!("{who} did not answer within {TIMEOUT:?}"))?
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_that_stalls_never_ends_or_is_not_json_is_an_error() {
        for (answer, is_endless, expected) in [
            ("", false, "did not answer within 10s"),
            ("HTTP/1.1 200 OK\r\n\r\n[", false, "did not answer"),
            ("HTTP/1.1 200 OK\r\n\r\n[", true, "length limit exceeded"),
            ("HTTP/1.1 403 No\r\n\r\n", false, "it answered 403"),
            (
                "HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n<",
                false,
                "not a gateway's",
            ),
        ] {
            let (near, mut far) = tokio::io::duplex(BUFFER_BYTES);
            let replica = async move {
                far.read_u8().await?;
                far.write_all(answer.as_bytes()).await?;
                while is_endless && far.write_all(&[b' '; BUFFER_BYTES]).await.is_ok() {}
                std::future::pending().await
            };
            let mut connection = Connection::over(near, replica).await.unwrap();
            let error = connection.get::<Value>(ACTIVITY_PATH).await.unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
