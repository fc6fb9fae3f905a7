//! Finds the webhook configurations among other manifests, which may be policies.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use admission_gateway_config::manifests::Manifest;
use admission_gateway_config::yaml::{self, Node};
use admission_gateway_config::{Problem, Problems, is_dns_name};
use serde_json::Value;

use super::Notes;
use crate::cluster::webhook::Webhook;
use crate::engine::json::text;

/// The objects of some files.
#[derive(Default)]
pub(crate) struct Manifests {
    configurations: Vec<Configuration>,
    pub(crate) others: Vec<Arc<Manifest>>,
    /// A note for each key that appears twice.
    repeated_keys: Vec<Problem>,
}

pub(crate) struct Configuration {
    file: String,
    node: Node,
    pub(crate) metadata: Value,
    pub(crate) mutating: bool,
    /// The old API has other defaults.
    pub(super) v1beta1: bool,
}

/// Where a webhook was written.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(super) configuration: &'a Configuration,
    index: usize,
    node: &'a Node,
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
            metadata: node.get("metadata").map(Node::to_json).unwrap_or_default(),
            node,
            mutating,
            v1beta1,
        });
        Ok(())
    }

    /// Mutating ones first, and each kind by name, which is the order that the API server calls in.
    pub(crate) fn in_order(&self, notes: &mut Notes) -> Vec<&Configuration> {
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
    pub(crate) fn name(&self) -> &str {
        text(&self.metadata["name"])
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self.mutating {
            true => "MutatingWebhookConfiguration",
            false => "ValidatingWebhookConfiguration",
        }
    }

    /// How `caBundleFrom` names it. A template may have a name that no object can.
    pub(super) fn source(&self) -> Option<String> {
        is_dns_name(self.name()).then(|| self.to_string().to_lowercase())
    }

    pub(crate) fn webhooks(&self, notes: &mut Notes) -> Vec<Origin<'_>> {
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
        write!(f, "{}/{}", self.kind(), self.name())
    }
}

impl Origin<'_> {
    /// Fails with what the API server would refuse.
    pub(crate) fn decode(&self, notes: &mut Notes) -> Result<Webhook, Vec<Problem>> {
        // The API server drops an unknown key too, so released manifests have some.
        let is_harmless = |problem: &Problem| problem.message.starts_with("unknown key");
        match self.node.decode::<Webhook>("") {
            (Some(mut written), problems) if problems.iter().all(is_harmless) => {
                for problem in problems {
                    notes.about(&written.name, format!("ignoring the {}", problem.message));
                }
                if self.configuration.v1beta1 {
                    written.default_as_v1beta1();
                }
                Ok(written)
            }
            (_, problems) => {
                let placed = |problem: Problem| Problem {
                    position: problem.position,
                    ..self.problem(&problem.place, &problem.message)
                };
                Err(problems.into_iter().map(placed).collect())
            }
        }
    }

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
