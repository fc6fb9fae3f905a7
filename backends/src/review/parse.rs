//! Reads the envelope in one pass over the body.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use admission_gateway_config::{Operation, ReviewVersion, View};
use bytes::Bytes;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Kind, Metadata, Resource, Review, Spans, UserInfo};
use crate::json::{self, JsonError, Key, Members, assign};

/// Borrowed for the fields that are known.
pub(super) type FieldName = Cow<'static, str>;

/// A request has 15 fields today.
const MAX_FIELDS: usize = 64;

/// Why a body is not an AdmissionReview. It never quotes an object.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReviewError {
    /// Not JSON, or a field of the wrong type.
    #[error("not a valid AdmissionReview: {0}")]
    Json(#[from] JsonError),
    /// A field that routing or the reply needs is absent or wrong.
    #[error("not a valid AdmissionReview: {0}")]
    Field(&'static str),
}

impl Review {
    /// Parses the envelope, and checks that the rest is JSON.
    pub fn parse(body: Bytes) -> Result<Self, ReviewError> {
        let text = str::from_utf8(&body).map_err(|_| ReviewError::Field("it is not UTF-8"))?;
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let envelope = deserializer
            .deserialize_map(Envelope::default())
            .and_then(|envelope| deserializer.end().map(|()| envelope))
            .map_err(JsonError::from)?;
        let missing = ReviewError::Field;
        let (version, api_version) = envelope
            .api_version
            .and_then(|raw| Some((version(raw)?, raw)))
            .ok_or(missing(
                "`apiVersion` must be admission.k8s.io/v1 or admission.k8s.io/v1beta1",
            ))?;
        if envelope.kind.as_deref() != Some("AdmissionReview") {
            return Err(missing("`kind` must be AdmissionReview"));
        }
        let request = envelope.request.ok_or(missing("`request` is missing"))?;
        if request.uid.is_empty() {
            return Err(missing("`request.uid` is missing"));
        }
        // Without these no route could match, and the request would be allowed unseen.
        if request.resource.resource.is_empty() || request.resource.version.is_empty() {
            return Err(missing(
                "`request.resource` needs a `version` and a `resource`",
            ));
        }
        let operation = operation(&request.operation).ok_or(missing(
            "`request.operation` must be CREATE, UPDATE, DELETE or CONNECT",
        ))?;
        for (name, raw) in &request.fields {
            let is_object = raw.get().starts_with('{') || raw.get() == "null";
            if ["object", "oldObject", "options"].contains(&name.as_ref()) && !is_object {
                let cause = format!("{name}: expected an object or null");
                return Err(JsonError::Invalid(cause).into());
            }
        }
        let fields = request.fields.into_iter();
        let spans = Spans {
            api_version: span(text, api_version),
            fields: fields.map(|(name, raw)| (name, span(text, raw))).collect(),
        };
        Ok(Self {
            version,
            uid: request.uid,
            request_kind: (request.request_kind).unwrap_or_else(|| request.kind.clone()),
            request_resource: (request.request_resource)
                .unwrap_or_else(|| request.resource.clone()),
            request_sub_resource: (request.request_sub_resource)
                .unwrap_or_else(|| request.sub_resource.clone()),
            kind: request.kind,
            resource: request.resource,
            sub_resource: request.sub_resource,
            name: request.name,
            namespace: request.namespace,
            operation,
            user: request.user,
            dry_run: request.dry_run,
            spans,
            body,
            metadata: Default::default(),
            in_other_version: Default::default(),
        })
    }
}

/// Checks a `request` that a backend echoed, which the API server decodes like any other field.
pub(crate) fn check_types(request: &RawValue) -> Result<(), JsonError> {
    let mut echoed = Request::default();
    json::members(request.get(), |key, raw| echoed.assign(key, raw))
}

fn version(raw: &RawValue) -> Option<ReviewVersion> {
    let Key(written) = json::typed(raw).ok()?;
    [ReviewVersion::V1, ReviewVersion::V1beta1]
        .into_iter()
        .find(|version| version.api_version() == written)
}

fn operation(written: &str) -> Option<Operation> {
    use Operation::{Connect, Create, Delete, Update};
    [Create, Update, Delete, Connect]
        .into_iter()
        .find(|operation| operation.as_str() == written)
}

fn span(text: &str, raw: &RawValue) -> Range<usize> {
    let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + raw.get().len()
}

#[derive(Default)]
struct Envelope<'a> {
    api_version: Option<&'a RawValue>,
    kind: Option<String>,
    request: Option<Request<'a>>,
}

