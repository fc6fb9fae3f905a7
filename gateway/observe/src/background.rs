//! Work that the process can't do without. If it panics, `serve` ends instead of looking healthy.
//!
//! Work for one request or connection is not started here, so its panic costs only that.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;
use tokio::sync::SetOnce;
use tokio::task::JoinHandle;

use crate::throttle::Throttle;

/// The name of the first task or thread that panicked.
static PANICKED: SetOnce<&str> = SetOnce::const_new();

/// Starts a task.
pub fn spawn(
    name: &'static str,
    task: impl Future<Output = ()> + Send + 'static,
) -> JoinHandle<()> {
    let task = AssertUnwindSafe(task).catch_unwind();
    tokio::spawn(task.map(move |outcome| note(name, outcome)))
}

/// Starts a thread.
pub fn spawn_thread(
    name: &'static str,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    std::thread::Builder::new()
        .name(name.into())
        // Room for objects nested to the limit. Untouched stack costs no memory.
        .stack_size(8 << 20)
        .spawn(move || note(name, catch_unwind(AssertUnwindSafe(work))))
        .map(drop)
}

fn note(name: &'static str, outcome: std::thread::Result<()>) {
    if outcome.is_err() {
        PANICKED.set(name).ok();
    }
}

/// Waits for a background task or thread to panic, and returns its name.
pub async fn panicked() -> &'static str {
    PANICKED.wait().await
}

/// Sends every panic to the log. The default hook would wait for standard error.
pub fn log_panics() {
    static PANICS: Throttle = Throttle::new();
    std::panic::set_hook(Box::new(|panic| {
        if let Some(left_out) = PANICS.admit() {
            let place = panic.location().map(ToString::to_string);
            // Only a literal message is logged, since a formatted one may quote a Secret.
            let cause = panic.payload().downcast_ref::<&str>();
            tracing::error!(place, cause, left_out, "panicked");
        }
        // The SDK starts its export threads itself.
        let thread = std::thread::current();
        if (thread.name()).is_some_and(|name| name.starts_with("OpenTelemetry")) {
            PANICKED.set("OTLP export").ok();
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_panic_in_the_background_is_fatal() {
        spawn("finishing", async {}).await.unwrap();
        let aborted = spawn("aborted", std::future::pending());
        aborted.abort();
        aborted.await.unwrap_err();
        let catching = async { drop(catch_unwind(|| panic!("caught"))) };
        spawn("catching", catching).await.unwrap();
        let request = tokio::spawn(async { panic!("in a request") });
        request.await.unwrap_err();
        assert_eq!(PANICKED.get(), None);

        spawn("broken", async { panic!("in the background") });
        assert_eq!(panicked().await, "broken");
    }
}
