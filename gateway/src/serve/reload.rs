//! Follows the configuration, the serving certificate and the backends' TLS files.
//!
//! It compares content on a timer, because a watch misses a mounted volume's swapped link.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Config, Overrides, Problems, Tls};
use blake3::Hash;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::good_files::GoodFiles;
use super::health::{self, Health};
use super::included_files::IncludedFiles;
use super::initial::{self, Initial};
use crate::cluster::manifest::{Target, manifest};
use crate::engine::snapshot::{Checked, Snapshot, key};
use crate::files;
use crate::load;
use crate::load::lenient::{InvalidTeams, Lenient};
use crate::record::Phase;
use crate::serve::listeners::{self, Server};
use crate::tools::hazards::Report;

const MAX_LOGGED_HAZARDS: usize = 50;
const MAX_PROBLEMS_OF_A_TEAM: usize = 5;
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A file may be invalid only because another that it names has not arrived yet.
const LOOKS_BETWEEN_RETRIES: u32 = 20;

pub(super) struct Reloader {
    server: Arc<Server>,
    announce: watch::Sender<Arc<Snapshot>>,
    path: PathBuf,
    overrides: Overrides,
    /// Those that this process listens on.
    ports: [u16; 2],
    /// Where the configuration in force was read, which is not `path` after a start on the last good one.
    loaded_from: PathBuf,
    /// The content of the configuration in force.
    content: Vec<u8>,
    included: IncludedFiles,
    configuration: Followed,
    /// Only for its reports. The teams' files are followed with the configuration.
    teams: Followed,
    credentials: Followed,
    certificate: Followed,
    good_files: Option<GoodFiles>,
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

    fn report(&mut self, health: &Health, outcome: anyhow::Result<()>) {
        let cause = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if cause.is_some() && cause.as_ref() == self.failure.as_ref().map(|(cause, _)| cause) {
            return;
        }
        health.reloaded(self.what, outcome.err().iter().flat_map(problems).collect());
        if let Some(cause) = &cause {
            let what = self.what;
            tracing::error!(
                cause,
                "can't reload the {what}; the last good one stays, if there is one"
            );
        }
        self.failure = cause.map(|cause| (cause, 0));
    }
}

/// Each problem of a rejected file with its line, or the one cause of any other error.
fn problems(error: &anyhow::Error) -> Vec<String> {
    match error.downcast_ref::<Problems>() {
        Some(problems) => problems.0.iter().map(ToString::to_string).collect(),
        None => vec![format!("{error:#}")],
    }
}

impl Reloader {
    pub(super) fn new(
        server: Arc<Server>,
        announce: watch::Sender<Arc<Snapshot>>,
        path: &Path,
        overrides: Overrides,
        initial: Initial,
        good_files: Option<GoodFiles>,
    ) -> Self {
        let included = IncludedFiles::new(&initial.snapshot.included);
        let mut configuration = Followed::new("configuration", included.digest(&initial.content));
        if let Some(rejection) = initial.rejection {
            // Whatever `path` holds is tried again, even if it is the same as the last good file.
            configuration = Followed::new("configuration", blake3::hash(&[]));
            configuration.report(&server.health, Err(rejection));
        }
        let config = &initial.snapshot.config;
        let mut reloader = Self {
            ports: [config.server.listen.0, config.admin.listen.0].map(|address| address.port()),
            server,
            announce,
            path: path.to_owned(),
            overrides,
            loaded_from: initial.path,
            content: initial.content,
            included,
            configuration,
            teams: Followed::new("teams", blake3::hash(&[])),
            credentials: Followed::new("credentials", blake3::hash(&[])),
            certificate: Followed::new("certificate", initial.tls_files),
            good_files,
        };
        reloader.report_teams(initial.invalid_teams);
        reloader
    }

    fn report_teams(&mut self, invalid: InvalidTeams) {
        let problems = invalid.into_values();
        let problems: Vec<_> =
            (problems.flat_map(|all| all.0.into_iter().take(MAX_PROBLEMS_OF_A_TEAM))).collect();
        if !problems.is_empty() {
            self.teams
                .report(&self.server.health, Err(Problems(problems).into()));
        } else if self.teams.failure.is_some() {
            self.teams.report(&self.server.health, Ok(()));
        }
    }

    /// It has a thread of its own. On a worker, each look would move that worker's reviews to another thread.
    pub(super) fn follow(mut self, runtime: &Handle) {
        let _entered = runtime.enter();
        // A pipe can be read only once.
        let rereadable = self.path.is_file();
        loop {
            std::thread::sleep(LOOK_EVERY);
            if rereadable {
                self.follow_configuration();
            }
            self.follow_credentials();
            self.follow_certificate();
            self.follow_good_files();
        }
    }

