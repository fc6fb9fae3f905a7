//! What HTTP and gRPC backends share: addresses, connecting and credentials.

mod dial;
mod endpoints;
mod headers;
mod health;
mod reply_buffer;
mod tunnel;

pub(crate) use self::dial::{Dialer, Stream};
pub(crate) use self::endpoints::Endpoints;
pub(crate) use self::headers::Headers;
pub(crate) use self::reply_buffer::ReplyBuffer;
