//! Narrows thousands of routes to the few that a request could match.

use std::collections::HashMap;

use admission_gateway_backends::Labels;
use admission_gateway_config::{LabelSelector, Match, Operator, Route, split_resource};

use super::Subject;

#[derive(Default)]
pub(super) struct Index {
    by_resource: HashMap<String, Bucket>,
    on_any_resource: Bucket,
    /// The routes of teams that list their namespaces. A team has few.
    by_namespace: HashMap<String, Vec<usize>>,
}

/// The routes on one resource, each filed under one label that it requires, if it requires any.
#[derive(Default)]
struct Bucket {
    unlabelled: Vec<usize>,
    by_object_label: ByLabel,
    by_namespace_label: ByLabel,
}

/// Routes by a label's key, then by its value.
#[derive(Default)]
struct ByLabel(HashMap<String, HashMap<String, Vec<usize>>>);

impl Index {
    pub(super) fn add(&mut self, route: usize, Route { matcher, team, .. }: &Route) {
        if let Some(team) = team.as_ref().filter(|team| !team.namespaces.is_empty()) {
            for name in &team.namespaces {
                self.by_namespace
                    .entry(name.clone())
                    .or_default()
                    .push(route);
            }
            return;
        }
        let written = matcher.rules.iter().flat_map(|rule| &rule.resources);
        let mut resources: Vec<_> = written.map(|text| split_resource(text).0).collect();
        if resources.contains(&"*") {
            return self.on_any_resource.add(route, matcher);
        }
        resources.sort_unstable();
        resources.dedup();
        for resource in resources {
            self.by_resource
                .entry(resource.to_owned())
                .or_default()
                .add(route, matcher);
        }
    }

    /// In configuration order. Labels that are not at hand rule nothing out: waiting for them here
    /// would hold up a request that no route with a namespace selector takes.
    pub(super) fn candidates(&self, subject: &Subject<'_>) -> Vec<usize> {
        let review = &subject.review;
        let named = self.by_resource.get(&review.resource.resource);
        let mut routes = self
            .by_namespace
            .get(&review.namespace)
            .cloned()
            .unwrap_or_default();
        for bucket in [named, Some(&self.on_any_resource)].into_iter().flatten() {
            routes.extend(&bucket.unlabelled);
            if !bucket.by_object_label.0.is_empty() {
                for metadata in [review.metadata(), review.old_metadata()] {
                    if let Some(metadata) = metadata.transpose() {
                        let labels = metadata.ok().map(|metadata| &*metadata.labels);
                        bucket.by_object_label.collect(labels, &mut routes);
                    }
                }
            }
            if !bucket.by_namespace_label.0.is_empty() {
                let namespace = subject.cached_namespace();
                let labels = namespace.as_ref().map(|one| &one.labels);
                bucket.by_namespace_label.collect(labels, &mut routes);
            }
        }
        routes.sort_unstable();
        routes.dedup();
        routes
    }
}

impl Bucket {
    fn add(&mut self, route: usize, matcher: &Match) {
        let object = self.by_object_label.rarest(&matcher.object_selector);
        let namespace = self.by_namespace_label.rarest(&matcher.namespace_selector);
        let choices = [
            namespace.map(|term| (term, &mut self.by_namespace_label)),
            object.map(|term| (term, &mut self.by_object_label)),
        ];
        match choices
            .into_iter()
            .flatten()
            .min_by_key(|(term, _)| term.crowd)
        {
            Some((Term { key, values, .. }, ByLabel(by_key))) => {
                let by_value = by_key.entry(key.clone()).or_default();
                for value in values {
                    by_value.entry(value.clone()).or_default().push(route);
                }
            }
            None => self.unlabelled.push(route),
        }
    }
}

/// A label that must have one of some values, and how many routes are filed under them so far.
struct Term<'a> {
    key: &'a String,
    values: &'a [String],
    crowd: usize,
}

