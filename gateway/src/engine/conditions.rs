//! `matchConditions`: CEL expressions that decide whether a backend is called.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use admission_gateway_backends::Cause;
use tokio::time::Instant;

use super::cel::{
    BACKEND_COST, CompileError, Declaration, EXPRESSION_COST, EvaluationError, Expression,
    INLINE_COST, REQUEST, Shape, Variable, run_inline, run_queued, to_bool,
};
use super::memory::ReviewMemory;

const VARIABLES: [(&str, Declaration); 5] = [
    ("object", Declaration::Given(Shape::Unknown)),
    ("oldObject", Declaration::Given(Shape::Unknown)),
    ("request", Declaration::Given(REQUEST)),
    (
        "authorizer",
        Declaration::ApiServerOnly("only the API server can evaluate `authorizer`"),
    ),
    (
        "namespaceObject",
        Declaration::ApiServerOnly(
            "`namespaceObject` is never set in a condition; use namespaceSelector",
        ),
    ),
];

/// The variables of one request. Clones share the work of parsing.
pub(crate) type Input = Arc<[Variable; 3]>;

pub(crate) struct Condition {
    name: String,
    pub(crate) expression: Arc<Expression>,
}

impl Condition {
    pub(crate) fn compile(name: &str, source: &str) -> Result<Self, CompileError> {
        Ok(Self {
            name: name.to_owned(),
            expression: Expression::compile(source, &VARIABLES, Shape::Bool)?,
        })
    }

    pub(crate) fn reads_objects(&self) -> bool {
        self.expression.reads("object") || self.expression.reads("oldObject")
    }

    fn error(&self, cause: EvaluationError) -> ConditionError {
        let name = self.name.clone();
        ConditionError { name, cause }
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Condition").field(&self.name).finish()
    }
}

/// A condition that was neither true nor false.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("condition {name:?} could not be evaluated: {cause}")]
pub(crate) struct ConditionError {
    name: String,
    cause: EvaluationError,
}

impl ConditionError {
    pub(crate) fn failure_cause(&self) -> Cause {
        self.cause.cause()
    }
}

/// Whether every condition is true. Any false outranks another's error.
///
/// The brief ones are evaluated in place, and the rest wait for a thread. The caller has `reserved`
/// so many bytes of `memory` for the objects.
pub(crate) async fn all_hold(
    conditions: &Arc<[Condition]>,
    input: &Input,
    deadline: Instant,
    memory: &ReviewMemory,
    reserved: usize,
) -> Result<bool, ConditionError> {
    let (mut answer, mut costly, mut budget) = (Ok(true), Vec::new(), INLINE_COST);
    for (index, condition) in conditions.iter().enumerate() {
        let evaluate = || (condition.expression).evaluate(&**input, budget, to_bool);
        let may_try = condition.expression.can_run_inline(&**input);
        let Some((result, cost)) = may_try.then(|| run_inline(memory, evaluate)).flatten() else {
            costly.push(index);
            continue;
        };
        budget = budget.saturating_sub(cost);
        match result {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(EvaluationError::TooCostly) => costly.push(index),
            Err(cause) => answer = answer.and(Err(condition.error(cause))),
        }
    }
    if costly.is_empty() {
        return answer;
    }
    match all_hold_queued(
        conditions,
        costly,
        input.clone(),
        deadline,
        memory,
        reserved,
    )
    .await
    {
        Ok(false) => Ok(false),
        // The gateway's own failures come first, since `Ignore` does not excuse them.
        Err(error) if error.failure_cause() != Cause::Condition => Err(error),
        rest => answer.and(rest),
    }
}

async fn all_hold_queued(
    conditions: &Arc<[Condition]>,
    indexes: Vec<usize>,
    input: Input,
    deadline: Instant,
    memory: &ReviewMemory,
    reserved: usize,
) -> Result<bool, ConditionError> {
    // The index of the condition to blame if the evaluation is stopped.
    let running = Arc::new(AtomicUsize::new(indexes[0]));
    let (all, progress) = (conditions.clone(), running.clone());
    let finished = run_queued(memory, reserved, deadline, move || {
        let (mut answer, mut total) = (Ok(true), 0);
        for index in indexes {
            let Condition { expression, .. } = &all[index];
            progress.store(index, Relaxed);
            let (result, cost) = expression.evaluate(&*input, EXPRESSION_COST, to_bool);
            total += cost;
            match result {
                _ if total > BACKEND_COST => {
                    return Err(all[index].error(EvaluationError::TooCostly));
                }
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(cause) => answer = answer.and(Err(all[index].error(cause))),
            }
        }
        answer
    });
    (finished.await).map_err(|cause| conditions[running.load(Relaxed)].error(cause))?
}

#[cfg(test)]
mod tests;
