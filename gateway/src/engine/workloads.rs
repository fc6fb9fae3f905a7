//! The kinds that make Pods from a template, and the controllers that make them.

mod lineage;
mod owners;
mod pod;
mod stored;

use admission_gateway_backends::{Resource, Review, ReviewError};
use admission_gateway_config::builtin::{POD_CONTROLLERS, PodController};
use admission_gateway_config::{Config, Match, Operation, Route, Rule, Scope};
use serde_json::{Value, json};

pub(crate) use self::lineage::Link;
pub(crate) use self::owners::{
    Claim, ObjectName, OwnerReference, Tie, is_being_deleted, is_controllers_pod, is_intermediate,
    is_pod, workload,
};
pub(crate) use self::pod::with_defaults;
pub(crate) use self::stored::{StoredWorkloads, WorkloadReader};
use super::json::items;

const CONTROLLER_PREFIX: &str = "system:serviceaccount:kube-system:";
/// Every controller's identity, in a cluster that gives them no service accounts.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
/// The controllers that make ReplicaSets and Jobs from a workload that has been judged already.
const INTERMEDIARIES: [&str; 2] = ["deployment-controller", "cronjob-controller"];

/// A kind that makes Pods.
#[derive(Debug, Clone)]
pub(crate) struct WorkloadKind {
    /// The kind and the controller that creates its Pods. Absent for a custom resource.
    built_in: Option<(PodController, &'static str)>,
    /// The JSON pointer to the Pod template.
    pointer: String,
}

impl WorkloadKind {
    pub(crate) fn of(config: &Config, resource: &Resource) -> Option<Self> {
        let is = |group: &str, name: &str| resource.resource == name && resource.group == group;
        let found = POD_CONTROLLERS.into_iter().find(|(_, g, r, _)| is(g, r));
        let built_in = found.map(|(kind, _, _, controller)| (kind, controller));
        let templates = config.pod_templates.iter();
        let mut custom = templates.filter(|one| is(&one.group, &one.resource));
        let pointer = match built_in {
            Some((PodController::CronJob, _)) => "/spec/jobTemplate/spec/template".into(),
            Some(_) => "/spec/template".into(),
            None => custom.next()?.pointer.to_string(),
        };
        Some(Self { built_in, pointer })
    }

    /// The kind of the object, if this request is to be judged by its Pod template.
    pub(crate) fn written_by(config: &Config, review: &Review) -> Option<Self> {
        let writes = matches!(review.operation, Operation::Create | Operation::Update);
        let kind = Self::of(config, &review.resource)?;
        let is_judged_already =
            kind.built_in.is_some() && is_intermediate(review) && !config.distrusts_mutators();
        (writes && review.sub_resource.is_empty() && !is_judged_already).then_some(kind)
    }

    /// A custom resource that takes its Pods from elsewhere, as a Rollout can, leaves its template empty.
    pub(crate) fn template<'a>(&self, workload: &'a Value) -> Option<&'a Value> {
        let template = workload.pointer(&self.pointer)?;
        let has_containers = items(&template["spec"]["containers"]).next().is_some();
        (has_containers || (self.built_in.is_some() && template.is_object())).then_some(template)
    }
}

/// The group and the resource of every kind of workload.
pub(crate) fn resources(config: &Config) -> impl Iterator<Item = (&str, &str)> {
    let custom = config.pod_templates.iter();
    let custom = custom.map(|kind| (&*kind.group, &*kind.resource));
    let built_in = POD_CONTROLLERS.map(|(_, group, resource, _)| (group, resource));
    built_in.into_iter().chain(custom)
}

/// A review of `request`, in the same version of AdmissionReview as `model`.
fn review_like(model: &Review, request: Value) -> Result<Review, ReviewError> {
    let mut body = json!({"apiVersion": model.version.api_version(), "kind": "AdmissionReview"});
    body["request"] = request;
    Review::parse(body.to_string().into())
}

/// Whether the user is one of these controllers of Kubernetes.
fn is_among<'a>(username: &str, controllers: impl IntoIterator<Item = &'a str>) -> bool {
    let account = username.strip_prefix(CONTROLLER_PREFIX);
    username == CONTROLLER_MANAGER || controllers.into_iter().any(|name| Some(name) == account)
}

/// The writes that the API server must send for a route's `workloads`. The route's object selector
/// is about the Pod, so it can't narrow them.
pub(crate) fn matcher(config: &Config, route: &Route) -> Match {
    let rule = |group: &str, version: &str, resources| Rule {
        api_groups: vec![group.into()],
        api_versions: vec![version.into()],
        operations: vec![Operation::Create, Operation::Update],
        resources,
        resource_names: Vec::new(),
        scope: Scope::Namespaced,
    };
    let built_in = POD_CONTROLLERS.chunk_by(|a, b| a.1 == b.1);
    let built_in = built_in.map(|group| {
        let resources = group.iter().map(|kind| kind.2.into());
        rule(group[0].1, "v1", resources.collect())
    });
    let custom = config.pod_templates.iter();
    let custom = custom.map(|kind| rule(&kind.group, "*", vec![kind.resource.clone()]));
    Match {
        rules: built_in.chain(custom).collect(),
        namespace_selector: route.matcher.namespace_selector.clone(),
        match_policy: route.matcher.match_policy,
        ..Match::default()
    }
}

/// A CEL expression that is false for the writes of ReplicaSets and Jobs which are never expanded.
pub(crate) fn not_intermediate() -> String {
    let [deployments, cron_jobs] = INTERMEDIARIES;
    format!(
        "!(request.resource.group + '/' + request.resource.resource in ['apps/replicasets', 'batch/jobs'] \
         && request.userInfo.username in \
         ['{CONTROLLER_PREFIX}{deployments}', '{CONTROLLER_PREFIX}{cron_jobs}', '{CONTROLLER_MANAGER}'])"
    )
}
