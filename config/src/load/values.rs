//! Loads the configuration that the chart makes of Helm values.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::merge::{Content, Documents};
use super::{Loaded, included_document, main_document, releases, unless_emptied};
use crate::yaml::{self, Node};
use crate::{
    Config, Fault, Include, IncludedFile, Overrides, Position, Problem, Problems, Rejected,
    did_you_mean,
};

/// The namespace that the manual installs the chart in.
const USUAL_NAMESPACE: &str = "admission-gateway";

/// The values of a release.
pub struct Values {
    /// The files that they were merged from.
    layers: Vec<String>,
    document: Node,
    /// The release's namespace.
    pub namespace: String,
    /// By directory, the files that the values don't hold, or why they could not be had.
    pub supplied: BTreeMap<PathBuf, Result<Vec<IncludedFile>, String>>,
}

impl Values {
    /// Merges files, each with its name, as Helm does. One may be a HelmRelease or an Application.
    pub fn merge(files: &[(String, Vec<u8>)]) -> Result<Self, Problems> {
        let (mut document, mut namespace) = (None::<Node>, None::<(bool, String)>);
        for (number, (file, bytes)) in files.iter().enumerate() {
            let Some(mut found) = releases::layer(file, bytes, number)? else {
                continue;
            };
            let layer = number + 1;
            found
                .values
                .relocate(&|position| Position { layer, ..position });
            found.values.respell();
            // Of equals, the later one wins.
            namespace = namespace
                .into_iter()
                .chain(found.namespace)
                .max_by_key(|(is_outright, _)| *is_outright);
            document = Some(document.iter().fold(found.values, Node::over));
        }
        let layers = Vec::from_iter(files.iter().map(|(file, _)| file.clone()));
        let empty = || {
            Problems::of_file(
                &layers.join(", "),
                None,
                "the file is empty; it needs `config`",
            )
        };
        Ok(Self {
            document: document.ok_or_else(empty)?,
            layers,
            namespace: namespace.map_or(USUAL_NAMESPACE.into(), |(_, name)| name),
            supplied: BTreeMap::new(),
        })
    }

    /// The directories that the chart fills from ConfigMaps, each with the name of its own.
    pub fn config_maps(&self) -> impl Iterator<Item = (&Path, &str)> {
        let directories = self.document.members_of("directories");
        directories.filter_map(|(path, holder)| {
            Some((Path::new(path), holder.get("configMap")?.as_text()?))
        })
    }

    fn problem(&self, position: Position, message: &str) -> Problem {
        let mut problem = Problem {
            file: String::new(),
            position: Some(position),
            place: String::new(),
            message: message.into(),
        };
        problem.name_layer(&self.layers);
        problem
    }

    /// What the chart's schema refuses.
    fn refusals(&self) -> Vec<Problem> {
        let values = &self.document;
        // A section lands outside `config` when the output of `scan --exceptions` is appended as it is.
        let schema = Config::schema();
        let astray = values
            .keys()
            .filter(|key| schema["properties"].get(key).is_some());
        let astray = astray.map(|key| {
            self.problem(
                values.locate(key),
                &format!("`{key}` belongs under `config`; indent it"),
            )
        });
        let directories = values
            .members_of("directories")
            .flat_map(|(_, holder)| holder.members_of("files"));
        let parts = values
            .get("config")
            .into_iter()
            .chain(directories.map(|(_, file)| file));
        let mut labels = Vec::new();
        for part in parts {
            let matchers = list(part, "routes")
                .iter()
                .filter_map(|route| route.get("match"));
            let selectors = matchers
                .chain(list(part, "include"))
                .flat_map(|one| ["namespaceSelector", "objectSelector"].map(|key| one.get(key)));
            for selector in selectors.flatten() {
                labels.extend(selector.members_of("matchLabels").map(|(_, value)| value));
                labels.extend(
                    list(selector, "matchExpressions")
                        .iter()
                        .flat_map(|one| list(one, "values")),
                );
            }
        }
        labels.retain(|label| !label.to_json().is_string());
        let unquoted = labels.iter().map(|label| {
            self.problem(
                label.position,
                "Helm does not read this label value as text; quote it",
            )
        });
        let misspelt = values.keys().filter_map(|key| {
            let meant = did_you_mean(key, ["config", "directories", "files"])
                .filter(|meant| *meant != key)?;
            Some(self.problem(
                values.locate(key),
                &format!("the chart has no value `{key}`; did you mean `{meant}`?"),
            ))
        });
        let needed = values
            .members_of("config")
            .filter(|(key, _)| ["server", "admin", "registration"].contains(key));
        let removed = needed.filter(|(_, section)| section.is_null());
        let removed = removed.map(|(key, section)| {
            self.problem(
                section.position,
                &format!("the chart needs `{key}`; leave it out to keep its defaults"),
            )
        });
        astray
            .chain(misspelt)
            .chain(removed)
            .chain(unquoted)
            .collect()
    }

