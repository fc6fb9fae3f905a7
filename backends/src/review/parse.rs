//! Reads the envelope in one pass over the body.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use admission_gateway_config::{Operation, ReviewVersion, View};
use bytes::Bytes;

use super::{Kind, Metadata, MetadataSpans, Resource, Review, Spans, UserInfo};
use crate::json::{Cursor, JsonError};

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
        let missing = ReviewError::Field;
        let text = str::from_utf8(&body).map_err(|_| missing("it is not UTF-8"))?;
        let (mut api_version, mut kind, mut has_request) = (None, None, false);
        let (mut request, mut cursor) = (Request::default(), Cursor::new(text));
        cursor.object(|key, value| {
            let repeated = match key {
                "apiVersion" => {
                    let span = value
                        .span(|value| value.string().map(|v| request.version = version(&v)))?;
                    api_version.replace(span).is_some()
                }
                "kind" => kind.replace(value.string()?).is_some(),
                "request" if value.null() => false,
                "request" => request
                    .read(value)
                    .map(|()| std::mem::replace(&mut has_request, true))?,
                _ => false,
            };
            if repeated { Err(repeat()) } else { Ok(()) }
        })?;
        cursor.end()?;

        let (version, api_version) = request.version.zip(api_version).ok_or(missing(
            "`apiVersion` must be admission.k8s.io/v1 or admission.k8s.io/v1beta1",
        ))?;
        if kind.as_deref() != Some("AdmissionReview") {
            return Err(missing("`kind` must be AdmissionReview"));
        }
        if !has_request {
            return Err(missing("`request` is missing"));
        }
        if request.uid.is_empty() {
            return Err(missing("`request.uid` is missing"));
        }
        // Without these no route could match, and the request would be allowed unseen.
        if request.resource.resource.is_empty() || request.resource.version.is_empty() {
            return Err(missing(
                "`request.resource` needs a `version` and a `resource`",
            ));
        }
        let operation = request.operation.ok_or(missing(
            "`request.operation` must be CREATE, UPDATE, DELETE or CONNECT",
        ))?;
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
            spans: Spans {
                api_version,
                outline: cursor.into_outline(),
                ..request.spans
            },
            body,
            metadata: Default::default(),
            in_other_version: Default::default(),
        })
    }
}

/// Checks a `request` that a backend echoed, which the API server decodes like any other field.
pub(crate) fn check_types(request: &mut Cursor<'_>) -> Result<(), JsonError> {
    let mut echoed = Request::default();
    request.object(|key, value| match key {
        "object" | "oldObject" | "options" => Ok(()),
        _ => echoed.assign(key, value),
    })
}

/// Repeats are refused: a backend might read the other one than routing did.
fn repeat() -> JsonError {
    JsonError::Invalid("appears twice".into())
}

