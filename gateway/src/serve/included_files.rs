//! Follows the files that the configuration includes, as they come, change and go.

use std::collections::BTreeMap;
use std::path::Path;

use admission_gateway_config::{Include, IncludedFile, Problems};

use crate::engine::snapshot::{Included, key};
use crate::load::included;

type Reading = Result<Vec<IncludedFile>, Problems>;

pub(super) struct IncludedFiles {
    /// By the key of each entry of `include`: what the last look found, and what counts.
    entries: BTreeMap<String, (Reading, Reading)>,
}

impl IncludedFiles {
    pub(super) fn new(loaded: &Included) -> Self {
        let entries = loaded.iter();
        let entries =
            entries.map(|(key, files)| (key.clone(), (Ok(files.clone()), Ok(files.clone()))));
        Self {
            entries: entries.collect(),
        }
    }

    /// A team's files count once two looks agree on them. Each team settles by itself, so one whose
    /// files never stop changing holds up nobody's reload.
    pub(super) fn look(&mut self, main: &Path, includes: &[Include]) {
        let mut before = std::mem::take(&mut self.entries);
        for include in includes {
            let (key, now) = (key(include), included::read(main, include));
            let counted = match before.remove(&key) {
                Some((seen, counted)) if include.name.is_some() && seen != now => counted,
                _ => now.clone(),
            };
            self.entries.insert(key, (now, counted));
        }
    }

    /// What counts. An entry that is new to the configuration is read now.
    pub(super) fn get(&self, main: &Path, include: &Include) -> Reading {
        match self.entries.get(&key(include)) {
            Some((_, counted)) => counted.clone(),
            None => included::read(main, include),
        }
    }

    /// Changes when the main file's `content` does, or anything that counts.
    pub(super) fn digest(&self, content: &[u8]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        let mut add = |part: &[u8]| _ = hasher.update(blake3::hash(part).as_bytes());
        add(content);
        for (_, counted) in self.entries.values() {
            match counted {
                Ok(files) => (files.iter().flat_map(|one| [&one.file, &one.text]))
                    .for_each(|part| add(part.as_bytes())),
                Err(problems) => add(problems.to_string().as_bytes()),
            }
        }
        hasher.finalize()
    }
}
