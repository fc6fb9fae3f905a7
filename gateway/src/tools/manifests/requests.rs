//! Turns a document into the AdmissionReview that an API server would send for it.

mod typos;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::{Kind, Resource, Review, json};
use admission_gateway_config::{Config, Problem, Problems, builtin};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::applying::{self, SERVER_METADATA};
use super::documents::{Document, Origin};
use super::kinds::{Discovery, kind_of};
use super::object_type::ObjectType;
use crate::engine::api_server::without_plugins;
use crate::engine::json::{members, remove, set, set_metadata, text};
use crate::engine::workloads::StoredWorkloads;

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
pub(super) type Identity = [String; 4];

pub(crate) struct RequestBuilder {
    pub(super) discovery: Discovery,
    defaults: RequestDefaults,
    /// The objects that count as stored, or why a cluster would not show one.
    pub(super) stored: BTreeMap<Identity, Result<Value, String>>,
}

pub(crate) struct Request {
    pub(crate) origin: Origin,
    pub(crate) review: Arc<Review>,
    /// The type of the manifest that it was made from. An AdmissionReview is sent as it was written.
    pub(crate) manifest: Option<ObjectType>,
    /// One for each field that was dropped.
    pub(crate) notes: Vec<String>,
    /// A Job without labels shares those of its template, and so gets the ones that are generated.
    shares_labels: bool,
}

impl Request {
    /// What validators get, after mutators have left the request as `mutated`.
    pub(crate) fn for_validators(
        &self,
        mutated: &Arc<Review>,
        now: Timestamp,
    ) -> anyhow::Result<Arc<Review>> {
        let Some(of) = &self.manifest else {
            return Ok(mutated.clone());
        };
        let mut body = json::parse(mutated.body())?;
        let request = &mut body["request"];
        let mut object = request["object"].take();
        let is_patched = !Arc::ptr_eq(mutated, &self.review);
        if is_patched {
            let unfit =
                |cause| anyhow::anyhow!("a cluster would refuse the mutators' result: {cause}");
            anyhow::ensure!(object.is_object(), unfit("it is no object".into()));
            of.admit(&mut object).map_err(unfit)?;
        }
        match &request["oldObject"] {
            Value::Null => of.create(&mut object, now),
            old => of.update(&mut object, old),
        }
        if self.shares_labels
            && request["oldObject"].is_null()
            && !is_patched
            && object["metadata"]["labels"].is_object()
        {
            object["metadata"]["labels"] = object["spec"]["template"]["metadata"]["labels"].clone();
        }
        request["name"] = object["metadata"]["name"].clone();
        request["object"] = object;
        Ok(Review::parse(body.to_string().into())?.into())
    }
}

