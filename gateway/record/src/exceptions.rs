//! Exceptions and overrides, which lower the action of a call.

mod index;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use admission_gateway_backends::{Labels, Reused};
use admission_gateway_config::{Action, Exception, Fault, Until, is_listed};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use self::index::Index;
use crate::pattern::Pattern;
use crate::{BackendId, Identity, Text};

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
    /// Who made it, by their own account.
    #[serde(default)]
    pub by: Option<String>,
}

/// The compiled exceptions.
#[derive(Default)]
pub struct Exceptions {
    all: Vec<Compiled>,
    by_name: HashMap<String, usize>,
    index: Index,
}

struct Compiled {
    settings: Exception,
    message: Option<Arc<Pattern>>,
}

/// A backend's denial, failure or patch, as exceptions see it.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Objection<'a> {
    pub backend: &'a str,
    pub to: &'a Identity,
    pub is_denial: bool,
    /// A denial's reason, unless a record has lost some of it.
    pub message: Option<&'a str>,
    /// Empty if a record has lost them.
    pub violations: &'a [Text],
    /// Whether its routes have `workloads: Deny`.
    pub is_gated: bool,
    pub now: Timestamp,
}

impl<'a> Objection<'a> {
    /// The one that a call has recorded.
    pub fn of(call: &'a crate::CallRecord, is_gated: bool, now: Timestamp) -> Option<Self> {
        let to = call.objects_to.as_deref()?;
        Some(Self {
            backend: &call.backend,
            to,
            is_denial: call.denial().is_some(),
            message: call
                .denial()
                .filter(|text| text.is_whole())
                .map(|text| &**text),
            violations: &to.violations,
            is_gated,
            now,
        })
    }
}

impl Override {
    /// `Warn`, `Audit` or `Off`.
    pub fn action_name(&self) -> String {
        self.action
            .map_or("Off".into(), |action| format!("{action:?}"))
    }

    /// As in `Off until 2027-01-24T18:00:00Z by alice (INC-7)`.
    pub fn describe(&self) -> String {
        let by = self.by.as_ref().map(|user| format!(" by {user}"));
        let (action, by) = (self.action_name(), by.unwrap_or_default());
        format!("{action} until {}{by} ({})", self.until, self.reason)
    }
}

impl Exceptions {
    /// Fails with every `message` that does not compile.
    pub fn compile(exceptions: &[Exception]) -> Result<Self, Vec<Fault>> {
        static MESSAGES: Reused<Pattern> = Reused::new();
        let (mut compiled, mut faults) = (Self::default(), Vec::new());
        for (number, settings) in exceptions.iter().enumerate() {
            let checked = |pattern| MESSAGES.get_or_compile(pattern, || Pattern::new(pattern));
            let message = settings.message.as_deref().map(checked).transpose();
            let message = message.unwrap_or_else(|error| {
                faults.push(Fault::new(format!("exceptions[{number}].message"), error));
                None
            });
            compiled.index.add(number, settings);
            compiled.by_name.insert(settings.name.clone(), number);
            compiled.all.push(Compiled {
                settings: settings.clone(),
                message,
            });
        }
        faults.is_empty().then_some(compiled).ok_or(faults)
    }

    /// The one with this name.
    pub fn named(&self, name: &str) -> Option<&Exception> {
        Some(&self.all[*self.by_name.get(name)?].settings)
    }

    /// Whether any exception is for this backend in this namespace.
    pub fn concern(&self, backend: &str, namespace: &str) -> bool {
        self.index.concerns(backend, namespace)
    }

    /// Whether one of those has a workload whose `Kind/name` may start so.
    pub fn may_name(&self, backend: &str, namespace: &str, start: &str) -> bool {
        self.index.starting(namespace, start).any(|number| {
            let settings = &self.all[number].settings;
            settings.workloads.is_some() && settings.backends.iter().any(|name| name == backend)
        })
    }

    /// The first exception that covers the objection. If it takes several that waive checks, the
    /// strictest of those, and then the first to end.
    pub fn covering(&self, objection: Objection<'_>) -> Option<&Exception> {
        let covers = |one: &Compiled| one.settings.checks.is_none() && one.covers(objection);
        if let Some(first) = self.first(objection.to, covers) {
            return Some(&self.all[first].settings);
        }
        let (waiving, left) = self.waiving_checks(objection);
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
    pub fn waiving_checks<'a>(&self, objection: Objection<'a>) -> (Vec<&Exception>, Vec<&'a str>) {
        let (mut waiving, mut left) = (BTreeSet::new(), Vec::new());
        for id in &objection.to.checks {
            let waives = |one: &Compiled| one.has_check(id) && one.covers(objection);
            match self.first(objection.to, waives) {
                Some(number) => _ = waiving.insert(number),
                None => left.push(&**id),
            }
        }
        let waiving = waiving.into_iter().map(|number| &self.all[number].settings);
        (waiving.collect(), left)
    }

