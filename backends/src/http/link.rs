//! The connections to one address of an HTTP backend.
//!
//! A connection has no task of its own: the call that holds it drives it. That saves two handovers
//! between tasks, and often between threads, on every call.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;
use url::{Position, Url};

use crate::remote::{Dialer, Stream};
use crate::{Cause, Failure};

/// Below the idle limits of common servers and NAT gateways, which may drop a connection silently.
const LONGEST_IDLE: Duration = Duration::from_secs(50);
const LONGEST_TIMEOUT_SECONDS: usize = 30;
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Link {
    dialer: Dialer,
    host: HeaderValue,
    /// The path and query for each `?timeout=`, from one second up.
    targets: Vec<Uri>,
    /// The last used at the back. The backend's concurrency limit bounds how many there are.
    idle: Mutex<VecDeque<(Connection, Instant)>>,
}

struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// Absent once it has ended.
    driver: Option<Box<Driver>>,
}

type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

impl Link {
    pub(super) fn new(dialer: Dialer) -> Result<Self, Failure> {
        let authority = &dialer.url[Position::BeforeHost..Position::AfterPort];
        let separator = if dialer.url.query().is_some() {
            '&'
        } else {
            '?'
        };
        let configured = &dialer.url[Position::BeforePath..];
        let target = |seconds| Uri::try_from(format!("{configured}{separator}timeout={seconds}s"));
        let targets: Result<_, _> = (1..=LONGEST_TIMEOUT_SECONDS).map(target).collect();
        Ok(Self {
            targets: targets.map_err(|error| Cause::Request.because(error))?,
            host: HeaderValue::try_from(authority)
                .map_err(|error| Cause::Request.because(error))?,
            dialer,
            idle: Mutex::default(),
        })
    }

    pub(super) fn url(&self) -> &Url {
        &self.dialer.url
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
        mut request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        request
            .headers_mut()
            .entry(HOST)
            .or_insert_with(|| self.host.clone());
        let mut connection = match self.reusable().await {
            Some(connection) => connection,
            None => Box::pin(self.connect()).await?,
        };
        let response = connection.exchange(request, limit).await;
        let (mut idle, now) = (self.idle.lock(), Instant::now());
        idle.pop_front_if(|(_, since)| now - *since > LONGEST_IDLE);
        match &response {
            Ok(_) if connection.driver.is_some() => idle.push_back((connection, now)),
            // Whatever broke this one has probably broken the others, and a retry deserves a new one.
            Err(failure) if failure.cause == Cause::Connection => idle.clear(),
            _ => {}
        }
        response
    }

    async fn reusable(&self) -> Option<Connection> {
        loop {
            let (mut connection, since) = self.idle.lock().pop_back()?;
            if since.elapsed() <= LONGEST_IDLE && unconstrained(connection.is_ready()).await {
                return Some(connection);
            }
        }
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let stream = self
            .dialer
            .dial()
            .await
            .map_err(|error| Failure::connection(&error))?;
        let mut builder = http1::Builder::new();
        // Some servers written for the API server look headers up by Go's spelling.
        builder.title_case_headers(true).max_buf_size(BUFFER_BYTES);
        let handshake = builder.handshake(TokioIo::new(stream)).await;
        let (sender, driver) = handshake.map_err(|error| Failure::connection(&error))?;
        Ok(Connection {
            sender,
            driver: Some(Box::new(driver)),
        })
    }
}

impl Connection {
    /// Looks, without waiting, whether the backend closed it while it lay idle.
    async fn is_ready(&mut self) -> bool {
        drive(&mut self.driver, &mut Context::from_waker(Waker::noop())).ok();
        self.driver.is_some() && self.sender.is_ready()
    }

    async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let response = self.sender.send_request(request);
        // It advances only when the driver has, so it needs no wake-ups. tokio's budget would make
        // it wait for one all the same.
        let mut response = pin!(unconstrained(async {
            let response = response.await.map_err(|error| broken(&error))?;
            let (head, body) = response.into_parts();
            match Limited::new(body, limit).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(Failure::reply_too_large(limit))
                }
                Err(error) => Err(Failure::connection(&*error)),
            }
        }));
        poll_fn(|cx| {
            let driven = drive(&mut self.driver, cx);
            match response
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
            {
                Poll::Pending if self.driver.is_none() => Poll::Ready(Err(match driven {
                    Err(error) => broken(&error),
                    Ok(()) => Cause::Connection.because("the connection closed before the reply"),
                })),
                polled => polled,
            }
        })
        .await
    }
}

fn drive(driver: &mut Option<Box<Driver>>, cx: &mut Context<'_>) -> hyper::Result<()> {
    let polled = driver.as_mut().map(|driver| Pin::new(driver).poll(cx));
    let Some(Poll::Ready(ended)) = polled else {
        return Ok(());
    };
    *driver = None;
    ended
}

/// What is not HTTP is a bad reply, and says nothing of whether the backend is up.
fn broken(error: &hyper::Error) -> Failure {
    if error.is_parse() {
        Failure::bad_reply(error)
    } else {
        Failure::connection(error)
    }
}
