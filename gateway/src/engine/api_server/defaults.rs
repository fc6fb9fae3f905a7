//! The defaults that depend on other fields. Constant ones are in `config/src/builtin/types.txt`.

use admission_gateway_config::builtin::{NAME_LABEL, RBAC_GROUP};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::pod;
use crate::engine::json::{at, items, members, remove, set, set_default, text};

/// Runs before the object's fields are decoded and get their constant defaults.
pub(super) fn of_type(of: &str, object: &mut Value) {
    match of {
        "core.v1.Container" | "core.v1.EphemeralContainer" => {
            set_default(
                object,
                "imagePullPolicy",
                pull_policy(text(&object["image"])),
            );
        }
        "core.v1.PodSpec" => {
            let name = object
                .get("serviceAccountName")
                .or(object.get("serviceAccount"));
            if let Some(name) = name.cloned() {
                set(object, &["serviceAccountName"], name.clone());
                set(object, &["serviceAccount"], name);
            }
        }
        "core.v1.Volume" if members(object).all(|(key, _)| key == "name") => {
            set(object, &["emptyDir"], json!({}));
        }
        "core.v1.ServiceSpec" => service(object),
        "core.v1.ServicePort"
            if object["targetPort"] == 0
                || object["targetPort"] == ""
                || object["targetPort"].is_null() =>
        {
            set(object, &["targetPort"], object["port"].clone());
        }
        "core.v1.LimitRangeItem" if object["type"] == "Container" => {
            for (from, to) in [
                ("max", "default"),
                ("default", "defaultRequest"),
                ("min", "defaultRequest"),
            ] {
                copy_missing(object, from, to);
            }
        }
        "apps.v1.DeploymentStrategy" | "apps.v1.DaemonSetUpdateStrategy"
            if object["type"].is_null() || object["type"] == "RollingUpdate" =>
        {
            set_default(object, "rollingUpdate", json!({}));
        }
        "apps.v1.StatefulSetUpdateStrategy" if object["type"].is_null() => {
            set_default(object, "rollingUpdate", json!({}));
        }
        "autoscaling.v2.HorizontalPodAutoscalerSpec" => {
            let target = json!({"type": "Utilization", "averageUtilization": 80});
            let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
            set_default(object, "metrics", vec![cpu]);
        }
        "autoscaling.v2.HorizontalPodAutoscalerBehavior" => {
            let policy = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 15});
            let up = at(object, &["scaleUp"]);
            set_default(up, "stabilizationWindowSeconds", 0);
            set_default(
                up,
                "policies",
                vec![policy("Pods", 4), policy("Percent", 100)],
            );
            set_default(
                at(object, &["scaleDown"]),
                "policies",
                vec![policy("Percent", 100)],
            );
        }
        "networking.v1.NetworkPolicySpec" => {
            let egress = object.get("egress").map(|_| "Egress");
            set_default(
                object,
                "policyTypes",
                Value::from_iter(["Ingress"].into_iter().chain(egress)),
            );
        }
        "apiextensions.v1.CustomResourceDefinitionSpec" => {
            set_default(object, "conversion", json!({"strategy": "None"}));
        }
        "rbac.v1.Subject" if object["kind"] == "User" || object["kind"] == "Group" => {
            set_default(object, "apiGroup", RBAC_GROUP);
        }
        _ => {}
    }
}

/// Runs on the whole object, once it is decoded. A template gets none of these.
pub(super) fn of_kind(of: &str, object: &mut Value) {
    match of {
        "core.v1.Pod" => pod::defaults(at(object, &["spec"])),
        "batch.v1.Job" => {
            job(at(object, &["spec"]));
            copy_template_labels(object, &["metadata"], "labels");
        }
        "core.v1.ReplicationController" => {
            copy_template_labels(object, &["metadata"], "labels");
            copy_template_labels(object, &["spec"], "selector");
        }
        "apps.v1.DaemonSet" => {
            set_default(
                at(object, &["metadata", "annotations"]),
                pod::TEMPLATE_GENERATION,
                "0",
            );
        }
        "core.v1.Namespace" => {
            if let Some(name) = object["metadata"].get("name").cloned() {
                set(object, &["metadata", "labels", NAME_LABEL], name);
            }
        }
        "core.v1.Secret" => {
            for (key, value) in members(&remove(object, "stringData").unwrap_or_default()) {
                set(object, &["data", key], BASE64_STANDARD.encode(text(value)));
            }
        }
        "apiextensions.v1.CustomResourceDefinition" => {
            let names = at(object, &["spec", "names"]);
            let kind = text(&names["kind"]).to_owned();
            set_default(names, "singular", kind.to_lowercase());
            set_default(names, "listKind", kind + "List");
            stored_versions(object);
        }
        _ => {}
    }
}

pub(crate) fn stored_versions(definition: &mut Value) {
    let stored = items(&definition["spec"]["versions"]).filter(|one| one["storage"] == true);
    let names = Value::from_iter(stored.map(|version| version["name"].clone()));
    set_default(at(definition, &["status"]), "storedVersions", names);
}

/// Gives the map under `to` the keys that only the one under `from` has.
pub(super) fn copy_missing(object: &mut Value, from: &str, to: &str) {
    for (key, value) in members(&object[from].clone()) {
        if object[to].get(key).is_none() {
            set(object, &[to, key], value.clone());
        }
    }
}

fn copy_template_labels(object: &mut Value, holder: &[&str], key: &str) {
    if let Some(labels) = object["spec"]["template"]["metadata"]
        .get("labels")
        .cloned()
    {
        set_default(at(object, holder), key, labels);
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    // A registry's port is not a tag.
    let (repository, tag) = match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some(tagged) => tagged,
        None if digest.is_empty() => (name, "latest"),
        None => (name, ""),
    };
    // What is no valid reference has no tag either.
    let path = repository
        .split_once('/')
        .map_or(repository, |(_, path)| path);
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-/".contains(c);
    match tag == "latest" && !path.is_empty() && path.chars().all(is_plain) {
        true => "Always",
        false => "IfNotPresent",
    }
}

fn service(spec: &mut Value) {
    if spec["sessionAffinity"] == "ClientIP" {
        set_default(
            at(spec, &["sessionAffinityConfig", "clientIP"]),
            "timeoutSeconds",
            10800,
        );
    } else {
        remove(spec, "sessionAffinityConfig");
    }
    let kind = spec["type"].as_str().unwrap_or("ClusterIP").to_owned();
    if kind == "ExternalName" {
        return;
    }
    set_default(spec, "internalTrafficPolicy", "Cluster");
    if kind != "ClusterIP" || !spec["externalIPs"].is_null() {
        set_default(spec, "externalTrafficPolicy", "Cluster");
    }
    if kind == "LoadBalancer" {
        set_default(spec, "allocateLoadBalancerNodePorts", true);
    }
}

fn job(spec: &mut Value) {
    if spec["parallelism"].is_null() {
        set_default(spec, "completions", 1);
    }
    let retries = if spec["backoffLimitPerIndex"].is_null() {
        6
    } else {
        i32::MAX
    };
    let replaces = if spec["podFailurePolicy"].is_null() {
        "TerminatingOrFailed"
    } else {
        "Failed"
    };
    set_default(spec, "parallelism", 1);
    set_default(spec, "backoffLimit", retries);
    set_default(spec, "podReplacementPolicy", replaces);
    set_default(spec, "completionMode", "NonIndexed");
    set_default(spec, "suspend", false);
    set_default(spec, "manualSelector", false);
}