    /// The error says how to supply files that lie in a ConfigMap or a volume.
    fn included(&self, include: &Include) -> Result<Documents, String> {
        let (file, pattern) = (&self.layers[0], Path::new(&include.files));
        let folder = pattern.parent().unwrap_or(pattern);
        let is_reached = |directory: &Path| {
            let files = folder.to_string_lossy().into();
            include.matches(&directory.join("any.yaml"))
                || Include {
                    files,
                    ..Include::default()
                }
                .matches(directory)
        };
        let mut mounted = self
            .config_maps()
            .filter(|(directory, _)| is_reached(directory));
        let lacking =
            mounted.find(|(directory, _)| !matches!(self.supplied.get(*directory), Some(Ok(_))));
        if let Some((directory, name)) = lacking {
            let why = self
                .supplied
                .get(directory)
                .and_then(|one| one.as_ref().err());
            let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
            return Err(format!(
                "these files are not at hand, but in the ConfigMap {name}{why}; supply them with --directory {}=PATH",
                directory.display()
            ));
        }
        if pattern.is_absolute() && !self.supplied.keys().any(|directory| is_reached(directory)) {
            return Err(format!(
                "these files are not at hand, but in a volume; supply them with --directory {}=PATH",
                folder.display()
            ));
        }
        let text = |file: &IncludedFile| {
            unless_emptied(include, &file.file, included_document(include, file)?)
        };
        let mut found = BTreeMap::new();
        for (directory, holder) in self
            .document
            .members_of("directories")
            .chain([("", &self.document)])
        {
            for (name, content) in holder.members_of("files") {
                let path = Path::new(directory).join(name);
                if !include.matches(&path) {
                    continue;
                }
                let name = path.display().to_string();
                let document = match content.as_text() {
                    // Lines in a string count from its own start.
                    Some(written) => text(&IncludedFile {
                        file: name,
                        text: written.into(),
                    }),
                    None => written_out(file, include, content)
                        .and_then(|one| unless_emptied(include, &name, one)),
                };
                found.insert(path, document);
            }
        }
        for (directory, files) in &self.supplied {
            for one in files.iter().flatten() {
                let path = directory.join(Path::new(&one.file).file_name().unwrap_or_default());
                found.extend(include.matches(&path).then(|| (path, text(one))));
            }
        }
        Ok(found.into_values().collect())
    }
}

fn list<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get(key).map_or(&[], Node::items)
}

/// A file that the values hold as YAML, and not as text.
fn written_out(
    file: &str,
    include: &Include,
    content: &Node,
) -> Result<Option<(String, Content)>, Problems> {
    let content = match include.name.is_none() && content.get("kind").is_some() {
        true => Content::manifests(yaml::objects_in(file, [content.clone()])?, Vec::new()),
        false => (!content.is_null()).then(|| Content::Part(content.clone())),
    };
    Ok(content.map(|content| (file.to_owned(), content)))
}

impl Loaded {
    /// Reads the configuration that the chart makes of the values. Positions are those in their files.
    /// Files that are not at hand are listed in the source's `unread`.
    pub fn parse_values(
        values: &Values,
        is_left_out: impl Fn(&Include) -> bool,
        further_faults: impl FnOnce(&Config) -> Vec<Fault>,
    ) -> Result<Self, Rejected> {
        let Some(config) = values.document.get("config") else {
            let message = "there is no `config`, where Helm values hold the configuration; give a configuration file with --config";
            return Err(Problems::from(values.problem(values.document.position, message)).into());
        };
        let refusals = values.refusals();
        if !refusals.is_empty() {
            return Err(Problems(refusals).into());
        }
        let chart_defaults = json!({
            "server": {"listen": ":8443"},
            "admin": {"listen": ":9090"},
            "registration": {"manage": true, "service": format!("{}/admission-gateway", values.namespace)},
            "backends": [],
            "routes": [],
        });
        let file = &values.layers[0];
        let document = config
            .clone()
            .over_chart(&main_document(file, chart_defaults.to_string().as_bytes())?);
        let documents = |include: &Include| match is_left_out(include) {
            true => Err(String::new()),
            false => values.included(include),
        };
        let decoded = Self::decode(
            Path::new(file),
            document,
            &Overrides::default(),
            documents,
            further_faults,
        );
        let mut loaded = decoded.map_err(|mut rejected| {
            (rejected.0.iter_mut()).for_each(|(_, problem)| problem.name_layer(&values.layers));
            rejected
        })?;
        loaded.source.layers.clone_from(&values.layers);
        Ok(loaded)
    }
}
