//! The life of a serving process: start, become ready, follow the files, drain.

mod reload;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Overrides;
use anyhow::ensure;
use tokio::sync::watch;

use self::reload::Reloader;
use crate::cluster::Cluster;
use crate::observers::Observers;
use crate::registration::manage;
use crate::server::{self, Server, ServingTls};
use crate::snapshot::{self, Checked, Snapshot};
use crate::timeouts::LONGEST_TIMEOUT;

/// A gateway that is listening.
pub(crate) struct Gateway {
    pub(crate) listen: SocketAddr,
    pub(crate) admin: SocketAddr,
    server: Arc<Server>,
}

impl Gateway {
    pub(crate) async fn start(path: &Path, overrides: Overrides) -> anyhow::Result<Self> {
        let content = snapshot::read_file(path)?;
        let checked = Checked::parse(path, &content, &overrides)?;
        reload::log_hazards(&checked);
        let snapshot = Snapshot::new(checked, None)?;
        let config = &snapshot.config;
        ensure!(
            config.server.tls.cert_file.is_some() || config.registration.manage,
            "{}: serving needs a certificate: set server.tls.certFile and keyFile, or registration.manage",
            path.display()
        );
        let tls = Arc::<ServingTls>::default();
        let tls_files = reload::tls_files(&config.server.tls);
        tls.load(&config.server.tls)?;
        let listener = server::bind(config.server.listen.0)?;
        let admin_listener = server::bind(config.admin.listen.0)?;
        let (listen, admin) = (listener.local_addr()?, admin_listener.local_addr()?);
        let cluster = Arc::<Cluster>::default();
        cluster.prepare_for(config).await?;

        let (announce, snapshots) = watch::channel(snapshot.clone());
        let observers = Observers::start(&cluster, &snapshots)?;
        let server = Arc::new(Server::new(
            snapshot.clone(),
            cluster.clone(),
            observers,
            tls.clone(),
        ));
        tokio::spawn(manage::run(cluster, snapshots, tls, server.life.clone()));
        let reloader = Reloader::new(
            server.clone(),
            announce,
            path,
            overrides,
            &content,
            tls_files,
        );
        tokio::spawn(reloader.follow());
        tokio::spawn(server::admin::serve(server.clone(), admin_listener));
        tokio::spawn(become_ready(server.clone()));
        server
            .life
            .work
            .spawn(server::serve_admission(server.clone(), listener));
        tracing::info!(%listen, %admin, configuration = snapshot.hash, "serving");
        Ok(Self {
            listen,
            admin,
            server,
        })
    }

    /// Fails readiness but serves on for `shutdownDelay`, then finishes what is in flight.
    pub(crate) async fn drain(self) {
        let (life, delay) = (&self.server.life, self.server.settings.shutdown_delay);
        tracing::info!(%delay, "draining");
        life.draining.cancel();
        tokio::time::sleep(delay.0).await;
        life.stopping.cancel();
        life.work.close();
        tokio::time::timeout(LONGEST_TIMEOUT, life.work.wait())
            .await
            .ok();
        tokio::time::timeout(Duration::from_secs(3), self.server.observers.flush())
            .await
            .ok();
        tracing::info!("stopped");
    }
}

async fn become_ready(server: Arc<Server>) {
    server.tls.installed().await;
    // A reload may take away the need to wait.
    while let Some(namespaces) = server.cluster.namespaces() {
        if tokio::time::timeout(Duration::from_secs(1), namespaces.synced())
            .await
            .is_ok()
        {
            break;
        }
    }
    server.life.ready.cancel();
    tracing::info!("ready");
}
