//! The process log, on standard error: JSON lines, or plain text on a terminal.

mod queue;

use std::io::IsTerminal;
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::queue::Queue;
pub(crate) use self::queue::{LAST_LINES, flush};
use crate::engine::decision::{Agreement, Decision, Effect, Waiver};
use crate::engine::secrets;
use crate::text::clip;
use crate::throttle::Throttle;

/// Mutators are asked before names are validated, so a name can be as large as a request.
const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Text on a terminal, otherwise JSON
    Auto,
    Json,
    Text,
}

/// Libraries stay at `warn` whatever the level: below that they log bodies, Secrets among them.
pub(crate) fn start(level: Level, format: Format) -> std::io::Result<()> {
    let filter = Targets::new()
        .with_target("admission_gateway", level)
        // It logs every failed try, and whoever made the request says what that means.
        .with_target("kube_client", LevelFilter::OFF)
        .with_default(level.min(Level::WARN));
    let terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(Arc::new(Queue::start()?))
        .with_target(false);
    let layer = if format == Format::Json || (format == Format::Auto && !terminal) {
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
            name = clip($review.object_name(), MAX_NAME_BYTES),
            $($rest)*
        )
    };
}

/// Failures and denials, without the backends' own words, which may quote the object.
pub(crate) fn decision(decision: &Decision) {
    static FAILURES: Throttle = Throttle::new();
    static DENIALS: Throttle = Throttle::new();
    let review = &decision.review;
    for call in &decision.calls {
        let (backend, effect) = (&*call.backend, call.effect());
        let exception = call.waiver.as_ref().map(Waiver::name);
        let template = call.about_template.then_some(true);
        if call.result.is_err()
            && let Some(left_out) = FAILURES.admit()
            && let Err(failure) = &secrets::withhold(call, review).result
        {
            let (effect, cause) = (effect.as_str(), failure.cause.as_str());
            let detail = failure.detail.as_str();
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
        } else if matches!(effect, Effect::Denied | Effect::WouldDeny)
            && let Some(left_out) = DENIALS.admit()
        {
            about_review!(
                info,
                review,
                backend,
                effect = effect.as_str(),
                exception,
                template,
                workload = decision
                    .workload()
                    .map(|one| clip(&one.to_string(), MAX_NAME_BYTES).to_owned()),
                left_out,
                "a backend objected"
            );
        }
    }
    let (allowed, calls) = (decision.answer.denial.is_none(), decision.calls.len());
    about_review!(
        debug,
        review,
        phase = decision.phase.as_str(),
        allowed,
        calls,
        "decided"
    );
}

pub(crate) fn shadows(decision: &Decision) {
    static DISAGREEMENTS: Throttle = Throttle::new();
    let review = &decision.review;
    for one in &decision.shadows {
        if one.result != Agreement::Same
            && let Some(left_out) = DISAGREEMENTS.admit()
        {
            let failure = one.shadow.result.as_ref().err();
            about_review!(
                info,
                review,
                backend = &*one.shadow.backend,
                primary = &*one.primary,
                result = one.result.as_str(),
                cause = failure.map(|failure| failure.cause.as_str()),
                left_out,
                "a shadow disagrees"
            );
        }
    }
}
