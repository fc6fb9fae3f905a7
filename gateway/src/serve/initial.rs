//! The configuration that a process starts on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use admission_gateway_config::{Config, Include, IncludedFile, Overrides, Problems};
use anyhow::ensure;

use super::reload;
use crate::engine::snapshot::{Included, Snapshot, key};
use crate::files;
use crate::load::last_good::IncludedCopy;
use crate::load::lenient::{InvalidTeams, Lenient};
use crate::load::{self, included};
use crate::observe::decision_log;
use crate::serve::listeners::ServingTls;

pub(super) struct Initial {
    pub(super) path: PathBuf,
    pub(super) content: Vec<u8>,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) tls_files: blake3::Hash,
    pub(super) invalid_teams: InvalidTeams,
    /// Why this is the last good file, and not the one that was asked for.
    pub(super) rejection: Option<anyhow::Error>,
}

impl Initial {
    /// Loads `path`, or else `last_good`. If neither loads, the error is that of `path`.
    pub(super) fn load(
        path: &Path,
        last_good: Option<&Path>,
        overrides: &Overrides,
        tls: &ServingTls,
    ) -> anyhow::Result<Self> {
        let kept = last_good
            .map(IncludedCopy::beside)
            .unwrap_or_default()
            .included;
        let from_disk = |include: &Include| included::read(path, include);
        Self::read(path, overrides, tls, from_disk, &kept).or_else(|rejection| {
            let Some(last_good) = last_good.filter(|file| file.exists()) else {
                return Err(rejection);
            };
            let as_it_was = |include: &Include| match kept.get(&key(include)) {
                Some(files) => Ok(files.clone()),
                None => from_disk(include),
            };
            match Self::read(last_good, &as_last_good(overrides), tls, as_it_was, &kept) {
                Ok(initial) => {
                    tracing::error!(
                        configuration = &*initial.snapshot.hash,
                        "starting on the last good configuration"
                    );
                    let rejection = Some(rejection);
                    Ok(Self {
                        rejection,
                        ..initial
                    })
                }
                Err(error) => {
                    let cause = format!("{error:#}");
                    tracing::error!(cause, "can't load the last good configuration either");
                    Err(rejection)
                }
            }
        })
    }

    fn read(
        path: &Path,
        overrides: &Overrides,
        tls: &ServingTls,
        read: impl Fn(&Include) -> Result<Vec<IncludedFile>, Problems>,
        last_good: &Included,
    ) -> anyhow::Result<Self> {
        let content = files::read_file(path)?;
        let lenient = Lenient {
            path,
            content: &content,
            overrides,
            last_good,
        };
        let (snapshot, invalid_teams) = lenient.load(read, |checked| {
            reload::log_hazards(&checked);
            load::connect(checked, None)
        })?;
        let config = &snapshot.config;
        ensure_servable(path, config)?;
        let tls_files = reload::tls_files(&config.server.tls);
        tls.load(&config.server.tls)?;
        Ok(Self {
            path: path.to_owned(),
            content,
            snapshot,
            tls_files,
            invalid_teams,
            rejection: None,
        })
    }
}

pub(super) fn as_last_good(overrides: &Overrides) -> Overrides {
    Overrides {
        is_last_good: true,
        ..overrides.clone()
    }
}

/// A reload asks this too, so that what a start would refuse never becomes the last good configuration.
pub(super) fn ensure_servable(path: &Path, config: &Config) -> anyhow::Result<()> {
    ensure!(
        config.server.tls.cert_file.is_some() || config.registration.manage,
        "{}: serving needs a certificate: set server.tls.certFile and keyFile, or registration.manage",
        path.display()
    );
    decision_log::check(&config.decision_log)
}