impl<'a> Visitor<'a> for Envelope<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    /// Repeats are refused: a backend might read the other one than routing did.
    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            let repeated = match key.as_ref() {
                "apiVersion" => self.api_version.replace(map.next_value()?).is_some(),
                "kind" => self.kind.replace(map.next_value()?).is_some(),
                "request" => {
                    let request = map.next_value_seed(Request::default())?;
                    self.request.replace(request).is_some()
                }
                _ => map.next_value().map(|IgnoredAny| false)?,
            };
            if repeated {
                return Err(de::Error::custom(format_args!("`{key}` appears twice")));
            }
        }
        Ok(self)
    }
}

#[derive(Default)]
struct Request<'a> {
    uid: String,
    kind: Kind,
    resource: Resource,
    sub_resource: String,
    request_kind: Option<Kind>,
    request_resource: Option<Resource>,
    request_sub_resource: Option<String>,
    name: String,
    namespace: String,
    operation: String,
    user: UserInfo,
    dry_run: bool,
    fields: Vec<(FieldName, &'a RawValue)>,
}

impl<'a> DeserializeSeed<'a> for Request<'a> {
    type Value = Self;

    fn deserialize<D: Deserializer<'a>>(mut self, deserializer: D) -> Result<Self, D::Error> {
        self.fields.reserve(16);
        deserializer.deserialize_map(Members(|key: &str, raw| {
            self.remember(key, raw)?;
            self.assign(key, raw)
        }))?;
        Ok(self)
    }
}

impl<'a> Request<'a> {
    fn remember(&mut self, key: &str, raw: &'a RawValue) -> Result<(), JsonError> {
        if self.fields.iter().any(|(name, _)| name == key) {
            return Err(JsonError::Invalid("appears twice".into()));
        }
        if self.fields.len() == MAX_FIELDS {
            return Err(JsonError::Invalid("too many fields in `request`".into()));
        }
        let mut known = View::ALWAYS_SENT.iter().chain(&View::OPTIONAL);
        let name = match known.find(|name| **name == key) {
            Some(name) => Cow::Borrowed(*name),
            None => Cow::Owned(key.to_owned()),
        };
        self.fields.push((name, raw));
        Ok(())
    }

    fn assign(&mut self, key: &str, raw: &RawValue) -> Result<(), JsonError> {
        match key {
            "uid" => assign(&mut self.uid, raw),
            "kind" => assign(&mut self.kind, raw),
            "resource" => assign(&mut self.resource, raw),
            "subResource" => assign(&mut self.sub_resource, raw),
            "requestKind" => assign(&mut self.request_kind, raw),
            "requestResource" => assign(&mut self.request_resource, raw),
            "requestSubResource" => assign(&mut self.request_sub_resource, raw),
            "name" => assign(&mut self.name, raw),
            "namespace" => assign(&mut self.namespace, raw),
            "operation" => assign(&mut self.operation, raw),
            "dryRun" => assign(&mut self.dry_run, raw),
            "userInfo" if raw.get() != "null" => user(&mut self.user, raw),
            _ => Ok(()),
        }
    }
}

fn user(user: &mut UserInfo, raw: &RawValue) -> Result<(), JsonError> {
    json::members(raw.get(), |key, raw| match key {
        "username" => assign(&mut user.username, raw),
        "uid" => assign(&mut user.uid, raw),
        "groups" => assign(&mut user.groups, raw),
        "extra" => json::typed(raw).map(|extra| user.extra = without_nulls(extra)),
        _ => Ok(()),
    })
}

pub(super) fn metadata(object: &[u8]) -> Result<Option<Metadata>, JsonError> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Option<Written>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Written {
        name: Option<String>,
        generate_name: Option<String>,
        labels: Option<BTreeMap<String, Option<String>>>,
    }
    let Object { metadata } = serde_json::from_slice(object)?;
    Ok(metadata.map(|written| Metadata {
        name: written.name.unwrap_or_default(),
        generate_name: written.generate_name.unwrap_or_default(),
        labels: without_nulls(written.labels),
    }))
}

fn without_nulls<T: Default>(map: Option<BTreeMap<String, Option<T>>>) -> BTreeMap<String, T> {
    let entries = map.into_iter().flatten();
    entries.map(|(k, v)| (k, v.unwrap_or_default())).collect()
}
