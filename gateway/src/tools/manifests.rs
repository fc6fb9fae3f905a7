//! Reads manifests as kubectl does, and makes of them the requests that an API server would send.

mod applying;
pub(crate) mod documents;
pub(super) mod kinds;
pub(crate) mod live;
pub(crate) mod namespaces;
mod object_type;
pub(crate) mod requests;
mod server_fields;
