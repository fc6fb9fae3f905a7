//! Why a call gave no verdict.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most of a backend's or a library's own words that a failure quotes.
const MAX_DETAIL_CHARS: usize = 400;

/// A call that gave no verdict. What that means for the request is `failurePolicy`'s to say.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    /// The kind of failure.
    pub cause: Cause,
    /// One line for people. It holds no credential and no part of the object.
    pub detail: String,
}

/// The kinds of failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// No connection could be made, or it broke before the reply was whole.
    Connection,
    /// The backend's own timeout ran out.
    Timeout,
    /// The time that the API server allowed ran out first.
    Deadline,
    /// The backend answered with an HTTP or gRPC error.
    Status,
    /// The reply is not one that the API server would accept, or is too large.
    Reply,
    /// The patch does not apply, or leaves the allowed paths.
    Patch,
    /// The backend asked for another API version than the request has.
    Version,
    /// A `matchConditions` expression could not be evaluated.
    Condition,
    /// The labels that a selector needs could not be read.
    Labels,
    /// The call could not be put together.
    Request,
    /// Too many calls are in flight or waiting.
    Overload,
    /// The breaker is open, so no call was made.
    Breaker,
}

impl Cause {
    /// The name in metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connection => "connection",
            Self::Timeout => "timeout",
            Self::Deadline => "deadline",
            Self::Status => "status",
            Self::Reply => "reply",
            Self::Patch => "patch",
            Self::Version => "version",
            Self::Condition => "condition",
            Self::Labels => "labels",
            Self::Request => "request",
            Self::Overload => "overload",
            Self::Breaker => "breaker",
        }
    }

    /// A failure of this kind.
    pub fn because(self, detail: impl fmt::Display) -> Failure {
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let detail = detail.to_string();
        Failure {
            cause: self,
            detail: detail
                .chars()
                .take(MAX_DETAIL_CHARS)
                .map(printable)
                .collect(),
        }
    }
}

impl Failure {
    /// The backend's own timeout ran out.
    pub fn timeout(after: Duration) -> Self {
        Cause::Timeout.because(format_args!("timed out after {after:?}"))
    }

    /// The request's deadline came first.
    pub fn deadline() -> Self {
        Cause::Deadline.because("timed out: no answer before the request's deadline")
    }

    /// Quotes only the innermost error: the outer ones repeat it, or name the URL.
    pub(crate) fn connection(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        Cause::Connection.because(format_args!(
            "the connection failed: {}",
            root.unwrap_or(error)
        ))
    }

    pub(crate) fn bad_reply(why: impl fmt::Display) -> Self {
        Cause::Reply.because(format_args!("invalid reply: {why}"))
    }

    pub(crate) fn patch_from_validator() -> Self {
        Self::bad_reply("a validator may not return a patch; is `mutating: true` missing?")
    }

    pub(crate) fn reply_too_large(limit: usize) -> Self {
        Self::bad_reply(format_args!("larger than maxReplyBytes ({limit})"))
    }
}