impl ByLabel {
    fn rarest<'a>(&self, selector: &'a LabelSelector) -> Option<Term<'a>> {
        let equal = selector.match_labels.iter();
        let among = selector
            .match_expressions
            .iter()
            .filter(|term| term.operator == Operator::In);
        equal
            .map(|(key, value)| (key, std::slice::from_ref(value)))
            .chain(among.map(|term| (&term.key, term.values.as_slice())))
            .map(|(key, values)| {
                let crowd = values
                    .iter()
                    .map(|value| self.under(key, value).len())
                    .sum();
                Term { key, values, crowd }
            })
            .min_by_key(|term| term.crowd)
    }

    fn under(&self, key: &str, value: &str) -> &[usize] {
        let routes = self.0.get(key).and_then(|by_value| by_value.get(value));
        routes.map_or(&[], Vec::as_slice)
    }

    /// Without labels to go by, every route.
    fn collect(&self, labels: Option<&Labels>, routes: &mut Vec<usize>) {
        match labels {
            Some(labels) => routes.extend(labels.iter().flat_map(|(k, v)| self.under(k, v))),
            None => routes.extend(self.0.values().flat_map(HashMap::values).flatten()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use admission_gateway_backends::Review;
    use admission_gateway_config::Config;
    use fastrand::Rng;
    use serde_json::{Value, json};
    use tokio::time::Instant;

    use super::*;
    use crate::engine::namespaces::{Namespace, NamespaceSource};
    use crate::engine::routing::{Fit, Router};

    fn pick(random: &mut Rng, choices: &[&str]) -> String {
        choices[random.usize(..choices.len())].to_owned()
    }

    fn labels(random: &mut Rng) -> Labels {
        let count = random.usize(..3);
        (0..count)
            .map(|_| (pick(random, &["a", "b"]), pick(random, &["1", "2"])))
            .collect()
    }

    fn selector(random: &mut Rng) -> Value {
        let term =
            json!({"key": "b", "operator": pick(random, &["In", "NotIn"]), "values": ["1", "3"]});
        json!({"matchLabels": labels(random), "matchExpressions": vec![term; random.usize(..2)]})
    }

    #[tokio::test]
    async fn no_route_that_could_match_is_left_out() {
        let random = &mut Rng::with_seed(11);
        let routes = (0..200).map(|_| {
            let resource = pick(random, &["pods", "namespaces", "pods/*", "*"]);
            let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": [resource]});
            json!({"match": {"rules": [rule], "objectSelector": selector(random), "namespaceSelector": selector(random)}})
        });
        let config = json!({"backends": [], "routes": routes.collect::<Vec<_>>()});
        let config: Config = serde_json::from_value(config).unwrap();
        let (router, mut index) = (Router::compile(&config).unwrap(), Index::default());
        for (number, route) in config.routes.iter().enumerate() {
            index.add(number, route);
        }

        let mut left_out = 0;
        for _ in 0..300 {
            let mut object = || match random.u8(..6) {
                0 => Value::Null,
                1 => json!({"metadata": {"labels": 1}}),
                _ => json!({"metadata": {"labels": labels(random)}}),
            };
            let (object, old_object) = (object(), object());
            let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
                "uid": "u", "operation": pick(random, &["UPDATE", "DELETE"]), "namespace": pick(random, &["", "n"]),
                "resource": {"version": "v1", "resource": pick(random, &["pods", "namespaces", "nodes"])},
                "object": object, "oldObject": old_object,
            }});
            let review = Arc::new(Review::parse(body.to_string().into()).unwrap());
            let given = Arc::new(Namespace {
                labels: labels(random),
                whole: None,
            });
            let source = NamespaceSource::given([Some(&given), None][random.usize(..2)]);
            let memory = crate::engine::memory::ReviewMemory::for_tests();
            let subject = Subject::new(review, &source, &memory, Instant::now());
            let candidates = index.candidates(&subject);
            for route in (0..config.routes.len()).filter(|route| !candidates.contains(route)) {
                let fit = router.fit(route, &subject).await;
                assert!(
                    matches!(fit, Fit::Misses(_)),
                    "route {route} is {fit:?} for {body}"
                );
                left_out += 1;
            }
        }
        assert!(left_out > 10_000);
    }
}
