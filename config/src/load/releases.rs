//! Finds the Helm values in a Flux HelmRelease or an Argo CD Application.

use crate::yaml::{self, Node};
use crate::{Position, Problems};

/// The values in one file.
pub(super) struct Layer {
    pub(super) values: Node,
    /// Where it installs the release, and whether it says so outright. A patch may name only its own namespace.
    pub(super) namespace: Option<(bool, String)>,
}

/// So many `earlier` files of values were given first, which stand for those that it takes from elsewhere.
pub(super) fn layer(file: &str, bytes: &[u8], earlier: usize) -> Result<Option<Layer>, Problems> {
    let documents = yaml::documents(file, bytes)?;
    if !documents.iter().any(|one| one.get("kind").is_some()) {
        let (values, namespace) = (super::only_document(file, documents)?, None);
        return Ok(values.map(|values| Layer { values, namespace }));
    }
    let objects = yaml::objects_in(file, documents)?;
    let mut releases = Vec::from_iter(objects.iter().flat_map(releases));
    let is_alone = releases.len() == 1;
    releases.retain(|release| {
        let is_ours = release
            .chart
            .iter()
            .any(|name| name.contains("admission-gateway"));
        // A fork may have any name.
        is_ours || (is_alone && (release.chart.is_empty() || earlier == 0))
    });
    let refuse = |at: Option<Position>, why: &str| Err(Problems::of_file(file, at, why));
    let Ok([release]) = <[_; 1]>::try_from(releases) else {
        return refuse(
            None,
            "expected Helm values, or one HelmRelease or Application of the chart admission-gateway",
        );
    };
    if let Some(elsewhere) = release.elsewhere.get(earlier) {
        return refuse(
            Some(elsewhere.position),
            "the release takes more values from here; give those first, with another --values",
        );
    }
    let sets_policy = |one: &&Node| {
        let name = text(one, &["targetPath"])
            .or(text(one, &["name"]))
            .unwrap_or_default();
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
    let own = release.own_namespace.map(|name| (false, name.into()));
    let namespace = release.namespace.map(|name| (true, name.into())).or(own);
    Ok(Some(Layer { values, namespace }))
}

struct Release<'a> {
    /// Whatever names its chart.
    chart: Vec<&'a str>,
    namespace: Option<&'a str>,
    own_namespace: Option<&'a str>,
    /// A map, or its text.
    values: Option<&'a Node>,
    /// The other places that hold values.
    elsewhere: Vec<&'a Node>,
    parameters: Vec<&'a Node>,
}

fn releases(object: &Node) -> Vec<Release<'_>> {
    let list = |node, path: &[&str]| at(node, path).into_iter().flat_map(Node::items);
    match text(object, &["kind"]) {
        Some("HelmRelease") => {
            let (parameters, mut elsewhere): (Vec<_>, Vec<_>) =
                list(object, &["spec", "valuesFrom"])
                    .partition(|one| one.get("targetPath").is_some());
            let in_chart = list(object, &["spec", "chart", "spec", "valuesFiles"]);
            elsewhere.splice(
                ..0,
                in_chart.filter(|file| file.as_text() != Some("values.yaml")),
            );
            let names = [
                &["spec", "chart", "spec", "chart"][..],
                &["spec", "chartRef", "name"],
            ];
            vec![Release {
                chart: names.iter().filter_map(|path| text(object, path)).collect(),
                namespace: text(object, &["spec", "targetNamespace"]),
                own_namespace: text(object, &["metadata", "namespace"]),
                values: at(object, &["spec", "values"]),
                elsewhere,
                parameters,
            }]
        }
        Some("Application") => {
            let sources = list(object, &["spec", "sources"]).chain(at(object, &["spec", "source"]));
            let release = |source| Release {
                chart: ["chart", "path", "repoURL"]
                    .iter()
                    .filter_map(|key| text(source, &[key]))
                    .collect(),
                namespace: text(source, &["helm", "namespace"])
                    .or(text(object, &["spec", "destination", "namespace"])),
                own_namespace: None,
                values: at(source, &["helm", "valuesObject"]).or(at(source, &["helm", "values"])),
                elsewhere: list(source, &["helm", "valueFiles"]).collect(),
                parameters: list(source, &["helm", "parameters"])
                    .chain(list(source, &["helm", "fileParameters"]))
                    .collect(),
            };
            sources
                .filter(|source| source.get("helm").is_some())
                .map(release)
                .collect()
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
