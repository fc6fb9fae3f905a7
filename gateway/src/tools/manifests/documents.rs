//! The objects in the files, directories and standard input that a user names.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use admission_gateway_config::{Position, Problem, Problems, yaml};
use serde_json::Value;

use crate::files::read_file;

/// One manifest or AdmissionReview.
pub(crate) struct Document {
    pub(crate) origin: Origin,
    pub(crate) value: Value,
}

#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) file: String,
    pub(crate) position: Position,
    /// Of the first key, for tools that mark a range.
    pub(crate) end_column: u64,
}

/// What could be read, and why the rest could not.
#[derive(Default)]
pub(crate) struct Documents {
    pub(crate) found: Vec<Document>,
    pub(crate) problems: Vec<Problem>,
    /// One for each key that appears twice.
    pub(crate) notes: Vec<String>,
}

impl Origin {
    pub(crate) fn of(file: &str, node: &yaml::Node) -> Self {
        let width = node.keys().next().map_or(1, |key| key.chars().count());
        Self {
            file: file.to_owned(),
            position: node.position,
            end_column: node.position.column + width as u64,
        }
    }

    pub(crate) fn problem(&self, message: impl Display) -> Problem {
        Problem {
            file: self.file.clone(),
            position: Some(self.position),
            place: String::new(),
            message: message.to_string(),
        }
    }
}

impl Documents {
    /// In a directory, the gateway's own `config`, test cases and kustomize's files are skipped.
    pub(crate) fn read(paths: &[PathBuf], config: &[PathBuf]) -> Self {
        let mut documents = Self::default();
        let config = Vec::from_iter(config.iter().flat_map(fs::canonicalize));
        for path in paths {
            if path.is_dir() {
                documents.add_directory(path, &config);
            } else {
                documents.add_file(path);
            }
        }
        documents
    }

    pub(crate) fn of_file(path: &Path) -> Result<Self, Problems> {
        let mut documents = Self::default();
        documents.add_file(path);
        unless_problems(std::mem::take(&mut documents.problems), documents)
    }

    pub(crate) fn into_result(self) -> Result<Vec<Document>, Problems> {
        unless_problems(self.problems, self.found)
    }

    fn add_directory(&mut self, directory: &Path, config: &[PathBuf]) {
        let files = match files_below(directory) {
            Ok(files) => files,
            Err(problems) => return self.problems.extend(problems.0),
        };
        for path in files {
            if is_yaml_or_json(&path)
                && !is_for_other_tools(&path)
                && !fs::canonicalize(&path).is_ok_and(|real| config.contains(&real))
            {
                self.add_file(&path);
            }
        }
    }

    fn add_file(&mut self, path: &Path) {
        let name = match path.to_string_lossy() {
            name if name == "-" => "standard input".into(),
            name => name,
        };
        match read_file(path) {
            Ok(bytes) => self.add_bytes(&name, &bytes),
            Err(error) => self.fail(&name, error),
        }
    }

    pub(crate) fn add_bytes(&mut self, file: &str, bytes: &[u8]) {
        match yaml::manifests(file, bytes) {
            Ok((nodes, notes)) => {
                self.notes.extend(notes.iter().map(Problem::to_string));
                self.found.extend(nodes.into_iter().map(|node| Document {
                    origin: Origin::of(file, &node),
                    value: node.to_json(),
                }));
            }
            Err(problems) => self.problems.extend(problems.0),
        }
    }

    fn fail(&mut self, file: &str, cause: impl Display) {
        self.problems.extend(Problems::of_file(file, None, cause).0);
    }
}

/// The value, unless there are problems.
pub(crate) fn unless_problems<T>(problems: Vec<Problem>, value: T) -> Result<T, Problems> {
    match problems.is_empty() {
        true => Ok(value),
        false => Err(Problems(problems)),
    }
}

/// The files at any depth that are not hidden, in order of their names.
pub(crate) fn files_below(directory: &Path) -> Result<Vec<PathBuf>, Problems> {
    unseen_files_below(directory, &mut HashSet::new())
}

/// Links can form a loop, so each directory is read once.
fn unseen_files_below(
    directory: &Path,
    seen: &mut HashSet<PathBuf>,
) -> Result<Vec<PathBuf>, Problems> {
    if fs::canonicalize(directory).is_ok_and(|real| !seen.insert(real)) {
        return Ok(Vec::new());
    }
    let listed = fs::read_dir(directory).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let unlisted = |error| Problems::of_file(&directory.to_string_lossy(), None, error);
    let (mut entries, mut files) = (listed.map_err(unlisted)?, Vec::new());
    entries.retain(|entry| !lowercase_name(&entry.path()).starts_with('.'));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        if entry.path().is_dir() {
            files.extend(unseen_files_below(&entry.path(), seen)?);
        } else {
            files.push(entry.path());
        }
    }
    Ok(files)
}

pub(crate) fn is_yaml_or_json(path: &Path) -> bool {
    let name = lowercase_name(path);
    [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// Test cases and kustomize's own file lie among manifests and policies, and are neither.
pub(crate) fn is_for_other_tools(path: &Path) -> bool {
    is_cases_file(path) || lowercase_name(path).starts_with("kustomization.")
}

pub(crate) fn is_cases_file(path: &Path) -> bool {
    let name = lowercase_name(path);
    name.ends_with(".test.yaml") || name.ends_with(".test.yml")
}

fn lowercase_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().to_lowercase()
}
