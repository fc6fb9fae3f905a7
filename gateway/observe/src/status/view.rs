//! All that the page draws. This is the one place where replicas are added up.
//!
//! Counts and decisions are those of all replicas that were ever read, and health is that of those
//! that answer. A replica's figures count only where it runs the policy that the page shows.

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_config::Route;
use admission_gateway_record::{BackendId, BackendLoad, Lines, Outcome, Seen};
use serde::Serialize;
use serde_json::{Value, json};

use super::reading::{Activity, Reading, writes};
use super::replicas::{Replica, lead, notices};
use super::would_deny;
use crate::totals::{BackendTotals, Counts, Figures, Tally};

/// From the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    BreakerOpen,
    Failing,
    Unsteady,
    Healthy,
    Idle,
}

/// `problem` is that of listing the replicas. `only` names the one whose figures are wanted.
pub(super) fn view(replicas: &[Replica], problem: Option<&str>, only: Option<&str>) -> Value {
    let all = Vec::from_iter(replicas);
    let chosen = Vec::from_iter(
        replicas
            .iter()
            .filter(|one| only.is_none() || one.name.as_deref() == only),
    );
    let problem = problem.map(|text| ("bad", text.to_owned()));
    let mut view = json!({
        "notices": Vec::from_iter(problem.into_iter().chain(notices(&all, lead(&all)))),
        "replicas": Vec::from_iter(all.iter().map(|one| one.row(lead(&all)))),
        "about": lead(&all).map(|Reading { configuration, activity }| json!({
            "now": activity.now,
            "started": activity.started,
            "version": configuration.version,
            "hash": activity.hash,
            "certificateExpires": activity.state.certificate_expires,
        })),
    });
    if let Some(lead) = lead(&chosen) {
        view["figures"] = Merged {
            replicas: &chosen,
            lead,
        }
        .figures();
    }
    view
}

struct Merged<'a> {
    replicas: &'a [&'a Replica],
    lead: &'a Reading,
}

