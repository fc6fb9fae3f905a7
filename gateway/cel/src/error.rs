//! Why an expression was refused at load, or had no value for a request.

use std::collections::BTreeSet;

use admission_gateway_backends::Cause;
use admission_gateway_backends::json::JsonError;
use cel::{ExecutionError, ParseErrors};

/// Marks the errors of our own functions, whose messages are known to quote no value.
const OWN_FAILURE: &str = "@own";

/// An error of one of our own functions. The message is static so that it cannot quote the object.
pub(super) fn failure(message: &'static str) -> ExecutionError {
    ExecutionError::function_error(OWN_FAILURE, message)
}

/// Why an expression was refused. The caller knows its name and place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    message: String,
    kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Invalid,
    ApiServerOnly,
    UnknownFunction,
}

impl CompileError {
    /// Whether the API server would take the expression, though the gateway cannot.
    pub fn needs_api_server(&self) -> bool {
        self.kind == Kind::ApiServerOnly
    }

    /// Whether it calls a function that is like none the gateway has. A newer API server may have it.
    pub fn is_unknown_function(&self) -> bool {
        self.kind == Kind::UnknownFunction
    }

    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { message, kind }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }
}

impl From<ParseErrors> for CompileError {
    fn from(errors: ParseErrors) -> Self {
        Self::invalid(match errors.errors.first() {
            Some(error) => {
                let (line, column) = error.pos;
                let problem: String = error.msg.chars().take(200).collect();
                let problem = problem.replace(char::is_control, " ");
                format!("syntax error at {line}:{column} of the expression: {problem}")
            }
            None => "syntax error".to_owned(),
        })
    }
}

/// Why an expression has no value. It never quotes the object, which may be a Secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum EvaluationError {
    #[error("{0}")]
    Failed(String),
    #[error("{0} cannot be read: {1}")]
    Unreadable(&'static str, JsonError),
    #[error("it exceeded the cost limit")]
    TooCostly,
    #[error("its values take too much memory")]
    TooLarge,
    #[error("the memory for its values is used up")]
    NoMemory,
    #[error("it ran out of time")]
    Deadline,
    #[error("the evaluator failed")]
    Internal,
}

impl EvaluationError {
    /// It counts as a failed condition only where the API server would have failed on it too.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Failed(_) | Self::TooCostly => Cause::Condition,
            Self::Unreadable(..) | Self::TooLarge | Self::Internal => Cause::Request,
            Self::NoMemory | Self::Deadline => Cause::Overload,
        }
    }

    /// Rewords the evaluator's errors, most of which print their operands.
    /// A missing key is named only if the expression spells it out.
    pub(super) fn of(error: &ExecutionError, literal_keys: &BTreeSet<String>) -> Self {
        use ExecutionError as E;
        Self::Failed(match error {
            E::NoSuchKey(key) if literal_keys.contains(key.as_str()) => {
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
