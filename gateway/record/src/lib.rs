//! The one description of a decision, which the log, the status page, metrics, Events and every command read.
//!
//! A [`Record`] says what happened. Whatever a backend said is a [`Text`], which only a [`Filter`]
//! makes, so a record can't hold words that are to be withheld.
//!
//! This crate is a part of admission-gateway. Its Rust interface changes without notice.

mod brief;
mod exceptions;
mod identity;
mod lines;
mod load;
mod logs;
mod outcome;
mod pattern;
mod record;
mod secrets;
mod seen;
pub mod text;
mod writes;

pub use admission_gateway_backends::{Cause, Labels};

pub use self::exceptions::{Exceptions, NOTICE, Objection, Override};
pub use self::identity::{Identity, Owner, Proof};
pub use self::lines::{Line, Lines, Reason, Target};
pub use self::load::{BackendLoad, MemoryUsage};
pub use self::logs::{Damage, Logs};
pub use self::outcome::{Agreement, CacheUse, Outcome, Phase};
pub use self::record::*;
pub use self::secrets::{Filter, RecordedPatch, RecordedReview, Redaction, Text, is_sent_values};
pub use self::seen::Seen;
pub use self::writes::{Joiner, Part};
