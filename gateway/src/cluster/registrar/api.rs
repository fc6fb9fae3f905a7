//! How the registrar names, writes and hashes its objects.

use std::fmt::{self, Debug, Display};

use admission_gateway_config::Config;
use anyhow::Context;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

const CONFLICT: u16 = 409;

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
        Some(kube::Error::Api(status))
            if status.message.contains("not allowed in webhook rules") =>
        {
            format!(
                "{error}: {}; on GKE Autopilot, the routes' rules must name groups and resources without \"*\", \
             and leave out nodes, persistentvolumes, certificatesigningrequests and tokenreviews",
                status.message
            )
        }
        Some(kube::Error::Api(status)) => format!("{error}: {}", status.message),
        _ => format!("{error:#}"),
    }
}

/// The way to one object in the cluster. It displays as its kind and its name.
pub(super) struct Handle<K> {
    pub(super) api: Api<K>,
    kind: String,
    pub(super) name: String,
}

impl<K> Display for Handle<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Handle<K> {
    pub(super) fn new(api: Api<K>, kind: &str, name: &str) -> Self {
        let (kind, name) = (kind.to_owned(), name.to_owned());
        Self { api, kind, name }
    }

    pub(super) fn namespaced(client: &kube::Client, namespace: &str, name: &str) -> Self
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let api = Api::namespaced(client.clone(), namespace);
        Self::new(api, &K::kind(&()), name)
    }

    /// Says in the error what could not be done to which object.
    pub(super) fn explain<T>(&self, verb: &str, result: kube::Result<T>) -> anyhow::Result<T> {
        result.with_context(|| format!("can't {verb} the {self}"))
    }

    pub(super) async fn read(&self) -> anyhow::Result<Option<K>> {
        self.explain("read", self.api.get_opt(&self.name).await)
    }

    /// Creates an object that has no `resourceVersion`, and otherwise replaces exactly that version.
    pub(super) async fn write(&self, object: &K, mode: Write) -> anyhow::Result<()> {
        let saved = match object.meta().resource_version {
            Some(_) => self.api.replace(&self.name, &mode.params(), object).await,
            None => self.api.create(&mode.params(), object).await,
        };
        self.explain("write", saved.map(drop))
    }

    pub(super) async fn delete(&self, only_if: Preconditions) -> kube::Result<()> {
        let params = DeleteParams::default().preconditions(only_if);
        self.api.delete(&self.name, &params).await.map(drop)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    Stored,
    DryRun,
}

impl Write {
    pub(super) fn params(self) -> PostParams {
        PostParams {
            dry_run: self == Self::DryRun,
            field_manager: Some("admission-gateway".into()),
        }
    }
}

/// A hash of 16 hexadecimal digits.
pub(super) fn digest(content: impl AsRef<[u8]>) -> String {
    blake3::hash(content.as_ref()).to_hex()[..16].to_owned()
}
