//! The admission plugins that every cluster runs, as far as they need no other object.

use serde_json::{Value, json};

use super::SUFFIX;
use super::pod::containers;
use crate::engine::json::{add_unless, at, items, remove, set_default, text};

/// A longer name of a volume is not reused, since each container gets a copy of it.
const LONGEST_NAME: usize = 63;
const TOKEN_VOLUME: &str = "kube-api-access-";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(super) fn apply(of: &str, object: &mut Value) {
    let protection = match of {
        "core.v1.Pod" => {
            let spec = at(object, &["spec"]);
            service_account(spec);
            default_tolerations(spec);
            return priority(spec);
        }
        "core.v1.PersistentVolumeClaim" => "kubernetes.io/pvc-protection",
        "core.v1.PersistentVolume" => "kubernetes.io/pv-protection",
        _ => return,
    };
    let metadata = at(object, &["metadata"]);
    add_unless(metadata, "finalizers", protection.into(), |other| {
        other == protection
    });
}

/// Takes the plugins' items out of a Pod's lists, where they stand before or after a mutator's.
pub(crate) fn without_plugins(object: &mut Value) {
    let drop_from = |holder: &mut Value, key: &str, is_added: &dyn Fn(&Value) -> bool| {
        if let Some(Value::Array(list)) = holder.get_mut(key) {
            list.retain(|item| !is_added(item));
            if list.is_empty() {
                remove(holder, key);
            }
        }
    };
    let is_token = |item: &Value| text(&item["name"]).strip_prefix(TOKEN_VOLUME) == Some(SUFFIX);
    if object["kind"] == "Pod" {
        let spec = at(object, &["spec"]);
        drop_from(spec, "tolerations", &|item| {
            usual_tolerations().contains(item)
        });
        drop_from(spec, "volumes", &is_token);
        containers(spec).for_each(|container| drop_from(container, "volumeMounts", &is_token));
    }
}

fn priority(spec: &mut Value) {
    let priority = match text(&spec["priorityClassName"]) {
        "" => 0,
        "system-cluster-critical" => 2_000_000_000,
        "system-node-critical" => 2_000_001_000,
        _ => return,
    };
    set_default(spec, "priority", priority);
    set_default(spec, "preemptionPolicy", "PreemptLowerPriority");
}

/// The ServiceAccount's own `automountServiceAccountToken` and `imagePullSecrets` are not known here.
fn service_account(spec: &mut Value) {
    for key in ["serviceAccountName", "serviceAccount"] {
        set_default(spec, key, "default");
    }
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

fn usual_tolerations() -> [Value; 2] {
    ["not-ready", "unreachable"].map(|taint| {
        let key = format!("node.kubernetes.io/{taint}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    })
}

fn default_tolerations(spec: &mut Value) {
    for usual in usual_tolerations() {
        add_unless(spec, "tolerations", usual.clone(), |other| {
            let admits = |field: &str| other[field].is_null() || other[field] == usual[field];
            admits("key") && admits("effect")
        });
    }
}
