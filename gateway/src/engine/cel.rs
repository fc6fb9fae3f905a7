//! Where expressions run: in place while they are brief, and otherwise on a thread of their own.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

pub(crate) use admission_gateway_cel::*;
use parking_lot::{FairMutex, FairMutexGuard};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::engine::memory::ReviewMemory;

/// What the values of one evaluation may take, beyond what was set aside for its objects.
const MAX_VALUE_BYTES: usize = 32 << 20;
/// An evaluation asks the account for more in steps of this size. The first is free.
const STEP_BYTES: usize = 64 << 10;

const INLINE_BYTES: usize = 1 << 20;
const INLINE_CHECKPOINTS: usize = 10_000;

/// The threads that the admin's expressions may use under each action.
static ADMINS_THREADS: LazyLock<[Semaphore; 3]> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(2, NonZero::get);
    [cores.div_ceil(4), cores.div_ceil(4), cores.max(2)].map(Semaphore::new)
});
/// A team has one at most. This leaves the admin's most of the runtime's 512 blocking threads.
static TEAMS_THREADS: [Semaphore; 3] = [const { Semaphore::const_new(100) }; 3];

/// The right to compute. Teams have two of these together, however many teams there are.
struct Core {
    turn: Option<FairMutexGuard<'static, ()>>,
    since: std::time::Instant,
}

impl Core {
    const SLICE: Duration = Duration::from_millis(5);

    /// This core serves only first slices, so a brief expression never waits for a long one.
    fn take() -> Self {
        static FIRST_SLICES: FairMutex<()> = FairMutex::new(());
        let turn = Some(FIRST_SLICES.lock());
        let since = std::time::Instant::now();
        Self { turn, since }
    }

    fn share(&mut self) {
        static LATER_SLICES: FairMutex<()> = FairMutex::new(());
        if self.since.elapsed() >= Self::SLICE {
            self.turn = None;
            self.turn = Some(LATER_SLICES.lock());
            self.since = std::time::Instant::now();
        }
    }
}

/// Tries `work` on the async worker, and gives it up if it is not brief. A team's is never tried.
pub(crate) fn run_inline<T>(memory: &ReviewMemory, work: impl FnOnce() -> T) -> Option<T> {
    if memory.is_teams() {
        return None;
    }
    let mut checkpoints = 0;
    let is_brief = move |held| {
        checkpoints += 1;
        (checkpoints <= INLINE_CHECKPOINTS && held <= INLINE_BYTES)
            .then_some(())
            .ok_or(EvaluationError::Deadline)
    };
    meter::within(is_brief, work).ok()
}

/// Waits for a thread and runs `work` on it, until the deadline or until the caller goes away.
/// What it allocates beyond the `reserved` bytes comes out of `memory`.
pub(crate) async fn run_queued<T: Send + 'static>(
    memory: &ReviewMemory,
    reserved: usize,
    deadline: Instant,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, EvaluationError> {
    let cancelled = CancellationToken::new();
    let _cancel_on_return = cancelled.clone().drop_guard();
    let finished = timeout_at(deadline, async {
        let turn = memory.turn_for_cel().await;
        let threads = match memory.is_teams() {
            true => &TEAMS_THREADS,
            false => &*ADMINS_THREADS,
        };
        let thread = threads[memory.action() as usize].acquire().await;
        let memory = memory.clone();
        let running = tokio::task::spawn_blocking(move || {
            // Whoever stops waiting frees neither, so abandoned work can't pile up.
            let _held = (turn, thread);
            on_own_stack(BIG_STACK, || {
                meter::within(limits(memory, reserved, cancelled), work)
            })
        });
        running.await.ok()?
    });
    let outcome = finished.await.map_err(|_| EvaluationError::Deadline)?;
    outcome.ok_or(EvaluationError::Internal)?
}

fn limits(
    memory: ReviewMemory,
    reserved: usize,
    cancelled: CancellationToken,
) -> impl FnMut(usize) -> Result<(), EvaluationError> {
    let mut core = memory.is_teams().then(Core::take);
    let mut permit = memory.empty_permit();
    move |held| {
        let beyond = held.saturating_sub(reserved);
        if beyond > MAX_VALUE_BYTES {
            return Err(EvaluationError::TooLarge);
        }
        if !permit.grow_to(beyond / STEP_BYTES * STEP_BYTES) {
            return Err(EvaluationError::NoMemory);
        }
        core.iter_mut().for_each(Core::share);
        match cancelled.is_cancelled() {
            true => Err(EvaluationError::Deadline),
            false => Ok(()),
        }
    }
}
