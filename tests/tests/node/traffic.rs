//! Writes that never stop, and what became of each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission_gateway_tests::{Api, Node, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

/// So many writes end each step, so that even a short one is seen to work.
const SAMPLE: usize = 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// A pinned image was stored with the mutator's patch, or an unpinned one was denied.
    Checked,
    /// It was stored as if there were no gateway.
    Unchecked,
    /// The API server could not call the gateway.
    Failed(String),
    Wrong(String),
}

/// A Pod that no scheduler takes.
pub fn pod(image: &str) -> Value {
    json!({
        "metadata": {"generateName": "write-"},
        "spec": {"schedulerName": "none", "containers": [{"name": "web", "image": image}]},
    })
}

pub fn pods_path(tenant: &str) -> String {
    format!("/api/v1/namespaces/{tenant}/pods")
}

/// Creates a Pod, pinned on even turns, and deletes it again.
///
/// Three in four of the small ones are dry runs, which admission treats alike and the node is spared.
pub async fn write(api: &Api, tenant: &str, turn: usize, env: &Value) -> Outcome {
    let pinned = turn.is_multiple_of(2);
    let image = format!("web-{turn}{}", if pinned { ":1" } else { "" });
    let mut pod = pod(&image);
    pod["spec"]["containers"][0]["env"] = env.clone();
    let is_dry_run = env.is_null() && turn % 8 >= 2;
    let query = if is_dry_run { "?dryRun=All" } else { "" };
    let response = api.post(&(pods_path(tenant) + query), &pod).await;
    if response.status == 201 {
        let stored = response.json();
        let name = stored["metadata"]["name"].as_str().unwrap();
        if !is_dry_run {
            let deleted = api.delete(&format!("{}/{name}", pods_path(tenant))).await;
            if deleted.status != 200 {
                return Outcome::Wrong(deleted.body);
            }
        }
        let patched = stored["spec"]["automountServiceAccountToken"] == false;
        return match pinned && patched {
            true => Outcome::Checked,
            false => Outcome::Unchecked,
        };
    }
    if !pinned
        && response
            .body
            .contains(&format!("images: {image} is not pinned"))
    {
        Outcome::Checked
    } else if response.body.contains("failed calling webhook") {
        Outcome::Failed(response.body)
    } else {
        Outcome::Wrong(response.body)
    }
}

pub struct Traffic {
    outcomes: Arc<Mutex<Vec<Outcome>>>,
    writers: JoinSet<()>,
    step_began: Instant,
}

impl Traffic {
    pub fn start(node: &Node) -> Self {
        let (outcomes, mut writers) = (Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
        for first in 0..2 {
            let (api, tenant, outcomes) =
                (node.api().clone(), node.tenant.clone(), outcomes.clone());
            writers.spawn(async move {
                for turn in first.. {
                    let outcome = write(&api, &tenant, turn, &Value::Null).await;
                    outcomes.lock().push(outcome);
                    tokio::time::sleep(Duration::from_millis(80)).await;
                }
            });
        }
        Self {
            outcomes,
            writers,
            step_began: Instant::now(),
        }
    }

    /// Ends a step in which every write must have been checked.
    pub async fn all_checked(&mut self, step: &str) {
        self.end_step(step, &Outcome::Checked, |_| false).await;
    }

    /// Ends a step once writes keep having the outcome `settled`. Any other must be `tolerated`.
    pub async fn end_step(
        &mut self,
        step: &str,
        settled: &Outcome,
        tolerated: fn(&Outcome) -> bool,
    ) {
        let before = self.outcomes.lock().len();
        eventually(&format!("writes to settle after {step}"), async || {
            assert!(self.writers.try_join_next().is_none(), "a writer ended");
            let outcomes = self.outcomes.lock();
            let bad: Vec<_> = outcomes
                .iter()
                .filter(|o| *o != settled && !tolerated(o))
                .collect();
            assert!(
                bad.is_empty(),
                "{step}: {} of {} writes, first {:?}",
                bad.len(),
                outcomes.len(),
                bad[0]
            );
            let latest = outcomes[before..].last_chunk::<SAMPLE>();
            latest.is_some_and(|latest| latest.iter().all(|outcome| outcome == settled))
        })
        .await;
        let outcomes = std::mem::take(&mut *self.outcomes.lock());
        let count = |is: fn(&Outcome) -> bool| outcomes.iter().filter(|o| is(o)).count();
        println!(
            "{step}: {} checked, {} unchecked, {} failed, in {} s",
            count(is_checked),
            count(is_unchecked),
            count(has_failed),
            std::mem::replace(&mut self.step_began, Instant::now())
                .elapsed()
                .as_secs(),
        );
    }
}

pub fn is_checked(outcome: &Outcome) -> bool {
    *outcome == Outcome::Checked
}

pub fn is_unchecked(outcome: &Outcome) -> bool {
    *outcome == Outcome::Unchecked
}

pub fn has_failed(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Failed(_))
}
