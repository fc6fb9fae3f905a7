//! One request through the mutators and then the validators, as the API server would send it.

mod explain;
pub(crate) mod offline;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use admission_gateway_config::{Config, NamespaceNeed, Problem, builtin};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use self::explain::RouteFit;
use self::offline::{Simulation, concurrency, object_of};
use super::hazards::pod_routes_without_workloads;
use super::manifests::namespaces::KnownNamespaces;
use super::manifests::requests::Request;
use super::{exempts_namespace, exempts_resource};
use crate::engine::admit::{WHOLE, admit};
use crate::engine::decision::Decision;
use crate::engine::namespaces::Namespace;
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::WorkloadKind;
use crate::record::{About, BackendId, CallRecord, RecordedPatch, ShadowRecord};

pub(crate) struct Reviewer {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) namespaces: KnownNamespaces,
    /// How the command's user gives namespace labels, for the error when they are missing.
    pub(crate) labels_option: &'static str,
    pub(crate) simulation: Simulation,
    /// Backends that the user has left out. Their stubs allow everything.
    pub(crate) skipped: Vec<String>,
    pub(crate) explains: bool,
    pub(crate) shows_secrets: bool,
}

/// The result of one request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reviewed {
    pub(crate) file: String,
    pub(crate) line: u64,
    /// Where the manifest's first key starts and ends.
    #[serde(skip)]
    pub(crate) columns: [u64; 2],
    #[serde(flatten)]
    pub(crate) about: About,
    pub(crate) allowed: bool,
    /// Why a cluster would not send the request, if it would not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exempt: Option<String>,
    pub(crate) calls: Vec<CallRecord>,
    /// The backends that would have been called, and were left out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) skipped: BTreeSet<BackendId>,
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

impl Reviewed {
    pub(crate) fn is_unrouted(&self) -> bool {
        self.calls.is_empty() && self.skipped.is_empty() && self.exempt.is_none()
    }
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
        let unasked = Reviewed {
            file: origin.file.clone(),
            line: origin.position.line,
            columns: [origin.position.column, origin.end_column],
            about: About::new(review),
            allowed: true,
            exempt: exemption(&self.snapshot.config, review),
            calls: Vec::new(),
            skipped: BTreeSet::new(),
            owners: BTreeMap::new(),
            shadows: Vec::new(),
            patch: None,
            patched_object: None,
            diff: None,
            notes: request.notes.clone(),
            routes: Vec::new(),
        };
        if unasked.exempt.is_some() {
            return Ok(unasked);
        }
        let namespace = self.namespaces.of(review);
        let (snapshot, namespace) = (&self.snapshot, namespace.as_ref());
        let admitted = admit(snapshot, review.clone(), &WHOLE, |step, so_far| {
            let shown = match step {
                0 => so_far.review.clone(),
                _ => request.for_validators(&so_far.review, simulation.now)?,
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
        if let Some(why) = calls
            .iter()
            .find_map(|call| self.unseen(call, &request, namespace))
        {
            return Err(origin.problem(format_args!("can't review {}: {why}", unasked.about)));
        }
        let is_skipped = |call: &CallRecord| {
            call.cause.is_none() && self.skipped.iter().any(|name| **name == *call.backend)
        };
        let skipped = calls.extract_if(.., |call| is_skipped(call));
        let skipped = skipped.map(|call| call.backend).collect();
        shadows.retain(|shadow| !is_skipped(&shadow.call));
        let mut routes = Vec::new();
        if self.explains {
            let (reviews, pod) = ([review, &admission.review], last.predicted_pod.clone());
            routes = explain::routes(snapshot, reviews, pod, namespace, &calls).await;
        }
        let is_patch_withheld =
            patch.as_ref().map(RecordedPatch::bytes) != mutation.answer.patch.as_deref();
        let mut notes = request.notes.clone();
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
            allowed: !calls.iter().any(|call| call.effect.refuses()),
            calls,
            skipped,
            shadows,
            diff: (patched_object.as_ref()).and_then(|patched| diff(&object_of(review), patched)),
            patched_object,
            patch,
            owners: owners_of(last),
            notes,
            routes,
            ..unasked
        })
    }

    /// What a cluster would have had for this call, if the command lacks it.
    fn unseen(
        &self,
        call: &CallRecord,
        request: &Request,
        namespace: Option<&Arc<Namespace>>,
    ) -> Option<String> {
        let team = call.backend.split_once('.').map(|(team, _)| team);
        match call.cause? {
            Cause::Labels => self.lack(call, &request.review, namespace),
            _ if team.is_some_and(|team| self.snapshot.unloaded.contains_key(team)) => {
                Some(call.message.to_string())
            }
            Cause::Version if request.manifest.is_some() => Some(format!(
                "route {} takes another version of {}, and only a cluster can convert it; \
                 write the manifest in that version, or add {} to the route",
                call.routes.join(", "),
                request.review.resource.resource,
                request.review.resource.version
            )),
            _ => None,
        }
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
    if exempts_namespace(config, &review.namespace) {
        Some(format!(
            "the registration exempts the namespace {}",
            review.namespace
        ))
    } else if exempts_resource(config, group, resource) {
        Some(format!("the registration exempts {resource}"))
    } else {
        (group == builtin::ADMISSION_GROUP)
            .then(|| format!("a cluster sends no webhook its {resource}"))
    }
}

/// A unified diff of two objects as YAML.
pub(super) fn diff(before: &Value, after: &Value) -> Option<String> {
    let yaml = |object| serde_saphyr::to_string(object).ok();
    let (before, after) = (yaml(before)?, yaml(after)?);
    let diff = similar::TextDiff::from_lines(&before, &after);
    Some(diff.unified_diff().context_radius(2).to_string())
}
