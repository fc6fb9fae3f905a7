//! Passes notices to Flux's notification-controller. A Kubernetes Event triggers no Alert.

use std::sync::Arc;

use admission_gateway_backends::ownership::Tool;
use anyhow::{anyhow, ensure};
use http::StatusCode;
use serde_json::{Value, json};

use super::Pipeline;
use super::api::REQUEST_TIMEOUT;
use super::notice::{Notice, REPORTER, Reason};
use super::owners::Reference;
use super::queue::Item;
use crate::observe::counters;
use crate::throttle::Throttle;

pub(super) const QUEUE: &str = "notifications";
pub(super) const MAX_QUEUED_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 39_000;
/// Starts every message, so that an Alert can exclude them. The manual gives the pattern.
const PREFIX: &str = "Admission warning: ";
/// Given one of these, a Git provider would set the status of a commit.
const COMMIT_KEYS: [&str; 4] = ["revision", "originRevision", "commit", "commit_status"];

impl Pipeline {
    pub(super) fn enqueue_notification(&self, owner: &Reference, notice: &Notice) {
        // An Alert can only have Flux's own kinds as sources, and Flux reports the denials of its own writes.
        let is_wanted = notice.to.owner.tool != Tool::ArgoCd
            && (notice.reason == Reason::Warning || notice.is_about_pod);
        if !is_wanted || self.flux_url().is_none() {
            return;
        }
        let mut metadata = owner.annotations.as_object().cloned().unwrap_or_default();
        metadata.retain(|key, _| {
            let key = key.strip_prefix("event.toolkit.fluxcd.io/");
            key.is_some_and(|key| !COMMIT_KEYS.contains(&key))
        });
        for part in notice.parts(MAX_MESSAGE_BYTES - PREFIX.len()) {
            let event = json!({
                // With the uid, PagerDuty and incident.io would resolve the owner's open incident.
                "involvedObject": {
                    "apiVersion": owner.api_version,
                    "kind": owner.kind,
                    "namespace": owner.namespace,
                    "name": owner.name,
                },
                // There is no level for warnings, and an `error` could mark a commit as failed.
                "severity": "info",
                "timestamp": format!("{:.0}", jiff::Timestamp::now()),
                "message": format!("{PREFIX}{part}"),
                "reason": notice.reason.as_str(),
                "metadata": metadata,
                "reportingController": REPORTER,
            });
            let item = Item {
                key: blake3::hash(part.as_bytes()),
                bytes: event.to_string().len(),
                tokens: 1,
                work: event,
            };
            self.notifications.push(&notice.to.owner, item);
        }
    }

    fn flux_url(&self) -> Option<String> {
        let snapshot = self.snapshots.borrow();
        snapshot.config.events.flux.notification_url.clone()
    }

    pub(super) async fn deliver_notification(self: Arc<Self>, event: Value, _count: u32) {
        static FAILURES: Throttle = Throttle::new();
        let Some(url) = self.flux_url() else { return };
        let outcome = self.post_to_flux(&url, &event).await;
        counters::delivered("notification", outcome.is_ok());
        if let Err(error) = outcome {
            counters::dropped(QUEUE, "failed");
            if let Some(left_out) = FAILURES.admit() {
                let error = format!("{error:#}");
                tracing::warn!(error, left_out, "could not reach notification-controller");
            }
        }
    }

    async fn post_to_flux(&self, url: &str, event: &Value) -> anyhow::Result<()> {
        let client = self.flux_client.get_or_init(|| {
            let direct = reqwest::Client::builder()
                .no_proxy()
                .timeout(REQUEST_TIMEOUT);
            direct.redirect(reqwest::redirect::Policy::none()).build()
        });
        let client = client.as_ref().map_err(|error| anyhow!("{error}"))?;
        let sent = client.post(url).json(event).send().await;
        let status = sent.map_err(reqwest::Error::without_url)?.status();
        // 429 says that it has had this very message lately.
        let accepted = status.is_success() || status == StatusCode::TOO_MANY_REQUESTS;
        ensure!(accepted, "it answered {status}");
        Ok(())
    }
}
