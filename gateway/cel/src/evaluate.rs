//! Evaluating one expression on the calling thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use cel::common::types::{CelBool, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Value};

use super::error::EvaluationError;
use super::expression::Expression;
use super::rewrite::PATTERN_PREFIX;
use super::variables::Variable;
use super::{budget, library, meter};

/// How deep an async worker may recurse.
const INLINE_DEPTH: usize = 32;

impl Expression {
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
        self.with_value(variables, None, cost_limit, |value, cost| {
            (value.and_then(convert), cost)
        })
    }

    /// Lends the value and the cost of the evaluation to `then`. The value may borrow from the variables.
    pub fn with_value<T>(
        &self,
        variables: &[Variable],
        computed: Option<&Computed>,
        cost_limit: usize,
        then: impl FnOnce(Result<&dyn Val, EvaluationError>, usize) -> T,
    ) -> T {
        let scope = Scope {
            expression: self,
            variables,
            computed,
            unreadable: OnceLock::new(),
        };
        let Ok(library) = library::get() else {
            return then(Err(EvaluationError::Internal), 0);
        };
        let mut context = Context::with_env(Arc::clone(&library.env));
        context.set_variable_resolver(&scope);
        let resolve = AssertUnwindSafe(|| Value::resolve_val(&self.tree, &context));
        let (result, cost) = budget::counted(cost_limit, || catch_unwind(resolve));
        let result = result.map_err(meter::pass_on_stop);
        let value = match &result {
            _ if cost > cost_limit => Err(EvaluationError::TooCostly),
            Ok(Ok(value)) => Ok(value.as_ref()),
            Ok(Err(error)) => Err((scope.unreadable.get().cloned())
                .unwrap_or_else(|| EvaluationError::of(error, &self.facts.literal_keys))),
            Err(()) => Err(EvaluationError::Internal),
        };
        // A computed value may be a part of any variable.
        let is_read = |variable: &&Variable| computed.is_some() || self.reads(variable.name);
        let fault = variables.iter().filter(is_read).find_map(Variable::fault);
        then(fault.map_or(value, Err), cost)
    }
}

/// The value of an earlier expression, and those before it. Its error counts only if it is read.
#[allow(missing_docs)]
pub struct Computed<'a> {
    pub name: &'a str,
    pub value: Result<&'a dyn Val, EvaluationError>,
    pub earlier: Option<&'a Computed<'a>>,
}

/// The value, if it is a string.
pub fn to_text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

/// The value, which must be a boolean.
pub fn to_bool(value: &dyn Val) -> Result<bool, EvaluationError> {
    match value.downcast_ref::<CelBool>() {
        Some(answer) => Ok(*answer.inner()),
        None => Err(EvaluationError::Failed(format!(
            "expected bool, found {}",
            value.get_type().name()
        ))),
    }
}

struct Scope<'a> {
    expression: &'a Expression,
    variables: &'a [Variable],
    computed: Option<&'a Computed<'a>>,
    /// A resolver cannot return an error, so the reason for a missing variable waits here.
    unreadable: OnceLock<EvaluationError>,
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(index) = name.strip_prefix(PATTERN_PREFIX) {
            let pattern = self.expression.patterns.get(index.parse::<usize>().ok()?)?;
            return Some(CowVal::Borrowed(pattern));
        }
        let mut computed = std::iter::successors(self.computed, |one| one.earlier);
        let value = match computed.find(|one| one.name == name) {
            Some(one) => one.value.clone(),
            None => (self.variables.iter().find(|v| v.name == name)?.value())
                .map(|value| value as &dyn Val),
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
