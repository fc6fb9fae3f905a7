//! How the registrar names, writes and hashes its objects.

use admission_gateway_config::Config;
use anyhow::Context;
use kube::Resource;
use kube::api::PostParams;

pub(super) const CONFLICT: u16 = 409;

/// The names of the objects that the registrar manages.
#[derive(Clone, PartialEq)]
pub(super) struct Names {
    /// The name of both webhook configurations and of the Lease.
    pub(super) registration: String,
    pub(super) namespace: String,
    pub(super) service: Option<String>,
    /// `None` when the certificate comes from files.
    pub(super) secret: Option<String>,
}

impl Names {
    /// `None` when `registration.manage` is off.
    pub(super) fn of(config: &Config, client: &kube::Client) -> Option<Self> {
        let registration = &config.registration;
        let service = registration.service.as_ref();
        registration.manage.then(|| Self {
            registration: registration.name.clone(),
            namespace: (service.map_or(client.default_namespace(), |s| &s.namespace)).to_owned(),
            service: service.map(|service| service.name.clone()),
            secret: (config.server.tls.cert_file.is_none()).then(|| registration.secret_name()),
        })
    }
}

/// Whether another replica wrote first. The next pass then starts from what it wrote.
pub(super) fn is_conflict(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == CONFLICT)
}

/// The API server's words, if it refuses what was written rather than fails.
pub(super) fn refusal(error: &anyhow::Error) -> Option<&str> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if [400, 403, 413, 422].contains(&status.code) => {
            Some(&status.message)
        }
        _ => None,
    }
}

pub(super) fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => format!("{error}: {}", status.message),
        _ => format!("{error:#}"),
    }
}

/// Creates an object that has no `resourceVersion`, and otherwise replaces exactly that version.
pub(super) async fn save<K>(api: &kube::Api<K>, kind: &str, object: &K) -> anyhow::Result<()>
where
    K: Resource + Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned,
{
    write(api, kind, object, false).await
}

pub(super) async fn write<K>(
    api: &kube::Api<K>,
    kind: &str,
    object: &K,
    dry_run: bool,
) -> anyhow::Result<()>
where
    K: Resource + Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned,
{
    let params = PostParams {
        dry_run,
        ..write_params()
    };
    let name = object.meta().name.as_deref().unwrap_or_default();
    let saved = match object.meta().resource_version {
        Some(_) => api.replace(name, &params, object).await,
        None => api.create(&params, object).await,
    };
    saved.with_context(|| format!("can't write the {kind} {name}"))?;
    Ok(())
}

pub(super) fn write_params() -> PostParams {
    PostParams {
        field_manager: Some("admission-gateway".into()),
        ..PostParams::default()
    }
}

/// A hash of 16 hexadecimal digits.
pub(super) fn digest(content: impl AsRef<[u8]>) -> String {
    blake3::hash(content.as_ref()).to_hex()[..16].to_owned()
}
