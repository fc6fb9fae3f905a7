//! Measures an evaluation while it runs, and stops it from wherever it has got to.
//!
//! Memory is what the allocator has handed this thread, so nothing is estimated. The evaluator has
//! no limits of its own. It reaches a `checkpoint` after each operation, at each step of a loop,
//! and whenever it looks into a part of an object.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::error::EvaluationError;

/// Hears how many bytes the evaluation holds, and says whether it may go on.
type Limits = Box<dyn FnMut(usize) -> Result<(), EvaluationError>>;

thread_local! {
    /// With what the thread held before the evaluation.
    static METER: RefCell<Option<(isize, Limits)>> = const { RefCell::new(None) };
}

/// The bytes that this thread has allocated, less those that it has freed. The program's allocator counts them.
fn held_by_thread() -> isize {
    alloc_metrics::thread_metrics().allocated_bytes
}

/// Runs `work` until it ends or `limits` refuses.
pub fn within<T>(
    limits: impl FnMut(usize) -> Result<(), EvaluationError> + 'static,
    work: impl FnOnce() -> T,
) -> Result<T, EvaluationError> {
    METER.set(Some((held_by_thread(), Box::new(limits))));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    METER.set(None);
    outcome.map_err(|why| why.downcast().map_or(EvaluationError::Internal, |why| *why))
}

pub(super) fn checkpoint() {
    about_to_allocate(0);
}

/// A checkpoint before one operation that builds far more than it is given.
pub(super) fn about_to_allocate(bytes: usize) {
    let verdict = METER.with_borrow_mut(|meter| {
        let Some((before, limits)) = meter else {
            return Ok(());
        };
        let held = usize::try_from(held_by_thread() - *before).unwrap_or(0);
        limits(held.saturating_add(bytes))
    });
    if let Err(why) = verdict {
        stop(why);
    }
}

/// It unwinds, since most of the evaluator's traits can't return an error, and CEL's `||` would
/// swallow one. That runs no panic hook.
pub(super) fn stop(why: EvaluationError) -> ! {
    resume_unwind(Box::new(why))
}

/// For code that catches the evaluator's panics: a stop must go on to [`within`].
pub(super) fn pass_on_stop(caught: Box<dyn Any + Send>) {
    if caught.is::<EvaluationError>() {
        resume_unwind(caught);
    }
}