impl RequestBuilder {
    /// `documents` are only searched for CustomResourceDefinitions.
    pub(crate) fn new<'a>(
        config: &Config,
        documents: impl IntoIterator<Item = &'a Document>,
        defaults: RequestDefaults,
    ) -> Self {
        Self {
            discovery: Discovery::new(config, documents),
            defaults,
            stored: BTreeMap::new(),
        }
    }

    /// A manifest of this object becomes an UPDATE.
    pub(crate) fn store(&mut self, mut document: Document) -> Result<(), Problem> {
        let identity = self.as_stored(&mut document)?;
        self.stored.insert(identity, Ok(document.value));
        Ok(())
    }

    fn as_stored(
        &mut self,
        Document { origin, value }: &mut Document,
    ) -> Result<Identity, Problem> {
        let (identity, of) = self.place(value).map_err(|cause| origin.problem(cause))?;
        of.admit(value).map_err(|cause| origin.problem(cause))?;
        of.mark_stored(value, self.defaults.now);
        Ok(identity)
    }

    pub(crate) fn build(
        &mut self,
        Document { origin, mut value }: Document,
    ) -> Result<Request, Problem> {
        let (mut manifest, mut notes) = (None, Vec::new());
        let shares_labels = value["apiVersion"] == "batch/v1"
            && value["kind"] == "Job"
            && members(&value["metadata"]["labels"]).next().is_none();
        if !is_review(&value) {
            let (of, old) = self
                .as_sent(&mut value, &mut notes)
                .map_err(|cause| origin.problem(cause))?;
            let request = Value::from_iter([("object", value), ("oldObject", old)]);
            (manifest, value) = (Some(of), Value::from_iter([("request", request)]));
        }
        let mut review = self.review(value).map_err(|cause| origin.problem(cause))?;
        review = review.as_dry_run().map_err(|error| origin.problem(error))?;
        Ok(Request {
            origin,
            review: review.into(),
            manifest,
            notes,
            shares_labels,
        })
    }

    /// The request that replaces one manifest with another of the same object.
    pub(crate) fn update(&mut self, new: Document, old: Document) -> Result<Request, Problems> {
        self.store(old)?;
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

    /// The Namespaces as they will be once the documents are applied. Of two with one name, the last counts.
    pub(crate) fn namespaces(&mut self, documents: &[Document]) -> Vec<Value> {
        let stored = self
            .stored
            .values()
            .flatten()
            .filter(|one| is_namespace(one));
        let mut all = Vec::from_iter(stored.cloned());
        for document in documents.iter().filter(|one| is_namespace(&one.value)) {
            let mut value = document.value.clone();
            // What is wrong with it is told when it is reviewed.
            all.extend(
                self.as_sent(&mut value, &mut Vec::new())
                    .ok()
                    .map(|_| value),
            );
        }
        all
    }

    /// The stored objects that could own a Pod or a Job.
    pub(crate) fn workloads(&self) -> StoredWorkloads {
        let stored = self
            .stored
            .iter()
            .filter_map(|([group, kind, namespace, name], object)| {
                let object = object.as_ref().ok().filter(|_| builtin::is_group(group))?;
                let has_template = ["template", "jobTemplate"]
                    .iter()
                    .any(|key| object["spec"][key].is_object());
                has_template.then(|| {
                    (
                        [kind, namespace, name].map(String::clone),
                        object.to_string().into(),
                    )
                })
            });
        StoredWorkloads::Given(Arc::new(stored.collect()))
    }

    /// Notes on the guesses made so far.
    pub(crate) fn notes(self) -> BTreeSet<String> {
        self.discovery.notes
    }

    /// The review for a partial AdmissionReview. Unlike `build`, it sets no `dryRun`.
    pub(crate) fn review(&mut self, mut value: Value) -> Result<Review, String> {
        if is_bare_request(&value) {
            value = json!({"request": value});
        }
        fill(&mut value, "apiVersion", "admission.k8s.io/v1");
        fill(&mut value, "kind", "AdmissionReview");
        self.complete(&mut value["request"])?;
        Review::parse(value.to_string().into()).map_err(|error| error.to_string())
    }

    /// Leaves of an object what its writer and the mutators decide, with its defaults.
    pub(crate) fn make_comparable(&mut self, object: &mut Value) -> Result<(), String> {
        let (_, of) = self.place(object)?;
        of.admit(object)?;
        without_plugins(object);
        SERVER_METADATA
            .iter()
            .for_each(|key| _ = remove(&mut object["metadata"], key));
        if of.has_status() {
            remove(object, "status");
        }
        Ok(())
    }

    /// Makes a manifest what mutators are sent. Returns its type, and the stored object or null.
    fn as_sent(
        &mut self,
        object: &mut Value,
        notes: &mut Vec<String>,
    ) -> Result<(ObjectType, Value), String> {
        let (identity, of) = self.place(object)?;
        let old = self.stored.get(&identity).cloned().transpose()?;
        match &old {
            Some(old) => applying::apply(object, old),
            None => [
                "uid",
                "creationTimestamp",
                "deletionTimestamp",
                "deletionGracePeriodSeconds",
            ]
            .iter()
            .for_each(|key| set_metadata(object, key, ())),
        }
        if let Some(status) = old
            .as_ref()
            .and_then(|old| old.get("status"))
            .filter(|_| of.has_status())
        {
            set(object, &["status"], status.clone());
        }
        *notes = of.admit(object)?;
        Ok((of, old.unwrap_or_default()))
    }

    /// Puts the manifest in its namespace, as kubectl does.
    fn place(&mut self, object: &mut Value) -> Result<(Identity, ObjectType), String> {
        let (kind, _, identity) = self.identify(object)?;
        set_metadata(object, "namespace", &*identity[2]);
        Ok((identity, self.discovery.type_of(&kind)))
    }

    pub(super) fn identify(
        &mut self,
        object: &Value,
    ) -> Result<(Kind, Resource, Identity), String> {
        let kind = kind_of(object)?;
        let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
        let (resource, namespaced) = self.discovery.resolve(&kind, !namespace.is_empty())?;
        typos::check_manifest(object)?;
        let namespace = match namespace {
            _ if !namespaced => "",
            "" => &self.defaults.namespace,
            own => own,
        };
        let identity = [&*kind.group, &kind.kind, namespace, name].map(String::from);
        Ok((kind, resource, identity))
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
        typos::check_objects(text(&request["operation"]), has)?;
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

fn is_namespace(object: &Value) -> bool {
    object["kind"] == "Namespace" && object["apiVersion"] == "v1"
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

pub(crate) fn new_uid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    let [a, b, c, d, e] = [0..8, 8..12, 13..16, 17..20, 20..32].map(|range| &hex[range]);
    format!("{a}-{b}-4{c}-8{d}-{e}")
}
