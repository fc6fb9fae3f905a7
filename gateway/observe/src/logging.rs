//! The process log, on standard error: JSON lines, or plain text on a terminal.

mod queue;

use std::io::IsTerminal;
use std::sync::Arc;

use admission_gateway_record::Record;
use admission_gateway_record::text::clip;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::queue::Queue;
pub use self::queue::{LAST_LINES, flush};
use crate::throttle::Throttle;

/// Mutators are asked before names are validated, so a name can be as large as a request.
const MAX_NAME_BYTES: usize = 256;

/// Without `is_json`, the log is text on a terminal and otherwise JSON.
///
/// Libraries stay at `warn` whatever the level: below that they log bodies, Secrets among them.
pub fn start(level: Level, is_json: Option<bool>) -> std::io::Result<()> {
    let filter = Targets::new()
        .with_target("admission_gateway", level)
        // It logs every failed try, and whoever made the request says what that means.
        .with_target("kube_client", LevelFilter::OFF)
        .with_default(level.min(Level::WARN));
    let terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(Arc::new(Queue::start()?))
        .with_target(false);
    let layer = if is_json.unwrap_or(!terminal) {
        layer.json().flatten_event(true).boxed()
    } else {
        layer
            .with_ansi(terminal && std::env::var_os("NO_COLOR").is_none())
            .boxed()
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(filter))
        .try_init()
        .ok();
    Ok(())
}

macro_rules! about_review {
    ($level:ident, $review:ident, $($rest:tt)*) => {
        tracing::$level!(
            uid = clip(&$review.uid, MAX_NAME_BYTES),
            operation = $review.operation.as_str(),
            resource = clip(&$review.resource.resource, MAX_NAME_BYTES),
            namespace = clip(&$review.namespace, MAX_NAME_BYTES),
            name = clip(&$review.name, MAX_NAME_BYTES),
            $($rest)*
        )
    };
}

/// Failures and denials, without the backends' own words, which may quote the object.
pub(crate) fn decision(record: &Record) {
    static FAILURES: Throttle = Throttle::new();
    static DENIALS: Throttle = Throttle::new();
    let review = &record.about;
    for call in &record.calls {
        let (backend, effect) = (&*call.backend, call.effect.as_str());
        let (exception, template) = (call.exception.as_deref(), call.template.then_some(true));
        if let Some(cause) = call.cause.map(|cause| cause.as_str())
            && let Some(left_out) = FAILURES.admit()
        {
            let detail = &*call.message;
            about_review!(
                warn,
                review,
                backend,
                effect,
                exception,
                template,
                cause,
                detail,
                left_out,
                "a call failed"
            );
        } else if call.denial().is_some()
            && let Some(left_out) = DENIALS.admit()
        {
            let workload = record
                .workload
                .as_ref()
                .map(|name| clip(name, MAX_NAME_BYTES));
            about_review!(
                info,
                review,
                backend,
                effect,
                exception,
                template,
                workload,
                left_out,
                "a backend objected"
            );
        }
    }
    let (phase, allowed, calls) = (record.phase.as_str(), record.allowed, record.calls.len());
    about_review!(debug, review, phase, allowed, calls, "decided");
}

pub(crate) fn shadows(record: &Record) {
    static DISAGREEMENTS: Throttle = Throttle::new();
    let review = &record.about;
    for one in record.differences() {
        if let Some(left_out) = DISAGREEMENTS.admit() {
            let (backend, primary, result) =
                (&*one.call.backend, &*one.primary, one.result.as_str());
            let cause = one.call.cause.map(|cause| cause.as_str());
            about_review!(
                info,
                review,
                backend,
                primary,
                result,
                cause,
                left_out,
                "a shadow disagrees"
            );
        }
    }
}
