//! The review and verdict types of admission-gateway, and one module per kind of backend.
//!
//! This crate is a part of that program. Its Rust interface changes without notice; backends are
//! written against the protocols in the manual.

mod attempt;
mod client;
mod failure;
mod grpc;
mod http;
mod image_policy;
pub mod json;
pub mod ownership;
pub mod pod_security;
pub mod proxy;
mod remote;
mod reuse;
mod review;
pub mod tls;
mod verdict;

/// The code generated from `backend.proto`.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod proto {
    tonic::include_proto!("admission.gateway.v1");
}

pub use self::attempt::{Attempt, AttemptError, CallState, FailureClass};
pub use self::client::{Client, Digest, Payload};
pub use self::failure::{Cause, Failure};
pub use self::http::reply::decode as decode_reply;
pub use self::reuse::Reused;
pub use self::review::{Kind, Labels, Metadata, Resource, Review, ReviewError, UserInfo};
pub use self::verdict::{Denial, Verdict, Violation};
