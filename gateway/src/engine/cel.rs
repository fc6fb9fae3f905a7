//! CEL as Kubernetes has it: expressions that are checked at load, and measured as they run.

mod budget;
mod check;
mod error;
mod evaluate;
mod expression;
mod lazy;
mod library;
mod meter;
mod queue;
mod rewrite;
mod shape;
mod shared;
mod syntax;
mod variables;

pub(crate) use self::budget::{BACKEND_COST, EXPRESSION_COST, INLINE_COST, POLICY_COST};
pub(crate) use self::check::Declaration;
pub(crate) use self::error::{CompileError, EvaluationError};
pub(crate) use self::evaluate::{Computed, to_bool, to_text};
pub(crate) use self::expression::{Expression, computed_name};
pub(crate) use self::library::Pattern;
pub(crate) use self::queue::{run_inline, run_queued};
pub(crate) use self::shape::{REQUEST, Shape};
pub(crate) use self::variables::Variable;
#[cfg(test)]
pub(crate) use self::{expression::MAX_LENGTH, queue::on_own_stack};
