//! Backends that implement `admission.gateway.v1.AdmissionBackend`.

mod frames;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Backend, Connection, Fault};
use arc_swap::ArcSwap;
use bytes::Bytes;
use hyper_util::rt::TokioIo;
use tokio::time::Instant;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tower::ServiceExt;
use url::Position;

use self::frames::Frames;
use crate::proto::admission_backend_client::AdmissionBackendClient;
use crate::remote::{Dialer, Endpoints, Headers};
use crate::{Attempt, Cause, Denial, Failure, Kind, Resource, Review, Verdict, proto};

/// All calls share one connection, so a dead one must be noticed. Pings go out only during a call.
const PING_EVERY: Duration = Duration::from_secs(10);
/// A server that gives up at the deadline it was told may do so a moment early by our clock.
const DEADLINE_SLACK: Duration = Duration::from_millis(20);

pub(crate) struct Grpc {
    endpoints: Arc<Endpoints<Link>>,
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
    ) -> Result<Verdict, Failure> {
        let endpoint = self.endpoints.pick().await?;
        let mut headers = attempt.headers.clone();
        self.headers.add_to(&mut headers).await;
        let mut message = message(review);
        let mut uncopied = Frames::take_if_large(&mut message);
        let used = endpoint.link.channel.load_full();
        let channel = Channel::clone(&used).map_request(move |request: http::Request<_>| {
            request.map(|encoded| uncopied.take().map_or(encoded, tonic::body::Body::new))
        });
        let mut request = Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        request.set_timeout(attempt.deadline.saturating_duration_since(Instant::now()));
        let response = AdmissionBackendClient::new(channel)
            .max_decoding_message_size(self.max_reply_bytes)
            .review(request)
            .await
            .map_err(|status| self.failure(&status, attempt.deadline));
        if matches!(&response, Err(failure) if failure.cause == Cause::Connection) {
            endpoint.link.replace(&used);
        }
        self.endpoints.report(&endpoint, &response);
        verdict(response?.into_inner(), mutating)
    }

    fn failure(&self, status: &Status, deadline: Instant) -> Failure {
        let code = status.code();
        if Instant::now() + DEADLINE_SLACK >= deadline {
            return Failure::deadline();
        }
        // Only an error raised on this side has a source; the backend's own come in trailers.
        match status.source() {
            Some(source) => Failure::connection(source),
            None if code == Code::OutOfRange && status.message().contains("length too large") => {
                Failure::reply_too_large(self.max_reply_bytes)
            }
            // Like an HTTP error's body, its text is not quoted: it may repeat a token or a Secret.
            None => Cause::Status.because(format_args!("it answered gRPC {code:?}")),
        }
    }
}

/// The one connection to an address, which all its calls share.
struct Link {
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
            details: None,
        }),
        warnings: response.warnings,
        audit_annotations: response.audit_annotations,
    })
}
