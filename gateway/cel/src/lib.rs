//! CEL as Kubernetes has it: expressions that are checked at load, and measured as they run.
//!
//! This crate is a part of admission-gateway. Its Rust interface changes without notice.

mod budget;
mod check;
mod computed;
mod error;
mod evaluate;
mod expression;
mod fields;
mod lazy;
mod library;
pub mod meter;
mod quantity;
mod rewrite;
mod shape;
mod shared;
mod syntax;
mod variables;

pub use self::budget::{BACKEND_COST, EXPRESSION_COST, INLINE_COST, POLICY_COST};
pub use self::check::Declaration;
pub use self::computed::Computed;
pub use self::error::{CompileError, EvaluationError};
pub use self::evaluate::{Evaluation, to_bool, to_text, to_text_or_null};
pub use self::expression::{BIG_STACK, Expression, MAX_LENGTH, computed_name, on_own_stack};
pub use self::fields::Types;
pub use self::library::Pattern;
pub use self::quantity::Quantity;
pub use self::shape::{REQUEST, Shape};
pub use self::variables::Variable;
pub use cel::common::value::Val;
