//! Reads the files that a user names.

use std::path::{Path, PathBuf};

use admission_gateway_config::yaml;

/// Reads a file that a user named, or standard input for `-`, up to the size limit.
pub(crate) fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = if path == Path::new("-") {
        yaml::read_bounded(std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(yaml::read_bounded)
    };
    read.map_err(|error| anyhow::anyhow!("can't read {}: {error}", path.display()))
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
