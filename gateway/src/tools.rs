//! The work behind the commands that serve nothing: one module for each command, and
//! `manifests` for their input. Every review that they send is a dry run.

pub(crate) mod decisions;
pub(crate) mod hazards;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod manifests;
pub(crate) mod policies;
pub(crate) mod replay;
pub(crate) mod review;
pub(crate) mod scan;
pub(crate) mod test;
pub(crate) mod test_backend;
