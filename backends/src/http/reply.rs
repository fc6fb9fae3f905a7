//! Reads a webhook's reply exactly as strictly as the API server does.
//!
//! That is Go's decoding: keys are case-sensitive, unknown ones are ignored, a repeated scalar
//! replaces the earlier one, repeated objects merge, and a wrong type anywhere fails the whole.

mod status;

use std::borrow::Cow;
use std::collections::BTreeMap;

use admission_gateway_config::ReviewVersion;
use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::PAD;
use serde_json::Value;

use crate::json::{Cursor, JsonError};
use crate::{Denial, Failure, Verdict, review};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);
/// YAML is slow to parse, and an error page lands there too.
const MAX_YAML_BYTES: usize = 64 << 10;
/// Of each of warnings and audit annotations. The API server keeps far fewer.
const MAX_TEXTS: usize = 4096;

/// The verdict in a reply to the review with this uid and version.
pub fn decode(
    body: &[u8],
    uid: &str,
    version: ReviewVersion,
    mutating: bool,
) -> Result<Verdict, Failure> {
    let reply = Reply::parse(&as_json(body)?).map_err(Failure::bad_reply)?;
    let v1 = version == ReviewVersion::V1;
    let labelled = |written: &str, wanted| written == wanted || (written.is_empty() && !v1);
    let (has_patch, patch_type) = match &reply.response {
        Some(response) => (!response.patch.is_empty(), response.patch_type.as_deref()),
        None => (false, None),
    };
    let fault = match reply.response {
        _ if !labelled(&reply.api_version, version.api_version()) => {
            &format!("`apiVersion` must be {}", version.api_version())
        }
        _ if !labelled(&reply.kind, "AdmissionReview") => "`kind` must be AdmissionReview",
        None => "`response` is missing",
        Some(response) if !v1 => return Ok(response.into_verdict(mutating)),
        Some(response) if response.uid != uid => return Err(Failure::wrong_uid()),
        _ if !mutating && (has_patch || patch_type.is_some()) => {
            return Err(Failure::patch_from_validator());
        }
        _ if has_patch != patch_type.is_some() || patch_type == Some("") => {
            "`patch` and `patchType` go together"
        }
        Some(response) if response.has_foreign_patch() => "`patchType` must be JSONPatch",
        Some(response) => return Ok(response.into_verdict(mutating)),
    };
    Err(Failure::bad_reply(fault))
}

/// Whatever the content type, the API server takes a body that is not JSON for YAML.
pub(crate) fn as_json(body: &[u8]) -> Result<Cow<'_, str>, Failure> {
    let text = str::from_utf8(body).map_or_else(|_| String::from_utf8_lossy(body), Cow::Borrowed);
    match text.trim_start().chars().next() {
        Some('{') => return Ok(without_lone_surrogates(text)),
        None => return Err(Failure::bad_reply("the body is empty")),
        Some(_) => {}
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: 12, max_nodes: 10_000, max_aliases: 0 },
    };
    Some(&text)
        .filter(|text| text.len() <= MAX_YAML_BYTES)
        .and_then(|text| serde_saphyr::from_str_with_options(text, options).ok())
        .filter(Value::is_object)
        .map(|document| document.to_string().into())
        .ok_or_else(|| Failure::bad_reply("the body is not a JSON object"))
}

/// Go reads half of a surrogate pair as U+FFFD, and serde refuses it. A backend that cuts its
/// message inside an emoji must not thereby fail, and under `Ignore` allow.
fn without_lone_surrogates(mut text: Cow<'_, str>) -> Cow<'_, str> {
    let unit = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let next_escape =
        |text: &str, from: usize| Some(from + memchr::memchr(b'\\', text.as_bytes().get(from..)?)?);
    let mut from = 0;
    while let Some(at) = next_escape(&text, from) {
        from = match (unit(&text, at), unit(&text, at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at + 12,
            (Some(0xD800..=0xDFFF), _) => {
                text.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    text
}

#[derive(Default)]
struct Reply {
    api_version: String,
    kind: String,
    response: Option<Response>,
}

#[derive(Default)]
struct Response {
    uid: String,
    allowed: bool,
    status: Denial,
    patch: Vec<u8>,
    patch_type: Option<String>,
    warnings: Vec<String>,
    audit_annotations: BTreeMap<String, String>,
}

impl Reply {
    fn parse(text: &str) -> Result<Self, JsonError> {
        let mut reply = Self::default();
        let mut cursor = Cursor::new(text);
        cursor.object(|key, value| match key {
            "apiVersion" => value.assign_text(&mut reply.api_version),
            "kind" => value.assign_text(&mut reply.kind),
            "request" if !value.null() => review::check_types(value),
            "response" if value.null() => {
                reply.response = None;
                Ok(())
            }
            "response" => reply.response.get_or_insert_default().merge(value),
            _ => Ok(()),
        })?;
        cursor.end().map(|()| reply)
    }
}

impl Response {
    fn merge(&mut self, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
        cursor.object(|key, value| match key {
            "uid" => value.assign_text(&mut self.uid),
            "allowed" => value.assign(&mut self.allowed),
            "status" => status::merge(&mut self.status, value),
            "patch" => patch(value).map(|patch| self.patch = patch),
            "patchType" => value
                .decode()
                .map(|patch_type| self.patch_type = patch_type),
            "warnings" => value.decode().map(|warnings: Option<Vec<Option<String>>>| {
                let texts = warnings.into_iter().flatten().flatten();
                self.warnings = texts.take(MAX_TEXTS).collect();
            }),
            "auditAnnotations" => merge_annotations(&mut self.audit_annotations, value),
            _ => Ok(()),
        })
    }

    /// The type matters only for a patch that would be applied.
    fn has_foreign_patch(&self) -> bool {
        self.allowed
            && self
                .patch_type
                .as_deref()
                .is_some_and(|name| name != "JSONPatch")
            && serde_json::from_slice::<Option<[(); 0]>>(&self.patch).is_err()
    }

    fn into_verdict(self, mutating: bool) -> Verdict {
        Verdict {
            patch: if mutating && self.allowed {
                self.patch
            } else {
                Vec::new()
            }
            .into(),
            denial: (!self.allowed).then_some(self.status),
            warnings: self.warnings,
            audit_annotations: self.audit_annotations,
        }
    }
}

pub(crate) fn merge_annotations(
    annotations: &mut BTreeMap<String, String>,
    cursor: &mut Cursor<'_>,
) -> Result<(), JsonError> {
    if cursor.null() {
        annotations.clear();
        return Ok(());
    }
    cursor.object(|key, value| {
        let mut text = String::new();
        value.assign_text(&mut text)?;
        if annotations.len() < MAX_TEXTS {
            annotations.insert(key.to_owned(), text);
        }
        Ok(())
    })
}

fn patch(cursor: &mut Cursor<'_>) -> Result<Vec<u8>, JsonError> {
    let invalid = || JsonError::Invalid("expected a JSON Patch in padded base64".into());
    if cursor.peek() != Some(b'"') {
        let bytes: Option<Vec<u8>> = cursor.decode().map_err(|_| invalid())?;
        return Ok(bytes.unwrap_or_default());
    }
    let mut encoded = cursor.string()?.into_owned();
    encoded.retain(|c| !matches!(c, '\r' | '\n'));
    BASE64.decode(encoded).map_err(|_| invalid())
}

#[cfg(test)]
mod tests;
