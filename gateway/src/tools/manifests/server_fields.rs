//! What the API server sets after the mutators and before the validators.

use admission_gateway_config::builtin::{NAME_LABEL, schema};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::object_type::ObjectType;
use super::requests::new_uid;
use crate::engine::api_server::{Decoder, LONGEST_PREFIX, SUFFIX, defaults, pod};
use crate::engine::json::{
    add_unless, at, items, items_mut, members, remove, set, set_default, set_metadata, text,
};
use crate::text::clip;

/// Stand for what a cluster allocates.
const CLUSTER_IP: &str = "192.0.2.1";
const NODE_PORT: u16 = 30000;

/// The groups and the kinds whose objects count their generations, as custom resources do.
#[rustfmt::skip]
const WITH_GENERATION: [&str; 12] = [
    "apiextensions", "apps", "batch", "discovery", "flowcontrol", "policy",
    "Ingress", "IngressClass", "NetworkPolicy", "Pod", "PodTemplate", "ReplicationController",
];

impl ObjectType {
    pub(super) fn create(&self, object: &mut Value, now: Timestamp) {
        set_metadata(object, "uid", new_uid());
        set_metadata(object, "creationTimestamp", format!("{now:.0}"));
        self.prepare(object, &Value::Null);
    }

    /// Gives an old object what every stored object has, unless it has it already.
    pub(super) fn mark_stored(&self, object: &mut Value, now: Timestamp) {
        let metadata = at(object, &["metadata"]);
        let is_from_cluster = !metadata["resourceVersion"].is_null();
        let generation = metadata.get("generation").cloned();
        set_default(metadata, "uid", new_uid());
        set_default(metadata, "creationTimestamp", format!("{now:.0}"));
        set_default(metadata, "resourceVersion", "1");
        if !is_from_cluster {
            let status = remove(object, "status").filter(|status| members(status).next().is_some());
            self.prepare(object, &Value::Null);
            put_back(object, "status", status);
            put_back(at(object, &["metadata"]), "generation", generation);
        }
    }

    pub(super) fn update(&self, object: &mut Value, old: &Value) {
        self.prepare(object, old);
        if self.has_status() {
            remove(object, "status");
            put_back(object, "status", old.get("status").cloned());
        }
        let is_counted = |key: &str| key != "metadata" && (key != "status" || !self.has_status());
        let keys = members(object).chain(members(old)).map(|(key, _)| key);
        let has_other_annotations =
            object["metadata"]["annotations"] != old["metadata"]["annotations"];
        let is_changed = keys
            .filter(|key| is_counted(key))
            .any(|key| object[key] != old[key])
            || (self.name() == "apps.v1.Deployment" && has_other_annotations);
        if let Some(generation) = old["metadata"]["generation"].as_i64() {
            set_metadata(
                object,
                "generation",
                generation.saturating_add(is_changed.into()),
            );
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::BuiltIn(name) => name,
            Self::Custom(_) => "",
        }
    }

    pub(super) fn has_status(&self) -> bool {
        match self {
            Self::BuiltIn(name) => status_type(name).is_some(),
            Self::Custom(version) => version.has_status,
        }
    }

    /// `old` is null for a new object.
    fn prepare(&self, object: &mut Value, old: &Value) {
        let name = self.name();
        let metadata = at(object, &["metadata"]);
        let generated = format!(
            "{}{SUFFIX}",
            clip(text(&metadata["generateName"]), LONGEST_PREFIX)
        );
        set_default(metadata, "name", generated);
        if name.is_empty() || name.split('.').any(|part| WITH_GENERATION.contains(&part)) {
            set(metadata, &["generation"], 1);
        }
        if self.has_status() {
            remove(object, "status");
        }
        if let Some(of) = status_type(name) {
            let status = at(object, &["status"]);
            *status = json!({});
            Decoder::for_manifest().decode(status, of);
        }
        match name {
            "core.v1.Pod" => pod::prepare_for_create(object),
            "apiextensions.v1.CustomResourceDefinition" => defaults::stored_versions(object),
            "core.v1.ServiceAccount" => {
                let references = items_mut(object, "secrets").filter_map(Value::as_object_mut);
                references.for_each(|reference| reference.retain(|key, _| key == "name"));
            }
            "core.v1.Namespace" => namespace(object, old),
            "core.v1.PersistentVolumeClaim" => claim(object),
            "core.v1.Service" => service(at(object, &["spec"]), &old["spec"]),
            "batch.v1.Job" if object["spec"]["manualSelector"] != true => job(object),
            "apps.v1.DaemonSet" => daemon_set(object, old),
            _ => {}
        }
    }
}

fn status_type(of: &str) -> Option<&'static str> {
    let status = schema::fields(of)
        .iter()
        .find(|field| field.name == "status");
    status.map(|field| field.of)
}

fn put_back(object: &mut Value, key: &str, value: Option<Value>) {
    value
        .into_iter()
        .for_each(|value| set(object, &[key], value));
}

fn namespace(object: &mut Value, old: &Value) {
    put_back(object, "spec", old.get("spec").cloned());
    let name = object["metadata"]["name"].clone();
    set(object, &["metadata", "labels", NAME_LABEL], name);
    add_unless(
        at(object, &["spec"]),
        "finalizers",
        "kubernetes".into(),
        |other| other == "kubernetes",
    );
}

