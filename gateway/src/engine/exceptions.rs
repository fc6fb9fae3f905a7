//! Exceptions and overrides, which lower the action of a call.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::{Action, Config, Exception, Fault};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::decision::{BackendId, Waiver};
use super::reuse::Reused;
use super::routing::selector;
use super::workloads::ObjectName;
use crate::text::is_listed;

/// For so long before an exception ends, its warning gives the date.
pub(crate) const NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// An exception for all of one backend's calls. It is kept in the cluster, and not in the file.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Override {
    pub(crate) backend: BackendId,
    /// `None` switches the backend off.
    pub(crate) action: Option<Action>,
    pub(crate) until: Timestamp,
    pub(crate) reason: String,
}

/// The compiled exceptions.
pub(crate) struct Exceptions {
    all: Vec<Compiled>,
    /// Objects without a namespace are under the empty name.
    by_namespace: HashMap<String, Index>,
}

/// Positions in `all`, in rising order.
#[derive(Default)]
struct Index {
    /// By each `Kind/name` in their `workloads` and `objects`.
    named: HashMap<String, Vec<usize>>,
    unnamed: Vec<usize>,
}

struct Compiled {
    name: Arc<str>,
    settings: Exception,
    message: Option<Arc<Regex>>,
}

/// A backend's objection to a request.
pub(crate) struct Objection<'a> {
    pub(crate) backend: &'a str,
    /// Absent for a failed call or a patch.
    pub(crate) message: Option<&'a str>,
    pub(crate) request: &'a Review,
    /// What the backend was asked about: the request, or the Pod that it will make.
    pub(crate) judged: &'a Review,
    /// The workloads for which the object is written.
    pub(crate) owners: &'a [ObjectName],
    pub(crate) now: Timestamp,
}

impl Exceptions {
    /// Fails with every `message` that does not compile.
    pub(crate) fn compile(config: &Config) -> Result<Self, Vec<Fault>> {
        static MESSAGES: Reused<Regex> = Reused::new();
        let (mut all, mut faults) = (Vec::new(), Vec::new());
        let mut by_namespace: HashMap<_, Index> = HashMap::new();
        for (number, settings) in config.exceptions.iter().enumerate() {
            // The pattern must be valid alone, or a stray bracket could undo the anchors.
            let whole = |pattern| {
                let anchored = |_| Regex::new(&format!("^(?s:{pattern})$"));
                MESSAGES.get_or_compile(pattern, || Regex::new(pattern).and_then(anchored))
            };
            let message = settings.message.as_deref().map(whole).transpose();
            let message = message.unwrap_or_else(|error| {
                faults.push(Fault::new(format!("exceptions[{number}].message"), error));
                None
            });
            let cluster = settings.cluster_scoped.then(String::new);
            for namespace in settings.namespaces.iter().cloned().chain(cluster) {
                by_namespace
                    .entry(namespace)
                    .or_default()
                    .add(number, settings);
            }
            all.push(Compiled {
                name: settings.name.as_str().into(),
                settings: settings.clone(),
                message,
            });
        }
        if faults.is_empty() {
            Ok(Self { all, by_namespace })
        } else {
            Err(faults)
        }
    }

    /// Whether any exception is about this request's namespace.
    pub(crate) fn concern(&self, request: &Review) -> bool {
        self.by_namespace.contains_key(namespace(request))
    }

    /// The first exception that covers the objection, and the action that it allows at most.
    pub(crate) fn covering(&self, objection: &Objection) -> Option<(Action, Waiver)> {
        let index = self.by_namespace.get(namespace(objection.request))?;
        let object = ObjectName::of(objection.request);
        let names = objection.owners.iter().chain([&object]);
        let named = names.filter_map(|name| index.named.get(&name.to_string()));
        let covers = |number: &&usize| self.all[**number].covers(objection, &object);
        let lists = named.chain([&index.unnamed]);
        let first = lists.filter_map(|list| list.iter().find(covers)).min()?;
        let Compiled { name, settings, .. } = &self.all[*first];
        let ends_soon = |until: &admission_gateway_config::Until| {
            objection.now.duration_until(until.end()) <= NOTICE
        };
        let waiver = Waiver::Exception {
            name: name.clone(),
            ends_soon: settings.until.filter(ends_soon),
        };
        Some((settings.action, waiver))
    }
}

impl Index {
    fn add(&mut self, number: usize, settings: &Exception) {
        let lists = [&settings.workloads, &settings.objects];
        if lists.iter().all(|list| list.is_none()) {
            self.unnamed.push(number);
        }
        for name in lists.into_iter().flatten().flatten() {
            self.named.entry(name.clone()).or_default().push(number);
        }
    }
}

/// A Namespace is cluster-scoped, although its review has its name as the namespace.
fn namespace(request: &Review) -> &str {
    if request.is_namespace() {
        ""
    } else {
        &request.namespace
    }
}

impl Compiled {
    fn covers(&self, objection: &Objection, object: &ObjectName) -> bool {
        let (settings, user) = (&self.settings, &objection.request.user.username);
        settings
            .backends
            .iter()
            .any(|name| name == objection.backend)
            && settings
                .until
                .is_none_or(|until| objection.now < until.end())
            && settings
                .users
                .as_ref()
                .is_none_or(|users| is_listed(users, user))
            && self.names(objection, object)
            && self.selects(objection.judged)
            && (self.message.as_ref())
                .is_none_or(|pattern| objection.message.is_some_and(|text| pattern.is_match(text)))
    }

    fn names(&self, objection: &Objection, object: &ObjectName) -> bool {
        let Exception {
            workloads, objects, ..
        } = &self.settings;
        let is_workload =
            |text: &String| object.is(text) || objection.owners.iter().any(|owner| owner.is(text));
        workloads.is_none() && objects.is_none()
            || workloads.iter().flatten().any(is_workload)
            || objects.iter().flatten().any(|text| object.is(text))
    }

    /// Unlike a route's selector, this asks only the object as it is to be: losing the label ends the exception.
    fn selects(&self, review: &Review) -> bool {
        let wanted = &self.settings.object_selector;
        let metadata = || match review.object() {
            Some(_) => review.metadata().ok().flatten(),
            None => review.old_metadata().ok().flatten(),
        };
        wanted.is_empty()
            || metadata().is_some_and(|metadata| selector::matches(wanted, &metadata.labels))
    }
}
