//! One request through the mutators and then the validators, as the API server would send it.

mod explain;
pub(crate) mod offline;

use std::collections::BTreeMap;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use admission_gateway_config::{Config, NamespaceNeed, Problem};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use self::explain::RouteFit;
use self::offline::{Simulation, concurrency, object_of};
use super::hazards::pod_routes_without_workloads;
use super::manifests::namespaces::KnownNamespaces;
use super::manifests::requests::Request;
use super::manifests::server_fields;
use super::{exempts_namespace, exempts_resource};
use crate::engine::admit::{WHOLE, admit};
use crate::engine::decision::Decision;
use crate::engine::namespaces::Namespace;
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::WorkloadKind;
use crate::record::{About, CallRecord, RecordedPatch, ShadowRecord};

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
    pub(crate) patch: Option<RecordedPatch>,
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
        let namespace = self.namespaces.of(review);
        let (snapshot, namespace) = (&self.snapshot, namespace.as_ref());
        let admitted = admit(snapshot, review.clone(), &WHOLE, |step, so_far| {
            let shown = match step > 0 && request.is_manifest {
                true => server_fields::for_validators(&so_far.review, simulation.now)?.into(),
                false => so_far.review.clone(),
            };
            Ok(Some(simulation.question(shown, namespace)))
        });
        let admission: anyhow::Result<_> = admitted.await;
        let admission = admission.map_err(|error| origin.problem(error))?;
        let decisions = &admission.decisions;
        let (mutation, last) = (&decisions[0], &decisions[decisions.len() - 1]);
        let (mut calls, mut shadows, mut patch) = (Vec::new(), Vec::new(), None);
        for record in admission.records(self.shows_secrets) {
            calls.extend(record.calls.into_iter().map(|call| CallRecord {
                objects_to: None,
                ..call
            }));
            shadows.extend(record.shadows);
            patch = patch.or(record.patch);
        }
        let about = About::new(review);
        let is_stand_in = |call: &&CallRecord| {
            (call.backend.split_once('.'))
                .is_some_and(|(team, _)| snapshot.unloaded.contains_key(team))
        };
        let mut stand_ins = calls.iter().filter(is_stand_in);
        if let Some(call) = stand_ins.find(|call| call.cause != Some(Cause::Labels)) {
            return Err(origin.problem(format_args!("can't review {about}: {}", call.message)));
        }
        let mut lacking = calls
            .iter()
            .filter(|call| call.cause == Some(Cause::Labels));
        if let Some(why) = lacking.find_map(|call| self.lack(call, review, namespace)) {
            return Err(origin.problem(format_args!("can't review {about}: {why}")));
        }
        let mut routes = Vec::new();
        if self.explains {
            let (reviews, pod) = ([review, &admission.review], last.predicted_pod.clone());
            routes = explain::routes(snapshot, reviews, pod, namespace, &calls).await;
        }
        let is_patch_withheld =
            patch.as_ref().map(RecordedPatch::bytes) != mutation.answer.patch.as_deref();
        let mut notes = Vec::from_iter(exemption(&snapshot.config, review));
        if WorkloadKind::written_by(&snapshot.config, review).is_some() {
            let silent = pod_routes_without_workloads(&snapshot.config);
            notes.extend(silent.into_iter().map(|note| note.message));
        }
        if !self.shows_secrets && (is_patch_withheld || calls.iter().any(has_withheld_text)) {
            notes.push("--show-secrets prints what was withheld".into());
        }
        let patched_object =
            (patch.is_some() && !is_patch_withheld).then(|| object_of(mutation.result()));
        Ok(Reviewed {
            file: origin.file.clone(),
            line: origin.position.line,
            about,
            allowed: !calls.iter().any(|call| call.effect.refuses()),
            calls,
            shadows,
            diff: (patched_object.as_ref()).and_then(|patched| diff(&object_of(review), patched)),
            patched_object,
            patch,
            owners: owners_of(last),
            notes,
            routes,
        })
    }

    /// What the call needed to know of the namespace, and how to supply that.
    fn lack(
        &self,
        call: &CallRecord,
        review: &Review,
        known: Option<&Arc<Namespace>>,
    ) -> Option<String> {
        let mut callers = self.snapshot.callers.iter();
        let policy = callers.find(|one| one.name == call.backend)?.cel_policy();
        let (backend, name) = (&call.backend, &review.namespace);
        let who = match policy.map(|policy| policy.namespace_need) {
            Some(NamespaceNeed::Whole) if known.is_none_or(|one| one.whole.is_none()) => {
                return Some(format!(
                    "{backend} reads more of namespace {name} than its labels; add the Namespace to the input"
                ));
            }
            _ if known.is_some() => return None,
            Some(NamespaceNeed::Labels) => format!("{backend} reads"),
            _ => format!("route {} selects by", call.routes.join(", ")),
        };
        let option = self.labels_option;
        Some(format!(
            "{who} the labels of namespace {name}; give them with {option}, or add the Namespace to the input"
        ))
    }
}

fn owners_of(decision: &Decision) -> BTreeMap<String, String> {
    let refusing = decision.calls.iter().filter(|call| call.effect().refuses());
    let owned = refusing.filter_map(|call| {
        let owner = call.owner(&decision.snapshot.config.routes)?;
        Some((call.backend.to_string(), owner.into()))
    });
    owned.collect()
}

fn has_withheld_text(call: &CallRecord) -> bool {
    let mut texts = call.warnings.iter().chain([&call.message]);
    texts.any(|text| text.is_withheld())
}

fn exemption(config: &Config, review: &Review) -> Option<String> {
    let (group, resource) = (&review.resource.group, &review.resource.resource);
    let exempt = if exempts_namespace(config, &review.namespace) {
        format!("the namespace {}", review.namespace)
    } else if exempts_resource(config, group, resource) {
        resource.clone()
    } else if resource.ends_with("webhookconfigurations") && group.ends_with(".k8s.io") {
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
