//! One Event, written to the API server or added to its series there.

use admission_gateway_backends::ownership::Tool;
use http::StatusCode;
use kube::Client;
use serde_json::{Value, json};

use super::api::{self, ApiError, Verb};
use super::notice::{REPORTER, Reason};
use super::owners::Reference;

const CORE_API: &str = "v1";
const EVENTS_API: &str = "events.k8s.io/v1";

pub(super) struct Event<'a> {
    pub(super) owner: &'a Reference,
    pub(super) name: &'a str,
    pub(super) reason: Reason,
    pub(super) note: &'a str,
    /// How many occurrences it adds.
    pub(super) count: u32,
    pub(super) instance: &'a str,
}

impl Event<'_> {
    pub(super) async fn write(&self, client: &Client) -> Result<(), ApiError> {
        // Argo CD shows `count` and `lastTimestamp`, which only the core API may set.
        if self.owner.kind == Tool::ArgoCd.kind() {
            match self.write_through(CORE_API, client).await {
                // The right to use it is optional.
                Err(ApiError::Refused(StatusCode::FORBIDDEN, _)) => {}
                outcome => return outcome,
            }
        }
        self.write_through(EVENTS_API, client).await
    }

    /// Creates the Event or extends its series. Another replica or its expiry may come between.
    async fn write_through(&self, version: &str, client: &Client) -> Result<(), ApiError> {
        // The API server takes exactly six digits.
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut event = self.body(version, &now);
        self.set_count(&mut event, 0, version, &now);
        let path = |name| api::path(version, &self.owner.namespace, "events", name);
        let raced = [StatusCode::CONFLICT, StatusCode::NOT_FOUND];
        let mut tries = 0;
        loop {
            tries += 1;
            let mut reply = api::send(client, Verb::Create(&event), &path("")).await?;
            if reply.status == StatusCode::CONFLICT {
                reply = api::send(client, Verb::Get, &path(self.name)).await?;
                if let Ok(stored) = reply.json::<Value>() {
                    let revision = &stored["metadata"]["resourceVersion"];
                    let mut patch = json!({"metadata": {"resourceVersion": revision}});
                    let before = stored["series"]["count"].as_u64().unwrap_or(1);
                    self.set_count(&mut patch, before, version, &now);
                    reply = api::send(client, Verb::MergePatch(&patch), &path(self.name)).await?;
                }
            }
            if reply.status.is_success() {
                return Ok(());
            } else if tries == 4 || !raced.contains(&reply.status) {
                return Err(reply.refusal());
            }
        }
    }

    fn body(&self, version: &str, now: &str) -> Value {
        let [regarding, note, reporter] = match version {
            CORE_API => ["involvedObject", "message", "reportingComponent"],
            _ => ["regarding", "note", "reportingController"],
        };
        let mut event = json!({
            "apiVersion": version,
            "kind": "Event",
            "metadata": {"name": self.name},
            regarding: self.owner,
            "type": "Warning",
            "reason": self.reason.as_str(),
            "action": "Admit",
            note: self.note,
            "eventTime": now,
            reporter: REPORTER,
            "reportingInstance": self.instance,
        });
        if version == CORE_API {
            event["firstTimestamp"] = now.into();
        }
        event
    }

    fn set_count(&self, event: &mut Value, before: u64, version: &str, now: &str) {
        let count = (before + u64::from(self.count)).min(i32::MAX as u64);
        if count > 1 {
            event["series"] = json!({"count": count, "lastObservedTime": now});
        }
        if version == CORE_API {
            (event["count"], event["lastTimestamp"]) = (count.into(), now.into());
        }
    }
}
