//! Why a condition was refused at load, or had no answer for a request.

use std::collections::BTreeSet;

use admission_gateway_backends::json::JsonError;
use cel::{ExecutionError, ParseErrors};

use super::library::OWN_FAILURE;

/// Why an expression was refused. The caller knows its name and place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct CompileError {
    message: String,
    needs_api_server: bool,
}

impl CompileError {
    /// Whether the API server would take the expression, though the gateway cannot.
    pub(crate) fn needs_api_server(&self) -> bool {
        self.needs_api_server
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            needs_api_server: false,
        }
    }

    pub(super) fn api_server_only(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            needs_api_server: true,
        }
    }
}

impl From<ParseErrors> for CompileError {
    fn from(errors: ParseErrors) -> Self {
        Self::invalid(match errors.errors.first() {
            Some(error) => {
                let (line, column) = error.pos;
                // What follows "expecting" is a list of the grammar's token names.
                let problem = error.msg.split(" expecting {").next().unwrap_or_default();
                let problem = problem.trim_start_matches("Syntax error: ");
                let problem: String = problem.chars().take(200).collect();
                let problem = problem.replace(char::is_control, " ");
                format!("syntax error at {line}:{column} of the expression: {problem}")
            }
            None => "syntax error".to_owned(),
        })
    }
}

/// A condition that was neither true nor false. It never quotes the object, which may be a Secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("condition {name:?} could not be evaluated: {cause}")]
pub(crate) struct ConditionError {
    pub(super) name: String,
    pub(super) cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Evaluation(String),
    #[error("{0} cannot be read: {1}")]
    Unreadable(&'static str, JsonError),
    #[error("it exceeded the cost limit")]
    TooCostly,
    #[error("it ran out of time")]
    Deadline,
    #[error("the evaluator failed")]
    Internal,
}

impl Cause {
    /// Rewords the evaluator's errors, most of which print their operands.
    /// A missing key is named only if the expression spells it out.
    pub(super) fn of(error: &ExecutionError, spelt_out: &BTreeSet<String>) -> Self {
        use ExecutionError as E;
        Self::Evaluation(match error {
            E::NoSuchKey(key) if spelt_out.contains(key.as_str()) => {
                format!("no such key: {}", key.escape_debug())
            }
            E::NoSuchKey(_) => "no such key".to_owned(),
            E::NoSuchOverload(overload) => match (overload.function(), overload.argument_types()) {
                ("_._", [parent, _]) => format!("no such key: a {parent} value has no fields"),
                (function, types) => format!(
                    "no such overload: {}({})",
                    function.trim_matches(['_', '@']),
                    types.join(", ")
                ),
            },
            E::UnexpectedType { got, want } => format!("expected {want}, found {got}"),
            E::FunctionError { function, message } if function == OWN_FAILURE => message.clone(),
            E::FunctionError { function, .. } => format!("{function}() cannot take this value"),
            E::DivisionByZero(_) | E::RemainderByZero(_) => "division by zero".to_owned(),
            E::Overflow(..) => "overflow".to_owned(),
            E::IndexOutOfBounds(_) => "index out of bounds".to_owned(),
            E::DuplicateKey(_) => "repeated map key".to_owned(),
            E::UnsupportedBinaryOperator(operator, ..) => format!("no such overload: {operator}"),
            _ => "no such overload".to_owned(),
        })
    }
}
