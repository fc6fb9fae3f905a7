//! The life of a serving process: start, become ready, follow the files, drain.

pub(crate) mod dashboard;
mod exporters;
mod good_files;
pub(crate) mod guard;
mod health;
mod included_files;
mod initial;
pub(crate) mod listeners;
mod reload;
mod token_files;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Overrides;
use tokio::sync::watch;
use tokio::task::block_in_place;

use self::good_files::GoodFiles;
use self::health::Health;
use self::initial::Initial;
use self::listeners::{Server, ServingTls};
use self::reload::Reloader;
use crate::background;
use crate::cluster::Cluster;
use crate::cluster::events::Events;
use crate::cluster::overrides::OverrideStore;
use crate::cluster::registrar::{self, InstallCertificate, OwnConfigMap, Registered};
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::observe::Observers;
use crate::record::Override;

/// How long reviews are held back at the start, while the overrides can't be read.
const WAIT_FOR_OVERRIDES: Duration = Duration::from_secs(2);

/// How the configuration reaches a Pod.
#[derive(Default)]
pub(crate) struct Mounts {
    /// The ConfigMap that its directory is mounted from.
    pub(crate) config_map: Option<String>,
    /// The file to start on if it can't be loaded.
    pub(crate) last_good: Option<PathBuf>,
}

/// A gateway that is listening.
pub(crate) struct Gateway {
    pub(crate) listen: SocketAddr,
    pub(crate) admin: SocketAddr,
    server: Arc<Server>,
}

impl Gateway {
    /// `overrides` are the flags. `demo` holds the demo's overrides, since it has no cluster to keep them.
    pub(crate) async fn start(
        path: &Path,
        overrides: Overrides,
        mounts: Mounts,
        demo: Option<Vec<Override>>,
    ) -> anyhow::Result<Self> {
        let tls = Arc::<ServingTls>::default();
        let initial = Initial::load(path, mounts.last_good.as_deref(), &overrides, &tls)?;
        let snapshot = initial.snapshot.clone();
        let config = &snapshot.config;
        let listener = listeners::bind(config.server.listen.0)?;
        let admin_listener = listeners::bind(config.admin.listen.0)?;
        let (listen, admin) = (listener.local_addr()?, admin_listener.local_addr()?);
        let cluster = Arc::new(
            demo.as_ref()
                .map_or_else(Cluster::default, |_| Cluster::pretended()),
        );
        cluster.prepare_for(config).await?;

        let (announce, snapshots) = watch::channel(snapshot.clone());
        let (registered, registration) = watch::channel(Registered::default());
        let store = Arc::new(OverrideStore::new(demo.unwrap_or_default()));
        let following = store.clone().follow(cluster.clone(), snapshots.clone());
        background::spawn("overrides", following);
        let health = Arc::new(Health {
            snapshots: snapshots.clone(),
            cluster: cluster.clone(),
            overrides: store.clone(),
            registration,
            certificate_expiry: tls.expiry(),
            reload_problems: Default::default(),
            started_with: health::read_at_start(config),
        });
        token_files::follow(health.clone())?;
        let (exporters, asked) = (block_in_place(exporters::from_environment)?, health.clone());
        let server = Arc::new(Server {
            settings: config.server.clone(),
            snapshot: snapshot.clone().into(),
            observers: Observers::start(health::in_force(&snapshot), exporters, move || {
                asked.state()
            })?,
            events: Events::start(cluster.clone(), snapshots.clone()),
            cluster: cluster.clone(),
            overrides: store.clone(),
            health,
            tls: tls.clone(),
            lifecycle: Default::default(),
        });
        if mounts.config_map.is_some() && !config.registration.manage {
            tracing::warn!(
                "the ConfigMap is neither guarded nor copied while registration.manage is off"
            );
        }
        let own = mounts.config_map.map(|name| {
            let (files, good) = GoodFiles::beside(path);
            (files, OwnConfigMap { name, good })
        });
        let (good_files, own) = own.unzip();
        let install: InstallCertificate = Arc::new(move |chain, key| tls.install(chain, key));
        let lifecycle = server.lifecycle.clone();
        let registrar = registrar::run(cluster, snapshots, install, lifecycle, own, registered);
        background::spawn("registrar", registrar);
        let reloader = Reloader::new(
            server.clone(),
            announce,
            path,
            overrides,
            initial,
            good_files,
        );
        let runtime = tokio::runtime::Handle::current();
        background::spawn_thread("reloader", move || reloader.follow(&runtime))?;
        background::spawn(
            "admin listener",
            listeners::admin::serve(server.clone(), admin_listener),
        );
        background::spawn("readiness", become_ready(server.clone()));
        let accepting = listeners::serve_admission(server.clone(), listener);
        // A restarted container is sent reviews before anyone notices that it is not ready.
        let accepting = async move {
            tokio::time::timeout(WAIT_FOR_OVERRIDES, store.was_read())
                .await
                .ok();
            accepting.await;
        };
        background::spawn("listener", server.lifecycle.work.track_future(accepting));
        tracing::info!(%listen, %admin, configuration = &*snapshot.hash, "serving");
        Ok(Self {
            listen,
            admin,
            server,
        })
    }

    /// Fails readiness but serves on for `shutdownDelay`, then finishes what is in flight.
    pub(crate) async fn drain(self) {
        let (lifecycle, delay) = (&self.server.lifecycle, self.server.settings.shutdown_delay);
        tracing::info!(%delay, "draining");
        lifecycle.draining.enter();
        tokio::time::sleep(delay.0).await;
        lifecycle.stopping.enter();
        lifecycle.work.close();
        tokio::time::timeout(LONGEST_TIMEOUT, lifecycle.work.wait())
            .await
            .ok();
        lifecycle.giving_up.enter();
        tokio::time::timeout(Duration::from_millis(250), lifecycle.work.wait())
            .await
            .ok();
        let flushing =
            async { tokio::join!(self.server.observers.flush(), self.server.events.flush()) };
        tokio::time::timeout(Duration::from_millis(2750), flushing)
            .await
            .ok();
        tracing::info!("stopped");
    }
}

async fn become_ready(server: Arc<Server>) {
    server.tls.installed().await;
    server.overrides.was_read().await;
    server.cluster.followed.were_read().await;
    // A reload may take away the need to wait.
    while let Some(namespaces) = server.cluster.namespaces()
        && server.snapshot.load().config.depends_on_namespaces()
    {
        if tokio::time::timeout(Duration::from_secs(1), namespaces.synced())
            .await
            .is_ok()
        {
            break;
        }
    }
    server.lifecycle.ready.enter();
    tracing::info!("ready");
}
