//! The connections to one address of an HTTP backend.
//!
//! A call drives its connection itself. A task for each connection, as in hyper-util's pool, would
//! cost every call two more wake-ups, often of another thread.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Once, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};
use url::{Position, Url};

use crate::remote::{Dialer, ReplyBuffer, Stream};
use crate::{AttemptError, Cause, Failure, FailureClass};

/// Below the idle limits of common servers and NAT gateways, which may drop a connection silently.
const LONGEST_IDLE: Duration = Duration::from_secs(45);
/// Giving a connection up any sooner would waste the handshakes of every burst.
const SLOW_TO_CONNECT: Duration = Duration::from_millis(100);
/// The API server keeps as many for each host.
const MAX_IDLE: usize = 25;
/// Idle connections are in no team's quota.
const MAX_IDLE_OF_A_TEAM: usize = 4;
const LONGEST_TIMEOUT_SECONDS: usize = 30;
const BUFFER_BYTES: usize = 128 << 10;

/// Each with the time at which its last call began, oldest first.
type Idle = Mutex<VecDeque<(Instant, Box<Connection>)>>;

type Io = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

pub(crate) struct Link {
    dialer: Dialer,
    pub(super) host: HeaderValue,
    /// The path and query for each `?timeout=`, from one second up.
    targets: Vec<Uri>,
    idle: Arc<Idle>,
    sweeping: Once,
}

struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// Absent once the connection has ended.
    io: Option<Io>,
}

impl Link {
    pub(super) fn new(dialer: Dialer) -> Result<Self, Failure> {
        let url = &dialer.url;
        let separator = if url.query().is_some() { '&' } else { '?' };
        // The API server decodes a webhook's path, and does not encode a slash again.
        let path = url.path().replace("%2F", "/").replace("%2f", "/");
        let query = &url[Position::AfterPath..];
        let target = |seconds| Uri::try_from(format!("{path}{query}{separator}timeout={seconds}s"));
        let targets: Result<_, _> = (1..=LONGEST_TIMEOUT_SECONDS).map(target).collect();
        let host = url[Position::BeforeHost..Position::AfterPort].parse();
        Ok(Self {
            host: host.map_err(|error| Cause::Request.because(error))?,
            targets: targets.map_err(|error| Cause::Request.because(error))?,
            dialer,
            idle: Arc::default(),
            sweeping: Once::new(),
        })
    }

    pub(super) fn url(&self) -> &Url {
        &self.dialer.url
    }

    /// With the time left rounded up, as the API server rounds it.
    pub(super) fn target(&self, left: Duration) -> Uri {
        let seconds = (left.as_millis().div_ceil(1000) as usize).clamp(1, LONGEST_TIMEOUT_SECONDS);
        self.targets[seconds - 1].clone()
    }

    /// A call that is dropped takes its connection with it.
    pub(super) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        mut buffer: ReplyBuffer<'_>,
        now: Instant,
    ) -> Result<Response<Vec<u8>>, AttemptError> {
        let (mut connection, response) = loop {
            let (mut connection, is_reused) = match self.take_idle(now) {
                Some(connection) => (connection, true),
                None => Box::pin(self.connect_or_reuse()).await?,
            };
            let sending = connection.sender.try_send_request(request);
            match connection.drive(sending).await {
                Ok(response) => break (connection, response),
                Err(mut error) => match error.take_message() {
                    // The backend had closed the idle connection, so nothing was written.
                    Some(unsent) if is_reused => request = unsent,
                    _ => return Err(self.failed(&error.into_error())),
                },
            }
        };
        let (head, mut body) = response.into_parts();
        let declared = body.size_hint().exact().and_then(|n| n.try_into().ok());
        while let Some(frame) = connection.drive(body.frame()).await {
            if let Ok(chunk) = frame.map_err(|error| self.failed(&error))?.into_data() {
                buffer.push(chunk, declared).await?;
            }
        }
        self.put_back(connection, now);
        Ok(Response::from_parts(head, buffer.bytes))
    }

    fn take_idle(&self, now: Instant) -> Option<Box<Connection>> {
        let (since, connection) = self.idle.lock().pop_back()?;
        (now <= since + LONGEST_IDLE).then_some(connection)
    }

    /// A backend that takes no more connections may still answer on one that another call frees.
    /// Also tells whether that happened.
    async fn connect_or_reuse(&self) -> Result<(Box<Connection>, bool), AttemptError> {
        let mut connecting = pin!(self.connect());
        loop {
            if let Ok(connected) = timeout(SLOW_TO_CONNECT, &mut connecting).await {
                return Ok((connected?, false));
            }
            if let Some(freed) = self.take_idle(Instant::now()) {
                return Ok((freed, true));
            }
        }
    }

    async fn connect(&self) -> Result<Box<Connection>, AttemptError> {
        self.sweeping
            .call_once(|| drop(tokio::spawn(sweep(Arc::downgrade(&self.idle)))));
        let stream = self.dialer.dial().await;
        let stream =
            stream.map_err(|error| FailureClass::NotSent.with(Failure::connection(&error)))?;
        let handshake = http1::Builder::new()
            // Some servers written for the API server look headers up by Go's spelling.
            .title_case_headers(true)
            // The API server takes both in a reply.
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(stream));
        let (sender, io) = handshake.await.map_err(|error| self.failed(&error))?;
        Ok(Box::new(Connection {
            sender,
            io: Some(io),
        }))
    }

    fn put_back(&self, mut connection: Box<Connection>, used: Instant) {
        if !connection.sender.is_ready() {
            connection.work(Waker::noop());
        }
        let most = if self.dialer.is_teams {
            MAX_IDLE_OF_A_TEAM
        } else {
            MAX_IDLE
        };
        let mut idle = self.idle.lock();
        if connection.sender.is_ready() && idle.len() < most {
            idle.push_back((used, connection));
        }
    }

    fn failed(&self, error: &hyper::Error) -> AttemptError {
        // What is not HTTP is a bad answer, and not a broken connection.
        if error.is_parse() {
            return Failure::bad_reply(error).into();
        }
        // Whatever broke this connection has probably broken the idle ones, and a retry deserves a new one.
        drop(std::mem::take(&mut *self.idle.lock()));
        FailureClass::Broken.with(Failure::connection(error))
    }
}

/// Closes the connections that have been idle too long, for as long as their link lives.
async fn sweep(idle: Weak<Idle>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE).await;
        let Some(idle) = idle.upgrade() else { return };
        idle.lock()
            .retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
    }
}

impl Connection {
    /// Reads and writes as much as can be done without waiting.
    fn work(&mut self, waker: &Waker) {
        let context = &mut Context::from_waker(waker);
        // An error reaches the response or its body, as does dropping the connection.
        self.io.take_if(|io| Pin::new(io).poll(context).is_ready());
    }

    /// Works until `awaited` is ready, which only that work can bring about. The task's own waker
    /// is used last, or hyper's channels would wake the task that is running.
    async fn drive<T>(&mut self, awaited: impl Future<Output = T>) -> T {
        // tokio's budget would ask for a wake-up that nothing delivers.
        let mut awaited = pin!(unconstrained(awaited));
        poll_fn(|task| {
            let mut look = || {
                awaited
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
            };
            for waker in [Waker::noop(), task.waker()] {
                if let ready @ Poll::Ready(_) = look() {
                    return ready;
                }
                self.work(waker);
            }
            look()
        })
        .await
    }
}
