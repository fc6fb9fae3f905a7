//! The copy of the included files that is kept beside the last good configuration.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::engine::snapshot::{Included, Snapshot, key};
use crate::files::read_file;

/// The copy's name, and its key in the ConfigMap.
pub(crate) const FILE: &str = "gateway.included.json";
/// A ConfigMap holds 1 MiB.
const MAX_BYTES: usize = 1000 << 10;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct IncludedCopy {
    /// The hash of the whole configuration.
    pub(crate) hash: String,
    pub(crate) included: Included,
}

impl IncludedCopy {
    /// Empty if there is none.
    pub(crate) fn beside(last_good: &Path) -> Self {
        Self::parse(&read_file(&last_good.with_file_name(FILE)).unwrap_or_default())
    }

    pub(crate) fn parse(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    /// As JSON. The largest teams are left out until it fits beside the `taken` bytes of other files.
    pub(crate) fn of(snapshot: &Snapshot, taken: usize) -> String {
        let mut copy = Self {
            hash: snapshot.hash.to_string(),
            included: (*snapshot.included).clone(),
        };
        let teams = snapshot
            .config
            .include
            .iter()
            .filter(|one| one.name.is_some());
        let mut teams: Vec<_> = teams.map(key).collect();
        teams.sort_by_cached_key(|key| {
            let files = copy.included.get(key).into_iter().flatten();
            files.map(|file| file.text.len()).sum::<usize>()
        });
        loop {
            let json = serde_json::json!(copy).to_string();
            let Some(largest) = teams.pop().filter(|_| taken + json.len() > MAX_BYTES) else {
                return json;
            };
            tracing::warn!(files = largest, "no room to keep a team's last good files");
            copy.included.remove(&largest);
        }
    }
}
