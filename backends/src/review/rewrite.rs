//! Copies of a review that differ in one field. Every other byte stays as it arrived.

use std::ops::Range;

use admission_gateway_config::ReviewVersion;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Review, ReviewError, Spans};
use crate::json;

impl Review {
    /// The review as a later mutator sees it.
    pub fn with_object(&self, object: &Value) -> Result<Self, ReviewError> {
        self.with_field("object", object)
    }

    /// The same, for an object that is already written as JSON, with some of its values at these
    /// places, in order. The caller vouches for both, since parsing the review again would cost more
    /// than the rest of a patch.
    pub fn with_raw_object(
        &self,
        json: &[u8],
        values: &[Range<usize>],
    ) -> Result<Self, ReviewError> {
        let Some(old) = self.span("object") else {
            return self.with_raw_field("object", json);
        };
        let moved = |span: &Range<usize>| {
            let moved = |at| {
                if at < old.end {
                    at
                } else {
                    at - old.len() + json.len()
                }
            };
            moved(span.start)..moved(span.end)
        };
        let fields = self.spans.fields.iter();
        Ok(Self {
            spans: Spans {
                api_version: moved(&self.spans.api_version),
                fields: fields
                    .map(|(name, span)| (name.clone(), moved(span)))
                    .collect(),
                outline: values
                    .iter()
                    .map(|span| old.start + span.start..old.start + span.end)
                    .collect(),
                metadata: Default::default(),
            },
            body: self.splice(old, json),
            metadata: Default::default(),
            in_other_version: Default::default(),
            ..self.clone()
        })
    }

    /// The review marked as a dry run, the way the API server marks one.
    pub fn as_dry_run(&self) -> Result<Self, ReviewError> {
        let marked = self.with_field("dryRun", &true.into())?;
        match self.options().map(|raw| json::parse(&raw)).transpose()? {
            Some(Value::Object(mut options)) => {
                options.insert("dryRun".into(), vec!["All"].into());
                marked.with_field("options", &options.into())
            }
            _ => Ok(marked),
        }
    }

    /// The old object of an update, as if it were being created in a dry run.
    pub fn as_creation_of_old_object(&self) -> Result<Self, ReviewError> {
        let options = json!({"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"});
        let old = self.old_object().unwrap_or(Bytes::from_static(b"null"));
        let mut review = (self.with_raw_field("object", &old)?)
            .with_field("oldObject", &Value::Null)?
            .with_field("operation", &"CREATE".into())?
            .with_field("options", &options)?;
        // A subresource has no CREATE. All but `scale` carry the whole object, which has one.
        if !self.sub_resource.is_empty() && self.sub_resource != "scale" {
            review = (review.with_field("subResource", &"".into())?)
                .with_field("requestSubResource", &"".into())?;
        }
        review.as_dry_run()
    }

    pub(super) fn with_field(&self, field: &str, value: &Value) -> Result<Self, ReviewError> {
        let json = serde_json::to_vec(value).map_err(json::JsonError::from)?;
        self.with_raw_field(field, &json)
    }

    fn with_raw_field(&self, field: &str, json: &[u8]) -> Result<Self, ReviewError> {
        Self::parse(match self.span(field) {
            Some(span) => self.splice(span, json),
            None => {
                let after_uid = self.uid_span().end;
                let member = [format!(",\"{field}\":").as_bytes(), json].concat();
                self.splice(after_uid..after_uid, &member)
            }
        })
    }

    /// The body for a backend that speaks `version`, and where the uid lies in it.
    pub(crate) fn body_in(&self, version: ReviewVersion) -> (Bytes, Range<usize>) {
        let uid = self.uid_span();
        if version == self.version {
            return (self.body.clone(), uid);
        }
        let label = self.spans.api_version.clone();
        let body = self.in_other_version.get_or_init(|| {
            let relabelled = format!("\"{}\"", version.api_version());
            self.splice(label.clone(), relabelled.as_bytes())
        });
        let moved = |at: usize| {
            if at < label.start {
                at
            } else {
                at + body.len() - self.body.len()
            }
        };
        (body.clone(), moved(uid.start)..moved(uid.end))
    }

    fn uid_span(&self) -> Range<usize> {
        self.span("uid").unwrap_or_default()
    }

    fn splice(&self, span: Range<usize>, with: &[u8]) -> Bytes {
        [&self.body[..span.start], with, &self.body[span.end..]]
            .concat()
            .into()
    }
}
