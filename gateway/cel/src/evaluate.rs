//! Evaluating one expression on the calling thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cel::common::types::{CelBool, CelNull, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Value};

use super::computed::{Computed, Values};
use super::error::EvaluationError;
use super::expression::Expression;
use super::rewrite::PATTERN_PREFIX;
use super::variables::Variable;
use super::{budget, library, meter};

/// How deep an async worker may recurse.
const INLINE_DEPTH: usize = 32;

/// What some expressions read, and what they may still cost together.
#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    variables: &'a [&'a [Variable]],
    budget: &'a AtomicUsize,
    pub(super) computed: Option<&'a dyn Values>,
}

impl Expression {
    /// Whether an async worker has the stack for it, and for the variables that it reads.
    pub fn is_shallow(&self, computed: &Computed) -> bool {
        computed.depth_of(self) <= INLINE_DEPTH
    }

    /// Whether it is shallow enough, and all that it reads small enough, to try on an async worker.
    pub fn can_run_inline(&self, variables: &[Variable]) -> bool {
        let mut large = variables.iter().filter(|variable| !variable.is_small());
        self.facts.depth <= INLINE_DEPTH && !large.any(|variable| self.reads(variable.name))
    }

    /// Returns what `convert` makes of the value, and the cost of the evaluation.
    pub fn evaluate<T>(
        &self,
        variables: &[Variable],
        cost_limit: usize,
        convert: fn(&dyn Val) -> Result<T, EvaluationError>,
    ) -> (Result<T, EvaluationError>, usize) {
        let budget = AtomicUsize::new(cost_limit);
        let result = Evaluation::new(&[variables], &budget).of(self, convert);
        (result, cost_limit - budget.into_inner())
    }
}

impl<'a> Evaluation<'a> {
    /// The variables come in groups, since some belong to the request and some to the policy.
    pub fn new(variables: &'a [&'a [Variable]], budget: &'a AtomicUsize) -> Self {
        Self {
            variables,
            budget,
            computed: None,
        }
    }

    /// What `convert` makes of the expression's value.
    pub fn of<T>(
        self,
        expression: &Expression,
        convert: impl FnOnce(&dyn Val) -> Result<T, EvaluationError>,
    ) -> Result<T, EvaluationError> {
        Scope::new(expression, self).with_value(|value| convert(value.as_ref()))
    }

    fn variables(self) -> impl Iterator<Item = &'a Variable> {
        self.variables.iter().copied().flatten()
    }
}

/// The value, if it is a string.
pub fn to_text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

/// The value, which must be a string or null.
pub fn to_text_or_null(value: &dyn Val) -> Result<Option<&str>, EvaluationError> {
    match to_text(value) {
        None if value.downcast_ref::<CelNull>().is_none() => Err(expected("string or null", value)),
        text => Ok(text),
    }
}

/// The value, which must be a boolean.
pub fn to_bool(value: &dyn Val) -> Result<bool, EvaluationError> {
    let answer = value
        .downcast_ref::<CelBool>()
        .map(|answer| *answer.inner());
    answer.ok_or_else(|| expected("bool", value))
}

fn expected(wanted: &str, found: &dyn Val) -> EvaluationError {
    EvaluationError::Failed(format!(
        "expected {wanted}, found {}",
        found.get_type().name()
    ))
}

/// One expression's view of an evaluation. Its value may borrow from this.
pub(super) struct Scope<'a> {
    expression: &'a Expression,
    pub(super) evaluation: Evaluation<'a>,
    /// A resolver cannot return an error, so the reason for a missing variable waits here.
    unreadable: OnceLock<EvaluationError>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(expression: &'a Expression, evaluation: Evaluation<'a>) -> Self {
        Self {
            expression,
            evaluation,
            unreadable: OnceLock::new(),
        }
    }

    pub(super) fn with_value<'s, T>(
        &'s self,
        then: impl FnOnce(CowVal<'_, 's>) -> Result<T, EvaluationError>,
    ) -> Result<T, EvaluationError> {
        // A literal passes no other checkpoint, however often it is evaluated.
        meter::checkpoint();
        let (expression, evaluation) = (self.expression, self.evaluation);
        let library = library::get().map_err(|_| EvaluationError::Internal)?;
        let mut context = Context::with_env(Arc::clone(&library.env));
        context.set_variable_resolver(self);
        let resolve = AssertUnwindSafe(|| Value::resolve_val(&expression.tree, &context));
        let limit = || evaluation.budget.load(Relaxed).min(budget::EXPRESSION_COST);
        let (result, cost) = budget::counted(limit(), || catch_unwind(resolve));
        let result = result.map_err(meter::pass_on_stop);
        // The variables that it read have been paid for meanwhile.
        let is_too_costly = cost > limit();
        let left = evaluation.budget.load(Relaxed).saturating_sub(cost);
        evaluation.budget.store(left, Relaxed);
        // A computed value may be a part of any variable.
        let is_read = |one: &&Variable| evaluation.computed.is_some() || expression.reads(one.name);
        if let Some(fault) = evaluation
            .variables()
            .filter(is_read)
            .find_map(Variable::fault)
        {
            return Err(fault);
        }
        match result {
            _ if is_too_costly => Err(EvaluationError::TooCostly),
            Ok(Ok(value)) => then(value),
            Ok(Err(error)) => Err((self.unreadable.get().cloned())
                .unwrap_or_else(|| EvaluationError::of(&error, &expression.facts.literal_keys))),
            Err(()) => Err(EvaluationError::Internal),
        }
    }
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(index) = name.strip_prefix(PATTERN_PREFIX) {
            let pattern = self.expression.patterns.get(index.parse::<usize>().ok()?)?;
            return Some(CowVal::Borrowed(pattern));
        }
        let value = match self.evaluation.variables().find(|one| one.name == name) {
            Some(one) => one.value().map(|value| value as &dyn Val),
            None => self.evaluation.computed?.get(name)?,
        };
        match value {
            Ok(value) => Some(CowVal::Borrowed(value)),
            Err(error) => {
                self.unreadable.get_or_init(|| error);
                None
            }
        }
    }
}
