//! Threads for the expressions that would hold up an async worker's other requests.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use admission_gateway_config::Action;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::error::EvaluationError;

/// Enough for the deepest expression on the deepest object. Untouched pages cost nothing.
pub(super) const BIG_STACK: usize = 32 * 1024 * 1024;

/// The threads that each [`Action`] may use, so that none waits in another's queue.
static THREADS: LazyLock<[Semaphore; 3]> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(2, NonZero::get);
    [cores.div_ceil(4), cores.div_ceil(4), cores.max(2)].map(Semaphore::new)
});

/// Waits for a free thread and runs `work` on it. Its token is cancelled at the deadline or when the
/// caller goes away, and `work` must then stop, to free the thread.
pub(crate) async fn run_queued<T: Send + 'static>(
    action: Action,
    deadline: Instant,
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> Result<T, EvaluationError> {
    let cancelled = CancellationToken::new();
    let _cancel_on_return = cancelled.clone().drop_guard();
    let finished = timeout_at(deadline, async {
        let permit = THREADS[action as usize].acquire().await.ok()?;
        let running = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            on_own_stack(BIG_STACK, || work(&cancelled))
        });
        running.await.ok()?
    });
    let result = finished.await.map_err(|_| EvaluationError::Deadline)?;
    result.ok_or(EvaluationError::Internal)
}

/// Waits for `work` on a new thread. Returns `None` if it panicked or no thread could start.
pub(crate) fn on_own_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("cel".into()).stack_size(bytes);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}