/// The two ways to name a source are made to agree.
fn claim(object: &mut Value) {
    set(object, &["status"], json!({}));
    let spec = at(object, &["spec"]);
    let (source, reference) = (spec["dataSource"].clone(), spec["dataSourceRef"].clone());
    let is_known = match text(&source["apiGroup"]) {
        "" => source["kind"] == "PersistentVolumeClaim",
        group => group == "snapshot.storage.k8s.io" && source["kind"] == "VolumeSnapshot",
    };
    match reference {
        Value::Null if is_known => set(spec, &["dataSourceRef"], source),
        Value::Null => _ = remove(spec, "dataSource"),
        mut local if text(&local["namespace"]).is_empty() => {
            remove(&mut local, "namespace");
            set_default(spec, "dataSource", local);
        }
        _ => {}
    }
}

/// What only the old type had goes with it.
fn drop_for_new_type(spec: &mut Value) {
    let kind = text(&spec["type"]).to_owned();
    let has_node_ports = ["NodePort", "LoadBalancer"].contains(&&*kind);
    let is_external = has_node_ports || (kind == "ClusterIP" && !spec["externalIPs"].is_null());
    for (is_kept, keys) in [
        (
            kind != "ExternalName",
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"][..],
        ),
        (
            kind == "LoadBalancer",
            &["allocateLoadBalancerNodePorts", "loadBalancerClass"],
        ),
        (is_external, &["externalTrafficPolicy"]),
    ] {
        keys.iter()
            .filter(|_| !is_kept)
            .for_each(|key| _ = remove(spec, key));
    }
    if spec["externalTrafficPolicy"] != "Local" || kind != "LoadBalancer" {
        remove(spec, "healthCheckNodePort");
    }
    for port in items_mut(spec, "ports").filter(|_| !has_node_ports) {
        remove(port, "nodePort");
    }
}

fn service(spec: &mut Value, old: &Value) {
    if !old.is_null() {
        drop_for_new_type(spec);
    }
    if spec["type"] == "ExternalName" {
        return;
    }
    let is_bare = spec["clusterIP"] == "None" && spec["selector"].is_null();
    let chosen = [
        &spec["clusterIP"],
        &spec["clusterIPs"][0],
        &old["clusterIP"],
    ]
    .into_iter()
    .find_map(Value::as_str);
    let address = chosen.unwrap_or(CLUSTER_IP).to_owned();
    let family = if address.contains(':') {
        "IPv6"
    } else {
        "IPv4"
    };
    let policy = if is_bare {
        "RequireDualStack"
    } else {
        "SingleStack"
    };
    for (key, stand_in) in [
        ("clusterIPs", json!([address])),
        ("clusterIP", json!(address)),
        ("ipFamilyPolicy", json!(policy)),
        ("ipFamilies", json!([family])),
    ] {
        set_default(spec, key, old.get(key).cloned().unwrap_or(stand_in));
    }
    if let Some(Value::Array(families)) = spec.get_mut("ipFamilies").filter(|_| is_bare)
        && families.len() == 1
    {
        families.push(
            if families[0] == "IPv4" {
                "IPv6"
            } else {
                "IPv4"
            }
            .into(),
        );
    }
    let is_balanced = spec["type"] == "LoadBalancer";
    if spec["type"] == "NodePort" || (is_balanced && spec["allocateLoadBalancerNodePorts"] == true)
    {
        for port in items_mut(spec, "ports") {
            let before = items(&old["ports"]).find(|one| one["name"] == port["name"]);
            let before = before.and_then(|one| one.get("nodePort")).cloned();
            set_default(port, "nodePort", before.unwrap_or(NODE_PORT.into()));
        }
    }
    if is_balanced && spec["externalTrafficPolicy"] == "Local" {
        set_default(
            spec,
            "healthCheckNodePort",
            old.get("healthCheckNodePort")
                .cloned()
                .unwrap_or(NODE_PORT.into()),
        );
    }
}

fn job(object: &mut Value) {
    let [name, uid] = ["name", "uid"].map(|key| object["metadata"][key].clone());
    let labels = at(object, &["spec", "template", "metadata", "labels"]);
    for prefix in ["", "batch.kubernetes.io/"] {
        set_default(labels, &format!("{prefix}job-name"), name.clone());
        set_default(labels, &format!("{prefix}controller-uid"), uid.clone());
    }
    let selector = at(object, &["spec", "selector", "matchLabels"]);
    set_default(selector, "batch.kubernetes.io/controller-uid", uid);
}

fn daemon_set(object: &mut Value, old: &Value) {
    let counted = if old.is_null() { &*object } else { old };
    let count: u64 = text(&counted["metadata"]["annotations"][pod::TEMPLATE_GENERATION])
        .parse()
        .unwrap_or(0);
    let is_changed = !old.is_null() && old["spec"]["template"] != object["spec"]["template"];
    let count = count.max(1).saturating_add(is_changed.into());
    set(
        object,
        &["metadata", "annotations", pod::TEMPLATE_GENERATION],
        count.to_string(),
    );
}
