//! The webhook configurations that bring the routes their requests.

pub(crate) mod manage;
mod manifest;
mod plan;

pub(crate) use self::manifest::{Target, manifest};
pub(crate) use self::plan::{Plan, Selection};
