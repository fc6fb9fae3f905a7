//! Finds past decisions, on replicas or in decision logs, and says what it could not see.

use std::path::PathBuf;
use std::sync::Arc;

use admission_gateway_config::Service;
use anyhow::ensure;
use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::forwarding::Forbidden;
use crate::cluster::replicas::{self, Replica};
use crate::observe::status::{self, Activity};
use crate::record::{Joiner, Line, Lines, Logs, Seen};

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

impl Query {
    pub(crate) fn search_logs(&self, paths: &[PathBuf]) -> anyhow::Result<Found> {
        let (mut logs, mut lines) = (Logs::open(paths)?, Lines::default());
        let (mut first, mut joiner) = (None, Joiner::default());
        while let Some(mut record) = logs.next_record()? {
            first.get_or_insert(record.time);
            record.review = None;
            joiner.add(Seen {
                time: record.time,
                record: Arc::new(record),
                replica: None,
            });
            std::iter::from_fn(|| joiner.take_finished())
                .for_each(|write| self.offer(write, &mut lines));
        }
        std::iter::from_fn(|| joiner.take_oldest()).for_each(|write| self.offer(write, &mut lines));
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
        let read = async |replica: &Replica| replica.connect(client).await?.read(None).await;
        let answers = join_all(replicas.iter().map(read)).await;
        let (mut found, mut lines, mut readings) = (Found::default(), Lines::default(), Vec::new());
        for (Replica { name, .. }, answer) in replicas.into_iter().zip(answers) {
            match answer {
                Ok(reading) => {
                    let (reach, gap) = self.reach(&reading.activity);
                    found.since = found.since.max(self.since).max(Some(reach));
                    found.gaps.extend(gap.map(|gap| format!("{name} {gap}")));
                    found.sources.push(name);
                    readings.push(reading);
                }
                Err(error) if error.is::<Forbidden>() => return Err(error),
                Err(error) => found.errors.push(format!("{name} is missing: {error:#}")),
            }
        }
        for write in status::writes(readings.iter().map(|one| (None, &*one.activity))) {
            self.offer(write, &mut lines);
        }
        let found = found.with(lines);
        // A mistyped name must not pass for one that refused nothing.
        if let Some(name) = self.denied_by.as_ref().filter(|_| found.errors.is_empty()) {
            ensure!(
                readings.iter().any(|one| one.configuration.has(name))
                    || !found.decisions.is_empty(),
                "the gateway has no backend or route named {name:?}"
            );
        }
        Ok(found)
    }

    /// The time from which a replica has every decision that could match, and why that is too short.
    fn reach(&self, activity: &Activity) -> (Timestamp, Option<String>) {
        let started = activity.started;
        let wanted = activity.forgotten.iter().filter(|(outcome, _)| {
            outcome.refuses() || self.denied_by.is_none() && (self.all || outcome.is_remarkable())
        });
        match wanted.map(|(_, time)| *time).max() {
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

    fn offer(&self, reviews: Vec<Seen>, lines: &mut Lines) {
        let records = || {
            reviews
                .iter()
                .map(|review| &review.record)
                .filter(|record| !record.follow_up)
        };
        let is_wanted = records().any(|record| match self.denied_by.as_deref() {
            Some(name) => record.calls.iter().any(|call| {
                call.effect.refuses()
                    && call
                        .routes
                        .iter()
                        .chain([&call.backend])
                        .any(|one| **one == *name)
            }),
            None => self.all || record.outcome().is_remarkable(),
        });
        if is_wanted
            && reviews.iter().any(|review| self.since <= Some(review.time))
            && (self.namespaces.is_empty()
                || records().any(|record| self.namespaces.contains(&record.about.namespace)))
        {
            lines.add(reviews);
        }
    }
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
