//! Passes notices to Flux's notification-controller. A Kubernetes Event triggers no Alert.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admission_gateway_backends::ownership::Tool;
use anyhow::{anyhow, ensure};
use http::StatusCode;
use serde_json::{Value, json};

use super::api::PATIENCE;
use super::notice::Notice;
use super::owners::Reference;
use super::publish::REPORTER;
use super::queue::{Item, Queue};
use crate::logging::Throttle;
use crate::snapshot::Snapshots;
use crate::telemetry::metrics;

const QUEUE: &str = "notifications";
const MAX_QUEUED_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 39_000;

pub(super) struct Forwarder {
    queue: Arc<Queue<Value>>,
    snapshots: Snapshots,
    /// Made at first use, since it reads the system's certificates.
    client: OnceLock<reqwest::Result<reqwest::Client>>,
}

impl Forwarder {
    pub(super) fn start(snapshots: Snapshots) -> Arc<Self> {
        let forwarder = Arc::new(Self {
            queue: Queue::new(QUEUE, MAX_QUEUED_BYTES, Duration::from_secs(1)),
            snapshots,
            client: OnceLock::new(),
        });
        let worker = forwarder.clone();
        (forwarder.queue).serve(move |event, _| worker.clone().deliver(event));
        forwarder
    }

    pub(super) fn enqueue(&self, owner: &Reference, notice: &Notice) {
        // An Alert can only have Flux's own kinds as sources.
        if self.url().is_none() || notice.to.owner.tool == Tool::ArgoCd {
            return;
        }
        for message in notice.parts(MAX_MESSAGE_BYTES) {
            let item = Item {
                key: blake3::hash(message.as_bytes()),
                bytes: message.len(),
                steps: 1,
                // An `error`, or a revision in the metadata, could mark a Git commit as failed.
                work: json!({
                    "involvedObject": owner,
                    "severity": "info",
                    "timestamp": format!("{:.0}", jiff::Timestamp::now()),
                    "message": message,
                    "reason": notice.reason.as_str(),
                    "reportingController": REPORTER,
                }),
            };
            self.queue.push(&notice.to.owner, item);
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    fn url(&self) -> Option<String> {
        let snapshot = self.snapshots.borrow();
        snapshot.config.events.flux.notification_url.clone()
    }

    async fn deliver(self: Arc<Self>, event: Value) {
        static FAILURES: Throttle = Throttle::new();
        let Some(url) = self.url() else { return };
        let outcome = self.post(&url, &event).await;
        metrics::delivered("notification", outcome.is_ok());
        if let Err(error) = outcome {
            metrics::dropped(QUEUE, "failed");
            if let Some(left_out) = FAILURES.admit() {
                let error = format!("{error:#}");
                tracing::warn!(error, left_out, "could not reach notification-controller");
            }
        }
    }

    async fn post(&self, url: &str, event: &Value) -> anyhow::Result<()> {
        let client = self.client.get_or_init(|| {
            let direct = reqwest::Client::builder().no_proxy().timeout(PATIENCE);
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
