//! `POST /validate` and `POST /mutate`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::Review;
use admission_gateway_config::Span;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, StatusCode, Version};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::body::{self, Refusal};
use super::{Server, follow_up, reply};
use crate::cluster::manifest::OWN_PATH;
use crate::engine::decision::Origin;
use crate::engine::dispatch::{self, Question};
use crate::engine::namespaces::NamespaceSource;
use crate::engine::routing::probe::is_probe;
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::observe::counters;
use crate::observe::response::{Response, plain_text, response};
use crate::record::Phase;
use crate::serve::guard;
use crate::throttle::Throttle;

pub(super) async fn respond(server: &Arc<Server>, request: Request<Incoming>) -> Response {
    static REFUSALS: Throttle = Throttle::new();
    let version = request.version();
    let mut unanswered = Unanswered(true);
    let answered = answer(server, request).await;
    unanswered.0 = false;
    answered.unwrap_or_else(|refusal| {
        let (status, cause) = refusal.class();
        counters::refused(cause);
        if let Some(left_out) = REFUSALS.admit() {
            tracing::warn!(%refusal, left_out, "refused a request");
        }
        let mut response = plain_text(status, refusal);
        // The rest of its body would look like a request whose headers stall, and the connection be closed without notice.
        if version != Version::HTTP_2 {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(CONNECTION, close);
        }
        response
    })
}

/// Counts a review whose caller hung up, which drops the work on it.
struct Unanswered(bool);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if self.0 {
            counters::refused("disconnected");
        }
    }
}

async fn answer(server: &Arc<Server>, request: Request<Incoming>) -> Result<Response, Refusal> {
    let arrived = Instant::now();
    let (head, body) = request.into_parts();
    let path = head.uri.path().trim_end_matches('/');
    let phase = match path.split('/').nth(1) {
        Some("validate") => Some(Phase::Validate),
        Some("mutate") => Some(Phase::Mutate),
        _ if path == OWN_PATH => None,
        _ => return Err(Refusal::Path),
    };
    if head.method != Method::POST {
        return Err(Refusal::Method);
    }
    let memory = server.snapshot.load().memory.clone();
    let (body, permit) = body::read(body, &server.settings.limits, &memory).await?;
    let review = Arc::new(Review::parse(body)?);
    let json = const { HeaderValue::from_static("application/json") };
    let Some(phase) = phase else {
        return Ok(response(StatusCode::OK, json, guard::reply(&review).await));
    };

    // A reload starts a watch before it swaps the snapshot and ends it after, so one look finds it.
    let namespaces = server.cluster.namespaces();
    let snapshot = server.snapshot.load_full();
    let namespaces = server.cluster.namespaces().or(namespaces);
    let trace = server.observers.traces.start_review(&head.headers, phase);
    let question = Question {
        phase,
        origin: match is_probe(
            &snapshot.config.events,
            server.cluster.username.get(),
            &review,
        ) {
            true => Origin::Probe,
            false => Origin::Client,
        },
        selection: snapshot.plan.selection(path),
        now: SystemTime::now() - arrived.elapsed(),
        namespaces: namespaces.map_or(NamespaceSource::Unknown, |n| NamespaceSource::Cluster(n)),
        overrides: server.overrides.for_review(&review, &snapshot),
        owners: None,
        were_existing: Vec::new(),
        stored: server.cluster.workloads(),
        stubs: None,
        body_memory: Some(permit),
        arrived,
        timeout: timeout(head.uri.query()),
        tracer: trace.clone().map(|trace| {
            Box::new(move |backend: &_, started| trace.start_call(backend, started)) as _
        }),
        review,
    };
    let answered = dispatch::decide(snapshot, question).await;
    let reply = reply::encode(&answered.decision.review, &answered.decision.answer);
    follow_up::start(server, answered, trace);
    Ok(response(StatusCode::OK, json, reply))
}

fn timeout(query: Option<&str>) -> Duration {
    let mut parameters = query.unwrap_or_default().split('&');
    let written = parameters.find_map(|parameter| parameter.strip_prefix("timeout="));
    let parsed = written.and_then(|text| text.parse::<Span>().ok());
    let positive = parsed.filter(|span| !span.0.is_zero());
    positive.map_or(LONGEST_TIMEOUT, |span| span.0.min(LONGEST_TIMEOUT))
}
