//! Copies of a review that differ in one field. Every other byte stays as it arrived.

use std::ops::Range;

use admission_gateway_config::ReviewVersion;
use bytes::Bytes;
use serde_json::Value;

use super::{Review, ReviewError};
use crate::json;

impl Review {
    /// The review as a later mutator sees it.
    pub fn with_object(&self, object: &Value) -> Result<Self, ReviewError> {
        self.with_field("object", object)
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

    pub(super) fn with_field(&self, field: &str, value: &Value) -> Result<Self, ReviewError> {
        let json = serde_json::to_vec(value).map_err(json::JsonError::from)?;
        Self::parse(match self.span(field) {
            Some(span) => self.splice(span, &json),
            None => {
                let after_uid = self.uid_span().end;
                let member = [format!(",\"{field}\":").as_bytes(), &json].concat();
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
