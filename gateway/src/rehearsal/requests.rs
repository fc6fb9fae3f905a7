//! Makes of a document the AdmissionReview that an API server would send.

mod spelling;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::{Kind, Resource, Review};
use admission_gateway_config::{Config, Problem, Problems, builtin};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::documents::{Document, Origin};
use super::kinds::{Kinds, kind_of, text};
use crate::routing::rule::coverage::NAME_LABEL;

/// Who asks, where a document does not say.
pub(crate) struct Requester {
    pub(crate) user: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) namespace: String,
}

impl Default for Requester {
    fn default() -> Self {
        Self {
            user: None,
            groups: Vec::new(),
            namespace: "default".into(),
        }
    }
}

/// The group, kind, namespace and name of an object.
type Identity = [String; 4];

pub(crate) struct Requests {
    kinds: Kinds,
    requester: Requester,
    /// What is already in the cluster, and whether a manifest has updated it.
    stored: BTreeMap<Identity, (Value, bool)>,
}

pub(crate) struct Request {
    pub(crate) origin: Origin,
    pub(crate) review: Arc<Review>,
}

impl Requests {
    /// `documents` are only searched for CustomResourceDefinitions.
    pub(crate) fn new(config: &Config, documents: &[Document], requester: Requester) -> Self {
        Self {
            kinds: Kinds::new(config, documents),
            requester,
            stored: BTreeMap::new(),
        }
    }

    /// A manifest of one of these objects becomes an UPDATE.
    pub(crate) fn store(&mut self, documents: Vec<Document>) -> Result<(), Problems> {
        for Document { origin, mut value } in documents {
            let identity = self.as_sent(&mut value);
            let identity = identity.map_err(|cause| Problems(vec![origin.problem(cause)]))?;
            self.stored.insert(identity, (value, false));
        }
        Ok(())
    }

    pub(crate) fn build(&mut self, document: Document) -> Result<Request, Problem> {
        let Document { origin, value } = document;
        let review = self.review(value).map_err(|cause| origin.problem(cause))?;
        let review = Arc::new(review.as_dry_run().map_err(|error| origin.problem(error))?);
        Ok(Request { origin, review })
    }

    /// What was guessed along the way.
    pub(crate) fn notes(self) -> BTreeSet<String> {
        let mut notes = self.kinds.notes;
        if !self.stored.is_empty() && !self.stored.values().any(|(_, updated)| *updated) {
            notes.insert("no manifest has the kind, namespace and name of an --old object".into());
        }
        notes
    }

    /// Not yet a dry run.
    pub(crate) fn review(&mut self, mut value: Value) -> Result<Review, String> {
        let is_review = text(&value["apiVersion"]).starts_with("admission.k8s.io/")
            || value["kind"] == "AdmissionReview"
            || (value["kind"].is_null() && value["request"].is_object());
        if !is_review {
            let identity = self.as_sent(&mut value)?;
            let old = self.stored.get_mut(&identity).map(|(old, updated)| {
                *updated = true;
                old.clone()
            });
            value = json!({"request": {"object": value, "oldObject": old}});
        }
        fill(&mut value, "apiVersion", "admission.k8s.io/v1");
        fill(&mut value, "kind", "AdmissionReview");
        self.complete(&mut value["request"])?;
        Review::parse(value.to_string().into()).map_err(|error| error.to_string())
    }

    /// Does to a manifest what kubectl and the API server do before admission, short of defaults.
    fn as_sent(&mut self, object: &mut Value) -> Result<Identity, String> {
        let kind = kind_of(object)?;
        let has_namespace = !text(&object["metadata"]["namespace"]).is_empty();
        let (resource, namespaced) = self.kinds.resolve(&kind, has_namespace)?;
        spelling::check_manifest(object)?;
        let metadata = &mut object["metadata"];
        if namespaced {
            fill(metadata, "namespace", &*self.requester.namespace);
        } else if let Some(fields) = metadata.as_object_mut() {
            fields.remove("namespace");
        }
        let [namespace, name] = ["namespace", "name"].map(|key| text(&metadata[key]).to_owned());
        match (resource.group.as_str(), resource.resource.as_str()) {
            ("", "namespaces") => metadata["labels"][NAME_LABEL] = name.as_str().into(),
            ("", "secrets") => fold_string_data(object)?,
            _ => {}
        }
        Ok([kind.group, kind.kind, namespace, name])
    }

