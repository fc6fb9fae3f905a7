//! Loads a configuration from the text of its files. Where that text comes from is the caller's business.

mod confine;
mod merge;
mod overlap;
mod policies;
mod releases;
mod values;
mod views;

use std::path::Path;

use serde::de::DeserializeOwned;

use self::merge::{Content, Documents};
pub use self::values::Values;
use crate::source::File;
use crate::yaml::{self, Node};
use crate::{
    Config, Fault, Include, IncludedFile, Overrides, Problem, Problems, Rejected, Source, Team,
    validate,
};

/// A valid configuration and where it came from.
#[derive(Debug)]
pub struct Loaded {
    /// The configuration, with included files merged, relative paths resolved and overrides applied.
    pub config: Config,
    /// For the positions of what is found wrong later.
    pub source: Source,
}

/// Gives the files of an entry of `include`, or `None` if they are out of its reach.
pub type ReadIncluded<'a> =
    &'a mut dyn FnMut(&Include) -> Option<Result<Vec<IncludedFile>, Problems>>;

impl Loaded {
    /// Reads the content of the file at `path`, without what it includes.
    ///
    /// `further_faults` adds checks that this crate can't make, so that one run reports them all.
    pub fn parse(
        path: &Path,
        content: &[u8],
        overrides: &Overrides,
        further_faults: impl FnOnce(&Config) -> Vec<Fault>,
    ) -> Result<Self, Problems> {
        Self::parse_including(path, content, overrides, &mut |_| None, further_faults)
            .map_err(Problems::from)
    }

    /// Reads the content of the file at `path`, with the included files that `read` gives.
    pub fn parse_including(
        path: &Path,
        content: &[u8],
        overrides: &Overrides,
        read: ReadIncluded<'_>,
        further_faults: impl FnOnce(&Config) -> Vec<Fault>,
    ) -> Result<Self, Rejected> {
        let document = main_document(&path.display().to_string(), content)?;
        let documents = |include: &Include| {
            let document = |one: &IncludedFile| match included_document(include, one)? {
                document if overrides.is_last_good => Ok(document),
                document => unless_emptied(include, &one.file, document),
            };
            let unread = || "these files are not at hand, so they are left out".to_owned();
            Ok(match read(include).ok_or_else(unread)? {
                Ok(files) => files.iter().map(document).collect(),
                Err(problems) => vec![Err(problems)],
            })
        };
        Self::decode(path, document, overrides, documents, further_faults)
    }

    fn decode(
        path: &Path,
        document: Node,
        overrides: &Overrides,
        documents: impl FnMut(&Include) -> Result<Documents, String>,
        further_faults: impl FnOnce(&Config) -> Vec<Fault>,
    ) -> Result<Self, Rejected> {
        let name = path.display().to_string();
        let (config, undecoded) = decode_lists::<Config>(&document, &name);
        let undecoded = Rejected::from(Problems(undecoded));
        let Some(mut config) = config else {
            return Err(undecoded.sorted());
        };
        config.resolve_paths(path.parent().unwrap_or(Path::new("")));
        (overrides.apply(&mut config)).map_err(|cause| Problems::of_file(&name, None, cause))?;

        let main = File {
            name,
            team: None,
            document,
        };
        let merged = merge::merge(&mut config, main, documents);
        let (source, mut problems) = (merged.source, merged.problems);
        problems.extend(undecoded.0);
        let mut faults = validate::faults(&config, merged.is_partial);
        confine::narrow(&mut config);
        views::complete(&mut config);
        faults.extend(further_faults(&config));
        // In an item with a value that could not be decoded, other faults may only follow from that.
        let follows = |found: &Problem| {
            let mut earlier = problems.iter().map(|(_, problem)| problem);
            let is_in_manifest = ["spec", "metadata"].contains(&item(&found.place));
            !is_in_manifest
                && earlier.any(|p| p.file == found.file && item(&p.place) == item(&found.place))
        };
        let mut found = source.blame(faults).0;
        found.retain(|(_, problem)| !follows(problem));
        problems.extend(found);
        if problems.is_empty() {
            return Ok(Self { config, source });
        }
        Err(Rejected(problems).sorted())
    }
}

/// The section, backend or route that a place lies in.
fn item(place: &str) -> &str {
    place.split('.').next().unwrap_or(place)
}

/// Gives no value if a whole list item could not be decoded, since that shifts the places of those after it.
fn decode_lists<T: DeserializeOwned>(document: &Node, file: &str) -> (Option<T>, Vec<Problem>) {
    let (value, problems) = document.decode(file);
    let is_whole_item = |one: &Problem| one.place.ends_with(']') && item(&one.place) == one.place;
    let value = value.filter(|_| !problems.iter().any(is_whole_item));
    (value, problems)
}

fn main_document(file: &str, content: &[u8]) -> Result<Node, Problems> {
    let message = "the file is empty; it needs `backends` and `routes`";
    let document = only_document(file, yaml::documents(file, content)?)?
        .ok_or_else(|| Problems::of_file(file, None, message))?;
    if document.get("config").is_some() && document.get("routes").is_none() {
        let message = "`config` is a key of Helm values; give those with --values";
        let position = document.locate("config");
        return Err(Problems::of_file(file, Some(position), message));
    }
    Ok(document)
}

/// `None` for an empty file, which adds nothing.
fn included_document(
    include: &Include,
    IncludedFile { file, text }: &IncludedFile,
) -> Result<Option<(String, Content)>, Problems> {
    let most_aliased_bytes = match include.name {
        Some(_) => Team::MAX_BYTES,
        None => yaml::MAX_FILE_BYTES,
    };
    let documents = yaml::documents_within(file, text.as_bytes(), most_aliased_bytes);
    let has_kind = |all: &[Node]| all.iter().any(|one| one.get("kind").is_some());
    // Manifests are read as kubectl reads them, which is more lenient.
    if include.name.is_none() && documents.as_deref().map_or(true, has_kind) {
        match yaml::manifests(file, text.as_bytes()) {
            Ok((objects, notes)) if documents.is_ok() || has_kind(&objects) => {
                return Ok(
                    Content::manifests(objects, notes).map(|content| (file.clone(), content))
                );
            }
            _ => {}
        }
    }
    Ok(only_document(file, documents?)?.map(|document| (file.clone(), Content::Part(document))))
}

/// A failed template or a torn write must not switch the admin's policies off.
fn unless_emptied<T>(
    include: &Include,
    file: &str,
    document: Option<T>,
) -> Result<Option<T>, Problems> {
    let message = "the file is empty; remove it, or write `routes: []` in it";
    match document {
        None if include.name.is_none() => Err(Problems::of_file(file, None, message)),
        document => Ok(document),
    }
}

fn only_document(file: &str, documents: Vec<Node>) -> Result<Option<Node>, Problems> {
    let mut documents = documents.into_iter();
    let (position, message) = match (documents.next(), documents.next()) {
        (Some(first), _) if first.get("kind").is_some() => (
            first.position,
            "this is a Kubernetes manifest, not a configuration; the admin can `include` policies, \
             and `import` converts them and webhook configurations",
        ),
        (_, Some(second)) => (
            second.position,
            "a second document starts here; a configuration is one document",
        ),
        (only, None) => return Ok(only),
    };
    Err(Problems::of_file(file, Some(position), message))
}
