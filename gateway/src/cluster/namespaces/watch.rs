//! Keeps the namespaces current, and notes when that was last certain.
//!
//! kube's own watcher resumes a broken watch where it left off. After etcd is restored from a
//! backup that point lies in the future, and the API server then stays silent without an error.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use kube::api::{DynamicObject, ListParams, ObjectList, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Store;

/// A quiet watch looks like a dead one until it ends, so each is short.
const WATCH: Duration = Duration::from_secs(10);
/// For a page of a list, and for a watch to end.
const TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// Spares the API server when lists work and watches do not.
const BETWEEN_LISTS: Duration = Duration::from_secs(5);
/// A parsed page, with its `managedFields`, takes far more memory than the labels that are kept.
const PAGE_SIZE: u32 = 100;

pub(super) async fn run(api: Api<DynamicObject>, store: Arc<Store>) {
    let mut is_failing = false;
    loop {
        let started = Instant::now();
        let mut version = list(&api, &store).await;
        let was_listed = version.is_ok();
        while let Ok(from) = version {
            version = watch(&api, &store, from).await;
            is_failing &= version.is_err();
        }
        if let Err(error) = version
            && !std::mem::replace(&mut is_failing, true)
        {
            let error = format!("{error:#}");
            tracing::warn!(error, "can't watch namespaces; listing them until it works");
        }
        sleep(RETRY_EVERY).await;
        if was_listed {
            sleep_until(started + BETWEEN_LISTS).await;
        }
    }
}

/// Replaces all namespaces, and returns the resource version to watch from.
async fn list(api: &Api<DynamicObject>, store: &Store) -> anyhow::Result<String> {
    let (started, mut all) = (Instant::now(), HashMap::new());
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = read_page(api, &params).await?;
        all.extend(page.items.into_iter().map(|one| store.entry(one)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            std::mem::swap(&mut *store.by_name.write(), &mut all);
            *store.confirmed.lock() = started;
            store.synced.set(()).ok();
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

/// Follows one watch to its end, and returns the resource version that it reached.
async fn watch(
    api: &Api<DynamicObject>,
    store: &Store,
    mut version: String,
) -> anyhow::Result<String> {
    let started = Instant::now();
    let follow = async {
        let params = WatchParams::default().timeout(WATCH.as_secs() as u32);
        let mut events = pin!(api.watch(&params, &version).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(namespace) | WatchEvent::Modified(namespace) => {
                    version = namespace.resource_version().unwrap_or_default();
                    let entry = store.entry(namespace);
                    store.by_name.write().extend([entry]);
                }
                WatchEvent::Deleted(namespace) => {
                    version = namespace.resource_version().unwrap_or_default();
                    store.by_name.write().remove(&*namespace.name_any());
                }
                WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => bail!(status.message),
            }
        }
        Ok(())
    };
    let ended = timeout(TIMEOUT, follow).await;
    ended.context("the watch fell silent")??;
    // kube reports a connection that was cut as an ordinary end.
    ensure!(started.elapsed() > WATCH * 9 / 10, "the watch ended early");

    // An API server serves watches from its cache even when it has lost etcd, but not a list.
    let current = read_page(api, &ListParams::default().limit(1)).await?;
    let current = current.metadata.resource_version.unwrap_or_default();
    if let (Ok(current), Ok(reached)) = (current.parse::<u128>(), version.parse()) {
        ensure!(current >= reached, "the cluster is back at an older state");
    }
    *store.confirmed.lock() = started + WATCH;
    Ok(version)
}

async fn read_page(
    api: &Api<DynamicObject>,
    params: &ListParams,
) -> anyhow::Result<ObjectList<DynamicObject>> {
    let page = timeout(TIMEOUT, api.list(params)).await;
    Ok(page.context("the API server did not answer in time")??)
}
