//! `POST /validate` and `POST /mutate`.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Review;
use admission_gateway_config::Span;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, StatusCode, Version};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::body::{self, Refusal};
use super::{Server, reply};
use crate::call::Phase;
use crate::dispatch::{self, Question};
use crate::logging::Throttle;
use crate::registration::Selection;
use crate::response::{Response, plain_text, response};
use crate::routing::NamespaceLabels;
use crate::telemetry::metrics;
use crate::timeouts::LONGEST_TIMEOUT;

pub(super) async fn respond(server: &Arc<Server>, request: Request<Incoming>) -> Response {
    static REFUSALS: Throttle = Throttle::new();
    let version = request.version();
    answer(server, request).await.unwrap_or_else(|refusal| {
        let (status, cause) = refusal.class();
        metrics::refused(cause);
        if let Some(left_out) = REFUSALS.admit() {
            tracing::warn!(%refusal, left_out, "refused a request");
        }
        let mut response = plain_text(status, refusal);
        // The rest of its body will look like a dawdling request, which is closed unannounced.
        if version != Version::HTTP_2 {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(CONNECTION, close);
        }
        response
    })
}

async fn answer(server: &Arc<Server>, request: Request<Incoming>) -> Result<Response, Refusal> {
    let arrived = Instant::now();
    let (head, body) = request.into_parts();
    let path = head.uri.path().trim_end_matches('/');
    let phase = match path.split('/').nth(1) {
        Some("validate") => Phase::Validate,
        Some("mutate") => Phase::Mutate,
        _ => return Err(Refusal::Path),
    };
    if head.method != Method::POST {
        return Err(Refusal::Method);
    }
    let body = body::read(body, &server.settings.limits, &server.budget).await?;
    let review = Arc::new(Review::parse(body)?);

    // A reload starts the watch before it swaps the snapshot and ends it after, so one look finds it.
    let namespaces = server.cluster.namespaces();
    let snapshot = server.snapshot.load_full();
    let namespaces = namespaces.or_else(|| server.cluster.namespaces());
    let question = Question {
        phase,
        selection: if server.observers.events.is_own_probe(&review) {
            Selection::Nothing
        } else {
            snapshot.plan.selection(path)
        },
        namespace_labels: namespaces
            .as_deref()
            .map_or(NamespaceLabels::Unknown, NamespaceLabels::Cluster),
        arrived,
        timeout: timeout(head.uri.query()),
        trace: server.observers.telemetry.trace(&head.headers, phase),
        review,
    };
    let answered = dispatch::decide(snapshot, question).await;
    let reply = reply::encode(&answered.decision.review, &answered.decision.answer);
    if answered.awaits_audits() {
        let (server, work) = (server.clone(), &server.life.work);
        work.spawn(async move { server.observers.publish(answered.complete().await) });
    } else {
        server.observers.publish(answered.complete().await);
    }
    let json = const { HeaderValue::from_static("application/json") };
    Ok(response(StatusCode::OK, json, reply))
}

fn timeout(query: Option<&str>) -> Duration {
    let mut parameters = query.unwrap_or_default().split('&');
    let written = parameters.find_map(|parameter| parameter.strip_prefix("timeout="));
    let parsed = written.and_then(|text| text.parse::<Span>().ok());
    let positive = parsed.filter(|span| !span.0.is_zero());
    positive.map_or(LONGEST_TIMEOUT, |span| span.0.min(LONGEST_TIMEOUT))
}
