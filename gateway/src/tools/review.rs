//! One request through the mutators and then the validators, as the API server would send it.

mod explain;
pub(crate) mod offline;

use std::collections::BTreeMap;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use admission_gateway_config::{Problem, Registration};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::explain::RouteFit;
use self::offline::{Simulation, calls_of, concurrency, decide, object_of, shadows_of};
use super::hazards::pod_routes_without_workloads;
use super::manifests::namespaces::KnownNamespaces;
use super::manifests::requests::Request;
use super::manifests::server_fields;
use crate::engine::decision::{Decision, Phase};
use crate::engine::plan::Selection;
use crate::engine::secrets::{Filter, is_withheld};
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::WorkloadKind;
use crate::observe::decision_log::record::{About, CallRecord, ShadowRecord, raw_patch};

pub(crate) struct Reviewer {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) namespaces: KnownNamespaces,
    /// How the command's user gives namespace labels, for the error when they are missing.
    pub(crate) labels_option: &'static str,
    pub(crate) simulation: Simulation,
    pub(crate) explains: bool,
    pub(crate) shows_secrets: bool,
}

/// The result of one request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reviewed {
    pub(crate) file: String,
    pub(crate) line: u64,
    #[serde(flatten)]
    pub(crate) about: About,
    pub(crate) allowed: bool,
    pub(crate) calls: Vec<CallRecord>,
    /// Of the backends that refuse the request, by their names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) owners: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) shadows: Vec<ShadowRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) patch: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) patched_object: Option<Value>,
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

    pub(crate) async fn review(&self, request: Request) -> Result<Reviewed, Problem> {
        let (Request { origin, review, .. }, simulation) = (&request, &self.simulation);
        let labels = self.namespaces.labels(review);
        let (snapshot, labels) = (&self.snapshot, labels.as_ref());
        let whole = |phase| (phase, Selection::Everything);
        let mutation = decide(snapshot, whole(Phase::Mutate), review, labels, simulation).await;
        let patch = mutation.answer.patch.as_ref();
        let mutated = patch.and(mutation.mutated.as_ref()).unwrap_or(review);
        let mut calls = calls_of(&mutation, self.shows_secrets);
        let (mut shadows, mut pod) = (shadows_of(&mutation, self.shows_secrets), None);
        let (mut validated, mut owners) = (mutated.clone(), owners_of(&mutation));
        if request.is_manifest {
            let complete = server_fields::for_validators(mutated, simulation.now);
            validated = Arc::new(complete.map_err(|error| origin.problem(error))?);
        }
        if mutation.answer.denial.is_none() {
            let validation = decide(
                snapshot,
                whole(Phase::Validate),
                &validated,
                labels,
                simulation,
            )
            .await;
            calls.extend(calls_of(&validation, self.shows_secrets));
            shadows.extend(shadows_of(&validation, self.shows_secrets));
            owners = owners_of(&validation);
            pod = validation.predicted_pod;
        }
        let about = About::new(review);
        let is_stand_in = |call: &&CallRecord| {
            (call.backend.split_once('.'))
                .is_some_and(|(team, _)| snapshot.unloaded.contains_key(team))
        };
        let stand_in = calls
            .iter()
            .filter(is_stand_in)
            .find(|call| call.cause != Some(Cause::Labels));
        if let Some(call) = stand_in {
            return Err(origin.problem(format_args!("can't review {about}: {}", call.message)));
        }
        let unlabelled = calls.iter().find(|call| call.cause == Some(Cause::Labels));
        if let Some(call) = unlabelled.filter(|_| labels.is_none()) {
            return Err(origin.problem(format_args!(
                "can't review {about}: route {} selects by the labels of namespace {}; \
                 give them with {}, or add the Namespace to the input",
                call.routes.join(", "),
                review.namespace,
                self.labels_option
            )));
        }
        let mut routes = Vec::new();
        if self.explains {
            routes = explain::routes(snapshot, [review, &validated], pod, labels, &calls).await;
        }
        let mut shown_patch = patch.map(|patch| Bytes::copy_from_slice(patch));
        if !self.shows_secrets {
            shown_patch = shown_patch.map(|patch| Filter::new(review, true).patch(patch));
        }
        let is_patch_withheld = shown_patch.as_deref() != patch.map(|patch| &patch[..]);
        let mut notes = Vec::from_iter(exemption(&snapshot.config.registration, review));
        if WorkloadKind::written_by(&snapshot.config, review).is_some() {
            let silent = pod_routes_without_workloads(&snapshot.config);
            notes.extend(silent.into_iter().map(|note| note.message));
        }
        if !self.shows_secrets && (is_patch_withheld || calls.iter().any(has_withheld_text)) {
            notes.push("--show-secrets prints what was withheld".into());
        }
        let patched_object = (patch.is_some() && !is_patch_withheld).then(|| object_of(mutated));
        Ok(Reviewed {
            file: origin.file.clone(),
            line: origin.position.line,
            about,
            allowed: !calls.iter().any(|call| call.effect.refuses()),
            calls,
            shadows,
            diff: (patched_object.as_ref()).and_then(|patched| diff(&object_of(review), patched)),
            patched_object,
            patch: shown_patch.and_then(|patch| raw_patch(&patch)),
            owners,
            notes,
            routes,
        })
    }
}

fn owners_of(decision: &Decision) -> BTreeMap<String, String> {
    let refusing = decision.calls.iter().filter(|call| call.effect().refuses());
    let owned = refusing
        .filter_map(|call| Some((&call.backend, call.owner(&decision.snapshot.config.routes)?)));
    owned
        .map(|(backend, owner)| (backend.to_string(), owner.into()))
        .collect()
}

fn has_withheld_text(call: &CallRecord) -> bool {
    let mut texts = call.warnings.iter().chain([&call.message]);
    texts.any(|text| is_withheld(text))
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

/// A unified diff of two objects as YAML.
pub(super) fn diff(before: &Value, after: &Value) -> Option<String> {
    let yaml = |object| serde_saphyr::to_string(object).ok();
    let (before, after) = (yaml(before)?, yaml(after)?);
    let diff = similar::TextDiff::from_lines(&before, &after);
    Some(diff.unified_diff().context_radius(2).to_string())
}
