//! Finds the few exceptions that may be about an object.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;

use admission_gateway_config::Exception;

use crate::Identity;

#[derive(Default)]
pub(super) struct Index {
    /// Objects without a namespace are under the empty name.
    by_namespace: HashMap<String, Place>,
    /// For the namespaces that end in `*`, by what comes before.
    by_start: HashMap<String, Place>,
    start_lengths: BTreeSet<usize>,
}

/// The exceptions of one entry of `namespaces`. The lists hold their positions, in rising order.
#[derive(Default)]
struct Place {
    backends: HashSet<String>,
    /// By each `Kind/name` in their `workloads` and `objects`.
    named: BTreeMap<String, Vec<usize>>,
    /// Those with a name that ends in `*`, likewise.
    generated: BTreeMap<String, Vec<usize>>,
    unnamed: Vec<usize>,
}

impl Index {
    pub(super) fn add(&mut self, number: usize, settings: &Exception) {
        let namespaces = settings.namespaces.iter().map(String::as_str);
        for namespace in namespaces.chain(settings.cluster_scoped.then_some("")) {
            let place = match namespace.strip_suffix('*') {
                Some(start) => {
                    self.start_lengths.insert(start.len());
                    self.by_start.entry(start.into())
                }
                None => self.by_namespace.entry(namespace.into()),
            };
            place.or_default().add(number, settings);
        }
    }

    fn places<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Place> {
        let lengths = self.start_lengths.iter().filter(|_| !namespace.is_empty());
        let wider = lengths.filter_map(|&length| self.by_start.get(namespace.get(..length)?));
        self.by_namespace.get(namespace).into_iter().chain(wider)
    }

    pub(super) fn concerns(&self, backend: &str, namespace: &str) -> bool {
        self.places(namespace)
            .any(|place| place.backends.contains(backend))
    }

    pub(super) fn lists<'a>(&'a self, to: &'a Identity) -> impl Iterator<Item = &'a Vec<usize>> {
        self.places(&to.namespace).flat_map(|place| {
            let named = to.names().flat_map(|name| {
                place
                    .named
                    .get(name)
                    .into_iter()
                    .chain(place.generating(name))
            });
            named.chain([&place.unnamed])
        })
    }

    pub(super) fn unnamed<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = usize> {
        self.places(namespace)
            .flat_map(|place| &place.unnamed)
            .copied()
    }

    /// Those that could take some name that starts so.
    pub(super) fn starting<'a>(
        &'a self,
        namespace: &'a str,
        start: &'a str,
    ) -> impl Iterator<Item = usize> {
        let lists = self.places(namespace).flat_map(move |place| {
            let longer = [&place.named, &place.generated]
                .into_iter()
                .flat_map(move |names| {
                    let later = names.range::<str, _>((Bound::Included(start), Bound::Unbounded));
                    later.map_while(move |(name, list)| name.starts_with(start).then_some(list))
                });
            longer.chain(place.generating(start))
        });
        lists.flatten().copied()
    }
}

impl Place {
    fn add(&mut self, number: usize, settings: &Exception) {
        self.backends.extend(settings.backends.iter().cloned());
        let lists = [&settings.workloads, &settings.objects];
        if lists.iter().all(|list| list.is_none()) {
            self.unnamed.push(number);
        }
        for name in lists.into_iter().flatten().flatten() {
            let list = match name.strip_suffix('*') {
                Some(start) => self.generated.entry(start.into()),
                None => self.named.entry(name.clone()),
            };
            list.or_default().push(number);
        }
    }

    fn generating<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Vec<usize>> {
        // Before a name is validated, it can be as long as a request.
        let longest = if self.generated.is_empty() {
            0
        } else {
            name.len().min(320)
        };
        (1..=longest).filter_map(|length| self.generated.get(name.get(..length)?))
    }
}
