//! Backends that implement `admission.gateway.v1.AdmissionBackend`.

mod exchange;
mod frames;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Backend, Connection, Fault};
use arc_swap::ArcSwap;
use bytes::Bytes;
use hyper_util::rt::TokioIo;
use tokio::time::Instant;
use tonic::body::Body;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use url::Position;

use self::frames::Frames;
use crate::failure::causes;
use crate::proto::admission_backend_client::AdmissionBackendClient;
use crate::remote::{Dialer, Endpoints, Headers, ReplyBuffer};
use crate::{
    Attempt, AttemptError, CallState, Cause, Denial, Failure, FailureClass, Kind, Resource, Review,
    Verdict, proto,
};

/// All calls share one connection, so a dead one must be noticed. Pings go out only during a call.
const PING_EVERY: Duration = Duration::from_secs(10);
/// A server that gives up at the deadline it was told may do so a moment early by our clock.
const DEADLINE_SLACK: Duration = Duration::from_millis(20);
const STREAM_WINDOW: u32 = 128 << 10;

pub(crate) struct Grpc {
    pub(crate) endpoints: Arc<Endpoints<Link>>,
    headers: Headers,
    max_reply_bytes: usize,
}

impl Grpc {
    pub(crate) fn new(backend: &Backend, connection: &Connection) -> Result<Self, Fault> {
        Ok(Self {
            endpoints: Endpoints::new(backend, connection, &["h2"], Link::new)?,
            headers: Headers::new(connection)?,
            max_reply_bytes: backend.max_reply_bytes.0,
        })
    }

    pub(crate) async fn review(
        &self,
        review: &Review,
        mutating: bool,
        attempt: &Attempt,
        call: &dyn CallState,
    ) -> Result<Verdict, AttemptError> {
        let endpoint = self.endpoints.pick(call).await?;
        let mut headers = attempt.headers.clone();
        self.headers.add_to(&mut headers).await;
        let mut message = message(review);
        let mut uncopied = Frames::take_if_large(&mut message);
        let channel = endpoint.link().channel.load_full();
        let transport = tower::service_fn(|request: http::Request<Body>| {
            let request = request.map(|encoded| uncopied.take().map_or(encoded, Body::new));
            let buffer = ReplyBuffer::new(self.max_reply_bytes, call);
            exchange::send(Channel::clone(&channel), request, buffer)
        });
        let mut request = Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        request.set_timeout(attempt.deadline.saturating_duration_since(Instant::now()));
        let response = AdmissionBackendClient::new(transport)
            .max_decoding_message_size(self.max_reply_bytes)
            .review(request)
            .await
            .map_err(|status| failure(&status, attempt.deadline));
        if matches!(&response, Err(error) if error.failure.cause == Cause::Connection) {
            endpoint.link().replace(&channel);
        }
        endpoint.finish(&response);
        Ok(verdict(response?.into_inner(), mutating)?)
    }
}

fn failure(status: &Status, deadline: Instant) -> AttemptError {
    if Instant::now() + DEADLINE_SLACK >= deadline {
        return FailureClass::TimedOut.with(Failure::deadline());
    }
    if let Some(error) = causes(status).find_map(|cause| cause.downcast_ref::<AttemptError>()) {
        return error.clone();
    }
    let code = status.code();
    let class = match code {
        Code::Unavailable | Code::ResourceExhausted => FailureClass::Unavailable,
        _ => FailureClass::BadAnswer,
    };
    // Like an HTTP error's body, its text is not quoted: it may repeat a token or a Secret.
    class.with(Cause::Status.because(format_args!("it answered gRPC {code:?}")))
}

/// The one connection to an address, which all its calls share.
pub(crate) struct Link {
    dialer: Dialer,
    channel: ArcSwap<Channel>,
}

impl Link {
    fn new(dialer: Dialer) -> Result<Self, Failure> {
        let channel = ArcSwap::from_pointee(channel(dialer.clone())?);
        Ok(Self { dialer, channel })
    }

    /// A channel learns of a broken connection later than its calls do, so a retry would find the same one.
    fn replace(&self, broken: &Arc<Channel>) {
        if let Ok(fresh) = channel(self.dialer.clone()) {
            self.channel.compare_and_swap(broken, Arc::new(fresh));
        }
    }
}

fn channel(dialer: Dialer) -> Result<Channel, Failure> {
    let invalid = |error: &dyn Error| Cause::Request.because(error);
    let authority = &dialer.url[Position::BeforeHost..Position::AfterPort];
    // The dialer does the TLS, which tonic would want to do itself for an https endpoint.
    let endpoint = Endpoint::from_shared(format!("http://{authority}"))
        .map_err(|error| invalid(&error))?
        .origin(
            dialer
                .url
                .as_str()
                .parse()
                .map_err(|error| invalid(&error))?,
        )
        // A reply that waits for memory holds one stream's window, and must not stall the others.
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(1 << 30)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_EVERY);
    let connector = tower::service_fn(move |_| {
        let dialer = dialer.clone();
        async move { dialer.dial().await.map(TokioIo::new) }
    });
    Ok(endpoint.connect_with_connector_lazy(connector))
}

fn message(review: &Review) -> proto::ReviewRequest {
    let kind = |kind: &Kind| {
        let Kind {
            group,
            version,
            kind,
        } = kind.clone();
        Some(proto::GroupVersionKind {
            group,
            version,
            kind,
        })
    };
    let resource = |resource: &Resource| {
        let Resource {
            group,
            version,
            resource,
        } = resource.clone();
        Some(proto::GroupVersionResource {
            group,
            version,
            resource,
        })
    };
    let user = review.user.clone();
    let extra = user.extra.into_iter();
    proto::ReviewRequest {
        uid: review.uid.clone(),
        kind: kind(&review.kind),
        resource: resource(&review.resource),
        sub_resource: review.sub_resource.clone(),
        request_kind: kind(&review.request_kind),
        request_resource: resource(&review.request_resource),
        request_sub_resource: review.request_sub_resource.clone(),
        name: review.name.clone(),
        namespace: review.namespace.clone(),
        operation: review.operation.as_str().into(),
        user_info: Some(proto::UserInfo {
            username: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: extra
                .map(|(key, values)| (key, proto::ExtraValue { values }))
                .collect(),
        }),
        object: review.object().unwrap_or_default(),
        old_object: review.old_object().unwrap_or_default(),
        dry_run: review.dry_run,
        options: review.options().unwrap_or_default(),
        other_fields: review.unknown_fields(),
    }
}

fn verdict(response: proto::ReviewResponse, mutating: bool) -> Result<Verdict, Failure> {
    if !mutating && !response.patch.is_empty() {
        return Err(Failure::patch_from_validator());
    }
    Ok(Verdict {
        // A copy, or a cached verdict would keep the whole receive buffer alive.
        patch: Bytes::copy_from_slice(if response.allowed {
            &response.patch
        } else {
            &[]
        }),
        denial: (!response.allowed).then_some(Denial {
            code: response.code,
            message: response.message,
            reason: response.reason,
            ..Denial::default()
        }),
        warnings: response.warnings,
        audit_annotations: response.audit_annotations,
    })
}
