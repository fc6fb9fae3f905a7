//! What each of Kubernetes' controllers adds to the Pods that it makes.

use admission_gateway_backends::Review;
use admission_gateway_config::builtin::PodController;
use serde_json::{Value, json};

use super::UID;
use crate::engine::api_server::pod::{TEMPLATE_GENERATION, containers};
use crate::engine::api_server::{LONGEST_PREFIX, SUFFIX};
use crate::engine::json::{add_unless, at, items, items_mut, set, set_default, set_metadata};
use crate::text::clip;

/// Stands for the hash of a template.
const HASH: &str = "xxxxxxxxxx";
/// Stands for the time at which a CronJob runs, in minutes since 1970.
const SCHEDULED: &str = "30000000";
const NODE: &str = "node-xxxxx";

/// Gives the Pod its name and its owner too. `kind` is absent for a custom resource.
pub(super) fn apply(
    kind: Option<PodController>,
    review: &Review,
    workload: &Value,
    pod: &mut Value,
) {
    let (name, spec) = (review.object_name(), &workload["spec"]);
    let owner = match kind {
        Some(PodController::Deployment) => format!("{name}-{HASH}"),
        Some(PodController::CronJob) => format!("{name}-{SCHEDULED}"),
        _ => name.to_owned(),
    };
    let own_uid = workload["metadata"]["uid"].as_str().unwrap_or(UID);
    let (api_version, owner_kind, uid) = match kind {
        Some(PodController::Deployment) => (&json!("apps/v1"), "ReplicaSet", UID),
        Some(PodController::CronJob) => (&json!("batch/v1"), "Job", UID),
        _ => (&workload["apiVersion"], &*review.kind.kind, own_uid),
    };
    let reference = json!({
        "apiVersion": api_version, "kind": owner_kind, "name": owner, "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    });
    set_metadata(pod, "ownerReferences", vec![reference]);
    generate_name(pod, &format!("{owner}-"));
    match kind {
        Some(PodController::Deployment) => label(pod, "pod-template-hash", HASH),
        Some(PodController::StatefulSet) => stateful_set(pod, name, spec),
        Some(PodController::DaemonSet) => daemon_set(pod, workload),
        Some(PodController::Job) => job(pod, &owner, uid, spec),
        Some(PodController::CronJob) => job(pod, &owner, uid, &spec["jobTemplate"]["spec"]),
        Some(PodController::ReplicaSet | PodController::ReplicationController) | None => {}
    }
}

fn generate_name(pod: &mut Value, prefix: &str) {
    let stem = clip(prefix, LONGEST_PREFIX);
    set_metadata(pod, "generateName", prefix);
    set_metadata(pod, "name", format!("{stem}{SUFFIX}"));
}

fn label(pod: &mut Value, key: &str, value: &str) {
    set(pod, &["metadata", "labels", key], value);
}

fn stateful_set(pod: &mut Value, name: &str, spec: &Value) {
    let index = spec["ordinals"]["start"].as_u64().unwrap_or(0).to_string();
    let pod_name = format!("{name}-{index}");
    set_metadata(pod, "name", &*pod_name);
    set(pod, &["spec", "hostname"], &*pod_name);
    if let Some(service) = spec["serviceName"].as_str().filter(|name| !name.is_empty()) {
        set(pod, &["spec", "subdomain"], service);
    } else if let Some(spec) = at(pod, &["spec"]).as_object_mut() {
        spec.remove("subdomain");
    }
    label(pod, "controller-revision-hash", &format!("{name}-{HASH}"));
    label(pod, "statefulset.kubernetes.io/pod-name", &pod_name);
    label(pod, "apps.kubernetes.io/pod-index", &index);

    let claims =
        items(&spec["volumeClaimTemplates"]).filter_map(|claim| claim["metadata"]["name"].as_str());
    let claimed: std::collections::BTreeSet<_> = claims.collect();
    if claimed.is_empty() {
        return;
    }
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{pod_name}")}});
    let others = items(&pod["spec"]["volumes"])
        .filter(|one| !claimed.contains(one["name"].as_str().unwrap_or_default()));
    let volumes: Vec<_> = claimed.iter().map(volume).chain(others.cloned()).collect();
    set(pod, &["spec", "volumes"], volumes);
}

fn daemon_set(pod: &mut Value, workload: &Value) {
    let annotations = &workload["metadata"]["annotations"];
    let generation = annotations[TEMPLATE_GENERATION].as_str();
    label(pod, "controller-revision-hash", HASH);
    label(pod, "pod-template-generation", generation.unwrap_or("1"));

    let spec = at(pod, &["spec"]);
    let on_host_network =
        (spec["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    let tolerated = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    for (taint, effect) in tolerated.into_iter().chain(on_host_network) {
        let wanted = json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": effect});
        let is_same = |other: &Value| {
            let keys = ["key", "operator", "effect", "value"];
            keys.iter().all(|key| other[key] == wanted[key])
        };
        (items_mut(spec, "tolerations").filter(|other| is_same(other)))
            .for_each(|other| other.clone_from(&wanted));
        add_unless(spec, "tolerations", wanted.clone(), is_same);
    }
    let own_node =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [NODE]}]});
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let terms = ["affinity", "nodeAffinity", required, "nodeSelectorTerms"];
    set(spec, &terms, vec![own_node]);
}

fn job(pod: &mut Value, name: &str, uid: &str, spec: &Value) {
    const INDEX: &str = "batch.kubernetes.io/job-completion-index";
    const TRACKING: &str = "batch.kubernetes.io/job-tracking";
    const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
    let metadata = at(pod, &["metadata"]);
    if spec["manualSelector"] != true {
        let labels = at(metadata, &["labels"]);
        for prefix in ["", "batch.kubernetes.io/"] {
            set_default(labels, &format!("{prefix}job-name"), name);
            set_default(labels, &format!("{prefix}controller-uid"), uid);
        }
    }
    let is_tracking = |other: &Value| other == TRACKING;
    add_unless(metadata, "finalizers", TRACKING.into(), is_tracking);
    if spec["completionMode"] != "Indexed" {
        return;
    }
    generate_name(pod, &format!("{}-0-", clip(name, LONGEST_PREFIX - 3)));
    label(pod, INDEX, "0");
    set(pod, &["metadata", "annotations", INDEX], "0");
    if !spec["backoffLimitPerIndex"].is_null() {
        set(pod, &["metadata", "annotations", FAILURES], "0");
    }
    set(pod, &["spec", "hostname"], format!("{name}-0"));
    let variable = json!({
        "name": "JOB_COMPLETION_INDEX",
        "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": format!("metadata.labels['{INDEX}']")}},
    });
    for container in containers(at(pod, &["spec"])) {
        add_unless(container, "env", variable.clone(), |other| {
            other["name"] == variable["name"]
        });
    }
}