    /// An exception for the object whose time is up. `existingViolations` must not outlast it.
    pub fn ended(&self, objection: Objection<'_>) -> Option<&Exception> {
        let to = objection.to;
        let named = self.first(to, |one| {
            one.has_ended_for(objection) && one.means(objection)
        });
        let left = || {
            let start = to.lost_owner()?;
            self.index.starting(&to.namespace, start).find(|&number| {
                let one = &self.all[number];
                one.has_ended_for(objection) && one.takes_words(objection, |_, listed| listed > 0)
            })
        };
        Some(&self.all[named.or_else(left)?].settings)
    }

    /// Whether a change of labels takes an object out of an exception that has an end.
    pub fn is_left(&self, backend: &str, namespace: &str, old: &Labels, new: &Labels) -> bool {
        self.index.unnamed(namespace).any(|number| {
            let settings = &self.all[number].settings;
            settings.until.is_some()
                && settings.backends.iter().any(|name| name == backend)
                && settings.object_selector.matches(old)
                && !settings.object_selector.matches(new)
        })
    }

    /// What [`Identity::matched`] has for this exception.
    pub fn hash_of_words(exception: &Exception) -> u64 {
        let words = (&exception.message, &exception.violations);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(words)
    }

    fn first(&self, to: &Identity, is_it: impl Fn(&Compiled) -> bool) -> Option<usize> {
        let firsts = (self.index.lists(to))
            .filter_map(|list| list.iter().find(|number| is_it(&self.all[**number])));
        firsts.min().copied()
    }
}

impl Compiled {
    fn covers(&self, objection: Objection<'_>) -> bool {
        let Objection { to, is_gated, .. } = objection;
        let is_owner = to
            .proven_owners(is_gated)
            .any(|name| self.has_workload(name));
        (is_owner || self.has_object(&to.object))
            && !self.settings.has_ended(objection.now)
            && self.takes_request(objection)
            // A Scale lacks the labels of its workload.
            && (self.has_labels(to) || is_owner && to.object.starts_with("Scale/"))
            && (self.takes_words(objection, |all, listed| listed == all)
                // A Scale or an update may be denied in other words than were listed.
                || is_owner && to.adds_nothing && objection.is_denial && self.settings.violations.is_some())
    }

    fn has_ended_for(&self, objection: Objection<'_>) -> bool {
        let checks = &objection.to.checks;
        self.settings.has_ended(objection.now)
            && self.takes_request(objection)
            && (self.settings.checks.is_none() || checks.iter().any(|id| self.has_check(id)))
    }

    /// What it names is meant whatever its words and labels have become, and whether or not it is proven.
    fn means(&self, objection: Objection<'_>) -> bool {
        let (settings, to) = (&self.settings, objection.to);
        if settings.workloads.is_none() && settings.objects.is_none() {
            return self.has_labels(to) && self.takes_words(objection, |_, listed| listed > 0);
        }
        self.has_object(&to.object) || to.names().any(|name| self.has_workload(name))
    }

    fn has_check(&self, id: &String) -> bool {
        self.settings.checks.iter().any(|ids| ids.contains(id))
    }

    fn has_workload(&self, name: &str) -> bool {
        self.settings
            .workloads
            .iter()
            .any(|all| is_listed(all, name))
    }

    fn has_object(&self, name: &str) -> bool {
        let lists = [&self.settings.workloads, &self.settings.objects];
        lists.iter().all(|list| list.is_none())
            || lists.into_iter().flatten().any(|all| is_listed(all, name))
    }

    fn takes_request(&self, Objection { backend, to, .. }: Objection<'_>) -> bool {
        let settings = &self.settings;
        settings.backends.iter().any(|name| name == backend)
            && (settings.users.as_ref()).is_none_or(|users| is_listed(users, &to.user))
    }

    fn has_labels(&self, to: &Identity) -> bool {
        let selector = &self.settings.object_selector;
        selector.is_empty() || to.labels.iter().any(|labels| selector.matches(labels))
    }

    /// `is_enough` is told how many violations there are, and how many of them are listed.
    fn takes_words(&self, objection: Objection<'_>, is_enough: fn(usize, usize) -> bool) -> bool {
        let known = match (&self.message, &self.settings.violations) {
            (None, None) => return true,
            _ if !objection.is_denial => return false,
            (Some(pattern), _) => objection.message.map(|text| pattern.matches(text)),
            (None, Some(listed)) => {
                let all = objection.violations;
                let found = all
                    .iter()
                    .filter(|one| listed.iter().any(|text| **text == ***one));
                (!all.is_empty()).then(|| is_enough(all.len(), found.count()))
            }
        };
        known.unwrap_or_else(|| {
            objection.to.matched == Some(Exceptions::hash_of_words(&self.settings))
        })
    }
}
