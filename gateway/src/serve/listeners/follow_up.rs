//! What comes after the answer to a review: its `Audit` calls and shadows, and its record.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::Server;
use crate::cluster::events::Events;
use crate::engine::decision::{Decision, Origin};
use crate::engine::dispatch::Answered;
use crate::observe::traces::Trace;
use crate::record::Record;

/// A comparison that is made within this time joins its decision's line in the log.
const SAME_LINE: Duration = Duration::from_millis(250);

/// Most reviews need only their record, which costs less than a task for it would. Any task runs
/// once the connection has yielded, so after the reply is on its way.
pub(super) fn start(server: &Arc<Server>, answered: Answered, trace: Option<Arc<Trace>>) {
    let decision = &answered.decision;
    let record = answered
        .is_complete()
        .then(|| Arc::new(decision.record(false)));
    match record {
        Some(record) if !Events::concern(decision, &record) => {
            server.observers.publish(&record);
            finish(server, decision, &record, trace);
        }
        _ => drop((server.lifecycle.work).spawn(Box::pin(run(
            server.clone(),
            answered,
            record,
            trace,
        )))),
    }
}

async fn run(
    server: Arc<Server>,
    mut answered: Answered,
    record: Option<Arc<Record>>,
    trace: Option<Arc<Trace>>,
) {
    let giving_up = &server.lifecycle.giving_up;
    // A decision without its `Audit` calls is better than none.
    tokio::select! {
        biased;
        () = answered.audit(), if record.is_none() => {}
        () = ready(()), if record.is_some() => {}
        () = giving_up.entered() => {}
    }
    let mut record = record.unwrap_or_else(|| answered.decision.record(false).into());
    let published = server.observers.publish(&record);
    server.events.observe(&answered.decision, &record);
    if answered.has_shadows() && !giving_up.is_entered() {
        // Slow comparisons get a line of their own, so that no shadow can cost a decision its record.
        let (shadows, follow_up) = {
            let mut comparing = pin!(answered.compare_shadows());
            match timeout(SAME_LINE, &mut comparing).await {
                Ok(shadows) => (shadows, false),
                Err(_) => {
                    log(&server, &answered.decision, &record);
                    (comparing.await, true)
                }
            }
        };
        answered.decision.shadows = shadows;
        record = Record {
            follow_up,
            ..answered.decision.record(false)
        }
        .into();
        server.observers.publish_shadows(&published, &record);
    }
    finish(&server, &answered.decision, &record, trace);
}

fn finish(server: &Server, decision: &Decision, record: &Record, trace: Option<Arc<Trace>>) {
    log(server, decision, record);
    trace.inspect(|trace| trace.finish(record));
}

fn log(server: &Server, decision: &Decision, record: &Record) {
    let (settings, log) = (
        &decision.snapshot.config.decision_log,
        &server.observers.decision_log,
    );
    if settings.path.is_none() || decision.origin == Origin::Probe {
        return;
    }
    if record.follow_up {
        log.write(settings, record.size(), || {
            ready(Record {
                calls: Vec::new(),
                patch: None,
                ..record.clone()
            })
            .boxed()
        });
    } else if settings.requests {
        log.write(settings, record.size() + decision.request_size(), || {
            decision.add_request(record.clone()).boxed()
        });
    } else {
        log.write(settings, record.size(), || ready(record.clone()).boxed());
    }
}
