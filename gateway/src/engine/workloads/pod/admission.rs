//! What the API server adds to a Pod before a validating webhook sees it.
//!
//! A built-in workload's template has most defaults already. A custom resource's has none, and nor
//! has a container that a mutator adds.

use serde_json::{Value, json};

use super::SUFFIX;
use crate::engine::workloads::json::{
    add_unless, at, containers, items, items_mut, set, set_default,
};

/// A longer name of a volume is not reused, since each container gets a copy of it.
const LONGEST_NAME: usize = 63;
const TOKEN_VOLUME: &str = "kube-api-access-";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(super) fn apply(pod: &mut Value) {
    let spec = at(pod, &["spec"]);
    defaults(spec);
    service_account(spec);
    default_tolerations(spec);
    // The priority of a named class is not known here.
    if spec["priorityClassName"].as_str().is_none_or(str::is_empty) {
        set_default(spec, "priority", 0);
        set_default(spec, "preemptionPolicy", "PreemptLowerPriority");
    }
    let status = json!({"phase": "Pending", "qosClass": quality_of_service(spec)});
    set(pod, &["status"], status);
}

fn defaults(spec: &mut Value) {
    set_default(spec, "enableServiceLinks", true);
    set_default(spec, "dnsPolicy", "ClusterFirst");
    set_default(spec, "restartPolicy", "Always");
    set_default(spec, "schedulerName", "default-scheduler");
    set_default(spec, "securityContext", json!({}));
    set_default(spec, "terminationGracePeriodSeconds", 30);
    let on_host_network = spec["hostNetwork"] == true;
    for container in containers(spec) {
        let policy = pull_policy(container["image"].as_str().unwrap_or_default());
        set_default(container, "imagePullPolicy", policy);
        set_default(container, "resources", json!({}));
        set_default(container, "terminationMessagePath", "/dev/termination-log");
        set_default(container, "terminationMessagePolicy", "File");
        let limits = container["resources"]["limits"].as_object().cloned();
        for (resource, limit) in limits.into_iter().flatten() {
            set_default(at(container, &["resources", "requests"]), &resource, limit);
        }
        for port in items_mut(container, "ports") {
            set_default(port, "protocol", "TCP");
            if on_host_network && port["hostPort"].as_u64().unwrap_or(0) == 0 {
                let number = port["containerPort"].clone();
                set(port, &["hostPort"], number);
            }
        }
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    // A registry's port is not a tag.
    match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// The ServiceAccount's own `automountServiceAccountToken` and `imagePullSecrets` are not known here.
fn service_account(spec: &mut Value) {
    let keys = ["serviceAccountName", "serviceAccount"];
    let mut names = keys.iter().filter_map(|key| spec[key].as_str());
    let name = names.find(|name| !name.is_empty());
    let name = name.unwrap_or("default").to_owned();
    keys.iter().for_each(|key| set(spec, &[key], &*name));
    if spec["automountServiceAccountToken"] == false {
        return;
    }
    // Any volume with such a name is taken for the token's, and mounted in its place.
    let name = items(&spec["volumes"])
        .filter_map(|volume| volume["name"].as_str())
        .find(|name| name.starts_with(TOKEN_VOLUME) && name.len() <= LONGEST_NAME)
        .map_or_else(|| format!("{TOKEN_VOLUME}{SUFFIX}"), str::to_owned);
    let mount = json!({"name": name, "readOnly": true, "mountPath": TOKEN_PATH});
    let mut is_mounted = false;
    for container in containers(spec) {
        add_unless(container, "volumeMounts", mount.clone(), |other| {
            other["mountPath"] == TOKEN_PATH
        });
        is_mounted |= items(&container["volumeMounts"]).any(|other| *other == mount);
    }
    let namespace = json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
    let volume = json!({"name": name, "projected": {"defaultMode": 420, "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]}});
    if is_mounted {
        add_unless(spec, "volumes", volume, |other| other["name"] == name);
    }
}

fn default_tolerations(spec: &mut Value) {
    for taint in ["not-ready", "unreachable"] {
        let key = &format!("node.kubernetes.io/{taint}");
        let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        add_unless(spec, "tolerations", toleration, |other| {
            let admits = |field: &str, value: &str| {
                let written = other[field].as_str().unwrap_or_default();
                written.is_empty() || written == value
            };
            admits("key", key) && admits("effect", "NoExecute")
        });
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let all = items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let mut amounts = all.flat_map(|container| {
        let resources = &container["resources"];
        ["cpu", "memory"].map(|name| (&resources["requests"][name], &resources["limits"][name]))
    });
    if amounts.clone().all(|(request, _)| request.is_null()) {
        "BestEffort"
    } else if amounts.all(|(request, limit)| !limit.is_null() && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_pulled_always_if_it_is_the_latest() {
        for (image, expected) in [
            ("app", "Always"),
            ("app:latest", "Always"),
            ("registry:5000/app", "Always"),
            ("app:latest@sha256:0", "Always"),
            ("app:1", "IfNotPresent"),
            ("app@sha256:0", "IfNotPresent"),
        ] {
            assert_eq!(pull_policy(image), expected, "{image}");
        }
    }

    #[test]
    fn a_custom_resource_can_not_make_its_pod_grow_without_bound() {
        let mut pod = json!({"spec": {
            "containers": vec![json!({"ports": vec![0; 10]}); 20_000],
            "volumes": [{"name": TOKEN_VOLUME.repeat(10_000)}],
        }});
        let before = pod.to_string().len();
        apply(&mut pod);
        assert!(pod.to_string().len() < before + (100 << 10));
    }
}
