//! Finds past decisions, on replicas or in decision logs, and says what it could not see.

pub(crate) mod lines;
mod seen;

use std::collections::BTreeMap;
use std::path::PathBuf;

use admission_gateway_config::Service;
use anyhow::ensure;
use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::lines::{Line, Lines};
use self::seen::{Outcome, Seen, Time};
use crate::cluster::forwarding::Forbidden;
use crate::cluster::replicas::{self, ACTIVITY_PATH, CONFIGURATION_PATH, Replica};
use crate::observe::decision_log::reader::Logs;

pub(crate) struct Query {
    pub(crate) since: Option<Timestamp>,
    /// Empty for all.
    pub(crate) namespaces: Vec<String>,
    /// A backend or a route.
    pub(crate) denied_by: Option<String>,
    /// Whether to include what was allowed without remark.
    pub(crate) all: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Found {
    /// The replicas or logs that were read.
    pub(crate) sources: Vec<String>,
    /// The time from which all of them remember.
    pub(crate) since: Option<Timestamp>,
    pub(crate) decisions: Vec<Line>,
    /// Why matching decisions may be missing, though everything was read.
    pub(crate) gaps: Vec<String>,
    /// What could not be read.
    pub(crate) errors: Vec<String>,
}

#[derive(Deserialize)]
struct Activity {
    started: Time,
    decisions: Vec<Seen>,
    forgotten: BTreeMap<String, Time>,
}

#[derive(Deserialize)]
struct Configuration {
    backends: Vec<Named>,
    routes: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Query {
    pub(crate) fn search_logs(&self, paths: &[PathBuf]) -> anyhow::Result<Found> {
        let (mut logs, mut lines) = (Logs::open(paths)?, Lines::default());
        let mut first = None;
        while let Some(record) = logs.next()? {
            first.get_or_insert(record.time);
            self.offer(record.into(), &mut lines);
        }
        let mut found = Found {
            sources: (paths.iter().map(|path| path.display().to_string())).collect(),
            since: self.since.max(first),
            errors: logs.damage.unreadable,
            ..Found::default()
        };
        if let more @ 1.. = logs.damage.unreadable_lines - found.errors.len() {
            found.errors.push(format!("{more} more lines are damaged"));
        }
        match (first, self.since) {
            (None, _) => found.gaps.push("the logs hold no decision".into()),
            (Some(first), Some(since)) if since < first => {
                let gap = format!("the logs reach back only to {first:.0}");
                found.gaps.push(gap);
            }
            _ => {}
        }
        Ok(found.with(lines))
    }

    pub(crate) async fn ask_replicas(
        &self,
        client: &kube::Client,
        service: &Service,
    ) -> anyhow::Result<Found> {
        let replicas = replicas::list(client, service).await?;
        ensure!(!replicas.is_empty(), "the gateway has no Pods");
        let answers = join_all(replicas.iter().map(|replica| read(client, replica))).await;
        let (mut found, mut lines, mut names) = (Found::default(), Lines::default(), Vec::new());
        for (Replica { name, .. }, answer) in replicas.into_iter().zip(answers) {
            match answer {
                Ok((activity, Configuration { backends, routes })) => {
                    names.extend(backends.into_iter().chain(routes).map(|one| one.name));
                    let (reach, gap) = self.reach(&activity);
                    found.since = found.since.max(self.since).max(Some(reach));
                    found.gaps.extend(gap.map(|gap| format!("{name} {gap}")));
                    found.sources.push(name);
                    for seen in activity.decisions {
                        self.offer(seen, &mut lines);
                    }
                }
                Err(error) if error.is::<Forbidden>() => return Err(error),
                Err(error) => found.errors.push(format!("{name} is missing: {error:#}")),
            }
        }
        let found = found.with(lines);
        // A mistyped name must not pass for one that refused nothing.
        if let Some(name) = self.denied_by.as_ref().filter(|_| found.errors.is_empty()) {
            ensure!(
                names.contains(name) || !found.decisions.is_empty(),
                "the gateway has no backend or route named {name:?}"
            );
        }
        Ok(found)
    }

    /// The time from which a replica has every decision that could match, and why that is too short.
    fn reach(&self, activity: &Activity) -> (Timestamp, Option<String>) {
        let started = activity.started.0;
        let forgotten = &activity.forgotten;
        let wanted = forgotten.iter().filter(|(sort, _)| match sort.as_str() {
            "denied" | "failed_closed" => true,
            "ordinary" | "shadow_differs" => self.all && self.denied_by.is_none(),
            _ => self.denied_by.is_none(),
        });
        match wanted.map(|(_, time)| time.0).max() {
            Some(time) => {
                let gap = format!("has forgotten some decisions up to {time:.0}");
                (time, (self.since <= Some(time)).then_some(gap))
            }
            None => {
                let gap = format!("started only at {started:.0}");
                let is_late = self.since.is_some_and(|since| since < started);
                (started, is_late.then_some(gap))
            }
        }
    }

    fn offer(&self, seen: Seen, lines: &mut Lines) {
        let is_wanted = match &self.denied_by {
            Some(name) => seen.calls.iter().any(|call| {
                call.effect.refuses() && (call.backend == *name || call.routes.contains(name))
            }),
            None => self.all || seen.outcome() > Outcome::Patched,
        };
        if is_wanted
            && self.since <= Some(seen.arrived.0)
            && (self.namespaces.is_empty() || self.namespaces.contains(&seen.namespace))
        {
            lines.add(seen);
        }
    }
}

async fn read(
    client: &kube::Client,
    replica: &Replica,
) -> anyhow::Result<(Activity, Configuration)> {
    let mut connection = replica.connect(client).await?;
    let activity = connection.get(ACTIVITY_PATH).await?;
    Ok((activity, connection.get(CONFIGURATION_PATH).await?))
}

impl Found {
    fn with(mut self, lines: Lines) -> Self {
        if let left_out @ 1.. = lines.left_out {
            let gap = format!("{left_out} decisions did not fit; narrow the search");
            self.gaps.push(gap);
        }
        self.decisions = lines.into_sorted();
        self
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.gaps.is_empty() && self.errors.is_empty()
    }
}
