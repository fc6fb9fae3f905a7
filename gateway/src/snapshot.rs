//! A configuration, compiled once. A request reads one snapshot from start to finish.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use admission_gateway_config::{Backend, Config, Fault, Loaded, Overrides, Problems, Source, yaml};
use tokio::sync::watch;

use crate::caller::Caller;
use crate::registration::Plan;
use crate::routing::Router;

/// A file that is valid in every way that can be told without reading other files.
pub(crate) struct Checked {
    pub(crate) config: Config,
    pub(crate) source: Source,
    pub(crate) router: Router,
    /// Of the file's bytes, in 16 hexadecimal digits.
    pub(crate) hash: String,
}

/// Everything that deciding a review needs.
pub(crate) struct Snapshot {
    pub(crate) config: Config,
    pub(crate) router: Router,
    pub(crate) plan: Plan,
    /// In configuration order.
    pub(crate) callers: Vec<Arc<Caller>>,
    pub(crate) hash: String,
    /// For each caller, [`credentials`] as they were when it was made.
    credentials: Vec<blake3::Hash>,
}

/// The configuration in force, for whatever must follow reloads.
pub(crate) type Snapshots = watch::Receiver<Arc<Snapshot>>;

/// Reads a file that a user named, or standard input for `-`, up to the size limit.
pub(crate) fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = if path == Path::new("-") {
        yaml::read_bounded(std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(yaml::read_bounded)
    };
    read.map_err(|error| anyhow::anyhow!("can't read {}: {error}", path.display()))
}

impl Checked {
    /// An invalid file is an error that holds [`Problems`].
    pub(crate) fn load(path: &Path, overrides: &Overrides) -> anyhow::Result<Self> {
        Ok(Self::parse(path, &read_file(path)?, overrides)?)
    }

    pub(crate) fn parse(
        path: &Path,
        content: &[u8],
        overrides: &Overrides,
    ) -> Result<Self, Problems> {
        let mut router = None;
        let Loaded { config, source } = Loaded::parse(path, content, overrides, |config| {
            let compiled = Router::compile(config).map(|compiled| router = Some(compiled));
            compiled.err().unwrap_or_default()
        })?;
        Ok(Self {
            router: router.ok_or_else(|| source.locate([Fault::new("routes", "not compiled")]))?,
            hash: blake3::hash(content).to_hex()[..16].to_owned(),
            config,
            source,
        })
    }
}

impl Snapshot {
    /// Reads the backends' certificate and token files. A backend that is as it was in `previous`
    /// keeps its cache, connections and breaker.
    pub(crate) fn new(checked: Checked, previous: Option<&Self>) -> Result<Arc<Self>, Problems> {
        let Checked {
            config,
            source,
            router,
            hash,
        } = checked;
        let kept: HashMap<_, _> = previous
            .iter()
            .flat_map(|previous| previous.callers.iter().zip(&previous.credentials))
            .map(|(caller, credentials)| (&*caller.name, (caller, credentials)))
            .collect();
        let credentials: Vec<_> = config.backends.iter().map(credentials).collect();
        let (mut callers, mut faults) = (Vec::new(), Vec::new());
        for (index, backend) in config.backends.iter().enumerate() {
            let unchanged = kept.get(&*backend.name).filter(|(caller, before)| {
                caller.settings == *backend && **before == credentials[index]
            });
            match unchanged {
                Some((caller, _)) => callers.push(Arc::clone(caller)),
                None => match Caller::new(backend) {
                    Ok(caller) => callers.push(Arc::new(caller)),
                    Err(Fault { place, message }) => {
                        faults.push(Fault::new(format!("backends[{index}].{place}"), message));
                    }
                },
            }
        }
        if !faults.is_empty() {
            return Err(source.locate(faults));
        }
        Ok(Arc::new(Self {
            plan: Plan::new(&config),
            config,
            router,
            callers,
            hash,
            credentials,
        }))
    }

    /// Whether a backend's CA or client certificate has changed on disk.
    pub(crate) fn has_stale_credentials(&self) -> bool {
        let now = self.config.backends.iter().map(credentials);
        !now.eq(self.credentials.iter().copied())
    }
}

/// The content of a backend's TLS files. Its token file is followed by the client itself.
fn credentials(backend: &Backend) -> blake3::Hash {
    let connection = backend.connection().into_iter();
    digest_files(connection.flat_map(|(_, c)| [&c.ca_file, &c.cert_file, &c.key_file]))
}

/// Changes when any of the files does. One that can't be read counts as empty.
pub(crate) fn digest_files<'a>(
    paths: impl IntoIterator<Item = &'a Option<PathBuf>>,
) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for path in paths.into_iter().flatten() {
        hasher.update(blake3::hash(&read_file(path).unwrap_or_default()).as_bytes());
    }
    hasher.finalize()
}
