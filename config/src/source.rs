//! Loading a configuration, and pointing back into its file.

use std::path::Path;

use crate::yaml::{self, Node};
use crate::{Config, Fault, Overrides, Problem, Problems, validate};

/// A valid configuration and where it came from.
#[derive(Debug)]
pub struct Loaded {
    /// The configuration, with relative paths resolved and overrides applied.
    pub config: Config,
    /// For the positions of what is found wrong later.
    pub source: Source,
}

/// A configuration file as it was written.
#[derive(Debug)]
pub struct Source {
    file: String,
    document: Node,
}

impl Source {
    /// Gives each fault its position, and sorts them by it.
    pub fn locate(&self, faults: impl IntoIterator<Item = Fault>) -> Problems {
        let located = faults.into_iter().map(|fault| Problem {
            file: self.file.clone(),
            position: Some(self.document.locate(&fault.place)),
            place: fault.place,
            message: fault.message,
        });
        let mut problems: Vec<_> = located.collect();
        problems.sort_by_key(|problem| problem.position);
        Problems(problems)
    }
}

impl Loaded {
    /// Reads the content of the file at `path`.
    ///
    /// `further_faults` adds checks that this crate can't make, so that one run reports them all.
    pub fn parse(
        path: &Path,
        content: &[u8],
        overrides: &Overrides,
        further_faults: impl FnOnce(&Config) -> Vec<Fault>,
    ) -> Result<Self, Problems> {
        let file = path.display().to_string();
        let document = only_document(&file, content)?;
        let (config, mut problems) = document.decode::<Config>(&file);
        let Some(mut config) = config else {
            return Err(Problems(problems));
        };
        config.resolve_paths(path.parent().unwrap_or(Path::new("")));
        overrides.apply(&mut config);

        let source = Source { file, document };
        // A list item that could not be decoded shifts the places of those after it.
        if problems.iter().all(|p| !is_whole_item(&p.place)) {
            let mut faults = validate::faults(&config);
            faults.extend(further_faults(&config));
            // Within an item that lost a value, any other fault may be just its echo.
            faults.retain(|fault| {
                problems
                    .iter()
                    .all(|p| item(&p.place) != item(&fault.place))
            });
            problems.extend(source.locate(faults).0);
        }
        if problems.is_empty() {
            return Ok(Self { config, source });
        }
        problems.sort_by_key(|problem| problem.position);
        Err(Problems(problems))
    }
}

/// The section, backend or route that a place lies in.
fn item(place: &str) -> &str {
    place.split('.').next().unwrap_or(place)
}

fn is_whole_item(place: &str) -> bool {
    place.ends_with(']') && item(place) == place
}

fn only_document(file: &str, content: &[u8]) -> Result<Node, Problems> {
    let mut documents = yaml::documents(file, content)?.into_iter();
    let (position, message) = match (documents.next(), documents.next()) {
        (Some(only), None) if only.get("kind").is_none() => return Ok(only),
        (None, _) => (None, "the file is empty; it needs `backends` and `routes`"),
        (Some(first), _) if first.get("kind").is_some() => (
            Some(first.position),
            "this is a Kubernetes manifest, not a configuration; `import` converts webhook configurations",
        ),
        (_, second) => (
            second.map(|second| second.position),
            "a second document starts here; a configuration is one document",
        ),
    };
    Err(Problems::of_file(file, position, message))
}
