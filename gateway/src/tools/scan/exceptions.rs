//! Writes the exceptions that would cover a scan's findings.

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_config::{Config, Until};
use serde_json::Value;

use super::findings::Findings;
use crate::text::{clip, is_terminal_control};

/// Leaves room for a number, within the 253 characters of a name.
const LONGEST_STEM: usize = 240;

/// An entry in one of an exception's lists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    Workload(String),
    Object(String),
    /// A Pod that some operator will replace under another name.
    PassingPod(String),
}

pub(crate) struct Section {
    pub(crate) yaml: String,
    pub(crate) notes: BTreeSet<String>,
}

/// One exception for each backend and namespace, for the findings that none covers yet.
pub(crate) fn covering(
    findings: &Findings,
    config: &Config,
    until: Until,
    reason: &str,
) -> Section {
    let mut notes = BTreeSet::new();
    let mut wanted: BTreeMap<_, BTreeMap<_, BTreeSet<_>>> = BTreeMap::new();
    for ((target, backend), finding) in &findings.all {
        for cover in &finding.covers {
            let (list, name) = match cover {
                Cover::Workload(name) => ("workloads", name),
                Cover::Object(name) | Cover::PassingPod(name) => ("objects", name),
            };
            if name.contains('*') {
                notes.insert(format!("no exception can name {target}, for its `*`"));
                continue;
            }
            if matches!(cover, Cover::PassingPod(_)) {
                notes.insert(format!(
                    "in {}, some Pods are not made by Kubernetes' own controllers, so they are listed \
                     by name; cover their successors with `users` or `objectSelector`",
                    target.namespace
                ));
            }
            let lists = wanted.entry((&*target.namespace, backend)).or_default();
            lists.entry(list).or_default().insert(name);
        }
    }
    if !wanted.is_empty() && !config.exceptions.is_empty() {
        notes.insert("add these to the `exceptions` that the configuration has already".into());
    }

    let mut taken: BTreeSet<_> = config.exceptions.iter().map(|e| e.name.clone()).collect();
    let empty = if wanted.is_empty() { " []" } else { "" };
    let mut yaml = format!("exceptions:{empty}\n");
    for ((namespace, backend), lists) in wanted {
        let (place, scope) = match namespace {
            "" => ("cluster", "clusterScoped: true".into()),
            _ => (namespace, format!("namespaces: [{}]", quoted(namespace))),
        };
        let name = quoted(&free_name(&format!("{backend}-{place}"), &mut taken));
        let backend = quoted(backend);
        yaml += &format!("  - name: {name}\n    backends: [{backend}]\n    {scope}\n");
        for (list, names) in lists {
            yaml += &format!("    {list}:\n");
            for name in names {
                yaml += &format!("      - {}\n", quoted(name));
            }
        }
        yaml += &format!("    until: \"{until}\"\n    reason: {}\n", quoted(reason));
    }
    Section { yaml, notes }
}

fn free_name(wish: &str, taken: &mut BTreeSet<String>) -> String {
    let stem = clip(wish, LONGEST_STEM).trim_end_matches(['.', '_', '-']);
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let mut names = [stem.to_owned()].into_iter().chain(numbered);
    let free = names.find(|name| taken.insert(name.clone()));
    free.unwrap_or_default()
}

/// Always in quotes, since Helm and kubectl read a namespace such as `no` or `007` as something else.
fn quoted(text: &str) -> String {
    let json = Value::from(text).to_string();
    let escape = |c: char| match is_terminal_control(c) || matches!(c, '\u{2028}' | '\u{2029}') {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.into(),
    };
    json.chars().map(escape).collect()
}
