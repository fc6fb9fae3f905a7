//! The review and verdict types, and one module per kind of backend.

pub mod json;

/// The code generated from `backend.proto`.
#[allow(missing_docs, unreachable_pub, clippy::all, clippy::unwrap_used)]
pub mod proto {
    tonic::include_proto!("admission.gateway.v1");
}
