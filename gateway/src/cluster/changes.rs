//! Signals that an object may have changed. Its reader then reads it again, so the signal carries no data.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, Resource};
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::background;

/// While a watch is down, the signal comes this often instead.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Watches some objects until it is dropped.
#[derive(Default)]
pub(super) struct Changes {
    changed: Arc<Notify>,
    watches: Vec<AbortOnDropHandle<()>>,
}

impl Changes {
    pub(super) fn add<K>(&mut self, api: Api<PartialObjectMeta<K>>, name: &str)
    where
        K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + 'static,
    {
        // With this selector, RBAC that is limited to the name allows the watch.
        let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let changed = self.changed.clone();
        let watching = background::spawn("watch", async move {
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
