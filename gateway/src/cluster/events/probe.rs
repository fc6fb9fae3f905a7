//! Repeats a deployer's write as a dry run, to get the warnings that the API server shows no webhook.

mod repeat;

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Review;
use http::StatusCode;
use serde_json::{Value, json};

use self::repeat::DryRunWrite;
use super::Pipeline;
use super::api::{self, ApiError, Verb};
use super::notice::{Notice, Reason, Source};
use super::queue::Item;
use super::trust::Claim;
use crate::observe::counters;
use crate::throttle::Throttle;

pub(super) const QUEUE: &str = "probes";
pub(super) const MAX_QUEUED_BYTES: usize = 16 << 20;

/// A write to repeat, and the owner to tell of its warnings.
pub(super) struct Probe(Claim, DryRunWrite);

impl Pipeline {
    /// Returns whether it was accepted.
    pub(super) fn enqueue_probe(&self, claim: &Claim, review: &Review) -> bool {
        let repeat = DryRunWrite::of(review);
        let quota_owner = claim.quota_owner(&repeat.object);
        let item = Item {
            key: repeat.key(),
            bytes: repeat.size(),
            tokens: 1,
            work: Probe(claim.clone(), repeat),
        };
        self.probes.push(&quota_owner, item)
    }

    /// Learns the username before any probe of its own, since another replica's may arrive here.
    pub(super) async fn learn_username(self: Arc<Self>) {
        let mut snapshots = self.snapshots.clone();
        loop {
            let on = !(snapshots.borrow_and_update().config.events.probe_rules()).is_empty();
            if on && let Err(error) = self.username().await {
                let error = error.to_string();
                tracing::warn!(error, "can't learn the probe's username; trying again");
                tokio::time::sleep(Duration::from_secs(5)).await;
            } else if snapshots.changed().await.is_err() {
                return;
            }
        }
    }

    async fn username(&self) -> Result<&String, ApiError> {
        let ask = async || {
            let path = api::path("authentication.k8s.io/v1", "", "selfsubjectreviews", "");
            let reply =
                api::send(api::client(&self.cluster)?, Verb::Create(&json!({})), &path).await?;
            let review: Value = reply.json()?;
            let name = review["status"]["userInfo"]["username"].as_str();
            let name = name.ok_or_else(|| ApiError::Unusable("it names no user".into()))?;
            tracing::info!(username = name, "probing");
            Ok(name.to_owned())
        };
        self.cluster.username.get_or_try_init(ask).await
    }

    pub(super) async fn deliver_probe(self: Arc<Self>, Probe(claim, repeat): Probe, _count: u32) {
        static FAILURES: Throttle = Throttle::new();
        let outcome = self.probe(&claim, &repeat).await;
        counters::delivered("probe", outcome.is_ok());
        if let Err(error) = outcome
            && let Some(left_out) = FAILURES.admit()
        {
            let (object, error) = (repeat.object.to_string(), error.to_string());
            tracing::warn!(object, error, left_out, "a probe failed");
        }
    }

    async fn probe(&self, claim: &Claim, repeat: &DryRunWrite) -> Result<(), ApiError> {
        let is_off = (self.snapshots.borrow().config.events.probe_rules()).is_empty();
        // A probe that came back before the username was known ends here.
        if is_off || *self.username().await? == repeat.requester {
            return Ok(());
        }
        let reply = repeat.send(api::client(&self.cluster)?).await?;
        let quota_owner = claim.quota_owner(&repeat.object);
        let headers = reply.headers.get_all(http::header::WARNING).into_iter();
        for text in headers.flat_map(|header| warnings(header.as_bytes())) {
            let notice = Notice::new(claim.clone(), repeat.object.clone(), Reason::Warning, &text);
            self.enqueue_notice(&quota_owner, notice, Source::Probe);
        }
        // The object may exist by now, or be gone again. Admission comes before either is noticed.
        let overtaken = [StatusCode::CONFLICT, StatusCode::NOT_FOUND].contains(&reply.status);
        if reply.status.is_success() || overtaken {
            Ok(())
        } else {
            Err(reply.refusal())
        }
    }
}

/// The texts of a header such as `299 - "a \"b\"", 299 - "c"`: a proxy may join several.
fn warnings(header: &[u8]) -> Vec<String> {
    let header = String::from_utf8_lossy(header);
    let (mut texts, mut rest) = (Vec::new(), &*header);
    while let Some((_, quoted)) = rest.split_once("299 - \"") {
        let (mut text, mut chars) = (String::new(), quoted.chars());
        while let Some(c) = chars.next().filter(|c| *c != '"') {
            text.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
        texts.push(text);
        rest = chars.as_str();
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warning_headers_are_unquoted() {
        let header = r#"299 - "é \"299 - \"x\\", 299 - "b, c""#;
        assert_eq!(warnings(header.as_bytes()), [r#"é "299 - "x\"#, "b, c"]);
        assert!(warnings(br#"110 cache "stale""#).is_empty());
    }
}
