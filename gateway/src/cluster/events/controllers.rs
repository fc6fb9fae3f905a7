//! Tells a workload's GitOps owner about the Pods that its controller makes, or is refused.
//!
//! A Pod has no owner's marks, so its owner references are followed in the cluster up to the workload.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Review;
use admission_gateway_backends::ownership::{Marks, ObjectId, Owner, Tool};
use admission_gateway_config::{Config, Operation};
use http::StatusCode;
use kube::Client;
use serde_json::Value;

use super::api::{self, ApiError, Verb};
use super::notice::{self, Notice, Reason, Source};
use super::queue::{Item, OVERHEAD_BYTES};
use super::{Pipeline, owners, trust};
use crate::background;
use crate::engine::workloads::{self, OwnerReference, WorkloadKind};
use crate::observe::counters;
use crate::record::CallRecord;
use crate::throttle::Throttle;

pub(super) const QUEUE: &str = "workloads";
pub(super) const MAX_QUEUED_BYTES: usize = 4 << 20;
/// The Pods that come within this time of the first are left to its report.
pub(super) const BURST_WINDOW: Duration = Duration::from_secs(5);
/// An inventory lists a new workload only after its first Pod is made, so it is read again after these.
const DELAYS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];
/// Owner references can form a circle.
const MAX_DEPTH: usize = 4;

/// What backends said about an object that a controller made.
pub(super) struct Report {
    /// Equal for the Pods of one template that the same backends objected to.
    key: blake3::Hash,
    object: ObjectId,
    has_generated_name: bool,
    controller: OwnerReference,
    messages: Vec<(Reason, String)>,
    /// The waits that are left, each of which is followed by another look at the inventory.
    delays: &'static [Duration],
}

impl Report {
    fn size(&self) -> usize {
        let owner = &self.controller;
        let texts = self.messages.iter().map(|(_, text)| text);
        let texts = texts.chain([&owner.api_version, &owner.kind, &owner.name, &owner.uid]);
        texts.map(String::len).sum()
    }
}

/// Whether this is a controller creating a Pod or a workload. Without `workloads` on any route, the
/// gateway has no right to read what is above it.
pub(super) fn is_followed(config: &Config, review: &Review) -> bool {
    // A custom resource's controller is not known, but it is no account of the tenant's namespace.
    let is_operator = || {
        trust::service_account(&review.user.username)
            .is_some_and(|(namespace, _)| namespace != review.namespace)
            && (workloads::is_pod(review) || WorkloadKind::written_by(config, review).is_some())
    };
    review.operation == Operation::Create
        && !review.dry_run
        && (workloads::is_controllers_pod(review) || is_operator())
        && config.routes.iter().any(|route| route.workloads.is_some())
}

impl Pipeline {
    pub(super) fn enqueue_report(&self, review: &Review, calls: &[&CallRecord]) {
        let ([Some(controller), _], Ok(Some(metadata))) =
            (OwnerReference::controllers_in(review), review.metadata())
        else {
            return;
        };
        // The texts are left out, since they may differ from Pod to Pod. A StatefulSet or a
        // DaemonSet keeps its uid when its template changes.
        let revision = metadata.labels.get("controller-revision-hash");
        let effects: Vec<_> = calls.iter().map(|c| (&c.backend, c.effect)).collect();
        let identity = (&review.namespace, &controller.uid, revision, effects);
        let key = blake3::hash(format!("{identity:?}").as_bytes());
        if self.settled.contains_key(&key) || !self.tried.entry(key).or_insert(()).is_fresh() {
            return;
        }
        self.push_report(Report {
            key,
            object: ObjectId::of(review),
            has_generated_name: !metadata.generate_name.is_empty(),
            controller,
            messages: calls
                .iter()
                .flat_map(|call| notice::messages(call))
                .collect(),
            delays: &DELAYS,
        });
    }

    fn push_report(&self, report: Report) {
        // The owner is not known yet, so a namespace has one quota.
        let quota_owner = Owner {
            tool: Tool::Helm,
            namespace: report.object.namespace.clone(),
            name: String::new(),
        };
        let item = Item {
            key: report.key,
            bytes: report.size(),
            tokens: 1,
            work: report,
        };
        self.reports.push(&quota_owner, item);
    }

