//! Namespaces, as far as they are known without a cluster.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Labels, Review};
use admission_gateway_config::{Config, NamespaceNeed};
use serde_json::{Value, json};

use crate::engine::json::text;
use crate::engine::namespaces::Namespace;
use crate::engine::routing::rule::coverage::NAME_LABEL;

pub(crate) struct KnownNamespaces {
    from_manifests: HashMap<String, Arc<Namespace>>,
    /// Labels that every namespace has. They override those of its manifest.
    common: Option<Labels>,
    needs_only_names: bool,
}

impl KnownNamespaces {
    pub(crate) fn new(config: &Config, objects: &[Value], common: Option<Labels>) -> Self {
        let need = config.namespace_object_need();
        let from_manifests = (objects.iter()).map(|manifest| {
            let name = text(&manifest["metadata"]["name"]);
            let mut stored =
                json!({"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}});
            json_patch::merge(&mut stored, manifest);
            json_patch::merge(
                &mut stored,
                &json!({"metadata": {"labels": added(name, &common)}}),
            );
            (name.into(), Arc::new(Namespace::of(stored, need)))
        });
        let selectors = config.matchers().map(|one| &one.namespace_selector);
        let mut keys = selectors.flat_map(|selector| {
            let required = selector.match_expressions.iter().map(|r| &r.key);
            selector.match_labels.keys().chain(required)
        });
        Self {
            from_manifests: from_manifests.collect(),
            common,
            needs_only_names: need == NamespaceNeed::Nothing && keys.all(|key| key == NAME_LABEL),
        }
    }

    /// `None` if its labels are unknown, which is not the same as having none.
    pub(crate) fn of(&self, review: &Review) -> Option<Arc<Namespace>> {
        if let Some(known) = self.from_manifests.get(&review.namespace) {
            return Some(known.clone());
        }
        let stored = review.old_metadata().ok().flatten();
        let stored = stored.filter(|_| review.is_namespace());
        if stored.is_none() && self.common.is_none() && !self.needs_only_names {
            return None;
        }
        let mut labels = stored
            .map(|metadata| (*metadata.labels).clone())
            .unwrap_or_default();
        labels.extend(added(&review.namespace, &self.common));
        Some(Arc::new(Namespace {
            labels,
            whole: None,
        }))
    }
}

/// The labels that a namespace has whatever its manifest says.
fn added(name: &str, common: &Option<Labels>) -> Labels {
    let mut labels = common.clone().unwrap_or_default();
    labels.insert(NAME_LABEL.into(), name.into());
    labels
}
