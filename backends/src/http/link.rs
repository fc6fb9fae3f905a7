//! The connections to one address of an HTTP backend.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::Url;

use crate::remote::Dialer;
use crate::{Cause, Failure};

pub(crate) struct Link {
    client: reqwest::Client,
    url: Url,
    origin: String,
}

impl Link {
    pub(super) fn new(dialer: Dialer) -> Result<Self, Failure> {
        let Dialer {
            mut url,
            addresses,
            tls,
            patience,
        } = dialer;
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(patience)
            .pool_idle_timeout(Duration::from_secs(60));
        if let Some((config, name)) = tls {
            // reqwest verifies the URL's host, so the server name goes there.
            url.set_host(Some(&name.to_str()))
                .map_err(|error| Cause::Request.because(error))?;
            builder = builder.tls_backend_preconfigured((*config).clone());
        }
        let client = builder
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            .build()
            .map_err(|error| Failure::connection(&error))?;
        let origin = url.origin().ascii_serialization();
        Ok(Self {
            client,
            url,
            origin,
        })
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    pub(super) async fn post(
        &self,
        target: &str,
        headers: HeaderMap,
        body: Bytes,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let request = self.client.post(format!("{}{target}", self.origin));
        let sent = request.headers(headers).body(body).send().await;
        let response = sent.map_err(|error| Failure::connection(&error))?;
        let (head, body) = Response::from(response).into_parts();
        match Limited::new(body, limit).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(Failure::reply_too_large(limit)),
            Err(error) => Err(Failure::connection(&*error)),
        }
    }
}