    /// A Pod that was only warned of is not tried again, so its report has to wait.
    fn push_report_later(self: Arc<Self>, mut report: Report) {
        let bytes = u32::try_from(report.size() + OVERHEAD_BYTES).unwrap_or(u32::MAX);
        if let Some((&delay, rest)) = report.delays.split_first()
            && let Ok(permit) = self.waiting_bytes.clone().try_acquire_many_owned(bytes)
        {
            report.delays = rest;
            background::spawn(QUEUE, async move {
                tokio::time::sleep(delay).await;
                self.push_report(report);
                drop(permit);
            });
        }
    }

    pub(super) async fn deliver_report(self: Arc<Self>, report: Report, _count: u32) {
        static FAILURES: Throttle = Throttle::new();
        if self.settled.contains_key(&report.key) {
            return;
        }
        match self.follow(&report).await {
            Ok(true) => self.settled.insert(report.key, ()),
            Ok(false) => self.push_report_later(report),
            Err(error) => {
                counters::dropped(QUEUE, "failed");
                if let Some(left_out) = FAILURES.admit() {
                    let (object, error) = (report.object.to_string(), error.to_string());
                    tracing::warn!(object, error, left_out, "could not find a Pod's owner");
                }
            }
        }
    }

    /// Returns whether the report is settled: its owner is told, or it has none.
    async fn follow(&self, report: &Report) -> Result<bool, ApiError> {
        let (client, snapshot) = (api::client(&self.cluster)?, self.snapshots.borrow().clone());
        let Some((workload, marks)) = top_workload(client, &snapshot.config, report).await? else {
            return Ok(true);
        };
        let claims = trust::marked(&snapshot.config.events, &marks, &workload);
        if claims.is_empty() {
            return Ok(true);
        }
        let Some((mut claim, _)) = owners::confirm_any(client, claims, &workload).await? else {
            counters::dropped(QUEUE, "no_owner");
            return Ok(false);
        };
        claim.needs_inventory = false;
        // Every replica must word it alike, whichever Pod it saw.
        let ObjectId { kind, name, .. } = &report.object;
        let shown = match report.has_generated_name {
            true => format!("{}-*", workload.name),
            false => name.clone(),
        };
        for (reason, text) in &report.messages {
            let text = format!("{kind} {shown}: {}", text.replace(name, &shown));
            let mut notice = Notice::new(claim.clone(), workload.clone(), *reason, &text);
            notice.is_about_pod = true;
            self.enqueue_notice(&claim.owner, notice, Source::Backend);
        }
        Ok(true)
    }
}

/// The highest workload above the report's object, and its marks.
async fn top_workload(
    client: &Client,
    config: &Config,
    report: &Report,
) -> Result<Option<(ObjectId, Marks)>, ApiError> {
    let (namespace, mut next) = (&report.object.namespace, Some(report.controller.clone()));
    let mut top = None;
    for _ in 0..MAX_DEPTH {
        let Some(reference) = next else { break };
        let Some(found) = read(client, config, namespace, &reference).await? else {
            break;
        };
        let workload = ObjectId {
            group: reference.group().into(),
            namespace: namespace.clone(),
            kind: reference.kind,
            name: reference.name,
        };
        top = Some((workload, Marks::read(&found).unwrap_or_default()));
        next = OwnerReference::controller_of(&found);
    }
    Ok(top)
}

/// The metadata of the workload with the reference's uid, if there is one.
async fn read(
    client: &Client,
    config: &Config,
    namespace: &str,
    reference: &OwnerReference,
) -> Result<Option<bytes::Bytes>, ApiError> {
    for resource in reference.resources(config) {
        let path = api::path(&reference.api_version, namespace, resource, &reference.name);
        let reply = api::send(client, Verb::GetMetadata, &path).await?;
        if reply.status != StatusCode::NOT_FOUND
            && reply.json::<Value>()?["metadata"]["uid"] == reference.uid
        {
            return Ok(Some(reply.body));
        }
    }
    Ok(None)
}
