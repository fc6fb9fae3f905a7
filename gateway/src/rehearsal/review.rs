//! One request through the mutators and then the validators, as the API server would send it.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use admission_gateway_config::{Problem, Registration};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::value::RawValue;

use super::explain::{self, RouteFit};
use super::namespaces::Namespaces;
use super::requests::Request;
use super::{calls_of, concurrency, decide, object_of};
use crate::call::Phase;
use crate::decision_log::record::{About, CallRecord, redacted_patch};
use crate::registration::Selection;
use crate::secrets::Secrets;
use crate::snapshot::Snapshot;

pub(crate) struct Reviewer {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) namespaces: Namespaces,
    pub(crate) explains: bool,
}

/// What became of one request. It holds no Secret value.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reviewed {
    pub(crate) file: String,
    pub(crate) line: u64,
    #[serde(flatten)]
    pub(crate) about: About,
    pub(crate) allowed: bool,
    pub(crate) calls: Vec<CallRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) patch: Option<Box<RawValue>>,
    /// The patch as a unified diff of YAML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) routes: Vec<RouteFit>,
}

impl Reviewer {
    /// The results come in the order of the requests.
    pub(crate) fn review_all(
        &self,
        requests: impl Iterator<Item = Result<Request, Problem>>,
    ) -> impl Stream<Item = Result<Reviewed, Problem>> {
        stream::iter(requests)
            .map(move |request| async move { self.review(request?).await })
            .buffered(concurrency(&self.snapshot))
    }

    async fn review(&self, Request { origin, review }: Request) -> Result<Reviewed, Problem> {
        let labels = self.namespaces.labels(&review);
        let (snapshot, labels) = (&self.snapshot, labels.as_ref());
        let whole = |phase| (phase, Selection::Everything);
        let mutation = decide(snapshot, whole(Phase::Mutate), &review, labels).await;
        let patch = mutation.answer.patch.as_ref();
        let mutated = patch.and(mutation.mutated.as_ref()).unwrap_or(&review);
        let mut calls = calls_of(&mutation);
        if mutation.answer.denial.is_none() {
            calls.extend(calls_of(
                &decide(snapshot, whole(Phase::Validate), mutated, labels).await,
            ));
        }
        let about = About::new(&review);
        let unlabelled = calls.iter().find(|call| call.cause == Some(Cause::Labels));
        if let Some(call) = unlabelled.filter(|_| labels.is_none()) {
            return Err(origin.problem(format_args!(
                "can't review {about}: route {} selects by the labels of namespace {}; \
                 give them with --namespace-labels, or add the Namespace to the input",
                call.routes.join(", "),
                review.namespace
            )));
        }
        let mut routes = Vec::new();
        if self.explains {
            routes = explain::routes(snapshot, [&review, mutated], labels, &calls).await;
        }
        let secrets = Secrets::of_decision(&mutation);
        let mut notes = Vec::from_iter(exemption(&snapshot.config.registration, &review));
        if patch.is_some() && review.holds_secrets() {
            notes.push("the diff leaves out Secret values".into());
        }
        Ok(Reviewed {
            file: origin.file,
            line: origin.position.line,
            about,
            allowed: !calls.iter().any(|call| call.effect.refuses()),
            calls,
            diff: patch.and_then(|_| diff(&review, mutated)),
            patch: patch.and_then(|patch| redacted_patch(patch, &review, &secrets)),
            notes,
            routes,
        })
    }
}

fn exemption(registration: &Registration, review: &Review) -> Option<String> {
    let resource = (&*review.resource.group, &*review.resource.resource);
    let exempt = if registration.exempt_namespaces().contains(&review.namespace) {
        format!("the namespace {}", review.namespace)
    } else if registration.exempt.group_resources().any(|r| r == resource) {
        resource.1.to_owned()
    } else if resource.1.ends_with("webhookconfigurations") && resource.0.ends_with(".k8s.io") {
        return Some("a cluster never sends webhook configurations to a webhook".into());
    } else {
        return None;
    };
    Some(format!(
        "the registration exempts {exempt}, so a cluster would not send this request"
    ))
}

fn diff(before: &Review, after: &Review) -> Option<String> {
    let yaml = |review: &Review| {
        let blanked = review.without_secret_values().ok()?;
        serde_saphyr::to_string(&object_of(blanked.as_ref().unwrap_or(review))).ok()
    };
    let (before, after) = (yaml(before)?, yaml(after)?);
    let diff = similar::TextDiff::from_lines(&before, &after);
    Some(diff.unified_diff().context_radius(2).to_string())
}
