//! Finds the webhook configurations among other manifests, which may be policies.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use admission_gateway_config::manifests::Manifest;
use admission_gateway_config::yaml::{self, Node};
use admission_gateway_config::{Problem, Problems};

use super::Notes;

/// The objects of some files.
#[derive(Default)]
pub(crate) struct Manifests {
    configurations: Vec<Configuration>,
    pub(super) others: Vec<Arc<Manifest>>,
    /// A note for each key that appears twice.
    repeated_keys: Vec<Problem>,
}

pub(super) struct Configuration {
    file: String,
    pub(super) node: Node,
    pub(super) mutating: bool,
    /// The old API has other defaults.
    pub(super) v1beta1: bool,
}

/// Where a webhook was written.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) configuration: &'a Configuration,
    index: usize,
    pub(super) node: &'a Node,
}

impl Manifests {
    pub(crate) fn add(&mut self, file: &str, content: &[u8]) -> Result<(), Problems> {
        let (documents, repeated_keys) = yaml::manifests(file, content)?;
        self.repeated_keys.extend(repeated_keys);
        let mut documents = documents.into_iter();
        documents.try_for_each(|document| self.gather(file, document))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.configurations.is_empty() && !self.others.iter().any(|one| one.is_about_policy())
    }

    fn gather(&mut self, file: &str, node: Node) -> Result<(), Problems> {
        let label = |key| node.get(key)?.as_text();
        let refuse = |why| Err(Problems::of_file(file, Some(node.position), why));
        let mutating = match label("kind").unwrap_or_default() {
            "MutatingWebhookConfiguration" => true,
            "ValidatingWebhookConfiguration" => false,
            "" if node.get("webhooks").is_some() => {
                return refuse("this has `webhooks` but no `kind`, which says whether they mutate");
            }
            _ => {
                self.others.push(Manifest::new(file, node, None));
                return Ok(());
            }
        };
        let v1beta1 = match label("apiVersion") {
            Some("admissionregistration.k8s.io/v1") => false,
            Some("admissionregistration.k8s.io/v1beta1") => true,
            _ => return refuse("`apiVersion` must be admissionregistration.k8s.io/v1 or v1beta1"),
        };
        let webhooks = node.get("webhooks");
        if webhooks.is_some_and(|list| list.as_text().is_some() || list.get("name").is_some()) {
            return refuse("`webhooks` must be a list");
        }
        self.configurations.push(Configuration {
            file: file.to_owned(),
            node,
            mutating,
            v1beta1,
        });
        Ok(())
    }

    /// Mutating ones first, and each kind by name, which is the order that the API server calls in.
    pub(super) fn in_order(&self, notes: &mut Notes) -> Vec<&Configuration> {
        self.repeated_keys.iter().for_each(|note| notes.add(note));
        let mut sorted = BTreeMap::new();
        for (index, configuration) in self.configurations.iter().enumerate() {
            let name = configuration.name();
            let key = (
                !configuration.mutating,
                name,
                name.is_empty().then_some(index),
            );
            if sorted.insert(key, configuration).is_some() {
                notes.add(format_args!(
                    "{configuration} appears more than once; as with `kubectl apply`, the last counts"
                ));
            }
        }
        sorted.into_values().collect()
    }
}

impl Configuration {
    pub(super) fn name(&self) -> &str {
        self.metadata(&["name"]).unwrap_or_default()
    }

    /// The text under these keys of `metadata`.
    pub(super) fn metadata(&self, keys: &[&str]) -> Option<&str> {
        let mut keys = keys.iter();
        let found = keys.try_fold(self.node.get("metadata")?, |node, key| node.get(key));
        found?.as_text()
    }

    pub(super) fn webhooks(&self, notes: &mut Notes) -> Vec<Origin<'_>> {
        let nodes = self.node.get("webhooks").map_or(&[][..], Node::items);
        if nodes.is_empty() {
            notes.add(format_args!("{self} has no webhooks; {FILLED_IN_LATER}"));
        }
        let origin = |(index, node)| Origin {
            configuration: self,
            index,
            node,
        };
        nodes.iter().enumerate().map(origin).collect()
    }
}

pub(super) const FILLED_IN_LATER: &str =
    "if its operator fills them in once it runs, import it from the cluster instead";

impl Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = match self.mutating {
            true => "Mutating",
            false => "Validating",
        };
        write!(f, "{phase}WebhookConfiguration/{}", self.name())
    }
}

impl Origin<'_> {
    /// A problem at a place within the webhook.
    pub(super) fn problem(&self, place: &str, message: impl Display) -> Problem {
        let whole = format!("webhooks[{}].{place}", self.index);
        Problem {
            file: self.configuration.file.clone(),
            position: Some(self.node.locate(place)),
            place: whole.trim_end_matches('.').to_owned(),
            message: message.to_string(),
        }
    }
}
