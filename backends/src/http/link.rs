//! The connections to one address of an HTTP backend.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::legacy::{Client, Error};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::time::Instant;
use tonic::codegen::BoxFuture;
use tower::Service;
use url::{Position, Url};

use crate::failure::causes;
use crate::remote::{Dialer, ReplyBuffer, Stream};
use crate::{AttemptError, Cause, Failure, FailureClass};

/// Below the idle limits of common servers and NAT gateways, which may drop a connection silently.
const LONGEST_IDLE: Duration = Duration::from_secs(45);
/// The API server keeps as many for each host.
const MAX_IDLE: usize = 25;
/// Idle connections are in no team's quota.
const MAX_IDLE_OF_A_TEAM: usize = 4;
const LONGEST_TIMEOUT_SECONDS: usize = 30;
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Link {
    connector: Connector,
    /// The URL for each `?timeout=`, from one second up.
    targets: Vec<Uri>,
    pool: ArcSwap<Client<Connector, Full<Bytes>>>,
}

impl Link {
    pub(super) fn new(dialer: Dialer) -> Result<Self, Failure> {
        let url = &dialer.url;
        let separator = if url.query().is_some() { '&' } else { '?' };
        // The API server decodes a webhook's path, and does not encode a slash again.
        let path = url.path().replace("%2F", "/").replace("%2f", "/");
        let (origin, query) = (&url[..Position::BeforePath], &url[Position::AfterPath..]);
        let target = |seconds| {
            Uri::try_from(format!(
                "{origin}{path}{query}{separator}timeout={seconds}s"
            ))
        };
        let targets: Result<_, _> = (1..=LONGEST_TIMEOUT_SECONDS).map(target).collect();
        let connector = Connector(Arc::new(dialer));
        Ok(Self {
            targets: targets.map_err(|error| Cause::Request.because(error))?,
            pool: ArcSwap::new(pool(&connector)),
            connector,
        })
    }

    pub(super) fn url(&self) -> &Url {
        &self.connector.0.url
    }

    /// With the time left rounded up, as the API server rounds it.
    pub(super) fn target(&self, deadline: Instant) -> Uri {
        let left = deadline.saturating_duration_since(Instant::now());
        let seconds = (left.as_millis().div_ceil(1000) as usize).clamp(1, LONGEST_TIMEOUT_SECONDS);
        self.targets[seconds - 1].clone()
    }

    /// A call that is dropped takes its connection with it.
    pub(super) async fn send(
        &self,
        request: Request<Full<Bytes>>,
        mut buffer: ReplyBuffer<'_>,
    ) -> Result<Response<Vec<u8>>, AttemptError> {
        let response = self.pool.load().request(request);
        let (head, mut body) = response
            .await
            .map_err(|error| self.failed(&error))?
            .into_parts();
        let declared = body.size_hint().exact().and_then(|n| n.try_into().ok());
        while let Some(frame) = body.frame().await {
            if let Ok(chunk) = frame.map_err(|error| self.failed(&error))?.into_data() {
                buffer.push(chunk, declared).await?;
            }
        }
        Ok(Response::from_parts(head, buffer.bytes))
    }

    fn failed(&self, error: &(dyn std::error::Error + 'static)) -> AttemptError {
        if error.downcast_ref().is_some_and(Error::is_connect) {
            return FailureClass::NotSent.with(Failure::connection(error));
        }
        // What is not HTTP is a bad answer, and not a broken connection.
        let of_hyper = causes(error).find_map(|cause| cause.downcast_ref::<hyper::Error>());
        if let Some(error) = of_hyper.filter(|error| error.is_parse()) {
            return Failure::bad_reply(error).into();
        }
        // Whatever broke this connection has probably broken the idle ones, and a retry deserves a new one.
        self.pool.store(pool(&self.connector));
        FailureClass::Broken.with(Failure::connection(error))
    }
}

/// It repeats by itself a request that an idle connection closed on before it was written.
fn pool(connector: &Connector) -> Arc<Client<Connector, Full<Bytes>>> {
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(LONGEST_IDLE)
        .pool_max_idle_per_host(if connector.0.is_teams {
            MAX_IDLE_OF_A_TEAM
        } else {
            MAX_IDLE
        })
        // Some servers written for the API server look headers up by Go's spelling.
        .http1_title_case_headers(true)
        // The API server takes both in a reply.
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_max_buf_size(BUFFER_BYTES)
        .build(connector.clone());
    Arc::new(client)
}

/// Dials the link's own address, whatever the URL's host resolves to.
#[derive(Clone)]
struct Connector(Arc<Dialer>);

impl Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = std::io::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let dialer = self.0.clone();
        Box::pin(async move { dialer.dial().await.map(TokioIo::new) })
    }
}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
