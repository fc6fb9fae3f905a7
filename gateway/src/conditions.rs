//! `matchConditions`: CEL expressions that decide whether a backend is called.

mod budget;
mod check;
mod error;
mod evaluate;
mod input;
mod library;
mod rewrite;
mod shape;
mod shared;
mod syntax;

use std::{fmt, thread};

use cel::IdedExpr;

pub(crate) use error::{CompileError, ConditionError};
pub(crate) use evaluate::all_hold;
pub(crate) use input::Input;

/// The API server's limits, in characters and in levels of nesting.
const MAX_LENGTH: usize = 100_000;
const MAX_DEPTH: u16 = 250;

/// One named expression, checked and ready to evaluate.
pub(crate) struct Condition {
    name: String,
    expression: IdedExpr,
    facts: check::Facts,
    patterns: Vec<library::Pattern>,
}

impl Condition {
    /// Refuses whatever could not be evaluated later.
    pub(crate) fn compile(name: &str, expression: &str) -> Result<Self, CompileError> {
        if expression.chars().count() > MAX_LENGTH {
            return Err(CompileError::invalid(format!(
                "the expression is longer than {MAX_LENGTH} characters"
            )));
        }
        // A chain such as `a.b.c` is a tree as deep as it is long, built before its depth is checked.
        let stack = BIG_STACK + expression.len() * 4096;
        on_own_stack(stack, || Self::build(name, expression)).unwrap_or_else(|| {
            Err(CompileError::invalid(
                "the expression could not be compiled",
            ))
        })
    }

    /// Whether the expression names `request`.
    pub(crate) fn reads_request(&self) -> bool {
        self.facts.reads_request
    }

    /// Whether the expression names `object` or `oldObject`.
    pub(crate) fn reads_objects(&self) -> bool {
        self.facts.reads_object || self.facts.reads_old_object
    }

    fn build(name: &str, source: &str) -> Result<Self, CompileError> {
        let parser = library::get()?.env.parser().max_recursion_depth(MAX_DEPTH);
        let mut expression = parser.parse(source)?;
        let facts = check::check(&expression)?;
        let patterns = rewrite::rewrite(&mut expression)?;
        Ok(Self {
            name: name.to_owned(),
            expression,
            facts,
            patterns,
        })
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Condition")
            .field(&self.name)
            .finish()
    }
}

/// Enough for the deepest expression on the deepest object. Untouched pages cost nothing.
const BIG_STACK: usize = 32 * 1024 * 1024;

/// Waits for `work` on a new thread. `None` if it panicked or no thread could start.
fn on_own_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("cel".into()).stack_size(bytes);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}

#[cfg(test)]
mod tests;
