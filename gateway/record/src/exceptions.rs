//! Exceptions and overrides, which lower the action of a call.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use admission_gateway_backends::{Labels, Reused};
use admission_gateway_config::{Action, Exception, Fault, Until};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::BackendId;
use crate::text::is_listed;

/// For so long before an exception ends, its warning gives the date.
pub const NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// An exception for all of one backend's calls. It is kept in the cluster, and not in the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Override {
    pub backend: BackendId,
    /// `None` switches the backend off.
    pub action: Option<Action>,
    pub until: Timestamp,
    pub reason: String,
}

/// The compiled exceptions.
#[derive(Default)]
pub struct Exceptions {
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
    settings: Exception,
    message: Option<Arc<Regex>>,
}

/// All that an exception asks of a request.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    /// Empty for a cluster-scoped object, a Namespace included.
    pub namespace: String,
    /// As in `Pod/web`. The name is empty while it is yet to be generated.
    pub object: String,
    /// The workloads for which the object is written, likewise.
    pub owners: Vec<String>,
    /// Who makes the request.
    pub user: String,
    /// Of the object as it is to be, or of the Pod that it will make: losing a label ends an exception.
    pub labels: Option<Arc<Labels>>,
    /// Whether the write leaves a workload's Pod template as it is. No exception is needed for that.
    pub keeps_template: bool,
    /// The IDs of the checks that it fails, waived or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// The `message` of the exception that covered the objection when it was made.
    pub matched: Option<String>,
}

/// What an exception's `message` is matched against.
#[derive(Clone, Copy)]
pub enum Message<'a> {
    /// The call failed, or gave a patch.
    None,
    /// The reason for a denial.
    Whole(&'a str),
    /// A record has lost some of the reason, so it is known to match only [`Identity::matched`].
    Lost,
}

impl Override {
    /// `Warn`, `Audit` or `Off`.
    pub fn action_name(&self) -> String {
        self.action
            .map_or("Off".into(), |action| format!("{action:?}"))
    }
}

impl Identity {
    /// What a record keeps of it. The labels are the first to go.
    pub fn to_keep(mut self) -> Arc<Self> {
        const MAX_BYTES: usize = 4000;
        if self.size() > MAX_BYTES {
            self.labels = None;
        }
        Arc::new(
            Some(self)
                .filter(|all| all.size() <= MAX_BYTES)
                .unwrap_or_default(),
        )
    }

    pub(crate) fn size(&self) -> usize {
        let labels = self.labels.iter().flat_map(|labels| &**labels);
        let labels = labels.flat_map(|(key, value)| [key, value]);
        let texts = [&self.namespace, &self.object, &self.user].into_iter();
        texts
            .chain(&self.owners)
            .chain(&self.checks)
            .chain(&self.matched)
            .chain(labels)
            .map(|text| size_of::<String>() + text.len())
            .sum()
    }
}

impl Exceptions {
    /// Fails with every `message` that does not compile.
    pub fn compile(exceptions: &[Exception]) -> Result<Self, Vec<Fault>> {
        static MESSAGES: Reused<Regex> = Reused::new();
        let (mut all, mut faults) = (Vec::new(), Vec::new());
        let mut by_namespace: HashMap<_, Index> = HashMap::new();
        for (number, settings) in exceptions.iter().enumerate() {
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

    /// Whether any exception holds in this namespace.
    pub fn concern(&self, namespace: &str) -> bool {
        self.by_namespace.contains_key(namespace)
    }

    /// The first exception that covers the backend's objection at this time. If it takes several
    /// that waive checks, the strictest of those, and then the first to end.
    pub fn covering(
        &self,
        backend: &str,
        message: Message<'_>,
        to: &Identity,
        now: Timestamp,
    ) -> Option<&Exception> {
        let covers = |number: &&usize| {
            let one = &self.all[**number];
            one.settings.checks.is_none() && one.covers(backend, message, to, now)
        };
        if let Some(first) = self
            .lists(to)
            .filter_map(|list| list.iter().find(covers))
            .min()
        {
            return Some(&self.all[*first].settings);
        }
        let (waiving, left) = self.waiving_checks(backend, to, now);
        let rank = |one: &&Exception| {
            (
                Reverse(one.action),
                one.until.map_or(Timestamp::MAX, Until::end),
            )
        };
        waiving
            .into_iter()
            .min_by_key(rank)
            .filter(|_| left.is_empty())
    }

    /// For each failed check, the first exception that waives it. Also the checks that none waives.
    pub fn waiving_checks<'a>(
        &self,
        backend: &str,
        to: &'a Identity,
        now: Timestamp,
    ) -> (Vec<&Exception>, Vec<&'a str>) {
        let (mut waiving, mut left) = (BTreeSet::new(), Vec::new());
        for id in &to.checks {
            let waives = |number: &&usize| {
                let one = &self.all[**number];
                one.settings.checks.iter().any(|ids| ids.contains(id))
                    && one.covers(backend, Message::None, to, now)
            };
            match self
                .lists(to)
                .filter_map(|list| list.iter().find(waives))
                .min()
            {
                Some(number) => _ = waiving.insert(*number),
                None => left.push(&**id),
            }
        }
        (
            waiving
                .into_iter()
                .map(|number| &self.all[number].settings)
                .collect(),
            left,
        )
    }

    /// The positions of the exceptions that may name the object.
    fn lists(&self, to: &Identity) -> impl Iterator<Item = &Vec<usize>> {
        let index = self.by_namespace.get(&to.namespace);
        index.into_iter().flat_map(|index| {
            let names = to.owners.iter().chain([&to.object]);
            names
                .filter_map(|name| index.named.get(name))
                .chain([&index.unnamed])
        })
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

impl Compiled {
    fn covers(&self, backend: &str, message: Message<'_>, to: &Identity, now: Timestamp) -> bool {
        let Exception {
            workloads,
            objects,
            object_selector,
            ..
        } = &self.settings;
        let is_workload = |name: &String| *name == to.object || to.owners.contains(name);
        let is_named = workloads.is_none() && objects.is_none()
            || workloads.iter().flatten().any(is_workload)
            || objects.iter().flatten().any(|name| *name == to.object);
        let settings = &self.settings;
        is_named
            && settings.backends.iter().any(|name| name == backend)
            && settings.until.is_none_or(|until| now < until.end())
            && (settings.users.as_ref()).is_none_or(|users| is_listed(users, &to.user))
            && (object_selector.is_empty()
                || to
                    .labels
                    .as_ref()
                    .is_some_and(|labels| object_selector.matches(labels)))
            && self.message.as_ref().is_none_or(|pattern| match message {
                Message::None => false,
                Message::Whole(text) => pattern.is_match(text),
                Message::Lost => to.matched == settings.message,
            })
    }
}
