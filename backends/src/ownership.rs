//! The built-in check for two owners of one object.

use admission_gateway_config::Ownership;

use crate::{Cause, Failure, Review, Verdict};

pub(crate) fn review(_: &Ownership, _: &Review) -> Result<Verdict, Failure> {
    Err(Cause::Request.because("this build has no ownership check"))
}