    fn complete(&mut self, request: &mut Value) -> Result<(), String> {
        spelling::check_request(request)?;
        let has = ["object", "oldObject"].map(|key| !request[key].is_null());
        let subject = &request[if has[0] { "object" } else { "oldObject" }];
        let metadata = subject["metadata"].clone();
        let kind = match &request["kind"] {
            Value::Null if has == [false; 2] => return Err("`request.object` is missing".into()),
            Value::Null => kind_of(subject)?,
            written => {
                let mut kind: Kind = typed(written, "kind")?;
                if kind.version.is_empty() {
                    kind = kind_of(subject)?;
                }
                kind
            }
        };
        let mut namespace = text(&metadata["namespace"]);
        let (resource, namespaced) = if request["resource"].is_null() {
            let has_namespace = !namespace.is_empty() || !request["namespace"].is_null();
            self.kinds.resolve(&kind, has_namespace)?
        } else {
            let resource: Resource = typed(&request["resource"], "resource")?;
            spelling::check_resource(&resource)?;
            let mut known = builtin::all().iter().filter(|known| known.namespaced);
            let namespaced =
                known.any(|k| k.group == resource.group && k.name == resource.resource);
            (resource, namespaced)
        };
        if resource.group.is_empty() && resource.resource == "namespaces" {
            namespace = text(&metadata["name"]);
        } else if namespaced && namespace.is_empty() {
            namespace = &self.requester.namespace;
        }
        fill(request, "namespace", namespace);
        // A real request has a uid, and has no name while it deletes a collection.
        if has[0] || request["uid"].is_null() {
            fill(request, "name", text(&metadata["name"]));
        }
        fill(request, "uid", new_uid());
        (request["kind"], request["resource"]) = (json!(kind), json!(resource));
        fill(request, "requestKind", json!(kind));
        fill(request, "requestResource", json!(resource));
        complete_operation(request, has);
        self.complete_user(request);
        Ok(())
    }

    fn complete_user(&self, request: &mut Value) {
        let Requester { user, groups, .. } = &self.requester;
        if user.is_none() && groups.is_empty() && !request["userInfo"].is_null() {
            return;
        }
        let written = request["userInfo"]["username"].as_str();
        let username = user.as_deref().or(written).unwrap_or("rehearsal");
        let mut groups = groups.clone();
        let account = username.strip_prefix("system:serviceaccount:");
        if let Some((namespace, _)) = account.and_then(|account| account.split_once(':')) {
            groups.push("system:serviceaccounts".into());
            groups.push(format!("system:serviceaccounts:{namespace}"));
        }
        groups.push("system:authenticated".into());
        request["userInfo"] = json!({"username": username, "groups": groups});
    }
}

fn complete_operation(request: &mut Value, has_new_and_old: [bool; 2]) {
    let implied = match has_new_and_old {
        [true, true] => "UPDATE",
        [false, true] => "DELETE",
        _ => "CREATE",
    };
    fill(request, "operation", implied);
    let operation = text(&request["operation"]).trim().to_uppercase();
    let options = ["Create", "Update", "Delete"].into_iter();
    let options = options.filter(|name| name.eq_ignore_ascii_case(&operation));
    let mut options = options
        .map(|name| json!({"apiVersion": "meta.k8s.io/v1", "kind": format!("{name}Options")}));
    fill(request, "options", options.next());
    fill(request, "object", Value::Null);
    fill(request, "oldObject", Value::Null);
    request["operation"] = operation.into();
}

/// Sets a member that is absent, null or empty. Empty text stays out, as the API server leaves it.
fn fill(object: &mut Value, key: &str, value: impl Into<Value>) {
    let value = value.into();
    if let Some(fields) = object.as_object_mut()
        && value != ""
        && fields.get(key).is_none_or(|old| old.is_null() || old == "")
    {
        fields.insert(key.into(), value);
    }
}

fn typed<T: serde::de::DeserializeOwned>(written: &Value, key: &str) -> Result<T, String> {
    let wrong = |_| format!("`request.{key}` must be a map of `group`, `version` and `{key}`");
    T::deserialize(written).map_err(wrong)
}

fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let plain = secret.as_object_mut().and_then(|s| s.remove("stringData"));
    for (key, value) in plain.iter().filter_map(Value::as_object).flatten() {
        let value = value.as_str().or(value.is_null().then_some(""));
        let value = value.ok_or_else(|| format!("`stringData.{key}` must be text; quote it"))?;
        fill(secret, "data", json!({}));
        let data = secret["data"]
            .as_object_mut()
            .ok_or("`data` must be a map")?;
        data.insert(key.clone(), BASE64_STANDARD.encode(value).into());
    }
    Ok(())
}

pub(super) fn new_uid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    let parts = [
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..],
    ];
    format!(
        "{}-{}-4{}-8{}-{}",
        parts[0], parts[1], parts[2], parts[3], parts[4]
    )
}
