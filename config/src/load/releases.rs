//! Finds the Helm values in a Flux HelmRelease or an Argo CD Application.

use crate::yaml::{self, Node};
use crate::{Position, Problems};

/// The values in one file.
pub(super) struct Layer {
    pub(super) values: Node,
    /// Where it installs the release.
    pub(super) namespace: Option<String>,
}

/// `has_earlier` says that other values were given first, which stand for those that it takes from elsewhere.
pub(super) fn layer(
    file: &str,
    bytes: &[u8],
    has_earlier: bool,
) -> Result<Option<Layer>, Problems> {
    let documents = yaml::documents(file, bytes)?;
    if !documents.iter().any(|one| one.get("kind").is_some()) {
        let (values, namespace) = (super::only_document(file, documents)?, None);
        return Ok(values.map(|values| Layer { values, namespace }));
    }
    let objects = yaml::objects_in(file, documents)?;
    let mut releases = Vec::from_iter(objects.iter().flat_map(releases));
    if releases.len() > 1 {
        releases.retain(|release| {
            release
                .chart
                .is_some_and(|chart| chart.contains("admission-gateway"))
        });
    }
    let refuse = |at: Option<Position>, why: &str| Err(Problems::of_file(file, at, why));
    let Ok([release]) = <[_; 1]>::try_from(releases) else {
        return refuse(
            None,
            "expected Helm values, or one HelmRelease or Application of the chart admission-gateway",
        );
    };
    if let Some(elsewhere) = release
        .elsewhere
        .filter(|one| !one.items().is_empty() && !has_earlier)
    {
        return refuse(
            Some(elsewhere.position),
            "the release takes more values from here; give those first, with another --values",
        );
    }
    let sets_policy = |one: &&Node| {
        let name = text(one, &["name"]).unwrap_or_default();
        ["config", "directories", "files"]
            .iter()
            .any(|key| name.starts_with(key))
    };
    if let Some(parameter) = release.parameters.into_iter().find(sets_policy) {
        return refuse(
            Some(parameter.position),
            "a parameter can't be read here; move it into the values",
        );
    }
    let values = match release.values.map(|node| (node, node.as_text())) {
        Some((node, Some(text))) => {
            let mut inner = super::only_document(file, yaml::documents(file, text.as_bytes())?)?;
            let below = |at: Position| {
                Position::new(
                    at.line + node.position.line - 1,
                    at.column + node.position.column - 1,
                )
            };
            inner.iter_mut().for_each(|inner| inner.relocate(&below));
            inner
        }
        written => written.map(|(node, _)| node.clone()),
    };
    let values = values.map_or_else(|| super::main_document(file, b"{}"), Ok)?;
    let namespace = release.namespace.map(String::from);
    Ok(Some(Layer { values, namespace }))
}

struct Release<'a> {
    chart: Option<&'a str>,
    namespace: Option<&'a str>,
    /// A map, or its text.
    values: Option<&'a Node>,
    /// The list of other places that hold values.
    elsewhere: Option<&'a Node>,
    parameters: Vec<&'a Node>,
}

fn releases(object: &Node) -> Vec<Release<'_>> {
    match text(object, &["kind"]) {
        Some("HelmRelease") => vec![Release {
            chart: text(object, &["spec", "chart", "spec", "chart"])
                .or(text(object, &["spec", "chartRef", "name"])),
            namespace: text(object, &["spec", "targetNamespace"])
                .or(text(object, &["metadata", "namespace"])),
            values: at(object, &["spec", "values"]),
            elsewhere: at(object, &["spec", "valuesFrom"]),
            parameters: Vec::new(),
        }],
        Some("Application") => {
            let sources = at(object, &["spec", "sources"]).map(Node::items);
            let sources = sources.or(at(object, &["spec", "source"]).map(std::slice::from_ref));
            let charts = sources
                .into_iter()
                .flatten()
                .filter(|source| source.get("helm").is_some());
            let release = |source| Release {
                chart: text(source, &["chart"]).or(text(source, &["repoURL"])),
                namespace: text(object, &["spec", "destination", "namespace"]),
                values: at(source, &["helm", "valuesObject"]).or(at(source, &["helm", "values"])),
                elsewhere: at(source, &["helm", "valueFiles"]),
                parameters: Vec::from_iter(
                    ["parameters", "fileParameters"]
                        .iter()
                        .flat_map(|key| at(source, &["helm", key]))
                        .flat_map(Node::items),
                ),
            };
            charts.map(release).collect()
        }
        _ => Vec::new(),
    }
}

fn at<'a>(node: &'a Node, path: &[&str]) -> Option<&'a Node> {
    let found = path.iter().try_fold(node, |node, key| node.get(key));
    found.filter(|node| !node.is_null())
}

fn text<'a>(node: &'a Node, path: &[&str]) -> Option<&'a str> {
    at(node, path)?.as_text()
}
