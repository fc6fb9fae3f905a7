//! The listener and connections of a scripted backend.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tonic::body::Body;

use super::reply::{Content, envelope};
use super::{Call, State, grpc};

pub(super) struct Server {
    running: DropGuard,
    tasks: TaskTracker,
}

impl Server {
    pub(super) async fn start(port: u16, state: Arc<State>) -> Self {
        // A child that is being started elsewhere holds the previous listener until it execs.
        let bind = async || TcpListener::bind(("127.0.0.1", port)).await.ok();
        let listener = crate::eventually_some("the backend's port", bind).await;
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let accepting = accept(listener, state, stop.clone(), tasks.clone());
        tasks.spawn(stop.clone().run_until_cancelled_owned(accepting));
        tasks.close();
        Self {
            running: stop.drop_guard(),
            tasks,
        }
    }

    pub(super) async fn stop(self) {
        drop(self.running);
        self.tasks.wait().await;
    }
}

async fn accept(
    listener: TcpListener,
    state: Arc<State>,
    stop: CancellationToken,
    tasks: TaskTracker,
) {
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        state.connections.fetch_add(1, Ordering::SeqCst);
        tasks.spawn(connection(stream, state.clone(), stop.child_token()));
    }
}

/// Serves until the peer leaves or `cut` is cancelled, which resets the connection.
async fn connection(
    stream: TcpStream,
    state: Arc<State>,
    cut: CancellationToken,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // hyper takes the stream, and a reset needs a handle on its socket.
    let stream = stream.into_std()?;
    let mut socket = TcpStream::from_std(stream.try_clone()?)?;
    let stream = TcpStream::from_std(stream)?;
    let serving = async {
        match &state.tls {
            Some(tls) => serve(tls.accept(stream).await?, &state, &cut).await,
            None => serve(stream, &state, &cut).await,
        }
    };
    let result = cut.run_until_cancelled(serving).await;
    if state.calls_per_connection.is_some() {
        // Closing on unread data would reset the connection, and the caller would miss the GOAWAY.
        let mut nowhere = tokio::io::sink();
        cut.run_until_cancelled(tokio::io::copy(&mut socket, &mut nowhere))
            .await;
    }
    if cut.is_cancelled() {
        socket.set_zero_linger()?;
    }
    result.unwrap_or(Ok(()))
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    state: &Arc<State>,
    cut: &CancellationToken,
) -> io::Result<()> {
    // HTTP/2 calls are tasks of their own, which would hang on after their connection.
    let gone = CancellationToken::new();
    let _ends_calls = gone.clone().drop_guard();
    let (calls, retired) = (AtomicUsize::new(1), CancellationToken::new());
    let service = service_fn(|request| {
        if Some(calls.fetch_add(1, Ordering::SeqCst)) == state.calls_per_connection {
            retired.cancel();
        }
        let answer = respond(request, state.clone(), cut.clone());
        let answer = gone.clone().run_until_cancelled_owned(answer);
        async {
            answer
                .await
                .unwrap_or_else(|| Err(io::ErrorKind::ConnectionReset.into()))
        }
    });
    let builder = auto::Builder::new(TokioExecutor::new());
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if let Some(ended) = retired.run_until_cancelled(serving.as_mut()).await {
        return ended.map_err(io::Error::other);
    }
    serving.as_mut().graceful_shutdown();
    serving.await.map_err(io::Error::other)
}

async fn respond(
    request: Request<Incoming>,
    state: Arc<State>,
    cut: CancellationToken,
) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let (call, reply) = if state.grpc {
        match grpc::serve(state, head, body).await {
            Ok(response) => return Ok(response),
            Err(improper) => improper,
        }
    } else {
        let call = Arc::new(Call::new(
            &head,
            body.collect().await.map_err(io::Error::other)?.to_bytes(),
            None,
        ));
        let reply = state.answer(&call).await;
        (call, reply)
    };
    let (status, body) = match reply.content {
        Content::Verdict(response) => (200, envelope(&call, response)),
        Content::Raw(status, body) => (status, body),
        Content::Reset => {
            cut.cancel();
            return std::future::pending().await;
        }
    };
    let body = match reply.trailers {
        Some(trailers) => Body::new(Full::new(body).with_trailers(async { Some(Ok(trailers)) })),
        None => Body::new(Full::new(body)),
    };
    let mut response = Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(body)
        .unwrap();
    response.headers_mut().extend(reply.headers);
    Ok(response)
}
