//! The demo's policies, served on loopback over HTTP and gRPC.

use std::convert::Infallible;

use admission_gateway_backends::json;
use admission_gateway_backends::proto::admission_backend_server::{
    AdmissionBackend, AdmissionBackendServer,
};
use admission_gateway_backends::proto::{ReviewRequest, ReviewResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::policies;
use crate::observe::response::plain_text;

const MAX_REVIEW_BYTES: usize = 4 << 20;

pub(crate) fn serve_http(listener: TcpListener) {
    let service = service_fn(|request| async {
        let answered = answer(request).await;
        let refusal = || plain_text(StatusCode::BAD_REQUEST, "not a review for a known policy");
        Ok(answered.unwrap_or_else(refusal))
    });
    serve(listener, service);
}

pub(super) fn serve_grpc(listener: TcpListener) {
    let service = TowerToHyperService::new(AdmissionBackendServer::new(Security));
    serve(listener, service);
}

fn serve<S, B>(listener: TcpListener, service: S)
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            let builder = auto::Builder::new(TokioExecutor::new());
            let connection = builder.serve_connection(TokioIo::new(stream), service.clone());
            tokio::spawn(connection.into_owned());
        }
    });
}

async fn answer(request: Request<Incoming>) -> Option<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REVIEW_BYTES).collect().await.ok()?;
    let review = json::parse(&body.to_bytes()).ok()?;
    let pod = &review["request"]["object"];
    let (objection, patch) = match head.uri.path() {
        "/defaults" => (None, policies::defaults(pod)),
        "/images" => (policies::images(pod), None),
        "/limits" => (policies::limits(pod), None),
        "/owners" => (policies::owners(pod), None),
        _ => return None,
    };
    let mut response = json!({"uid": review["request"]["uid"], "allowed": objection.is_none()});
    if let Some(message) = objection {
        response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
    }
    if let Some(patch) = patch {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    let reply = json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response});
    let json = Response::builder().header("content-type", "application/json");
    json.body(reply.to_string().into()).ok()
}

struct Security;

#[tonic::async_trait]
impl AdmissionBackend for Security {
    async fn review(
        &self,
        request: tonic::Request<ReviewRequest>,
    ) -> tonic::Result<tonic::Response<ReviewResponse>> {
        let pod = json::parse(&request.get_ref().object).unwrap_or(Value::Null);
        Ok(tonic::Response::new(match policies::security(&pod) {
            Some(message) => ReviewResponse {
                message,
                code: 403,
                reason: "Forbidden".into(),
                ..Default::default()
            },
            None => ReviewResponse {
                allowed: true,
                ..Default::default()
            },
        }))
    }
}
