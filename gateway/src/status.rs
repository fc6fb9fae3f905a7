//! The status page.

use std::net::SocketAddr;

use http::{Request, StatusCode};
use hyper::body::Incoming;

use crate::decision::Decision;
use crate::serve::Snapshots;
use crate::server::{Response, plain_text};

pub(crate) struct Status;

impl Status {
    pub(crate) fn start(_: Snapshots) -> Self {
        Self
    }
    pub(crate) fn observe(&self, _: &Decision) {}
    pub(crate) fn respond(&self, _: &Request<Incoming>, _peer: SocketAddr) -> Response {
        plain_text(StatusCode::NOT_FOUND, "not found")
    }
}
