//! Turns a document into the AdmissionReview that an API server would send for it.

mod typos;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::{Kind, Resource, Review};
use admission_gateway_config::{Config, Problem, Problems, builtin};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::documents::{Document, Origin};
use super::kinds::{Discovery, kind_of, text};
use super::server_fields::mark_stored;
use crate::engine::routing::rule::coverage::NAME_LABEL;

/// The user and namespace of requests whose document names none.
pub(crate) struct RequestDefaults {
    pub(crate) user: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) namespace: String,
    /// The creation time of old objects that have none.
    pub(crate) now: Timestamp,
}

impl Default for RequestDefaults {
    fn default() -> Self {
        Self {
            user: None,
            groups: Vec::new(),
            namespace: "default".into(),
            now: Timestamp::now(),
        }
    }
}

/// The group, kind, namespace and name of an object.
type Identity = [String; 4];

pub(crate) struct RequestBuilder {
    discovery: Discovery,
    defaults: RequestDefaults,
    /// The objects that count as stored, each with whether a manifest has updated it.
    stored: BTreeMap<Identity, (Value, bool)>,
}

pub(crate) struct Request {
    pub(crate) origin: Origin,
    pub(crate) review: Arc<Review>,
    /// Whether it was made from a manifest. An AdmissionReview is sent as it was written.
    pub(crate) is_manifest: bool,
}

impl RequestBuilder {
    /// `documents` are only searched for CustomResourceDefinitions.
    pub(crate) fn new(config: &Config, documents: &[Document], defaults: RequestDefaults) -> Self {
        Self {
            discovery: Discovery::new(config, documents),
            defaults,
            stored: BTreeMap::new(),
        }
    }

    /// A manifest of one of these objects becomes an UPDATE.
    pub(crate) fn store(&mut self, documents: Vec<Document>) -> Result<(), Problems> {
        for mut document in documents {
            let identity = self.as_stored(&mut document)?;
            self.stored.insert(identity, (document.value, false));
        }
        Ok(())
    }

    fn as_stored(
        &mut self,
        Document { origin, value }: &mut Document,
    ) -> Result<Identity, Problem> {
        let identity = self.as_sent(value).map_err(|cause| origin.problem(cause))?;
        mark_stored(value, self.defaults.now);
        Ok(identity)
    }

    pub(crate) fn build(&mut self, document: Document) -> Result<Request, Problem> {
        let Document { origin, value } = document;
        let is_manifest = !is_review(&value);
        let review = self.review(value).map_err(|cause| origin.problem(cause))?;
        let review = Arc::new(review.as_dry_run().map_err(|error| origin.problem(error))?);
        Ok(Request {
            origin,
            review,
            is_manifest,
        })
    }

    /// The request that replaces one manifest with another of the same object.
    pub(crate) fn update(&mut self, new: Document, old: Document) -> Result<Request, Problems> {
        self.store(vec![old])?;
        let request = self.build(new)?;
        if request.review.old_object().is_none() {
            let cause = "the old object has another kind, namespace or name";
            return Err(request.origin.problem(cause).into());
        }
        Ok(request)
    }

    pub(crate) fn delete(&mut self, mut old: Document) -> Result<Request, Problem> {
        self.as_stored(&mut old)?;
        let value = json!({"request": {"oldObject": old.value}});
        self.build(Document { value, ..old })
    }

    /// Notes on the guesses made so far.
    pub(crate) fn notes(self) -> BTreeSet<String> {
        let mut notes = self.discovery.notes;
        if !self.stored.is_empty() && !self.stored.values().any(|(_, updated)| *updated) {
            notes.insert("no manifest has the kind, namespace and name of an --old object".into());
        }
        notes
    }

    /// The review for a manifest or a partial AdmissionReview. Unlike `build`, it sets no `dryRun`.
    pub(crate) fn review(&mut self, mut value: Value) -> Result<Review, String> {
        if !is_review(&value) {
            let identity = self.as_sent(&mut value)?;
            let old = self.stored.get_mut(&identity).map(|(old, updated)| {
                *updated = true;
                old.clone()
            });
            value = json!({"request": {"object": value, "oldObject": old}});
        } else if is_bare_request(&value) {
            value = json!({"request": value});
        }
        fill(&mut value, "apiVersion", "admission.k8s.io/v1");
        fill(&mut value, "kind", "AdmissionReview");
        self.complete(&mut value["request"])?;
        Review::parse(value.to_string().into()).map_err(|error| error.to_string())
    }

    /// Does to a manifest what kubectl and the API server do before admission, short of defaults.
    pub(crate) fn as_sent(&mut self, object: &mut Value) -> Result<Identity, String> {
        let kind = kind_of(object)?;
        let has_namespace = !text(&object["metadata"]["namespace"]).is_empty();
        let (resource, namespaced) = self.discovery.resolve(&kind, has_namespace)?;
        typos::check_manifest(object)?;
        let metadata = &mut object["metadata"];
        if namespaced {
            fill(metadata, "namespace", &*self.defaults.namespace);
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
        typos::check_request(request)?;
        let has = ["object", "oldObject"].map(|key| !request[key].is_null());
        let subject = &request[if has[0] { "object" } else { "oldObject" }];
        let metadata = subject["metadata"].clone();
        let kind = match &request["kind"] {
            Value::Null if has == [false; 2] => return Err("`request.object` is missing".into()),
            Value::Null => kind_of(subject)?,
            written => match typed::<Kind>(written, "kind")? {
                kind if kind.version.is_empty() => kind_of(subject)?,
                kind => kind,
            },
        };
        let mut namespace = text(&metadata["namespace"]);
        let (resource, namespaced) = if request["resource"].is_null() {
            let has_namespace = !namespace.is_empty() || !request["namespace"].is_null();
            self.discovery.resolve(&kind, has_namespace)?
        } else {
            let resource: Resource = typed(&request["resource"], "resource")?;
            typos::check_resource(&resource)?;
            let mut known = builtin::all().iter().filter(|known| known.namespaced);
            let namespaced =
                known.any(|k| k.group == resource.group && k.name == resource.resource);
            (resource, namespaced)
        };
        if resource.group.is_empty() && resource.resource == "namespaces" {
            namespace = text(&metadata["name"]);
        } else if namespaced && namespace.is_empty() {
            namespace = &self.defaults.namespace;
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
        let RequestDefaults { user, groups, .. } = &self.defaults;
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

/// Whether a document is an AdmissionReview or its request, and not a manifest.
pub(crate) fn is_review(value: &Value) -> bool {
    text(&value["apiVersion"]).starts_with("admission.k8s.io/")
        || value["kind"] == "AdmissionReview"
        || (value["kind"].is_null() && value["request"].is_object())
        || is_bare_request(value)
}

/// A manifest's `kind` is text, and a request's is a map.
fn is_bare_request(value: &Value) -> bool {
    !value["kind"].is_string() && (value["object"].is_object() || value["oldObject"].is_object())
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
pub(super) fn fill(object: &mut Value, key: &str, value: impl Into<Value>) {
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
        let data = secret["data"].as_object_mut();
        let data = data.ok_or("`data` must be a map")?;
        data.insert(key.clone(), BASE64_STANDARD.encode(value).into());
    }
    Ok(())
}

pub(crate) fn new_uid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    let [a, b, c, d, e] = [0..8, 8..12, 13..16, 17..20, 20..32].map(|range| &hex[range]);
    format!("{a}-{b}-4{c}-8{d}-{e}")
}
