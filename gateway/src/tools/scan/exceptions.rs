//! Writes the exceptions that would cover a scan's findings.

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_config::{Config, Until};
use serde_json::Value;

use super::findings::Findings;
use super::object::Target;
use crate::record::Text;
use crate::text::{clip, is_terminal_control};

/// Leaves room for a number, within the 253 characters of a name.
const LONGEST_STEM: usize = 240;
/// A template and its Pods may differ, but more wordings suggest that the next Pod will get yet another.
const USUAL_WORDINGS: usize = 2;
const MAX_WORDINGS: usize = 20;

/// An entry in one of an exception's lists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cover {
    /// `workloads` or `objects`.
    pub(super) list: &'static str,
    pub(super) name: String,
    /// What takes its successors too, if its name was generated.
    pub(super) pattern: Option<String>,
    /// Whether it is going to be replaced under another name, by an owner that does not excuse it.
    pub(super) is_passing: bool,
}

impl Cover {
    pub(super) fn new(list: &'static str, target: &Target, pattern: Option<String>) -> Self {
        let name = target.object_name().into();
        Self {
            list,
            name,
            pattern,
            is_passing: false,
        }
    }
}

/// The violations of each distinct denial. Those of a withheld one are empty.
#[derive(Default)]
pub(super) struct Violations(BTreeSet<Vec<Text>>);

impl Violations {
    pub(super) fn of(denial: &[Text]) -> Self {
        Self([denial.to_vec()].into())
    }

    pub(super) fn join(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
        while self.0.len() > MAX_WORDINGS {
            self.0.pop_last();
        }
    }

    /// Empty if some can't be written down.
    fn listed(&self) -> BTreeSet<Text> {
        let are_known = self.0.iter().all(|denial| !denial.is_empty());
        self.0
            .iter()
            .flatten()
            .filter(|_| are_known)
            .cloned()
            .collect()
    }
}

/// What all of the new exceptions say.
pub(crate) struct Terms<'a> {
    pub(crate) until: Until,
    pub(crate) reason: &'a str,
    pub(crate) owner: Option<&'a str>,
}

pub(crate) struct Section {
    pub(crate) yaml: String,
    pub(crate) notes: BTreeSet<String>,
}

/// Exceptions for the findings that none covers yet. Objects of a namespace share one if their violations are the same.
pub(crate) fn covering(findings: &Findings, config: &Config, terms: &Terms<'_>) -> Section {
    let (mut notes, mut by_entry) = (BTreeSet::new(), BTreeMap::<_, Violations>::new());
    for ((target, backend), finding) in &findings.all {
        for (cover, violations) in &finding.covers {
            let is_listed = !violations.listed().is_empty();
            let pattern = cover.pattern.as_ref().filter(|_| is_listed);
            let note = match cover.list {
                _ if cover.name.contains('*') => {
                    notes.insert(format!("no exception can name {target}, for its `*`"));
                    continue;
                }
                _ if !is_listed => {
                    "has a withheld denial, so its exception covers later violations too"
                }
                "objects" if cover.is_passing && pattern.is_none() => {
                    "has Pods that Kubernetes' own controllers don't make; cover their successors with `users` or `objectSelector`"
                }
                "workloads" if cover.is_passing => {
                    "has Pods of an earlier revision or an operator, so their ReplicaSet or Job is named, and the next one will need an exception too"
                }
                _ if violations.0.len() > USUAL_WORDINGS => {
                    "was denied in several wordings; if each Pod gets its own, use `message` for `violations`"
                }
                _ => "",
            };
            notes.extend((!note.is_empty()).then(|| format!("{target} {note}")));
            let entry = (
                &*target.namespace,
                backend,
                cover.list,
                pattern.unwrap_or(&cover.name),
            );
            by_entry.entry(entry).or_default().join(violations);
        }
    }
    let mut wanted = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for ((namespace, backend, list, name), violations) in by_entry {
        let lists = wanted
            .entry((namespace, backend, violations.listed()))
            .or_default();
        lists.entry(list).or_default().push(quoted(name));
    }
    if !wanted.is_empty() && !config.exceptions.is_empty() {
        notes.insert("add these to the `exceptions` that the configuration has already".into());
    }

    let mut taken: BTreeSet<_> = config.exceptions.iter().map(|e| e.name.clone()).collect();
    let empty = if wanted.is_empty() { " []" } else { "" };
    let mut yaml = format!("exceptions:{empty}\n");
    let owner = terms
        .owner
        .map(|owner| format!(", owner: {}", quoted(owner)));
    let (until, reason, owner) = (terms.until, quoted(terms.reason), owner.unwrap_or_default());
    for ((namespace, backend, violations), lists) in wanted {
        let (place, scope) = match namespace {
            "" => ("cluster", "clusterScoped: true".into()),
            _ => (namespace, format!("namespaces: [{}]", quoted(namespace))),
        };
        let name = quoted(&free_name(&format!("{backend}-{place}"), &mut taken));
        let backend = quoted(backend);
        yaml += &format!(
            "  - {{name: {name}, backends: [{backend}], {scope}, until: \"{until}\", reason: {reason}{owner}"
        );
        for (list, names) in lists {
            yaml += &format!(",\n     {list}: [{}]", names.join(", "));
        }
        if !violations.is_empty() {
            let texts = Vec::from_iter(violations.iter().map(|text| quoted(text)));
            yaml += &format!(
                ",\n     violations: [{}]",
                texts.join(",\n                  ")
            );
        }
        yaml += "}\n";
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
