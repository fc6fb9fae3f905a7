//! Opens a connection to one address of a backend.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use admission_gateway_config::{Backend, Connection, Fault};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use super::tunnel::Proxy;
use crate::tls;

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
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    /// With one, the addresses are the proxy's.
    proxy: Option<Proxy>,
    /// A deleted Pod's address answers nothing. This leaves time to try another.
    connect_timeout: Duration,
    /// A team decides what its Service's name resolves to.
    is_teams_service: bool,
    pub(crate) is_teams: bool,
}

impl Dialer {
    /// One for each of the backend's URLs, without addresses. `protocols` are offered by ALPN.
    pub(crate) fn for_each_url(
        backend: &Backend,
        connection: &Connection,
        protocols: &[&str],
    ) -> Result<Vec<Self>, Fault> {
        let config = Arc::new(tls::client(connection, protocols)?);
        let dialer = |text: &str| {
            let url = Url::parse(text).map_err(|error| Fault::new("url", error))?;
            let name = connection.server_name.clone().unwrap_or_else(|| host(&url));
            let name = (url.scheme() == "https").then(|| ServerName::try_from(name));
            let name = name.transpose().map_err(|e| Fault::new("serverName", e))?;
            Ok(Self {
                proxy: Proxy::for_url(&url).map_err(|why| Fault::new("url", why))?,
                is_teams_service: (backend.team.as_ref())
                    .is_some_and(|team| team.service_at(&url).is_some()),
                is_teams: backend.team.is_some(),
                url,
                addresses: Vec::new(),
                tls: name.map(|name| (config.clone(), name)),
                connect_timeout: (backend.timeout.0 / 3)
                    .clamp(Duration::from_millis(500), Duration::from_secs(2)),
            })
        };
        connection.all_urls().map(dialer).collect()
    }

    /// The host and port whose addresses are to be dialled.
    pub(crate) fn first_hop(&self) -> (String, u16) {
        let port = self.url.port_or_known_default().unwrap_or(80);
        (self.proxy.as_ref()).map_or_else(|| (host(&self.url), port), Proxy::host_and_port)
    }

    pub(crate) fn with_addresses(&self, addresses: Vec<SocketAddr>) -> Self {
        Self {
            addresses,
            ..self.clone()
        }
    }

    pub(crate) async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream = match &self.proxy {
            Some(proxy) => {
                let opening = async { in_time(proxy.tunnel(self.connect().await?)).await };
                opening.await.map_err(|error| proxy.blame(&error))?
            }
            None => self.connect().await?,
        };
        Ok(match self.tls.clone() {
            Some((config, name)) => {
                let handshake = TlsConnector::from(config).connect(name, stream);
                Box::new(PlainEnd(in_time(handshake).await.map_err(tls::explained)?))
            }
            None => Box::new(stream),
        })
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in &self.addresses {
            if self.is_teams_service && is_local(address.ip()) {
                let why = "a team's Service can't lead to a loopback or link-local address";
                return Err(io::Error::other(why));
            }
            outcome = tokio::time::timeout(self.connect_timeout, TcpStream::connect(address))
                .await
                .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
            if outcome.is_ok() {
                break;
            }
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// A gRPC channel has one connection, and would wait for its handshake for ever.
async fn in_time<T>(handshake: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?
}

/// Such an address is the gateway's own Pod, its node, or the cloud's metadata service.
fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        any if any.is_loopback() || any.is_unspecified() => true,
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn host(url: &Url) -> String {
    match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        _ => url.host_str().unwrap_or_default().to_owned(),
    }
}

/// Takes a close without TLS's `close_notify` for the end of the stream, as the API server does.
/// Python's own server ends a reply that has no length that way. A reply cut short is not valid JSON.
struct PlainEnd<S>(S);

impl<S: Stream> AsyncRead for PlainEnd<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(cx, buffer) {
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            // In TLS 1.3, the refusal of a client certificate comes after the handshake.
            polled => polled.map_err(tls::explained),
        }
    }
}

impl<S: Stream> AsyncWrite for PlainEnd<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use admission_gateway_config::Team;

    use super::*;

    #[tokio::test]
    async fn only_the_admins_service_may_resolve_to_loopback() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let team = Arc::new(Team {
            name: "shop".into(),
            namespaces: vec!["shop".into()],
            namespace_selector: Default::default(),
            allow: Default::default(),
            unloaded: None,
        });
        let connection = Connection {
            url: Some("http://policy.shop.svc".into()),
            ..Connection::default()
        };
        for team in [None, Some(team)] {
            let backend = Backend {
                team,
                ..Backend::default()
            };
            let dialer = Dialer::for_each_url(&backend, &connection, &[])
                .unwrap()
                .remove(0);
            let dialer = dialer.with_addresses(vec![listener.local_addr().unwrap()]);
            assert_eq!(dialer.dial().await.is_ok(), backend.team.is_none());
        }
    }

    #[test]
    fn an_address_is_local_in_any_spelling() {
        for address in [
            "::ffff:127.0.0.2",
            "0.0.0.0",
            "::",
            "169.254.1.1",
            "::ffff:169.254.1.1",
            "fe80::1",
        ] {
            assert!(is_local(address.parse().unwrap()), "{address}");
        }
        assert!(!is_local("10.96.0.7".parse().unwrap()));
    }
}
