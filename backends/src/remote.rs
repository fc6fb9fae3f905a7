//! What HTTP and gRPC backends share: addresses, connecting and credentials.

mod dial;
mod endpoints;
mod headers;

pub(crate) use self::dial::{Dialer, Stream};
pub(crate) use self::endpoints::Endpoints;
pub(crate) use self::headers::Headers;
