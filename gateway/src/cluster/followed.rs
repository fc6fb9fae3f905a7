//! Follows the webhook configurations that `caBundleFrom` names.

use std::collections::BTreeMap;
use std::time::Duration;

use admission_gateway_backends::tls;
use admission_gateway_config::builtin::ADMISSION_GROUP;
use admission_gateway_config::{Config, yaml};
use anyhow::{Context, anyhow};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::Api;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::changes::Changes;
use super::parking;
use super::webhook::Webhook;
use crate::background;

/// A watch can go silent unnoticed.
const READ_EVERY: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(10);

/// By what `caBundleFrom` says.
#[derive(Default)]
pub(crate) struct Followed(Mutex<BTreeMap<String, Source>>);

struct Source {
    latest: watch::Receiver<Reading>,
    _following: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Reading {
    webhooks: Vec<Webhook>,
    failure: Option<String>,
    /// Whether the API server has given an answer that waiting would not change.
    is_settled: bool,
}

impl Followed {
    pub(super) fn add(&self, client: &kube::Client, config: &Config) {
        for name in config.ca_sources() {
            self.0.lock().entry(name.into()).or_insert_with(|| {
                let (reading, latest) = watch::channel(Reading::default());
                let following = follow(client.clone(), name.into(), reading);
                let following = background::spawn("caBundleFrom", following);
                Source {
                    latest,
                    _following: AbortOnDropHandle::new(following),
                }
            });
        }
    }

    pub(super) fn retain(&self, config: &Config) {
        (self.0.lock()).retain(|name, _| config.ca_sources().any(|source| source == name));
    }

    pub(crate) async fn were_read(&self) {
        let all = Vec::from_iter(self.0.lock().values().map(|one| one.latest.clone()));
        for mut latest in all {
            latest.wait_for(|reading| reading.is_settled).await.ok();
        }
    }

    /// What can't be read, and which routes are behind their parked webhooks. `None` if nothing is followed.
    pub(crate) fn problems(&self, config: &Config) -> Option<Vec<String>> {
        let (all, mut problems) = (self.0.lock(), Vec::new());
        for (source, one) in all.iter() {
            let reading = one.latest.borrow();
            problems.extend(reading.failure.clone());
            let webhooks = reading.webhooks.iter();
            problems.extend(webhooks.filter_map(|one| parking::behind(config, source, one)));
        }
        (!all.is_empty()).then_some(problems)
    }
}

async fn follow(client: kube::Client, source: String, latest: watch::Sender<Reading>) {
    let (mut changes, (kind, name)) = (
        Changes::default(),
        source.split_once('/').unwrap_or_default(),
    );
    match kind.starts_with("mutating") {
        true => changes.add::<MutatingWebhookConfiguration>(Api::all(client.clone()), name),
        false => changes.add::<ValidatingWebhookConfiguration>(Api::all(client.clone()), name),
    }
    loop {
        let found = read(&client, &source).await;
        latest.send_modify(|reading| match found {
            Ok(webhooks) => {
                (reading.webhooks, reading.failure, reading.is_settled) = (webhooks, None, true)
            }
            Err(error) => {
                reading.is_settled |= error.is::<Refused>();
                let cause = format!("{error:#}");
                if reading.failure.replace(cause.clone()).as_ref() != Some(&cause) {
                    tracing::error!(
                        cause,
                        "can't follow a backend's CAs; the last ones stay, if there are any"
                    );
                }
            }
        });
        tokio::select! {
            () = sleep(READ_EVERY) => {}
            () = changes.next() => {}
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

/// Reads a webhook configuration, and has the connections that follow it trust its CAs.
pub(crate) async fn read(client: &kube::Client, source: &str) -> anyhow::Result<Vec<Webhook>> {
    let path = format!(
        "/apis/{ADMISSION_GROUP}/v1/{}",
        source.replacen('/', "s/", 1)
    );
    let text = timeout(
        TIMEOUT,
        client.request_text(http::Request::get(path).body(Vec::new())?),
    );
    let text = match text.await {
        Ok(Err(kube::Error::Api(status))) if [403, 404].contains(&status.code) => {
            Err(Refused(status.message).into())
        }
        Ok(answer) => answer.map_err(super::explain),
        Err(_) => Err(anyhow!("the API server did not answer in time")),
    };
    let text = text.with_context(|| format!("can't read {source}"))?;
    let (objects, _) = yaml::manifests(source, text.as_bytes())?;
    let nodes = objects
        .iter()
        .filter_map(|one| one.get("webhooks"))
        .flat_map(yaml::Node::items);
    let webhooks = Vec::from_iter(nodes.filter_map(|node| node.decode::<Webhook>(source).0));
    let mut cas = Vec::from_iter(webhooks.iter().flat_map(|one| one.client_config.cas()));
    cas.sort_by(|a, b| a[..].cmp(b));
    cas.dedup();
    tls::follow(source, &cas);
    Ok(webhooks)
}
