//! The process log, on standard error: JSON lines, or plain text on a terminal.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::call::Effect;
use crate::decision::Decision;
use crate::secrets::Secrets;
use crate::text::clip;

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
pub(crate) fn start(level: Level, format: Format) {
    let filter = Targets::new()
        .with_target("admission_gateway", level)
        // It logs every failed try, and whoever made the request says what that means.
        .with_target("kube_client", LevelFilter::OFF)
        .with_default(level.min(Level::WARN));
    let terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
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
}

/// Keeps a line that any caller can cause to a few a second.
pub(crate) struct Throttle {
    second: AtomicU64,
    lines: AtomicU64,
}

impl Throttle {
    const LINES_A_SECOND: u64 = 10;

    pub(crate) const fn new() -> Self {
        Self {
            second: AtomicU64::new(0),
            lines: AtomicU64::new(0),
        }
    }

    /// Whether to write a line, and if so how many were left out before it.
    pub(crate) fn admit(&self) -> Option<u64> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let now = START.elapsed().as_secs();
        if self.second.swap(now, Relaxed) != now {
            return Some(
                self.lines
                    .swap(1, Relaxed)
                    .saturating_sub(Self::LINES_A_SECOND),
            );
        }
        (self.lines.fetch_add(1, Relaxed) < Self::LINES_A_SECOND).then_some(0)
    }
}

/// Failures and denials, without the backends' own words, which may quote the object.
pub(crate) fn decision(decision: &Decision) {
    static FAILURES: Throttle = Throttle::new();
    static DENIALS: Throttle = Throttle::new();
    let review = &decision.review;
    macro_rules! about_review {
        ($level:ident, $($rest:tt)*) => {
            tracing::$level!(
                uid = clip(&review.uid, MAX_NAME_BYTES),
                operation = review.operation.as_str(),
                resource = clip(&review.resource.resource, MAX_NAME_BYTES),
                namespace = clip(&review.namespace, MAX_NAME_BYTES),
                name = clip(review.object_name(), MAX_NAME_BYTES),
                $($rest)*
            )
        };
    }
    for call in &decision.calls {
        let (backend, effect) = (&*call.backend, call.effect());
        if let Err(failure) = &call.result
            && let Some(left_out) = FAILURES.admit()
        {
            let (effect, cause) = (effect.as_str(), failure.cause.as_str());
            // A condition's or a patch's error may quote what it stumbled on.
            let detail = &*Secrets::of_decision(decision).scrub(&failure.detail);
            about_review!(
                warn,
                backend,
                effect,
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
                backend,
                effect = effect.as_str(),
                left_out,
                "a backend objected"
            );
        }
    }
    let (allowed, calls) = (decision.answer.denial.is_none(), decision.calls.len());
    about_review!(
        debug,
        phase = decision.phase.as_str(),
        allowed,
        calls,
        "decided"
    );
}
