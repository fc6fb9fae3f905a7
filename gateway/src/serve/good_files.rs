//! Notices when the mounted ConfigMap, as a whole, is one that a new replica could start on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;

use crate::cluster::registrar::ConfigFiles;
use crate::engine::snapshot::Snapshot;
use crate::files::read_file;
use crate::load::last_good::{self, IncludedCopy};

/// The reloader takes two polls to load a configuration, and two more for the files that it names.
const POLLS_TO_SETTLE: u32 = 4;

pub(super) struct GoodFiles {
    directory: PathBuf,
    seen: BTreeMap<String, String>,
    /// The hash of the configuration in force at the last poll, unless some file was rejected.
    seen_hash: Option<String>,
    /// How many polls in a row have found the files unchanged and no reload failing.
    stable_polls: u32,
    good: watch::Sender<Option<Arc<ConfigFiles>>>,
}

impl GoodFiles {
    pub(super) fn beside(config: &Path) -> (Self, watch::Receiver<Option<Arc<ConfigFiles>>>) {
        let (good, receiver) = watch::channel(None);
        let files = Self {
            directory: config.with_file_name("."),
            seen: BTreeMap::new(),
            seen_hash: None,
            stable_polls: 0,
            good,
        };
        (files, receiver)
    }

    /// `loaded` is the configuration in force, unless some file of the admin's was rejected.
    pub(super) fn look(&mut self, loaded: Option<&Snapshot>) {
        let (mut data, hash) = (
            self.read(),
            loaded.map(|snapshot| snapshot.hash.to_string()),
        );
        let Some(snapshot) = loaded.filter(|_| data == self.seen && hash == self.seen_hash) else {
            (self.seen, self.seen_hash, self.stable_polls) = (data, hash, 0);
            return;
        };
        self.stable_polls = self.stable_polls.saturating_add(1);
        if self.stable_polls == POLLS_TO_SETTLE {
            if !snapshot.config.include.is_empty() {
                let copy = IncludedCopy::of(snapshot, data.values().map(String::len).sum());
                data.insert(last_good::FILE.into(), copy);
            }
            let hash = snapshot.hash.to_string();
            self.good
                .send_replace(Some(Arc::new(ConfigFiles { hash, data })));
        }
    }

    /// The kubelet's own entries are directories, which can't be read as files.
    fn read(&self) -> BTreeMap<String, String> {
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        let files = entries.filter_map(|entry| {
            let text = String::from_utf8(read_file(&entry.path()).ok()?).ok()?;
            Some((entry.file_name().into_string().ok()?, text))
        });
        files.collect()
    }
}
