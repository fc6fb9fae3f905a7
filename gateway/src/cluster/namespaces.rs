//! The labels of every namespace, from a watch, with a live read for one not seen yet.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Labels;
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use parking_lot::RwLock;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

const MAX_LIVE_READS: usize = 64;
/// Labels go stale while the watch is down, so this does not grow as kube's own backoff does.
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// A connection that died without a sign is noticed only when the watch is due to end.
const WATCH_SECONDS: u32 = 30;

type ByName = HashMap<String, Arc<Labels>>;
type Metadata = PartialObjectMeta<Namespace>;

pub(crate) struct Namespaces {
    api: Api<Metadata>,
    store: Arc<Store>,
    live_reads: Semaphore,
    _watching: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Store {
    labels: RwLock<ByName>,
    synced: SetOnce<()>,
}

impl Namespaces {
    pub(super) fn watch(client: kube::Client) -> Self {
        let (api, store) = (Api::all(client), Arc::<Store>::default());
        Self {
            _watching: AbortOnDropHandle::new(tokio::spawn(store.clone().follow(api.clone()))),
            api,
            store,
            live_reads: Semaphore::new(MAX_LIVE_READS),
        }
    }

    /// Returns once the first list is complete.
    pub(crate) async fn synced(&self) {
        self.store.synced.wait().await;
    }

    pub(crate) fn cached(&self, name: &str) -> Option<Arc<Labels>> {
        self.store.labels.read().get(name).cloned()
    }

    /// A live read is not kept: it could outlast the watch's news of a deletion.
    pub(crate) async fn labels(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<Arc<Labels>, String> {
        if let Some(labels) = self.cached(name) {
            return Ok(labels);
        }
        // The name becomes part of a URL.
        if !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            || name.is_empty()
        {
            return Err("no namespace can have that name".into());
        }
        let read = async {
            let _turn = self.live_reads.acquire().await;
            self.api.get_opt(name).await
        };
        match timeout_at(deadline, Box::pin(read)).await {
            Ok(Ok(Some(namespace))) => Ok(entry(namespace).1),
            Ok(Ok(None)) => Err("it does not exist".into()),
            Ok(Err(kube::Error::Api(status))) => Err(status.message),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("the API server did not answer in time".into()),
        }
    }
}

impl Store {
    async fn follow(self: Arc<Self>, api: Api<Metadata>) {
        let mut events =
            watcher::watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)).boxed();
        let (mut listed, mut failing) = (ByName::new(), false);
        while let Some(event) = events.next().await {
            let was_failing = std::mem::replace(&mut failing, event.is_err());
            match event {
                Ok(Event::Init) => {
                    listed.clear();
                    failing = was_failing;
                }
                Ok(Event::InitApply(namespace)) => listed.extend([entry(namespace)]),
                Ok(Event::InitDone) => {
                    std::mem::swap(&mut *self.labels.write(), &mut listed);
                    listed = ByName::new();
                    self.synced.set(()).ok();
                }
                Ok(Event::Apply(namespace)) => self.labels.write().extend([entry(namespace)]),
                Ok(Event::Delete(namespace)) => {
                    drop(self.labels.write().remove(&entry(namespace).0))
                }
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(%error, "can't watch namespaces; trying again every second");
                    }
                    tokio::time::sleep(RETRY_EVERY).await;
                }
            }
        }
    }
}

fn entry(namespace: Metadata) -> (String, Arc<Labels>) {
    let metadata = namespace.metadata;
    (
        metadata.name.unwrap_or_default(),
        Arc::new(metadata.labels.unwrap_or_default()),
    )
}
