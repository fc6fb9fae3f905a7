//! What the API server does to a Pod, and not to a template.

use serde_json::{Value, json};

use super::defaults::copy_missing;
use super::{Decoder, resources};
use crate::engine::json::{add_unless, at, items, items_mut, set, set_default, text};

/// The annotation in which a DaemonSet counts its templates.
pub(crate) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
/// A container can grow far beyond the memory that was reserved for it, so only so many are completed.
pub(super) const MAX_CONTAINERS: usize = 256;
/// The same holds for the labels that are copied into selectors.
const MAX_COPIED_LABELS: usize = 256;
const LONGEST_LABEL: usize = 63;

/// The init containers and the containers of a Pod's spec.
pub(crate) fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().into_iter().flatten();
    let lists = lists.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    let lists = lists.filter_map(|(_, list)| list.as_array_mut());
    lists.flatten().take(MAX_CONTAINERS)
}

/// Makes a predicted Pod what validating webhooks are sent.
pub(crate) fn complete(pod: &mut Value) {
    Decoder::for_prediction().admit(pod, "core.v1.Pod");
    prepare_for_create(pod);
}

pub(super) fn defaults(spec: &mut Value) {
    set_default(spec, "enableServiceLinks", true);
    let on_host_network = spec["hostNetwork"] == true;
    for container in containers(spec) {
        copy_missing(at(container, &["resources"]), "limits", "requests");
        for port in items_mut(container, "ports").filter(|_| on_host_network) {
            if let Some(number @ 1..) = port["containerPort"].as_u64() {
                set_default(port, "hostPort", number);
            }
        }
    }
    resources::pod_level_defaults(spec);
}

/// What happens to a new Pod between the mutators and the validators.
pub(crate) fn prepare_for_create(pod: &mut Value) {
    let mut status =
        json!({"phase": "Pending", "qosClass": resources::quality_of_service(&pod["spec"])});
    if !pod["spec"]["schedulingGates"].is_null() {
        status["conditions"] = json!([{
            "type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
            "lastProbeTime": null, "lastTransitionTime": pod["metadata"]["creationTimestamp"],
        }]);
    }
    set(pod, &["status"], status);
    let metadata = pod["metadata"].take();
    narrow_selectors(at(pod, &["spec"]), &metadata["labels"]);
    app_armor_fields(at(pod, &["spec"]), &metadata["annotations"]);
    set(pod, &["metadata"], metadata);
}

/// Writes the Pod's own labels into the selectors that ask for them by `matchLabelKeys`.
fn narrow_selectors(spec: &mut Value, labels: &Value) {
    let mut room = MAX_COPIED_LABELS;
    let mut narrow = |term: &mut Value| {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in items(&term[list].clone()) {
                let value = labels[text(key)]
                    .as_str()
                    .filter(|value| value.len() <= LONGEST_LABEL);
                if let Some(value) = value.filter(|_| room > 0 && term["labelSelector"].is_object())
                {
                    room -= 1;
                    let added = json!({"key": key, "operator": operator, "values": [value]});
                    let is_same = |other: &Value| *other == added;
                    add_unless(
                        at(term, &["labelSelector"]),
                        "matchExpressions",
                        added.clone(),
                        is_same,
                    );
                }
            }
        }
    };
    items_mut(spec, "topologySpreadConstraints").for_each(&mut narrow);
    for pointer in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        if let Some(affinity) = spec.pointer_mut(pointer) {
            items_mut(affinity, "requiredDuringSchedulingIgnoredDuringExecution")
                .for_each(&mut narrow);
            let preferred = items_mut(affinity, "preferredDuringSchedulingIgnoredDuringExecution");
            (preferred.filter_map(|one| one.get_mut("podAffinityTerm"))).for_each(&mut narrow);
        }
    }
}

/// A container gets the profile that an annotation names, unless that is the Pod's.
fn app_armor_fields(spec: &mut Value, annotations: &Value) {
    if !annotations.is_object() || spec["os"]["name"] == "windows" {
        return;
    }
    let of_pod = spec["securityContext"]["appArmorProfile"].clone();
    for container in containers(spec) {
        let key = format!(
            "container.apparmor.security.beta.kubernetes.io/{}",
            text(&container["name"])
        );
        let profile = match text(&annotations[key]) {
            "unconfined" => json!({"type": "Unconfined"}),
            "runtime/default" => json!({"type": "RuntimeDefault"}),
            other => match other
                .strip_prefix("localhost/")
                .filter(|name| (1..256).contains(&name.len()))
            {
                Some(name) => json!({"type": "Localhost", "localhostProfile": name}),
                None => continue,
            },
        };
        if profile != of_pod {
            set_default(
                at(container, &["securityContext"]),
                "appArmorProfile",
                profile,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_resource_can_not_make_its_pod_grow_without_bound() {
        let term = json!({"labelSelector": {}, "matchLabelKeys": ["long", "short"]});
        let mut pod = json!({
            "metadata": {"labels": {"long": "x".repeat(10_000), "short": "x"}},
            "spec": {
                "containers": vec![json!({"ports": vec![json!({}); 10]}); 20_000],
                "volumes": [{"name": "kube-api-access-".repeat(10_000)}],
                "topologySpreadConstraints": vec![term; 10_000],
            },
        });
        let before = pod.to_string().len();
        complete(&mut pod);
        assert!(pod.to_string().len() < before + (100 << 10));
    }

    #[test]
    fn a_field_of_a_newer_kubernetes_stays_in_a_prediction() {
        let mut pod = json!({"spec": {"containers": [{"hostEverything": true}]}});
        complete(&mut pod);
        assert_eq!(pod["spec"]["containers"][0]["hostEverything"], true);
    }
}