fn version(written: &str) -> Option<ReviewVersion> {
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

#[derive(Default)]
struct Request {
    version: Option<ReviewVersion>,
    uid: String,
    kind: Kind,
    resource: Resource,
    sub_resource: String,
    request_kind: Option<Kind>,
    request_resource: Option<Resource>,
    request_sub_resource: Option<String>,
    name: String,
    namespace: String,
    operation: Option<Operation>,
    user: UserInfo,
    dry_run: bool,
    spans: Spans,
}

impl Request {
    fn read(&mut self, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
        self.spans.fields.reserve(16);
        cursor.object(|key, value| {
            if self.spans.fields.iter().any(|(name, _)| name == key) {
                return Err(repeat());
            }
            if self.spans.fields.len() == MAX_FIELDS {
                return Err(JsonError::Invalid("too many fields".into()));
            }
            let mut known = View::ALWAYS_SENT.iter().chain(&View::OPTIONAL);
            let name = known.find(|name| **name == key);
            let name = name.map_or_else(|| Cow::Owned(key.to_owned()), |name| Cow::Borrowed(*name));
            let span = value.span(|value| self.assign(key, value))?;
            self.spans.fields.push((name, span));
            Ok(())
        })
    }

    fn assign(&mut self, key: &str, value: &mut Cursor<'_>) -> Result<(), JsonError> {
        if value.null() {
            return Ok(());
        }
        match key {
            "uid" => value.assign_text(&mut self.uid),
            "kind" => kind(&mut self.kind, value),
            "resource" => resource(&mut self.resource, value),
            "subResource" => value.assign_text(&mut self.sub_resource),
            "requestKind" => kind(self.request_kind.get_or_insert_default(), value),
            "requestResource" => resource(self.request_resource.get_or_insert_default(), value),
            "requestSubResource" => {
                value.assign_text(self.request_sub_resource.get_or_insert_default())
            }
            "name" => value.assign_text(&mut self.name),
            "namespace" => value.assign_text(&mut self.namespace),
            "operation" => value.string().map(|text| self.operation = operation(&text)),
            "dryRun" => value.assign(&mut self.dry_run),
            "userInfo" => user(&mut self.user, value),
            "object" => find_metadata(&mut self.spans.metadata[0], value),
            "oldObject" => find_metadata(&mut self.spans.metadata[1], value),
            "options" => value.object(|_, _| Ok(())),
            _ => value.skip().map(drop),
        }
    }
}

fn kind(kind: &mut Kind, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
    cursor.object(|key, value| match key {
        "group" => value.assign_text(&mut kind.group),
        "version" => value.assign_text(&mut kind.version),
        "kind" => value.assign_text(&mut kind.kind),
        _ => Ok(()),
    })
}

fn resource(resource: &mut Resource, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
    cursor.object(|key, value| match key {
        "group" => value.assign_text(&mut resource.group),
        "version" => value.assign_text(&mut resource.version),
        "resource" => value.assign_text(&mut resource.resource),
        _ => Ok(()),
    })
}

fn user(user: &mut UserInfo, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
    cursor.object(|key, value| match key {
        _ if value.null() => Ok(()),
        "username" => value.assign_text(&mut user.username),
        "uid" => value.assign_text(&mut user.uid),
        "groups" => texts(&mut user.groups, value),
        "extra" => {
            value.object(|key, value| texts(user.extra.entry(key.into()).or_default(), value))
        }
        _ => Ok(()),
    })
}

fn texts(list: &mut Vec<String>, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
    list.clear();
    if cursor.null() {
        return Ok(());
    }
    cursor.array(|item| item.assign_text(list.push_mut(String::new())))
}

/// Notes where the names, labels and owners lie, so that reading them takes no second pass.
fn find_metadata(
    found: &mut Option<MetadataSpans>,
    object: &mut Cursor<'_>,
) -> Result<(), JsonError> {
    object.object(|key, value| {
        if key != "metadata" || value.null() {
            return Ok(());
        }
        let mut spans = MetadataSpans::default();
        spans.whole = value.span(|metadata| {
            if metadata.peek() != Some(b'{') {
                return metadata.skip().map(drop);
            }
            metadata.object(|key, value| {
                let slot = match key {
                    "name" => &mut spans.name,
                    "generateName" => &mut spans.generate_name,
                    "labels" => &mut spans.labels,
                    "ownerReferences" => &mut spans.owner_references,
                    _ => return Ok(()),
                };
                value
                    .span(|value| value.skip().map(drop))
                    .map(|span| *slot = span)
            })
        })?;
        *found = Some(spans);
        Ok(())
    })
}

/// For an object that was put into a review after parsing.
pub(super) fn metadata_spans(object: &[u8]) -> Result<Option<MetadataSpans>, JsonError> {
    let (text, mut found) = (str::from_utf8(object).unwrap_or_default(), None);
    find_metadata(&mut found, &mut Cursor::new(text))?;
    Ok(found)
}

pub(super) fn metadata(body: &[u8], spans: &MetadataSpans) -> Result<Metadata, JsonError> {
    if body[spans.whole.start] != b'{' {
        return Err(JsonError::Invalid("metadata: expected an object".into()));
    }
    let cursor = |span: &Range<usize>| match str::from_utf8(&body[span.clone()]) {
        Ok("") | Err(_) => Cursor::new("null"),
        Ok(text) => Cursor::new(text),
    };
    let mut metadata = Metadata::default();
    cursor(&spans.name).assign_text(&mut metadata.name)?;
    cursor(&spans.generate_name).assign_text(&mut metadata.generate_name)?;
    let mut labels = cursor(&spans.labels);
    if !labels.null() {
        let read = Arc::make_mut(&mut metadata.labels);
        labels.object(|key, value| value.assign_text(read.entry(key.into()).or_default()))?;
    }
    Ok(metadata)
}
