//! Follows the configuration, the serving certificate and the backends' TLS files.
//!
//! It compares content on a timer, because a watch misses a mounted volume's swapped link.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{self as config, Config, Overrides, Tls};
use blake3::Hash;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::call::Phase;
use crate::hazards;
use crate::registration::{Target, manifest};
use crate::server::Server;
use crate::snapshot::{self, Checked, Snapshot};
use crate::telemetry::metrics;

const MAX_LOGGED_HAZARDS: usize = 50;
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A file may be invalid only because another that it names has not arrived yet.
const LOOKS_BETWEEN_RETRIES: u32 = 20;

pub(super) struct Reloader {
    server: Arc<Server>,
    announce: watch::Sender<Arc<Snapshot>>,
    path: PathBuf,
    overrides: Overrides,
    /// The content of the configuration in force.
    content: Vec<u8>,
    configuration: Followed,
    credentials: Followed,
    certificate: Followed,
}

/// The content of some files, and whether it is time to act on it.
struct Followed {
    what: &'static str,
    seen: Hash,
    tried: Hash,
    /// Why the last try failed, and how many looks ago.
    failure: Option<(String, u32)>,
}

impl Followed {
    fn new(what: &'static str, loaded: Hash) -> Self {
        Self {
            what,
            seen: loaded,
            tried: loaded,
            failure: None,
        }
    }

    /// Only content seen twice running counts: half a file can be valid and have half the routes.
    fn is_due(&mut self, now: Hash) -> bool {
        if std::mem::replace(&mut self.seen, now) != now {
            return false;
        }
        let changed = std::mem::replace(&mut self.tried, now) != now;
        match &mut self.failure {
            Some((cause, _)) if changed => {
                cause.clear();
                true
            }
            Some((_, looks)) => {
                *looks += 1;
                looks.is_multiple_of(LOOKS_BETWEEN_RETRIES)
            }
            None => changed,
        }
    }

    fn report(&mut self, outcome: anyhow::Result<()>) {
        let cause = outcome.err().map(|error| format!("{error:#}"));
        if cause.is_some() && cause.as_ref() == self.failure.as_ref().map(|(cause, _)| cause) {
            return;
        }
        metrics::reloaded(self.what, cause.is_none());
        if let Some(cause) = &cause {
            tracing::error!(
                cause,
                "can't reload the {}; the last good one stays",
                self.what
            );
        }
        self.failure = cause.map(|cause| (cause, 0));
    }
}

impl Reloader {
    pub(super) fn new(
        server: Arc<Server>,
        announce: watch::Sender<Arc<Snapshot>>,
        path: &Path,
        overrides: Overrides,
        content: &[u8],
        tls_files: Hash,
    ) -> Self {
        Self {
            server,
            announce,
            path: path.to_owned(),
            overrides,
            content: content.to_owned(),
            configuration: Followed::new("configuration", blake3::hash(content)),
            credentials: Followed::new("credentials", blake3::hash(&[])),
            certificate: Followed::new("certificate", tls_files),
        }
    }

    pub(super) async fn follow(mut self) {
        // A pipe can be read only once.
        let rereadable = self.path.is_file();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if rereadable {
                self.follow_configuration().await;
            }
            block_in_place(|| {
                self.follow_credentials();
                self.follow_certificate();
            });
        }
    }

    fn follow_certificate(&mut self) {
        let tls = self.server.snapshot.load().config.server.tls.clone();
        if self.certificate.is_due(tls_files(&tls)) {
            self.certificate.report(self.server.tls.load(&tls));
        }
    }

    /// Backends' TLS files go with the configuration in force, so an invalid file on disk does not
    /// hold up the rotation of a CA.
    fn follow_credentials(&mut self) {
        let current = self.server.snapshot.load_full();
        let backends = current.config.backends.iter();
        let connections = backends.filter_map(|backend| backend.connection());
        let files = connections.flat_map(|(_, c)| [&c.ca_file, &c.cert_file, &c.key_file]);
        let due = self.credentials.is_due(snapshot::digest_files(files));
        if due && (self.credentials.failure.is_some() || current.has_stale_credentials()) {
            let next = Checked::parse(&self.path, &self.content, &self.overrides)
                .and_then(|checked| Snapshot::new(checked, Some(&current)));
            let outcome = next.map(|next| {
                self.publish(next);
                tracing::info!("reloaded the backends' TLS files");
            });
            self.credentials.report(outcome.map_err(Into::into));
        }
    }

    async fn follow_configuration(&mut self) {
        let content = block_in_place(|| snapshot::read_file(&self.path));
        let hash = blake3::hash(content.as_deref().unwrap_or_default());
        if self.configuration.is_due(hash) {
            let outcome = async { self.apply(content?).await }.await;
            self.configuration.report(outcome);
        }
    }

    fn publish(&self, next: Arc<Snapshot>) {
        self.server.snapshot.store(next.clone());
        self.server.cluster.settle_on(&next.config);
        self.announce.send_replace(next);
    }

    async fn apply(&mut self, content: Vec<u8>) -> anyhow::Result<()> {
        let current = &*self.server.snapshot.load_full();
        let next = block_in_place(|| {
            let checked = Checked::parse(&self.path, &content, &self.overrides)?;
            if checked.hash != current.hash {
                log_hazards(&checked);
            }
            Snapshot::new(checked, Some(current))
        })?;
        self.server.cluster.prepare_for(&next.config).await?;
        self.publish(next.clone());
        self.content = content;
        // It may have read a backend's files between two looks, in a state that no look saw.
        self.credentials.tried = blake3::hash(&[]);
        tracing::info!(configuration = next.hash, "reloaded the configuration");
        if read_at_start(&next.config) != read_at_start(&current.config) {
            tracing::warn!("changes to `admin`, and to `server` beyond `tls`, need a restart");
        }
        if !next.config.registration.manage && registration(&next) != registration(current) {
            tracing::warn!(
                "the routes now need a different registration, perhaps a wider one; \
                 apply the output of `admission-gateway registration`"
            );
        }
        Ok(())
    }
}

pub(super) fn log_hazards(checked: &Checked) {
    let hazards = checked.source.locate(hazards::of(&checked.config)).0;
    for hazard in hazards.iter().take(MAX_LOGGED_HAZARDS) {
        tracing::warn!(%hazard, "the configuration has a hazard");
    }
    if let more @ 1.. = hazards.len().saturating_sub(MAX_LOGGED_HAZARDS) {
        tracing::warn!(
            more,
            "the configuration has more hazards; `check` lists them all"
        );
    }
}

pub(super) fn tls_files(tls: &Tls) -> Hash {
    snapshot::digest_files([&tls.cert_file, &tls.key_file, &tls.client_ca_file])
}

fn read_at_start(config: &Config) -> (config::Server, &config::Admin) {
    (
        config::Server {
            tls: Tls::default(),
            ..config.server.clone()
        },
        &config.admin,
    )
}

fn registration(snapshot: &Snapshot) -> [Option<serde_json::Value>; 2] {
    let anywhere = Target::Url(String::new());
    [Phase::Mutate, Phase::Validate]
        .map(|phase| manifest(&snapshot.config, &snapshot.plan, phase, &anywhere, None))
}
