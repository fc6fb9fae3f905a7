//! Opens a connection to one address of a backend.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

/// The API server's own limit.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Everything needed to reach one address.
#[derive(Clone)]
pub(crate) struct Dialer {
    pub(crate) url: Url,
    /// The address, then one of the other IP family if the name has both.
    pub(crate) addresses: Vec<SocketAddr>,
    /// Absent for plain HTTP.
    pub(crate) tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    /// A deleted Pod's address answers nothing. This leaves time to try another.
    pub(crate) patience: Duration,
}

impl Dialer {
    pub(crate) async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in &self.addresses {
            outcome = tokio::time::timeout(self.patience, TcpStream::connect(address))
                .await
                .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
            if outcome.is_ok() {
                break;
            }
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        Ok(match self.tls.clone() {
            Some((config, name)) => {
                // A gRPC channel has one connection, and would wait for this one for ever.
                let handshake = TlsConnector::from(config).connect(name, stream);
                Box::new(tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await??)
            }
            None => Box::new(stream),
        })
    }
}