    fn follow_good_files(&mut self) {
        let followed = [&self.configuration, &self.credentials, &self.certificate];
        if let Some(good_files) = &mut self.good_files {
            let loaded = followed.iter().all(|followed| followed.failure.is_none());
            good_files.look(loaded.then_some(&self.server.snapshot.load()));
        }
    }

    fn follow_certificate(&mut self) {
        let tls = self.server.snapshot.load().config.server.tls.clone();
        if self.certificate.is_due(tls_files(&tls)) {
            self.certificate
                .report(&self.server.health, self.server.tls.load(&tls));
        }
    }

    /// Backends' TLS files go with the configuration in force, so an invalid file on disk does not
    /// hold up the rotation of a CA.
    fn follow_credentials(&mut self) {
        let current = self.server.snapshot.load_full();
        let backends = current.config.backends.iter();
        let connections = backends.filter_map(|backend| backend.connection());
        let files = connections.flat_map(|(_, c)| [&c.ca_file, &c.cert_file, &c.key_file]);
        let due = self.credentials.is_due(files::digest_files(files));
        if due && (self.credentials.failure.is_some() || load::has_stale_credentials(&current)) {
            let in_force = &mut |include: &_| current.included.get(&key(include)).cloned().map(Ok);
            let next = Checked::parse_including(
                &self.loaded_from,
                &self.content,
                &initial::as_last_good(&self.overrides),
                in_force,
            )
            .map_err(Problems::from)
            .map(|checked| Checked {
                unloaded: current.unloaded.clone(),
                ..checked
            })
            .and_then(|checked| load::snapshot(checked, Some(&current)));
            let outcome = next.map(|next| {
                self.publish(next);
                tracing::info!("reloaded the backends' TLS files");
            });
            self.credentials
                .report(&self.server.health, outcome.map_err(Into::into));
        }
    }

    fn follow_configuration(&mut self) {
        let current = self.server.snapshot.load_full();
        self.included.look(&self.path, &current.config.include);
        let content = files::read_file(&self.path);
        let hash = self.included.digest(content.as_deref().unwrap_or_default());
        if self.configuration.is_due(hash) {
            let outcome = content.and_then(|content| self.apply(content));
            self.configuration.report(&self.server.health, outcome);
        }
    }

    /// A new address counts only after a restart, which it must not prevent.
    fn ensure_bindable(&self, config: &Config) -> anyhow::Result<()> {
        let mut held = Vec::new();
        for mut address in [config.server.listen.0, config.admin.listen.0] {
            if self.ports.contains(&address.port()) {
                address.set_port(0);
            }
            held.push(listeners::bind(address)?);
        }
        Ok(())
    }

    fn publish(&self, next: Arc<Snapshot>) {
        self.server.observers.reconfigure(health::in_force(&next));
        self.server.snapshot.store(next.clone());
        self.server.cluster.settle_on(&next.config);
        self.announce.send_replace(next);
    }

    fn apply(&mut self, content: Vec<u8>) -> anyhow::Result<()> {
        let current = &*self.server.snapshot.load_full();
        let lenient = Lenient {
            path: &self.path,
            content: &content,
            overrides: &self.overrides,
            last_good: &current.included,
        };
        let read = |include: &_| self.included.get(&self.path, include);
        let (next, invalid_teams) = lenient.load(read, |checked| {
            if checked.hash != *current.hash {
                log_hazards(&checked);
            }
            load::connect(checked, Some(current))
        })?;
        initial::ensure_servable(&self.path, &next.config)?;
        self.ensure_bindable(&next.config)?;
        Handle::current().block_on(self.server.cluster.prepare_for(&next.config))?;
        self.publish(next.clone());
        self.report_teams(invalid_teams);
        self.content = content;
        self.loaded_from.clone_from(&self.path);
        // It may have read a backend's files between two looks, in a state that no look saw.
        self.credentials.tried = blake3::hash(&[]);
        tracing::info!(configuration = &*next.hash, "reloaded the configuration");
        if self.server.health.needs_restart(&next.config) {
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
    let hazards = Report::of(checked).hazards;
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
    files::digest_files([&tls.cert_file, &tls.key_file, &tls.client_ca_file])
}

fn registration(snapshot: &Snapshot) -> [Option<serde_json::Value>; 2] {
    let anywhere = Target::Url(String::new());
    [Phase::Mutate, Phase::Validate]
        .map(|phase| manifest(&snapshot.config, &snapshot.plan, phase, &anywhere, None))
}
