//! Every namespace, from a watch. One that has not been seen yet is read live, and so are all
//! once the API server has not confirmed them for too long.

mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::NamespaceNeed;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use k8s_openapi::api::core::v1;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::background;
use crate::engine::namespaces::{Namespace, NamespaceReader};

const MAX_LIVE_READS: usize = 64;
const MAX_AGE: Duration = Duration::from_secs(30);
/// With a hung API server, the refusal would otherwise go out only in the last moment of the entry's timeout.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// The labels as JSON, since even the smallest map takes several times its text, and the whole if that is needed.
type Stored = (Box<str>, Option<Bytes>);

pub(crate) struct Namespaces {
    api: Api<DynamicObject>,
    store: Arc<Store>,
    live_reads: Semaphore,
    _watching: AbortOnDropHandle<()>,
}

struct Store {
    need: NamespaceNeed,
    by_name: RwLock<HashMap<Box<str>, Stored>>,
    /// When the labels were last known to be current. Before the first list, when the watch began.
    confirmed: Mutex<Instant>,
    synced: SetOnce<()>,
}

impl Namespaces {
    pub(super) fn watch(client: kube::Client, need: NamespaceNeed) -> Self {
        let api = Api::all_with(client, &ApiResource::erase::<v1::Namespace>(&()));
        let store = Arc::new(Store {
            need,
            by_name: RwLock::default(),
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

    pub(super) fn need(&self) -> NamespaceNeed {
        self.store.need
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
    fn cached(&self, name: &str) -> Option<Arc<Namespace>> {
        if self.age() >= MAX_AGE {
            return None;
        }
        let all = self.store.by_name.read();
        let (labels, whole) = all.get(name)?;
        Some(Arc::new(Namespace {
            labels: serde_json::from_str(labels).ok()?,
            whole: whole.clone(),
        }))
    }

    /// A live read is not kept: it could outlast the watch's news of a deletion.
    fn read<'a>(
        &'a self,
        name: &'a str,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<Arc<Namespace>, String>> {
        Box::pin(async move {
            if let Some(namespace) = self.cached(name) {
                return Ok(namespace);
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
            let deadline = deadline.min(Instant::now() + READ_TIMEOUT);
            match timeout_at(deadline, Box::pin(read)).await {
                Ok(Ok(Some(namespace))) => Ok(Arc::new(self.store.needed(namespace))),
                Ok(Ok(None)) => Err("it does not exist".into()),
                Ok(Err(kube::Error::Api(status))) => Err(status.message),
                Ok(Err(error)) => Err(error.to_string()),
                Err(_) => Err("the API server did not answer in time".into()),
            }
        })
    }
}

impl Store {
    fn needed(&self, mut namespace: DynamicObject) -> Namespace {
        namespace.metadata.managed_fields = None;
        Namespace::of(serde_json::json!(namespace), self.need)
    }

    fn entry(&self, namespace: DynamicObject) -> (Box<str>, Stored) {
        let name = namespace.name_any();
        let Namespace { labels, whole } = self.needed(namespace);
        // Labels that could not be written would not be read either, and so be fetched live.
        let labels = serde_json::to_string(&labels).unwrap_or_default();
        // Copies have no spare capacity, which shrinking in place would leave them.
        (name.as_str().into(), (labels.as_str().into(), whole))
    }
}
