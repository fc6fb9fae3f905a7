//! The way to a backend through an HTTP proxy.

use std::future::ready;
use std::io;

use http::Uri;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::{ServiceExt, service_fn};
use url::{Position, Url};

#[derive(Clone)]
pub(super) struct Proxy {
    proxy: Intercept,
    backend: Uri,
}

impl Proxy {
    /// The one that the environment names for this URL. The error does not quote its password.
    pub(super) fn for_url(url: &Url) -> Result<Option<Self>, String> {
        let backend = Uri::try_from(&url[..Position::AfterPort]).map_err(|e| e.to_string())?;
        let Some(proxy) = crate::proxy::for_url(&backend) else {
            return Ok(None);
        };
        match Matcher::builder().https(proxy).build().intercept(&backend) {
            Some(proxy) if proxy.uri().scheme_str() == Some("http") => {
                Ok(Some(Self { proxy, backend }))
            }
            _ => Err("HTTPS_PROXY must be an http:// URL, or NO_PROXY must cover this host".into()),
        }
    }

    pub(super) fn host_and_port(&self) -> (String, u16) {
        let uri = self.proxy.uri();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        (host.to_owned(), uri.port_u16().unwrap_or(80))
    }

    /// Turns a connection to the proxy into one to the backend.
    pub(super) async fn tunnel(&self, stream: TcpStream) -> io::Result<TcpStream> {
        let mut stream = Some(TokioIo::new(stream));
        let used = || io::Error::from(io::ErrorKind::NotConnected);
        let connected = service_fn(move |_: Uri| ready(stream.take().ok_or_else(used)));
        let mut tunnel = Tunnel::new(self.proxy.uri().clone(), connected);
        if let Some(credentials) = self.proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        let opened = tunnel.oneshot(self.backend.clone()).await;
        opened.map(TokioIo::into_inner).map_err(io::Error::other)
    }

    /// Says that the error is the proxy's, lest it be taken for the backend's.
    pub(super) fn blame(&self, error: &io::Error) -> io::Error {
        let (host, port) = self.host_and_port();
        io::Error::new(error.kind(), format!("proxy {host}:{port}: {error}"))
    }
}
