//! Tells when a pass is worth making. A pass reads everything afresh, so no event carries data.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Config;
use futures_util::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use tokio::sync::Notify;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::sleep;

use super::Place;
use crate::snapshot::digest_files;

/// While a watch is down, passes are made this often instead.
const RETRY_EVERY: Duration = Duration::from_secs(2);
/// Sooner than a new certificate is loaded, so that a CA that comes with it is published first.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Watches that end when it is dropped.
#[derive(Default)]
pub(super) struct Changes {
    changed: Arc<Notify>,
    watches: JoinSet<()>,
}

impl Changes {
    pub(super) fn watch(client: &Client, place: &Place) -> Self {
        let Place {
            name,
            namespace,
            secret,
        } = place;
        let mut changes = Self::default();
        changes.add::<MutatingWebhookConfiguration>(Api::all(client.clone()), name);
        changes.add::<ValidatingWebhookConfiguration>(Api::all(client.clone()), name);
        changes.add::<Lease>(Api::namespaced(client.clone(), namespace), name);
        if let Some(secret) = secret {
            changes.add::<Secret>(Api::namespaced(client.clone(), namespace), secret);
        }
        changes
    }

    fn add<K>(&mut self, api: Api<PartialObjectMeta<K>>, name: &str)
    where
        K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + 'static,
    {
        // With this selector, RBAC that is limited to the name allows the watch.
        let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let changed = self.changed.clone();
        self.watches.spawn(async move {
            let mut events = watcher::watcher(api, only).boxed();
            while let Some(event) = events.next().await {
                changed.notify_one();
                if event.is_err() {
                    sleep(RETRY_EVERY).await;
                }
            }
        });
    }

    /// Returns once an object may have changed since the last return.
    pub(super) async fn next(&self) {
        self.changed.notified().await;
    }
}

/// Ends once `registration.caFile` differs from what it is at this call.
pub(super) fn of_files(config: &Config) -> impl Future<Output = ()> {
    let file = &config.registration.ca_file;
    let content = move || block_in_place(|| digest_files([file]));
    let before = file.is_some().then(content);
    async move {
        let Some(before) = before else {
            return std::future::pending().await;
        };
        while content() == before {
            sleep(LOOK_EVERY).await;
        }
    }
}
