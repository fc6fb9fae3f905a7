//! Signals that something may have changed. A pass reads everything again, so the signal carries no data.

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
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::api::Names;
use crate::background;
use crate::files::digest_files;

/// While a watch is down, passes are made this often instead.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// This is shorter than the reloader's interval, so a new CA is published before its certificate is served.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Watches the managed objects until it is dropped.
#[derive(Default)]
pub(super) struct Changes {
    changed: Arc<Notify>,
    watches: Vec<AbortOnDropHandle<()>>,
}

impl Changes {
    pub(super) fn watch(client: &Client, names: &Names) -> Self {
        let (name, namespace) = (&names.registration, &names.namespace);
        let mut changes = Self::default();
        changes.add::<MutatingWebhookConfiguration>(Api::all(client.clone()), name);
        changes.add::<ValidatingWebhookConfiguration>(Api::all(client.clone()), name);
        changes.add::<Lease>(Api::namespaced(client.clone(), namespace), name);
        if let Some(secret) = &names.secret {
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
        let watching = background::spawn("registration watch", async move {
            let mut events = watcher::watcher(api, only).boxed();
            while let Some(event) = events.next().await {
                changed.notify_one();
                if event.is_err() {
                    sleep(RETRY_INTERVAL).await;
                }
            }
        });
        self.watches.push(AbortOnDropHandle::new(watching));
    }

    /// Returns once an object may have changed since the last return.
    pub(super) async fn next(&self) {
        self.changed.notified().await;
    }
}

/// Ends once `registration.caFile` differs from what it is at this call.
pub(super) fn of_ca_file(config: &Config) -> impl Future<Output = ()> {
    let file = &config.registration.ca_file;
    let content = move || block_in_place(|| digest_files([file]));
    let before = file.is_some().then(content);
    async move {
        let Some(before) = before else {
            return std::future::pending().await;
        };
        while content() == before {
            sleep(POLL_INTERVAL).await;
        }
    }
}
