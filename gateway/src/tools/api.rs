//! Requests to the API server, bounded in time and in size.

use std::time::Duration;

use admission_gateway_backends::json::JsonError;
use anyhow::{Context, anyhow};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use url::form_urlencoded::byte_serialize;

use crate::cluster::explain;
use crate::text::clip;

/// A little more than the API server allows itself.
const TIMEOUT: Duration = Duration::from_secs(70);
const PAGE_ITEMS: usize = 500;
/// A larger page is asked for again with fewer items.
const PAGE_BYTES: usize = 16 << 20;

/// An answer that is not a success.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(default)]
struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    message: String,
    metadata: ListMetadata,
}

#[derive(Debug, thiserror::Error)]
#[error("the API server's answer is larger than {} MiB", PAGE_BYTES >> 20)]
struct TooLarge;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ListMetadata {
    #[serde(rename = "continue")]
    token: String,
}

/// Whether the API server answered, and said no.
pub(super) fn is_refusal(error: &anyhow::Error) -> bool {
    error.is::<Refusal>()
}

/// The path of a group's version.
pub(super) fn root(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{version}"),
        _ => format!("/apis/{group}/{version}"),
    }
}

/// The path of a resource's objects in one namespace, or with an empty name in all.
pub(super) fn collection(group: &str, version: &str, resource: &str, namespace: &str) -> String {
    let root = root(group, version);
    match namespace {
        "" => format!("{root}/{resource}"),
        _ => format!("{root}/namespaces/{namespace}/{resource}"),
    }
}

/// The path of one object in a collection. Some kinds allow nearly any name.
pub(super) fn member(collection: &str, name: &str) -> String {
    let name = String::from_iter(byte_serialize(name.as_bytes()));
    format!("{collection}/{}", name.replace('+', "%20"))
}

pub(super) fn is_not_found(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref::<Refusal>();
    refusal.is_some_and(|refusal| refusal.status == StatusCode::NOT_FOUND)
}

pub(super) async fn get<T: DeserializeOwned>(
    client: &kube::Client,
    path: &str,
) -> anyhow::Result<T> {
    let body = send(client, Method::GET, path, None).await?;
    Ok(serde_json::from_slice(&body).map_err(JsonError::from)?)
}

/// An object is sent as a server-side apply. It is sent again only while the API server asks for patience.
pub(super) async fn send(
    client: &kube::Client,
    method: Method,
    path: &str,
    object: Option<&Value>,
) -> anyhow::Result<Bytes> {
    let mut request = Request::builder().method(method).uri(path);
    if object.is_some() {
        request = request.header(CONTENT_TYPE, "application/apply-patch+yaml");
    }
    let body = object.map(Value::to_string).unwrap_or_default();
    let request = request.body(Bytes::from(body))?;
    let exchange = async {
        let (head, body) = loop {
            let response = client
                .send(request.clone().map(Into::into))
                .await
                .map_err(explain)?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                break response.into_parts();
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        match Limited::new(body, PAGE_BYTES).collect().await {
            Ok(body) => Ok((head.status, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(TooLarge.into()),
            Err(error) => Err(anyhow!(error)),
        }
    };
    let answer = tokio::time::timeout(TIMEOUT, exchange).await.ok();
    let (status, body) = answer.context("the API server did not answer in time")??;
    if status.is_success() {
        return Ok(body);
    }
    let refusal = serde_json::from_slice(&body).unwrap_or_else(|_| Refusal {
        message: format!(
            "{status}: {}",
            clip(String::from_utf8_lossy(&body).trim(), 200)
        ),
        ..Refusal::default()
    });
    Err(Refusal { status, ..refusal }.into())
}

/// The items of a collection, as JSON. An error ends them.
pub(super) fn items(
    client: &kube::Client,
    path: String,
) -> impl Stream<Item = anyhow::Result<Bytes>> {
    let pages = Pages {
        path,
        limit: PAGE_ITEMS,
        token: Some(String::new()),
    };
    stream::try_unfold(pages, move |mut pages| async move {
        let items = pages.next(client).await?;
        anyhow::Ok(items.map(|items| (stream::iter(items).map(Ok), pages)))
    })
    .try_flatten()
}

/// All items of a collection that is small enough to hold.
pub(super) async fn list(client: &kube::Client, path: String) -> anyhow::Result<Vec<Value>> {
    let all = items(client, path).map(|item| Ok(serde_json::from_slice(&item?)?));
    all.try_collect().await
}

struct Pages {
    path: String,
    limit: usize,
    /// Empty before the first page, and absent after the last.
    token: Option<String>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: ListMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Pages {
    async fn next(&mut self, client: &kube::Client) -> anyhow::Result<Option<Vec<Bytes>>> {
        let Some(mut token) = self.token.take() else {
            return Ok(None);
        };
        let separator = if self.path.contains('?') { '&' } else { '?' };
        let mut was_renewed = false;
        let body = loop {
            let encoded: String = byte_serialize(token.as_bytes()).collect();
            let (path, limit) = (&self.path, self.limit);
            let path = format!("{path}{separator}limit={limit}&continue={encoded}");
            let error = match send(client, Method::GET, &path, None).await {
                Ok(body) => break body,
                Err(error) => error,
            };
            // A token lasts about five minutes. Its refusal holds one that goes on from the same object.
            let renewal = (error.downcast_ref::<Refusal>())
                .filter(|refusal| refusal.status == StatusCode::GONE && !was_renewed)
                .map(|refusal| refusal.metadata.token.clone());
            match renewal.filter(|renewal| !renewal.is_empty()) {
                Some(renewal) => (token, was_renewed) = (renewal, true),
                None if error.is::<TooLarge>() && limit > 1 => self.limit = limit.div_ceil(4),
                None => return Err(error),
            }
        };
        let page: Page = serde_json::from_slice(&body).map_err(JsonError::from)?;
        self.token = Some(page.metadata.token).filter(|token| !token.is_empty());
        let items = page.items.into_iter().flatten();
        let items = items.map(|item| body.slice_ref(item.get().as_bytes()));
        Ok(Some(items.collect()))
    }
}
