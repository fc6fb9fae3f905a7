//! Judges the objects that a cluster stores.
//!
//! Objects pass through a page at a time. What stays is an entry for each workload and each finding.

mod events;
pub(crate) mod exceptions;
pub(crate) mod finding;
pub(crate) mod findings;
mod judge;
mod kinds;
mod namespaces;
mod object;
mod owners;
pub(crate) mod reports;
pub(crate) mod scope;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use self::findings::Findings;
use self::judge::Judge;
use self::kinds::Listing;
use self::object::Stored;
use self::owners::Owners;
use self::scope::Scope;
use super::api;
use super::review::offline::concurrency;
use crate::engine::snapshot::Snapshot;

pub(crate) struct Scan {
    pub(crate) client: kube::Client,
    /// It is compiled from the configuration that the scope has narrowed.
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) scope: Scope,
    pub(crate) now: Timestamp,
    /// The least time between two reviews.
    pub(crate) pause: Duration,
    pub(crate) shows_secrets: bool,
    /// Then having nothing to scan is no gap, since the last policy's Reports have to go.
    pub(crate) publishes: bool,
}

impl Scan {
    /// `progress` hears of the resource that is being read, and how many objects have been so far.
    pub(crate) async fn run(
        &self,
        mut progress: impl FnMut(&str, usize),
    ) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        let listings = kinds::discover(self, &mut findings).await?;
        let judge = Judge::new(self).await?;
        let mut read = 0;
        let mut count = |listing: &Listing| {
            read += 1;
            progress(&listing.kind.resource, read);
        };

        let mut owners = Owners::default();
        for listing in listings.iter().filter(|listing| listing.holds_owners) {
            let mut objects = pin!(self.objects(listing));
            while let Some(object) = objects.next().await {
                count(listing);
                match object {
                    Ok(object) => owners.add(object),
                    Err(error) => {
                        owners.mark_unseen(listing);
                        listing.failed(self, &mut findings, &error);
                    }
                }
            }
        }

        // Pods come first, which shows the workloads that have none.
        let routes = &self.snapshot.config.routes;
        owners.judges_all_templates = routes.iter().any(|route| route.workloads.is_some());
        let predicts = listings.iter().any(|listing| listing.kind.is_pod());
        let mut next_turn = Instant::now();
        for listing in &listings {
            let predicts =
                predicts && listing.holds_owners && owners.has_templates_to_judge(listing);
            if !listing.is_routed && !predicts {
                continue;
            }
            let cases = self.objects(listing).flat_map(|object| {
                count(listing);
                stream::iter(match object {
                    Ok(object) => owners.cases(object, predicts),
                    Err(error) => vec![Err(error)],
                })
            });
            let judging = cases.map_ok(|case| {
                let (turn, judge) = (next_turn.max(Instant::now()), &judge);
                next_turn = turn + self.pause;
                async move {
                    if !self.pause.is_zero() {
                        sleep_until(turn).await;
                    }
                    Ok((judge.decide(&case).await, case))
                }
            });
            let mut judged = pin!(judging.try_buffer_unordered(concurrency(&self.snapshot)));
            while let Some(outcome) = judged.next().await {
                match outcome {
                    Ok((records, case)) => findings.add(self, &case, &records),
                    Err(error) => listing.failed(self, &mut findings, &error),
                }
            }
        }
        Ok(findings)
    }

    /// The listing's objects, without those that are exempt, finished or being deleted.
    fn objects<'a>(
        &'a self,
        listing: &'a Listing,
    ) -> impl Stream<Item = anyhow::Result<Stored<'a>>> {
        let paths = (self.scope.places()).map(|namespace| listing.listed.path(namespace));
        let items = stream::iter(paths).flat_map(|path| api::items(&self.client, path));
        let objects = items.map(|item| Stored::parse(listing, &item?).context("an object"));
        objects.try_filter(|object| {
            std::future::ready(!self.scope.exempts(object.place()) && !object.is_over())
        })
    }
}
