//! A policy's `variables`. Each is evaluated once, when an expression first reads it.

use std::sync::{Arc, OnceLock};

use cel::common::value::Val;

use super::check::MAX_DEPTH;
use super::error::EvaluationError;
use super::evaluate::{Evaluation, Scope};
use super::expression::Expression;

/// The expressions of the variables, in order.
#[derive(Default)]
pub struct Computed(Vec<Definition>);

struct Definition {
    name: String,
    expression: Arc<Expression>,
    /// How deep its evaluation goes if it has to evaluate all that it reads.
    depth: usize,
}

/// The variables up to some point. Values borrow from earlier ones, so each lies in a frame of the stack.
pub(super) trait Values: Sync {
    fn get(&self, name: &str) -> Option<Result<&dyn Val, EvaluationError>>;
}

struct Link<'a> {
    name: &'a str,
    scope: &'a Scope<'a>,
    value: OnceLock<Result<Box<dyn Val + 'a>, EvaluationError>>,
}

impl Computed {
    /// `name` is the one under which later expressions were compiled.
    pub fn push(&mut self, name: String, expression: Arc<Expression>) {
        let depth = self.depth_of(&expression);
        self.0.push(Definition {
            name,
            expression,
            depth,
        });
    }

    pub(super) fn depth_of(&self, expression: &Expression) -> usize {
        let read = self.0.iter().filter(|one| expression.reads(&one.name));
        expression.facts.depth + read.map(|one| one.depth).max().unwrap_or(0)
    }

    /// Lends `then` an evaluation in which expressions can read the variables.
    pub fn provide<T>(
        &self,
        evaluation: Evaluation<'_>,
        then: impl FnOnce(Evaluation<'_>) -> T,
    ) -> T {
        // A long chain could overflow the stack, unless each variable finds the earlier ones done.
        let is_eager = self.0.iter().any(|one| one.depth > usize::from(MAX_DEPTH));
        link(&self.0, is_eager, evaluation, then)
    }
}

fn link<T>(
    definitions: &[Definition],
    is_eager: bool,
    evaluation: Evaluation<'_>,
    then: impl FnOnce(Evaluation<'_>) -> T,
) -> T {
    let Some((first, rest)) = definitions.split_first() else {
        return then(evaluation);
    };
    let scope = Scope::new(&first.expression, evaluation);
    let own = Link {
        name: &first.name,
        scope: &scope,
        value: OnceLock::new(),
    };
    if is_eager {
        own.get(&first.name);
    }
    let mut with_own = evaluation;
    with_own.computed = Some(&own);
    link(rest, is_eager, with_own, then)
}

impl Values for Link<'_> {
    fn get(&self, name: &str) -> Option<Result<&dyn Val, EvaluationError>> {
        if name != self.name {
            return self.scope.evaluation.computed?.get(name);
        }
        let evaluate = || self.scope.with_value(|value| Ok(value.into_owned()));
        Some(match self.value.get_or_init(evaluate) {
            Ok(value) => Ok(&**value),
            Err(error) => Err(error.clone()),
        })
    }
}
