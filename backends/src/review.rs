//! An AdmissionReview request, kept as the bytes that arrived.

mod parse;
mod redact;
mod rewrite;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use admission_gateway_config::{Operation, ReviewVersion};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::parse::ReviewError;
pub(crate) use self::parse::check_types;
use crate::json::{self, JsonError, Outline, Outlined};

/// One request. The envelope is parsed once, and objects stay raw until something looks inside.
#[derive(Clone)]
pub struct Review {
    /// The version of the envelope, which the reply must have too.
    pub version: ReviewVersion,
    /// What the reply must echo.
    pub uid: String,
    /// The object's kind, after any conversion.
    pub kind: Kind,
    /// The resource, after any conversion.
    pub resource: Resource,
    /// Empty for the main resource.
    pub sub_resource: String,
    /// The kind that the client sent.
    pub request_kind: Kind,
    /// The resource that the client addressed.
    pub request_resource: Resource,
    /// The subresource that the client addressed.
    pub request_sub_resource: String,
    /// May be empty; see [`Review::object_name`].
    pub name: String,
    /// Empty for cluster-scoped objects. A Namespace has its own name here.
    pub namespace: String,
    /// Never [`Operation::Any`].
    pub operation: Operation,
    /// Who asked.
    pub user: UserInfo,
    /// Whether nothing will be stored.
    pub dry_run: bool,
    body: Bytes,
    spans: Spans,
    metadata: [OnceLock<Result<Option<Metadata>, JsonError>>; 2],
    in_other_version: OnceLock<Bytes>,
}

/// Where values lie in the body.
#[derive(Debug, Clone, Default)]
struct Spans {
    api_version: Range<usize>,
    /// Every member of `request`, by name.
    fields: Vec<(parse::FieldName, Range<usize>)>,
    /// Of the new and of the stored object, where parsing came across them.
    metadata: [Option<MetadataSpans>; 2],
    outline: Outline,
}

/// A span is empty where its field is absent.
#[derive(Debug, Clone, Default)]
struct MetadataSpans {
    whole: Range<usize>,
    name: Range<usize>,
    generate_name: Range<usize>,
    labels: Range<usize>,
    owner_references: Range<usize>,
}

/// A group, version and kind.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Kind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

/// A group, version and resource.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub resource: String,
}

/// The authenticated client. `extra` may hold credentials, so this has no `Debug`.
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct UserInfo {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// The part of an object's metadata that routing and reporting need.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub labels: Arc<Labels>,
}

impl Review {
    /// The whole AdmissionReview.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The same, for walking through it again.
    pub fn outlined(&self) -> Outlined {
        Outlined::new(&self.body, &self.spans.outline, 0..self.body.len())
    }

    /// The new and the stored object, for looking inside them, unless they are null.
    pub fn outlined_objects(&self) -> [Option<Outlined>; 2] {
        ["object", "oldObject"].map(|field| {
            let object = Outlined::new(&self.body, &self.spans.outline, self.span(field)?);
            (*object != *b"null").then_some(object)
        })
    }

    /// The new object, unless it is null.
    pub fn object(&self) -> Option<Bytes> {
        self.field("object")
    }

    /// The stored object, unless it is null.
    pub fn old_object(&self) -> Option<Bytes> {
        self.field("oldObject")
    }

    /// The operation's options, unless they are null.
    pub fn options(&self) -> Option<Bytes> {
        self.field("options")
    }

    /// The new object's metadata, unless it is null or has none.
    pub fn metadata(&self) -> Result<Option<&Metadata>, JsonError> {
        self.cached_metadata(0)
    }

    /// The stored object's metadata, unless it is null or has none.
    pub fn old_metadata(&self) -> Result<Option<&Metadata>, JsonError> {
        self.cached_metadata(1)
    }

    /// The JSON of `metadata.ownerReferences` in the new and in the stored object, where they have it.
    pub fn owner_references(&self) -> [Option<Bytes>; 2] {
        [0, 1].map(|slot| {
            let (text, spans) = self.metadata_spans(slot).ok()??;
            Some(text.slice(spans.owner_references)).filter(|json| !json.is_empty())
        })
    }

    /// The best name there is: the request has none while deleting a collection or generating one.
    pub fn object_name(&self) -> &str {
        if !self.name.is_empty() {
            return &self.name;
        }
        [self.metadata(), self.old_metadata()]
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|metadata| [&metadata.name, &metadata.generate_name])
            .find(|name| !name.is_empty())
            .map_or("", String::as_str)
    }

    /// Whether the request is about a Namespace itself.
    pub fn is_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.resource == "namespaces"
    }

    /// `request` as CEL sees it: without the uid and the objects, and with the original resource.
    pub fn for_conditions(&self) -> Result<Value, JsonError> {
        let mut request = serde_json::Map::new();
        for (name, span) in &self.spans.fields {
            if !["uid", "object", "oldObject"].contains(&name.as_ref()) {
                request.insert(name.to_string(), json::parse(&self.body[span.clone()])?);
            }
        }
        request.insert("resource".into(), serde_json::json!(self.request_resource));
        Ok(request.into())
    }

    /// A JSON object of the request's fields that Kubernetes added after this was written.
    pub(crate) fn unknown_fields(&self) -> Bytes {
        let mut object = Vec::new();
        for (name, span) in &self.spans.fields {
            if let parse::FieldName::Owned(unknown) = name {
                object.push(if object.is_empty() { b'{' } else { b',' });
                object.extend(format!("{}:", Value::from(unknown.as_str())).bytes());
                object.extend(&self.body[span.clone()]);
            }
        }
        object.extend((!object.is_empty()).then_some(b'}'));
        object.into()
    }

    fn span(&self, field: &str) -> Option<Range<usize>> {
        let (_, span) = self.spans.fields.iter().find(|(name, _)| name == field)?;
        Some(span.clone())
    }

    fn field(&self, field: &str) -> Option<Bytes> {
        let span = self.span(field)?;
        (&self.body[span.clone()] != b"null").then(|| self.body.slice(span))
    }

    /// Where the metadata of the new (0) or stored (1) object lies, and the text that it lies in.
    fn metadata_spans(&self, slot: usize) -> Result<Option<(Bytes, MetadataSpans)>, JsonError> {
        if let Some(spans) = &self.spans.metadata[slot] {
            return Ok(Some((self.body.clone(), spans.clone())));
        }
        let Some(object) = self.field(["object", "oldObject"][slot]) else {
            return Ok(None);
        };
        Ok(parse::metadata_spans(&object)?.map(|spans| (object, spans)))
    }

    fn cached_metadata(&self, slot: usize) -> Result<Option<&Metadata>, JsonError> {
        let read = || {
            let found = self.metadata_spans(slot)?;
            found
                .map(|(text, spans)| parse::metadata(&text, &spans))
                .transpose()
        };
        let metadata = self.metadata[slot].get_or_init(read);
        metadata.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }
}

/// Leaves out the objects and the user, which may hold secrets.
impl fmt::Debug for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Review")
            .field("uid", &self.uid)
            .field("operation", &self.operation)
            .field("resource", &self.resource)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
