//! Why a call gave no verdict.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most of a backend's or a library's own words that a failure quotes.
const MAX_DETAIL_CHARS: usize = 400;
/// `ENFILE` and `EMFILE`, which are the gateway's trouble and not the backend's.
const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    /// The gateway reached one of its own limits on calls, memory or time.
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

    /// The reply does not echo the request's uid.
    pub fn wrong_uid() -> Self {
        Self::bad_reply("`response.uid` must equal `request.uid`")
    }

    /// Quotes only the innermost error: the outer ones repeat it, or name the URL.
    pub(crate) fn connection(error: &(dyn Error + 'static)) -> Self {
        let root = causes(error).last().unwrap_or(error);
        let code = root.downcast_ref().and_then(std::io::Error::raw_os_error);
        if code.is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code)) {
            return Cause::Overload.because(format_args!("overloaded: {root}"));
        }
        Cause::Connection.because(format_args!("the connection failed: {root}"))
    }

    pub(crate) fn bad_reply(why: impl fmt::Display) -> Self {
        Cause::Reply.because(format_args!("invalid reply: {why}"))
    }

    pub(crate) fn patch_from_validator() -> Self {
        Self::bad_reply("a validator may not return a patch; is `mutating: true` missing?")
    }
}

/// The error, its source, the source of that, and so on.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
