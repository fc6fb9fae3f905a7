//! Evaluating a backend's conditions without holding up other requests.

use std::{
    num::NonZero,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use cel::{
    Context, Value,
    common::{types::CelBool, value::CowVal},
    context::VariableResolver,
};
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    BIG_STACK, Condition, ConditionError, Input, budget, error::Cause, library, on_own_stack,
    rewrite::PATTERN_PREFIX,
};

/// The API server's figures, for one expression and for all of a backend's.
const EXPRESSION_COST: usize = 1_000_000;
const BACKEND_COST: usize = 2_500_000;

/// What an async worker may spend, and how deep it may recurse, before it hands the job over.
pub(super) const INLINE_COST: usize = 500;
const INLINE_DEPTH: usize = 32;

static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(
        std::thread::available_parallelism()
            .map_or(2, NonZero::get)
            .max(2),
    )
});

/// Whether every condition is true. Any false outranks another's error.
pub(crate) async fn all_hold(
    conditions: &Arc<[Condition]>,
    input: &Input,
    deadline: Instant,
) -> Result<bool, ConditionError> {
    let mut first_error = None;
    let mut heavy = Vec::new();
    let mut allowance = INLINE_COST;
    for (index, condition) in conditions.iter().enumerate() {
        if condition.facts.depth > INLINE_DEPTH || !input.is_small_for(&condition.facts) {
            heavy.push(index);
            continue;
        }
        let (outcome, spent) = condition.evaluate(input, allowance, None);
        allowance = allowance.saturating_sub(spent);
        match outcome {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(Cause::TooCostly) => heavy.push(index),
            Err(cause) => drop(first_error.get_or_insert_with(|| condition.error(cause))),
        }
    }
    let rest = match heavy.first() {
        Some(&first) => off_the_workers(conditions, heavy, first, input, deadline).await,
        None => Ok(true),
    };
    match first_error {
        Some(error) if rest != Ok(false) => Err(error),
        _ => rest,
    }
}

async fn off_the_workers(
    conditions: &Arc<[Condition]>,
    indices: Vec<usize>,
    first: usize,
    input: &Input,
    deadline: Instant,
) -> Result<bool, ConditionError> {
    let job = Arc::new(Job {
        conditions: Arc::clone(conditions),
        indices,
        input: input.clone(),
        current: AtomicUsize::new(first),
        abandoned: CancellationToken::new(),
    });
    // Stops the job, and so frees its permit, at the deadline or when the caller goes away.
    let _abandon = job.abandoned.drop_guard_ref();
    let finished = tokio::time::timeout_at(deadline, async {
        let permit = PERMITS.acquire().await.ok()?;
        let job = Arc::clone(&job);
        let running = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            on_own_stack(BIG_STACK, || job.run())
        });
        running.await.ok()?
    });
    let cause = match finished.await {
        Ok(Some(outcome)) => return outcome,
        Ok(None) => Cause::Internal,
        Err(_) => Cause::Deadline,
    };
    Err(conditions[job.current.load(Ordering::Relaxed)].error(cause))
}

struct Job {
    conditions: Arc<[Condition]>,
    indices: Vec<usize>,
    input: Input,
    /// The condition to blame if time runs out.
    current: AtomicUsize,
    abandoned: CancellationToken,
}

impl Job {
    fn run(&self) -> Result<bool, ConditionError> {
        let mut verdict = Ok(true);
        let mut total = 0;
        for &index in &self.indices {
            let condition = &self.conditions[index];
            if self.abandoned.is_cancelled() {
                return Err(condition.error(Cause::Deadline));
            }
            self.current.store(index, Ordering::Relaxed);
            let (outcome, spent) =
                condition.evaluate(&self.input, EXPRESSION_COST, Some(&self.abandoned));
            total += spent;
            match outcome {
                _ if total > BACKEND_COST => return Err(condition.error(Cause::TooCostly)),
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(cause) => verdict = verdict.and(Err(condition.error(cause))),
            }
        }
        verdict
    }
}

impl Condition {
    /// The answer, and what it cost.
    fn evaluate(
        &self,
        input: &Input,
        limit: usize,
        abandoned: Option<&CancellationToken>,
    ) -> (Result<bool, Cause>, usize) {
        let guarded = || catch_unwind(AssertUnwindSafe(|| self.resolve(input)));
        match budget::metered(limit, abandoned, guarded) {
            (_, spent) if spent > limit => (Err(Cause::TooCostly), spent),
            (outcome, spent) => (outcome.unwrap_or(Err(Cause::Internal)), spent),
        }
    }

    fn resolve(&self, input: &Input) -> Result<bool, Cause> {
        let scope = Scope {
            condition: self,
            input,
            unreadable: OnceLock::new(),
        };
        let library = library::get().map_err(|_| Cause::Internal)?;
        let mut context = Context::with_env(Arc::clone(&library.env));
        context.set_variable_resolver(&scope);
        let value = Value::resolve_val(&self.expression, &context).map_err(|error| {
            let unreadable = scope.unreadable.get().cloned();
            unreadable.unwrap_or_else(|| Cause::of(&error, &self.facts.spelt_out))
        })?;
        let answer = value
            .downcast_ref::<CelBool>()
            .map(|answer| *answer.inner());
        answer.ok_or_else(|| {
            Cause::Evaluation(format!("expected bool, found {}", value.get_type().name()))
        })
    }

    fn error(&self, cause: Cause) -> ConditionError {
        ConditionError {
            name: self.name.clone(),
            cause,
        }
    }
}

struct Scope<'a> {
    condition: &'a Condition,
    input: &'a Input,
    /// A resolver cannot return an error, so the reason for a missing variable waits here.
    unreadable: OnceLock<Cause>,
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(index) = name.strip_prefix(PATTERN_PREFIX) {
            let pattern = self.condition.patterns.get(index.parse::<usize>().ok()?)?;
            return Some(CowVal::Borrowed(pattern));
        }
        match self.input.variable(name)? {
            Ok(value) => Some(CowVal::Borrowed(value)),
            Err(cause) => {
                self.unreadable.get_or_init(|| cause);
                None
            }
        }
    }
}
