//! The labels of namespaces, as far as they are known without a cluster.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Labels, Review};
use admission_gateway_config::Config;

use super::documents::Document;
use super::kinds::text;
use crate::engine::routing::rule::coverage::NAME_LABEL;

pub(crate) struct KnownNamespaces {
    from_manifests: HashMap<String, Labels>,
    /// Labels that every namespace has. They override those of its manifest.
    common: Option<Labels>,
    selectors_need_only_names: bool,
}

impl KnownNamespaces {
    pub(crate) fn new(config: &Config, documents: &[Document], common: Option<Labels>) -> Self {
        let objects = documents.iter().map(|document| &document.value);
        let from_manifests = objects
            .filter(|object| object["kind"] == "Namespace" && object["apiVersion"] == "v1")
            .map(|namespace| {
                let metadata = &namespace["metadata"];
                let labels = metadata["labels"].as_object().into_iter().flatten();
                let labels = labels.map(|(key, value)| (key.clone(), text(value).into()));
                (text(&metadata["name"]).into(), labels.collect())
            });
        let selectors = config.routes.iter().map(|r| &r.matcher.namespace_selector);
        let mut keys = selectors.flat_map(|selector| {
            let required = selector.match_expressions.iter().map(|r| &r.key);
            selector.match_labels.keys().chain(required)
        });
        Self {
            from_manifests: from_manifests.collect(),
            common,
            selectors_need_only_names: keys.all(|key| key == NAME_LABEL),
        }
    }

    /// `None` if they are unknown, which is not the same as having none.
    pub(crate) fn labels(&self, review: &Review) -> Option<Arc<Labels>> {
        let known = self.from_manifests.get(&review.namespace);
        let stored = review.old_metadata().ok().flatten();
        let stored = stored.filter(|_| review.is_namespace());
        let known = known.or(stored.map(|metadata| &*metadata.labels));
        if known.is_none() && self.common.is_none() && !self.selectors_need_only_names {
            return None;
        }
        let mut labels = known.cloned().unwrap_or_default();
        labels.extend(self.common.clone().unwrap_or_default());
        labels.insert(NAME_LABEL.into(), review.namespace.clone());
        Some(Arc::new(labels))
    }
}
