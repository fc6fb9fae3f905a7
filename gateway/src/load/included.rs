//! Reads the files of an entry of `include` from the disk.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use admission_gateway_config::{ByteSize, Include, IncludedFile, Problems, Team, yaml};

const MAX_TEAM_FILES: usize = 50;

/// In the order of their names. `main` is the file that has the entry.
pub(crate) fn read(main: &Path, include: &Include) -> Result<Vec<IncludedFile>, Problems> {
    let base = main.parent().unwrap_or(Path::new(""));
    let pattern = base.join(&include.files);
    let directory = pattern
        .ancestors()
        .skip(1)
        .find(|one| !has_wildcards(one, base));
    let directory = Path::new(".").join(directory.unwrap_or(base));
    let whole = |why: String| Problems::of_file(&pattern.display().to_string(), None, why);
    let is_team = include.name.is_some();
    // Git keeps no empty directory, so a team's may be gone. The admin's policies must not vanish so.
    if !is_team && !directory.is_dir() {
        return Err(whole("there is no such directory".into()));
    }
    let mut paths = match has_wildcards(&pattern, base) {
        true => matching(base, include).map_err(whole)?,
        false => vec![pattern.clone()],
    };
    paths.retain(|path| Path::new(".").join(path) != Path::new(".").join(main));
    if is_team && paths.len() > MAX_TEAM_FILES {
        return Err(whole(format!("a team may have {MAX_TEAM_FILES} files")));
    }

    let most = if is_team {
        Team::MAX_BYTES
    } else {
        yaml::MAX_FILE_BYTES
    };
    let mut left = most;
    let read_one = |path: PathBuf| {
        let file = path.display().to_string();
        let bytes = bytes_of(&path, is_team.then_some(&directory), left + 1);
        let bytes =
            bytes.map_err(|why| Problems::of_file(&file, None, format!("can't read it: {why}")))?;
        let too_large = || whole(format!("these files hold more than {}B", ByteSize(most)));
        left = left.checked_sub(bytes.len()).ok_or_else(too_large)?;
        let text = yaml::text(&bytes).map_err(|(at, why)| Problems::of_file(&file, at, why))?;
        Ok(IncludedFile { file, text })
    };
    paths.into_iter().map(read_one).collect()
}

fn has_wildcards(pattern: &Path, base: &Path) -> bool {
    let written = pattern.strip_prefix(base).unwrap_or(pattern);
    written.to_string_lossy().contains(['*', '?', '['])
}

fn matching(base: &Path, include: &Include) -> Result<Vec<PathBuf>, String> {
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&include.files);
    let found = glob::glob(&pattern.to_string_lossy()).map_err(|error| error.to_string())?;
    // Hidden files are an editor's, or the kubelet's. The library's own filter panics on a name that is not UTF-8.
    let is_hidden = |step: &OsStr| {
        step.as_encoded_bytes().starts_with(b".") && !pattern.iter().any(|own| own == step)
    };
    let is_skipped = |path: &PathBuf| path.iter().any(is_hidden) || path.is_dir();
    let found = found.filter(|path| !path.as_ref().is_ok_and(is_skipped));
    found
        .map(|path| path.map_err(|error| error.to_string()))
        .collect()
}

/// A link could otherwise make a team's file of the gateway's token, and an error quote it.
fn bytes_of(path: &Path, within: Option<&PathBuf>, most: usize) -> std::io::Result<Vec<u8>> {
    let real = path.canonicalize()?;
    if let Some(directory) = within
        && !real.starts_with(directory.canonicalize()?)
    {
        return Err(std::io::Error::other(
            "it links out of the team's directory",
        ));
    }
    // Opening a pipe would wait for ever.
    if !real.is_file() {
        return Err(std::io::Error::other(
            "it is not a regular file; for a directory, add /*.yaml",
        ));
    }
    let mut bytes = Vec::new();
    File::open(real)?
        .take(most as u64)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