impl<'a> Merged<'a> {
    fn activities(&self) -> impl Iterator<Item = &'a Activity> {
        self.replicas.iter().filter_map(|one| one.activity())
    }

    /// The backend's totals on each replica that has the same policy under that name.
    fn totals(&self, name: &str) -> impl Iterator<Item = (&'a Replica, &'a BackendTotals)> {
        let policy = self
            .lead
            .activity
            .backends
            .get(name)
            .map(|totals| &totals.policy);
        let all = self
            .replicas
            .iter()
            .filter_map(move |one| Some((*one, one.activity()?.backends.get(name)?)));
        all.filter(move |(_, totals)| Some(&totals.policy) == policy)
    }

    fn figures(&self) -> Value {
        let configuration = &self.lead.configuration;
        let writes = writes(
            self.replicas
                .iter()
                .filter_map(|one| Some((one.name.as_ref(), one.activity()?))),
        );
        let (refused, mut waived) = (self.refused_elsewhere(&writes), BTreeMap::<_, Tally>::new());
        let backends = configuration.backends.iter().map(|(name, settings)| {
            let mut figures = self
                .totals(name)
                .fold(Figures::default(), |sum, (_, one)| sum.plus(&one.figures));
            for (exception, tally) in std::mem::take(&mut figures.waived) {
                waived.entry(exception).or_default().add(tally);
            }
            figures.passed.count = figures
                .passed
                .count
                .saturating_sub(refused.get(name).copied().unwrap_or(0));
            self.backend(name, settings, &figures)
        });
        let backends = Vec::from_iter(backends);
        let exceptions = configuration.exceptions.iter().map(|exception| {
            let used = waived.get(&*exception.name).copied().unwrap_or_default();
            joined(
                json!(exception),
                json!({"end": exception.until.map(|until| until.end()), "waived": used}),
            )
        });
        let forgotten = |wanted: fn(Outcome) -> bool| {
            let all = self.activities().flat_map(|activity| &activity.forgotten);
            all.filter(|(outcome, _)| wanted(**outcome))
                .map(|(_, time)| time)
                .max()
        };
        json!({
            "now": self.lead.activity.now,
            "started": self.activities().map(|activity| activity.started).min(),
            "forgotten": {
                "any": forgotten(|_| true),
                "refusals": forgotten(Outcome::refuses),
                "failures": forgotten(|outcome| outcome >= Outcome::FailedOpen),
            },
            "reviews": self.activities().fold(Counts::default(), |sum, one| sum.plus(&one.reviews)),
            "backends": backends,
            "routes": Vec::from_iter(configuration.routes.iter().map(|(route, team)| self.route(route, team))),
            "exceptions": Vec::from_iter(exceptions),
            "decisions": decisions(writes),
        })
    }

    /// For each backend, the reviews that passed its failure, of writes that another entry then refused.
    fn refused_elsewhere(&self, writes: &[Vec<Seen>]) -> BTreeMap<BackendId, u64> {
        let mut counts = BTreeMap::new();
        let refused = writes
            .iter()
            .filter(|reviews| reviews.iter().any(|one| !one.record.allowed));
        for review in refused.flatten().filter(|one| one.record.allowed) {
            let failed = review
                .record
                .calls
                .iter()
                .filter(|call| call.effect == Outcome::FailedOpen);
            for backend in BTreeSet::from_iter(failed.map(|call| &call.backend)) {
                let is_counted = self
                    .totals(backend)
                    .any(|(one, totals)| one.name == review.replica && totals.since <= review.time);
                *counts.entry(backend.clone()).or_default() += u64::from(is_counted);
            }
        }
        counts
    }

    fn backend(&self, name: &str, settings: &Value, figures: &Figures) -> Value {
        let live = self
            .totals(name)
            .filter_map(|(one, totals)| Some((totals, one.live()?.state.backends.get(name)?)));
        let live = Vec::from_iter(live);
        let worst = live
            .iter()
            .min_by_key(|(totals, load)| health(totals, load));
        let mut latencies = Vec::from_iter(
            live.iter()
                .flat_map(|(totals, _)| &totals.samples)
                .map(|sample| sample.0),
        );
        latencies.sort_by(f64::total_cmp);
        let quantile = |rank: f64| {
            latencies.get(((rank * latencies.len() as f64).ceil() as usize).checked_sub(1)?)
        };
        let lists = Vec::from_iter(self.totals(name).map(|(_, totals)| &totals.differences));
        let mut differences = Vec::from_iter(
            lists
                .iter()
                .flat_map(|list| &list.kept)
                .map(|one| &one.record),
        );
        differences.sort_by_key(|record| std::cmp::Reverse(record.time));
        let now = json!({
            "health": worst.map(|(totals, load)| health(totals, load)),
            "samples": worst.map(|(totals, _)| &totals.samples),
            "median": quantile(0.5),
            "p99": quantile(0.99),
            "inFlight": live.iter().map(|(_, load)| load.in_flight).sum::<u64>(),
            "waiting": live.iter().map(|(_, load)| load.waiting).sum::<u64>(),
            "overridden": self.lead.activity.state.overrides.iter().any(|one| *one.backend == *name),
            "differences": differences,
            "isCut": lists.iter().any(|list| list.is_cut),
        });
        joined(joined(settings.clone(), json!(figures)), now)
    }

    fn route(&self, route: &Route, team: &Value) -> Value {
        let (mut links, mut lists) = (Vec::new(), Vec::new());
        for (number, backend) in route.backends.iter().enumerate() {
            if route.backends[..number].contains(backend) {
                continue;
            }
            let of = |totals: &'a BackendTotals| totals.routes.get(&*route.name);
            let scope = self
                .lead
                .activity
                .backends
                .get(&**backend)
                .and_then(of)
                .map(|own| &own.scope);
            let alike = self.totals(backend).filter_map(|(_, totals)| of(totals));
            let alike = Vec::from_iter(alike.filter(|one| Some(&one.scope) == scope));
            links.push((
                backend,
                alike
                    .iter()
                    .fold(Counts::default(), |sum, one| sum.plus(&one.effects)),
            ));
            lists.extend(alike.into_iter().map(|one| &one.objections));
        }
        let findings = lists.iter().flat_map(|list| &list.kept);
        let exceptions = self.lead.configuration.compiled_exceptions();
        let found = json!({
            "team": team,
            "effects": links.iter().fold(Counts::default(), |sum, (_, effects)| sum.plus(effects)),
            "links": links,
            "objects": would_deny::objects(route, findings.collect(), exceptions, self.lead.activity.now),
            "isCut": lists.iter().any(|list| list.is_cut),
        });
        joined(json!(route), found)
    }
}

/// Calls from before the breaker closed again say nothing of the backend as it is now.
fn health(totals: &BackendTotals, load: &BackendLoad) -> Health {
    let since = totals
        .outcomes
        .iter()
        .filter(|(time, _)| Some(*time) > load.recovered);
    let failed = Vec::from_iter(since.map(|(_, failed)| *failed));
    let last = &failed[failed.len().saturating_sub(5)..];
    match last.iter().filter(|failed| **failed).count() {
        _ if load.breaker_open => Health::BreakerOpen,
        _ if totals.outcomes.is_empty() => Health::Idle,
        failures if 2 * failures > last.len() => Health::Failing,
        _ if failed.contains(&true) => Health::Unsteady,
        _ => Health::Healthy,
    }
}

/// The latest first, as are the tries of each.
fn decisions(writes: Vec<Vec<Seen>>) -> Vec<Value> {
    let mut lines = Lines::keeping_tries();
    writes.into_iter().for_each(|reviews| lines.add(reviews));
    let rows = lines.into_sorted().into_iter().rev().map(|line| {
        let tries = line.tries.iter().rev().map(|(write, reviews)| {
            let reviews = reviews.iter().map(|one| json!({"uid": one.record.about.uid, "phase": one.record.phase, "replica": one.replica}));
            joined(json!(write), json!({"verdict": write.verdict(), "reviews": Vec::from_iter(reviews)}))
        });
        joined(json!(line), json!({"tries": Vec::from_iter(tries)}))
    });
    rows.collect()
}

/// One object with the members of both.
fn joined(mut one: Value, other: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut one, other) {
        members.extend(more);
    }
    one
}
