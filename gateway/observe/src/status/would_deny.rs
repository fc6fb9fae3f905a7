//! Whether a route can go to `Deny`: which of its objections today's configuration would enforce.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use admission_gateway_config::{Action, Operation, Route};
use admission_gateway_record::{self as record, CallRecord, EXISTING_VIOLATION, Exceptions, Proof};
use jiff::Timestamp;
use serde::Serialize;

use crate::findings::Finding;

/// An object or a workload on which the route objected.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Object<'a> {
    namespace: &'a str,
    object: String,
    time: Timestamp,
    /// Whether `Deny` would refuse any of the writes to it.
    blocked: bool,
    /// Whether it had more distinct objections than are kept, so that one which would be refused may be missing.
    is_cut: bool,
    /// The latest first.
    reasons: Vec<Objection<'a>>,
}

#[derive(Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Objection<'a> {
    backend: &'a str,
    failed: bool,
    template: bool,
    message: &'a str,
    /// What would let it pass.
    exception: Option<&'a str>,
    /// The route did not have `existingViolations: Warn` yet, so nobody looked whether this is one.
    may_be_existing: bool,
    /// Its message or its labels were not kept in full, or its owner was not looked up, and an exception may ask for that.
    may_be_excepted: bool,
}

/// The latest first, and those that would pass last.
pub(super) fn objects<'a>(
    route: &Route,
    mut findings: Vec<&'a Finding>,
    exceptions: &'a Exceptions,
    now: Timestamp,
) -> Vec<Object<'a>> {
    findings.sort_by_key(|finding| Reverse(finding.record.time));
    let mut objects = BTreeMap::new();
    for Finding {
        record,
        has_lost_variants,
        ..
    } in findings
    {
        let Some(call) = record.calls.first() else {
            continue;
        };
        let (namespace, exception) = (
            &*record.about.namespace,
            waiver(route, call, exceptions, now),
        );
        let object = objects
            .entry((namespace, record.object()))
            .or_insert_with(|| Object {
                namespace,
                object: record.object(),
                time: record.time,
                blocked: false,
                is_cut: false,
                reasons: Vec::new(),
            });
        let has_past = record.about.operation == Operation::Update
            || record.workload.is_some() && !call.template;
        let is_unasked = has_past
            && route.existing_violations == Action::Warn
            && call.existing_violation.is_none();
        let is_partial = call.denial().is_some_and(|text| !text.is_whole())
            || call.objects_to.iter().any(|to| {
                let is_unread = record.owners.is_empty()
                    && to.owners.iter().any(|one| one.proof == Proof::Claimed);
                to.labels.is_none()
                    || is_unread
                    || call.denial().is_some() && to.violations.is_empty()
            });
        let objection = Objection {
            backend: &call.backend,
            failed: call.cause.is_some(),
            template: call.template,
            message: &call.message,
            exception,
            may_be_existing: is_unasked && call.cause.is_none() && exception.is_none(),
            may_be_excepted: is_partial
                && exception.is_none()
                && exceptions.concern(&call.backend, namespace),
        };
        object.is_cut |= has_lost_variants;
        // A later write with the same objection has told whether it is an existing violation.
        let is_settled = |later: &Objection<'_>| {
            objection.may_be_existing
                && later.exception == Some(EXISTING_VIOLATION)
                && (later.backend, later.message) == (objection.backend, objection.message)
        };
        if !object
            .reasons
            .iter()
            .any(|later| *later == objection || is_settled(later))
        {
            object.blocked |= exception.is_none();
            object.reasons.push(objection);
        }
    }
    let mut objects = Vec::from_iter(objects.into_values());
    objects.sort_by_key(|object| (!object.blocked, Reverse(object.time)));
    objects
}

/// What would keep `Deny` from refusing the write now. An override does not count, since it ends by itself.
fn waiver<'a>(
    route: &Route,
    call: &CallRecord,
    exceptions: &'a Exceptions,
    now: Timestamp,
) -> Option<&'a str> {
    let objection = record::Objection::of(call, route.workloads == Some(Action::Deny), now)?;
    if let Some(exception) = exceptions.covering(objection) {
        return Some(&exception.name);
    }
    // Under `workloads: Warn` the template is stored, which makes its Pods existing violations.
    let is_stored = call.template && route.workloads != Some(Action::Deny) && call.cause.is_none();
    let is_tolerated = route.existing_violations == Action::Warn
        && (call.existing_violation == Some(true) || is_stored)
        && exceptions.ended(objection).is_none();
    let leaves_template_alone = call.template && objection.to.keeps_template;
    (is_tolerated || leaves_template_alone).then_some(EXISTING_VIOLATION)
}
