//! A stored object, and the request that would create it anew.

use std::sync::Arc;

use admission_gateway_backends::{Review, json};
use serde::Serialize;
use serde_json::{Value, json};

use super::kinds::{Listing, ServedKind};
use crate::engine::api_server::{LONGEST_PREFIX, SUFFIX};
use crate::engine::json::text;
use crate::engine::workloads::{Link, ObjectName};
use crate::text::clip;
use crate::tools::manifests::requests::new_uid;

/// Who asks about stored objects.
const USER: &str = "admission-gateway:scan";
const SET_BY_SERVER: [&str; 6] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// The object on which a finding is reported.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    /// Empty if it has none.
    pub(crate) namespace: Box<str>,
    pub(crate) kind: Arc<ServedKind>,
    pub(crate) name: Box<str>,
    pub(super) uid: Box<str>,
}

impl Target {
    pub(crate) fn object_name(&self) -> ObjectName {
        ObjectName {
            kind: self.kind.name.clone(),
            name: self.name.to_string(),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.namespace {
            "" => self.object_name().fmt(f),
            namespace => write!(f, "{} in {namespace}", self.object_name()),
        }
    }
}

pub(super) struct Stored<'a> {
    pub(super) listing: &'a Listing,
    pub(super) target: Target,
    pub(super) value: Value,
    pub(super) link: Option<Link>,
}

impl<'a> Stored<'a> {
    pub(super) fn parse(listing: &'a Listing, json: &[u8]) -> anyhow::Result<Self> {
        let mut value = json::parse(json)?;
        anyhow::ensure!(value["metadata"].is_object(), "it has no metadata");
        // The items of a built-in kind's list do not say what they are.
        value["apiVersion"] = listing.listed.api_version().into();
        value["kind"] = listing.kind.name.as_str().into();
        let field = |key| value["metadata"][key].as_str().unwrap_or_default().into();
        let has_steps = listing
            .kind
            .is_built_in(&["Deployment", "ReplicaSet", "CronJob", "Job"]);
        Ok(Self {
            listing,
            link: has_steps
                .then(|| Link::parse(&listing.kind.name, json))
                .flatten(),
            target: Target {
                namespace: field("namespace"),
                kind: listing.kind.clone(),
                name: field("name"),
                uid: field("uid"),
            },
            value,
        })
    }

    /// Its namespace as a request has it, which for a Namespace is its own name.
    pub(super) fn place(&self) -> &str {
        match self.target.kind.is_built_in(&["Namespace"]) {
            true => &self.target.name,
            false => &self.target.namespace,
        }
    }

    /// As in `Job/migrate-*`, if the API server made up the end of its name.
    pub(super) fn generated_name(&self) -> Option<String> {
        let (name, asked) = (
            &self.target.name,
            text(&self.value["metadata"]["generateName"]),
        );
        let start = name.get(..name.len().checked_sub(SUFFIX.len())?)?;
        (!start.is_empty() && start == clip(asked, LONGEST_PREFIX))
            .then(|| format!("{}/{start}*", self.target.kind.name))
    }

    /// The reference to its controller.
    pub(super) fn controller(&self) -> Option<&Value> {
        let references = self.value["metadata"]["ownerReferences"].as_array()?;
        references.iter().find(|one| one["controller"] == true)
    }

    /// Whether it is on its way out or kept as history, which no fix to its owner would change.
    pub(super) fn is_over(&self) -> bool {
        let (kind, status) = (&self.target.kind, &self.value["status"]);
        let is_old_revision = || {
            kind.is_built_in(&["ReplicaSet"])
                && self.value["spec"]["replicas"] == 0
                && status["replicas"] == 0
        };
        !self.value["metadata"]["deletionTimestamp"].is_null()
            || kind.is_pod() && matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
            || self.controller().is_some() && (is_old_revision() || self.is_finished_job())
    }

    pub(super) fn is_finished_job(&self) -> bool {
        let conditions = self.value["status"]["conditions"].as_array();
        self.target.kind.is_built_in(&["Job"])
            && conditions.into_iter().flatten().any(|condition| {
                matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
                    && condition["status"] == "True"
            })
    }

    /// Takes off what it has gained since it was created, and returns the request to create that.
    pub(super) fn strip(&mut self) -> anyhow::Result<Review> {
        if self.target.kind.is_pod() {
            // The scheduler's binding has no field manager, so a managed `nodeName` was the creator's.
            let managers = self.value["metadata"]["managedFields"].as_array();
            let chose_node = (managers.into_iter().flatten())
                .any(|manager| !manager["fieldsV1"]["f:spec"]["f:nodeName"].is_null());
            remove(&mut self.value["spec"], (!chose_node).then_some("nodeName"));
            remove(&mut self.value["spec"], ["ephemeralContainers"]);
        }
        remove(&mut self.value, ["status"]);
        remove(&mut self.value["metadata"], SET_BY_SERVER);
        self.creation()
    }

    fn creation(&self) -> anyhow::Result<Review> {
        let listed = &self.listing.listed;
        let (group, version) = (&listed.group, &listed.version);
        let kind = json!({"group": group, "version": version, "kind": listed.name});
        let resource = json!({"group": group, "version": version, "resource": listed.resource});
        let request = Request {
            uid: new_uid(),
            kind: &kind,
            resource: &resource,
            request_kind: &kind,
            request_resource: &resource,
            name: &self.target.name,
            namespace: self.place(),
            operation: "CREATE",
            user_info: json!({"username": USER, "groups": ["system:authenticated"]}),
            object: &self.value,
            old_object: (),
            dry_run: true,
            options: json!({"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1", "dryRun": ["All"]}),
        };
        let start = br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":"#;
        let mut body = start.to_vec();
        serde_json::to_writer(&mut body, &request)?;
        body.push(b'}');
        Ok(Review::parse(body.into())?)
    }
}

/// In the API server's order.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: &'a Value,
    resource: &'a Value,
    request_kind: &'a Value,
    request_resource: &'a Value,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    operation: &'a str,
    user_info: Value,
    object: &'a Value,
    old_object: (),
    dry_run: bool,
    options: Value,
}

fn remove(object: &mut Value, keys: impl IntoIterator<Item = &'static str>) {
    if let Value::Object(fields) = object {
        keys.into_iter().for_each(|key| drop(fields.remove(key)));
    }
}
