//! An answer as an AdmissionReview.

use std::collections::BTreeMap;

use admission_gateway_backends::Review;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use crate::engine::decision::Answer;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    kind: &'a str,
    api_version: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: i32,
    message: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<&'a Value>,
}

pub(super) fn encode(review: &Review, answer: &Answer) -> Vec<u8> {
    let envelope = Envelope {
        kind: "AdmissionReview",
        api_version: review.version.api_version(),
        response: Response {
            uid: &review.uid,
            allowed: answer.denial.is_none(),
            status: answer.denial.as_ref().map(|denial| Status {
                code: denial.code,
                message: &denial.message,
                reason: &denial.reason,
                details: denial.details.as_ref(),
            }),
            patch: answer
                .patch
                .as_ref()
                .map(|patch| BASE64_STANDARD.encode(patch)),
            patch_type: answer.patch.is_some().then_some("JSONPatch"),
            warnings: &answer.warnings,
            audit_annotations: &answer.audit_annotations,
        },
    };
    let mut json = Vec::with_capacity(256);
    // Text and maps of text always serialise. An empty body would be a failed call, not an allow.
    serde_json::to_writer(&mut json, &envelope).map_or(Vec::new(), |()| json)
}
