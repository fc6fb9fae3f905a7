//! Keeps the registration, and a shared certificate, in the cluster.
//!
//! Every replica reconciles in the same way: it reads, works out what is missing, and writes that on
//! condition that nobody has written since. No replica leads, so any of them can stop at any moment.

mod api;
mod certificate;
mod changes;
mod chart;
mod last_good;
mod lease;
mod reachability;
mod reconciler;
mod secret;
mod store;
mod teams;
mod trust;
mod verify;
mod webhooks;

use std::sync::Arc;

use tokio::sync::watch;

use self::api::Names;
pub(crate) use self::last_good::{ConfigFiles, OwnConfigMap};
use self::reconciler::Reconciler;
pub(crate) use self::secret::InstallCertificate;
pub(crate) use self::verify::verify;
use crate::cluster::Cluster;
use crate::engine::snapshot::Snapshots;
use crate::lifecycle::Lifecycle;

/// Whether the cluster sends this replica what its routes need.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Registered {
    /// `registration.manage` is off.
    #[default]
    Unmanaged,
    Current,
    /// The registration is not what the routes need, for this reason.
    Stale(String),
}

pub(crate) async fn run(
    cluster: Arc<Cluster>,
    mut snapshots: Snapshots,
    install: InstallCertificate,
    lifecycle: Lifecycle,
    own: Option<OwnConfigMap>,
    registered: watch::Sender<Registered>,
) {
    let mut current: Option<Reconciler> = None;
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        let client = cluster.client();
        let names = client.and_then(|client| Names::of(&snapshot.config, client));
        let old = current.take_if(|reconciler| Some(&reconciler.names) != names.as_ref());
        if let Some(Reconciler { names: old, .. }) = old
            && (names.as_ref()).is_none_or(|names| names.registration != old.registration)
        {
            tracing::warn!(
                registration = old.registration,
                "no longer managing this registration; it stays until it is deleted"
            );
        }
        let work = async {
            let Some((client, names)) = client.zip(names) else {
                registered.send_replace(Registered::Unmanaged);
                return std::future::pending().await;
            };
            let reconciler = current
                .get_or_insert_with(|| Reconciler::new(client, names, &install, own.clone()));
            let report = |drift: Option<String>| {
                registered.send_replace(drift.map_or(Registered::Current, Registered::Stale));
            };
            reconciler.reconcile(&snapshot, &lifecycle, report).await;
        };
        tokio::select! {
            () = Box::pin(work) => {}
            Ok(()) = snapshots.changed() => {}
        }
    }
}
