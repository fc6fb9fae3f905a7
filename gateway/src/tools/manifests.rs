//! Reads manifests as kubectl does, and makes of them the requests that an API server would send.

pub(crate) mod documents;
pub(super) mod kinds;
pub(crate) mod namespaces;
pub(crate) mod requests;
pub(crate) mod server_fields;
