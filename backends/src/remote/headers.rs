//! The headers of every call to a backend, with a bearer token that follows its file.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Connection, Fault};
use arc_swap::ArcSwap;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::time::Instant;

use crate::tls;

const REREAD_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Headers {
    fixed: HeaderMap,
    token: Option<(PathBuf, ArcSwap<(HeaderValue, Instant)>)>,
}

impl Headers {
    pub(crate) fn new(connection: &Connection) -> Result<Self, Fault> {
        let mut fixed = HeaderMap::new();
        for (name, value) in &connection.headers {
            let name = HeaderName::try_from(name).map_err(|e| Fault::new("headers", e))?;
            let mut value = HeaderValue::try_from(value).map_err(|e| Fault::new("headers", e))?;
            value.set_sensitive(true);
            fixed.insert(name, value);
        }
        let token = connection.token_file.as_ref().map(|path| {
            let token = tls::read(path).and_then(|content| bearer(&content));
            let token = token.map_err(|cause| Fault::new("tokenFile", cause))?;
            Ok((path.clone(), ArcSwap::from_pointee((token, Instant::now()))))
        });
        Ok(Self {
            fixed,
            token: token.transpose()?,
        })
    }

    pub(crate) async fn add_to(&self, headers: &mut HeaderMap) {
        for (name, value) in &self.fixed {
            headers.insert(name, value.clone());
        }
        let Some((path, current)) = &self.token else {
            return;
        };
        let (mut token, read_at) = (**current.load()).clone();
        if read_at.elapsed() >= REREAD_AFTER {
            // The file may be half written just now; the last token stands until it is whole.
            let content = tokio::fs::read(path).await.unwrap_or_default();
            token = bearer(&content).unwrap_or(token);
            current.store(Arc::new((token.clone(), Instant::now())));
        }
        headers.insert(AUTHORIZATION, token);
    }
}

fn bearer(content: &[u8]) -> Result<HeaderValue, String> {
    let text = admission_gateway_config::yaml::text(content).map_err(|(_, cause)| cause)?;
    let mut value = HeaderValue::try_from(format!("Bearer {}", text.trim()))
        .ok()
        .filter(|_| !text.trim().is_empty())
        .ok_or("must hold a token on one line")?;
    value.set_sensitive(true);
    Ok(value)
}
