//! The labels of every namespace, from a watch. They are read live for a namespace not seen yet,
//! and for all once the API server has not confirmed them for too long.

mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Labels;
use futures_util::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::core::PartialObjectMeta;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::background;
use crate::engine::routing::NamespaceReader;

const MAX_LIVE_READS: usize = 64;
const MAX_AGE: Duration = Duration::from_secs(30);

type Metadata = PartialObjectMeta<Namespace>;

pub(crate) struct Namespaces {
    api: Api<Metadata>,
    store: Arc<Store>,
    live_reads: Semaphore,
    _watching: AbortOnDropHandle<()>,
}

struct Store {
    /// By name, and as JSON, since even the smallest map takes several times its text.
    labels: RwLock<HashMap<Box<str>, Box<str>>>,
    /// When the labels were last known to be current. Before the first list, when the watch began.
    confirmed: Mutex<Instant>,
    synced: SetOnce<()>,
}

impl Namespaces {
    pub(super) fn watch(client: kube::Client) -> Self {
        let api = Api::all(client);
        let store = Arc::new(Store {
            labels: RwLock::default(),
            confirmed: Mutex::new(Instant::now()),
            synced: SetOnce::new(),
        });
        let watching = background::spawn("namespaces", watch::run(api.clone(), store.clone()));
        Self {
            api,
            store,
            live_reads: Semaphore::new(MAX_LIVE_READS),
            _watching: AbortOnDropHandle::new(watching),
        }
    }

    /// Returns once the first list is complete.
    pub(crate) async fn synced(&self) {
        self.store.synced.wait().await;
    }

    /// The time since the labels were last known to be current.
    pub(crate) fn age(&self) -> Duration {
        self.store.confirmed.lock().elapsed()
    }
}

impl NamespaceReader for Namespaces {
    /// `None` for labels that are too old to trust, too.
    fn cached(&self, name: &str) -> Option<Arc<Labels>> {
        if self.age() >= MAX_AGE {
            return None;
        }
        serde_json::from_str(self.store.labels.read().get(name)?).ok()
    }

    /// A live read is not kept: it could outlast the watch's news of a deletion.
    fn read<'a>(
        &'a self,
        name: &'a str,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<Arc<Labels>, String>> {
        Box::pin(async move {
            if let Some(labels) = self.cached(name) {
                return Ok(labels);
            }
            // The name becomes part of a URL.
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            if name.is_empty() || !name.bytes().all(is_plain) {
                return Err("no namespace can have that name".into());
            }
            let read = async {
                let _turn = self.live_reads.acquire().await;
                self.api.get_opt(name).await
            };
            match timeout_at(deadline, Box::pin(read)).await {
                Ok(Ok(Some(namespace))) => {
                    Ok(Arc::new(namespace.metadata.labels.unwrap_or_default()))
                }
                Ok(Ok(None)) => Err("it does not exist".into()),
                Ok(Err(kube::Error::Api(status))) => Err(status.message),
                Ok(Err(error)) => Err(error.to_string()),
                Err(_) => Err("the API server did not answer in time".into()),
            }
        })
    }
}

fn entry(namespace: Metadata) -> (Box<str>, Box<str>) {
    let metadata = namespace.metadata;
    // Labels that could not be written would not be read either, and so be fetched live.
    let labels = serde_json::to_string(&metadata.labels.unwrap_or_default()).unwrap_or_default();
    // Copies have no spare capacity, which shrinking in place would leave them.
    let name = metadata.name.unwrap_or_default();
    (name.as_str().into(), labels.as_str().into())
}
