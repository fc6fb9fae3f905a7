//! Loads the configuration that the chart makes of Helm values.

use std::path::Path;

use serde_json::json;

use super::merge::{Content, Documents};
use super::{Loaded, included_document, main_document, unless_emptied};
use crate::yaml::{self, Node};
use crate::{Config, Fault, Include, IncludedFile, Overrides, Problems, Rejected};

impl Loaded {
    /// Reads the configuration that the chart makes of a file of Helm values, in a release in
    /// `namespace`. Positions are those in that file.
    pub fn parse_values(
        path: &Path,
        content: &[u8],
        namespace: &str,
        is_left_out: impl Fn(&Include) -> bool,
        further_faults: impl FnOnce(&Config) -> Vec<Fault>,
    ) -> Result<Self, Rejected> {
        let file = path.display().to_string();
        let values = main_document(&file, content)?;
        let Some(config) = values.get("config") else {
            let message = "there is no `config`, where Helm values hold the configuration";
            return Err(Problems::of_file(&file, Some(values.position), message).into());
        };
        // A section lands outside `config` when the output of `scan --exceptions` is appended as it is.
        let schema = Config::schema();
        let mut keys = values.keys();
        if let Some(key) = keys.find(|key| schema["properties"].get(key).is_some()) {
            let message = format!("`{key}` belongs under `config`; indent it");
            return Err(Problems::of_file(&file, Some(values.locate(key)), message).into());
        }
        let chart_defaults = json!({
            "server": {"listen": ":8443"},
            "admin": {"listen": ":9090"},
            "registration": {"manage": true, "service": format!("{namespace}/admission-gateway")},
            "backends": [],
            "routes": [],
        });
        let chart_defaults = main_document(&file, chart_defaults.to_string().as_bytes())?;
        let document = config.clone().over(&chart_defaults);
        let documents =
            |include: &Include| included(&file, &values, include).filter(|_| !is_left_out(include));
        let overrides = Overrides::default();
        Self::decode(path, document, &overrides, documents, further_faults)
    }
}

/// `None` if the files lie in a ConfigMap or a volume.
fn included(file: &str, values: &Node, include: &Include) -> Option<Documents> {
    let directories = || values.members_of("directories");
    let pattern = Path::new(&include.files);
    let mut mounted = directories().filter(|(_, holder)| holder.get("configMap").is_some());
    let holds_them = |(directory, _): (&str, _)| {
        let name = pattern.file_name();
        name.is_some_and(|name| include.matches(&Path::new(directory).join(name)))
    };
    if pattern.is_absolute() || mounted.any(holds_them) {
        return None;
    }
    let mut found = Vec::new();
    for (directory, holder) in directories().chain([("", values)]) {
        let files = holder.members_of("files");
        let files = files.map(|(name, content)| (Path::new(directory).join(name), content));
        found.extend(files.filter(|(path, _)| include.matches(path)));
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    let documents = found.into_iter().map(|(path, content)| {
        let name = path.display().to_string();
        let document = match content.as_text() {
            // Lines in a string count from its own start.
            Some(text) => {
                let (file, text) = (name.clone(), text.to_owned());
                included_document(include, &IncludedFile { file, text })?
            }
            None if include.name.is_none() && content.get("kind").is_some() => {
                let objects = yaml::objects_in(file, [content.clone()])?;
                Content::manifests(objects, Vec::new()).map(|content| (file.to_owned(), content))
            }
            None => (!content.is_null()).then(|| (file.to_owned(), Content::Part(content.clone()))),
        };
        unless_emptied(include, &name, document)
    });
    Some(documents.collect())
}
