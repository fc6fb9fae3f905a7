//! Keeps one Event for each finding on the object itself, where `kubectl describe` shows it.

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::api;
use super::reports::{LONGEST_MESSAGE, SOURCE};
use crate::engine::json::text;
use crate::text::{is_terminal_control, shortened};

/// A cluster keeps an Event for an hour after its last change.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// Without a `notice`, an Event that is still there says that the finding is gone. Returns whether it wrote.
pub(super) async fn put(
    client: &kube::Client,
    about: &Value,
    backend: &str,
    notice: Option<&str>,
) -> anyhow::Result<bool> {
    let digest = blake3::hash(format!("{} {backend}", about["uid"]).as_bytes());
    let name = format!("{SOURCE}.{:.24}", digest.to_hex());
    let namespace = about["namespace"].as_str().unwrap_or("default");
    let path = api::member(&api::collection("", "v1", "events", namespace), &name);
    let old = match api::get::<Value>(client, &path).await {
        Err(error) if api::is_not_found(&error) => Value::Null,
        found => found?,
    };
    let (kind, reason, message) = match notice {
        Some(notice) => ("Warning", "AdmissionWarning", notice.to_owned()),
        None if old.is_null() => return Ok(false),
        None => (
            "Normal",
            "AdmissionPassed",
            format!("{backend} no longer objects to it"),
        ),
    };
    let (now, message) = (
        Timestamp::now(),
        shortened(&message, LONGEST_MESSAGE).replace(is_terminal_control, " "),
    );
    let last = text(&old["lastTimestamp"]).parse::<Timestamp>();
    if old["message"] == message && last.is_ok_and(|last| now.duration_since(last) < RENEW_AFTER) {
        return Ok(false);
    }
    let now = format!("{now:.0}");
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": about,
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": SOURCE},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    let path = format!("{path}?fieldManager={SOURCE}&force=true");
    match api::send(client, Method::PATCH, &path, Some(&event)).await {
        // Its namespace has gone meanwhile.
        Err(error) if api::is_not_found(&error) => Ok(false),
        written => written.map(|_| true),
    }
}
