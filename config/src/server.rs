//! The two listeners.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::written_as_text;
use crate::{ByteSize, Span};

/// The listener that the API server calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Server {
    /// The address for `/validate` and `/mutate`. `:8443` is every address, IPv4 and IPv6.
    pub listen: Address,
    /// The serving certificate. `registration.manage` makes one if there are no files.
    pub tls: Tls,
    /// How long to keep serving after SIGTERM, while the Service stops sending here.
    pub shutdown_delay: Span,
    /// After this long a connection is closed with its next reply, so that new replicas get traffic.
    pub max_connection_age: Span,
    /// What one process takes on.
    pub limits: Limits,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: Address((Ipv4Addr::LOCALHOST, 8443).into()),
            tls: Tls::default(),
            shutdown_delay: Span::seconds(5),
            max_connection_age: Span::seconds(300),
            limits: Limits::default(),
        }
    }
}

/// The serving certificate. The files are re-read when they change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Tls {
    /// The certificate chain, in PEM.
    pub cert_file: Option<PathBuf>,
    /// Its private key, in PEM.
    pub key_file: Option<PathBuf>,
    /// Require callers to present a certificate from one of these CAs.
    pub client_ca_file: Option<PathBuf>,
}

/// What one process takes on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Limits {
    /// A larger review gets a 413.
    pub max_review_bytes: ByteSize,
    /// The total size of the reviews being worked on. A quarter is kept for small ones.
    pub max_bytes_in_flight: ByteSize,
    /// Further connections are closed at once.
    pub max_connections: u32,
    /// How long a caller may take over a TLS handshake, and over sending a body.
    pub read_timeout: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_review_bytes: ByteSize::mebibytes(32),
            max_bytes_in_flight: ByteSize::mebibytes(96),
            max_connections: 2048,
            read_timeout: Span::seconds(10),
        }
    }
}

/// The listener for probes, metrics and the status page.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Admin {
    /// The address for `/healthz`, `/readyz`, `/metrics` and the status page, in plain HTTP.
    pub listen: Address,
}

impl Default for Admin {
    fn default() -> Self {
        Self {
            listen: Address((Ipv4Addr::LOCALHOST, 9090).into()),
        }
    }
}

/// An IP address and a port to listen on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelt_out = match text.split_once(':') {
            Some(("", port)) => format!("[::]:{port}"),
            Some(("localhost", port)) => format!("127.0.0.1:{port}"),
            _ => text.to_owned(),
        };
        spelt_out.parse().map(Self).map_err(|_| {
            format!("{text:?} is not an IP address and a port, such as 127.0.0.1:8443, or :8443 for every address")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

written_as_text!(Address, {
    "description": "An IP address and a port, such as 127.0.0.1:8443. :8443 is every address, IPv4 and IPv6.",
    "type": "string",
});
