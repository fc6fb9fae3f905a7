//! Arguments for reaching a configuration's backends from outside the cluster.

use std::collections::BTreeSet;

use admission_gateway_config::{Config, Connection, Service, Team, did_you_mean};
use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use tokio::sync::OnceCell;
use url::{Host, Position, Url};

use super::cluster::ClusterAccess;
use super::output;
use crate::cluster::{self, followed, forwarding};

#[derive(clap::Args)]
pub(super) struct BackendAccess {
    /// Call this backend at another URL; may be repeated
    #[arg(long = "backend-url", value_name = "NAME=URL", value_parser = named_url)]
    urls: Vec<(String, Url)>,
    /// Reach *.svc backends through the API server, as `kubectl port-forward` does
    #[arg(long)]
    port_forward: bool,
    #[command(flatten)]
    cluster: ClusterAccess,
    #[arg(skip)]
    client: OnceCell<kube::Client>,
}

#[derive(clap::Args)]
pub(super) struct SkippedBackends {
    /// Leave out this backend, as if it allowed everything; may be repeated
    #[arg(long = "skip-backend", id = "skip-backend", value_name = "NAME")]
    names: Vec<String>,
}

impl SkippedBackends {
    /// Frees them and their shadows of addresses and credentials, and returns their names.
    pub(super) fn apply(&self, config: &mut Config) -> anyhow::Result<Vec<String>> {
        for name in &self.names {
            position(config, name).context("--skip-backend")?;
        }
        let mut skipped = Vec::new();
        for backend in &mut config.backends {
            if [&backend.name]
                .into_iter()
                .chain(&backend.shadow_of)
                .any(|name| self.names.contains(name))
            {
                skipped.push(backend.name.clone());
                for connection in backend.connections_mut() {
                    *connection = Connection::default();
                    connection.url = Some("http://skipped.invalid".into());
                }
            }
        }
        Ok(skipped)
    }
}

/// The end of a summary.
pub(super) fn describe_skipped(names: &[String]) -> String {
    match names {
        [] => String::new(),
        _ => format!("; skipped {}", names.join(", ")),
    }
}

fn named_url(written: &str) -> Result<(String, Url), String> {
    let (name, url) = written.split_once('=').ok_or("expected NAME=URL")?;
    let url = Url::parse(url).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    Ok((name.into(), url.ok_or("expected an http or https URL")?))
}

impl BackendAccess {
    pub(super) async fn client(&self) -> anyhow::Result<&kube::Client> {
        self.client
            .get_or_try_init(async || self.cluster.connect_without_retries())
            .await
    }

    /// Points the backends at where they can be reached. Call it before the snapshot is made.
    pub(super) async fn apply(&self, config: &mut Config) -> anyhow::Result<()> {
        for (name, url) in &self.urls {
            let index = position(config, name).context("--backend-url")?;
            let backend = &mut config.backends[index];
            ensure!(
                backend.grpc.is_none() || (url.path() == "/" && url.query().is_none()),
                "--backend-url: {name} speaks gRPC, and a gRPC URL has no path"
            );
            let built_in = || format!("--backend-url: {name} is built in, and has no URL");
            let connection = backend.connections_mut().next().with_context(built_in)?;
            redirect(connection, url.clone());
        }
        for backend in config.backends.iter_mut().filter(|_| self.port_forward) {
            let (speaks_grpc, team) = (backend.grpc.is_some(), backend.team.clone());
            for connection in backend.connections_mut() {
                self.forward(connection, speaks_grpc, team.as_deref())
                    .await?;
            }
        }
        // A backend that nothing calls must not stop the command.
        for source in BTreeSet::from_iter(config.ca_sources()) {
            if let Err(error) = async { followed::read(self.client().await?, source).await }.await {
                output::note(format_args!(
                    "calls that need the CAs of {source} will fail: {error:#}"
                ));
            }
        }
        Ok(())
    }

    /// The backend is still asked under its own name, in TLS and in the `Host` header.
    async fn forward(
        &self,
        connection: &mut Connection,
        speaks_grpc: bool,
        team: Option<&Team>,
    ) -> anyhow::Result<()> {
        let found = urls(connection).find_map(|url| Some((Service::in_url(&url)?, url)));
        let Some((service, url)) = found else {
            return Ok(());
        };
        // The user's rights must not carry a team's call to a Service outside its selector.
        if let Some(team) =
            team.filter(|team| !team.namespace_selector.is_empty() && !team.is_allowed_host(&url))
        {
            let namespaces = kube::Api::<Namespace>::all(self.client().await?.clone());
            let found = namespaces.get_opt(&service.namespace).await;
            let found = found.map_err(cluster::explain)?;
            if !found.is_some_and(|one| team.namespace_selector.matches(one.labels())) {
                return Ok(());
            }
        }
        let address = forwarding::listen(self.client().await?, service).await?;
        if !speaks_grpc && !connection.names_host() {
            let host = &url[Position::BeforeHost..Position::AfterPort];
            connection.headers.insert("host".into(), host.into());
        }
        keep_server_name(connection, &url);
        let path = &url[Position::BeforePath..];
        connection.url = Some(format!("{}://{address}{path}", url.scheme()));
        connection.urls.clear();
        Ok(())
    }
}

/// Names the flag that is missing, if one of the failures is that of a command run outside the cluster.
pub(super) fn suggest_port_forward(failures: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut failures = failures.into_iter();
    if failures.any(|text| is_unresolved_service(text.as_ref())) {
        output::note("from outside the cluster, reach *.svc backends with --port-forward");
    }
}

fn is_unresolved_service(failure: &str) -> bool {
    let host = (failure.split_once("can't resolve ")).and_then(|(_, rest)| rest.split(':').next());
    let url = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    url.is_some_and(|url| Service::in_url(&url).is_some())
}

/// Where the backend stands in the configuration.
pub(super) fn position(config: &Config, name: &str) -> anyhow::Result<usize> {
    let names: Vec<_> = config.backends.iter().map(|b| b.name.as_str()).collect();
    let found = names.iter().position(|known| *known == name);
    found.ok_or_else(|| match did_you_mean(name, names.iter().copied()) {
        Some(meant) => anyhow!("there is no backend {name:?}; did you mean {meant}?"),
        None => anyhow!("there is no backend {name:?}, only {}", names.join(", ")),
    })
}

fn urls(connection: &Connection) -> impl Iterator<Item = Url> {
    connection.all_urls().filter_map(|url| url.parse().ok())
}

fn keep_server_name(connection: &mut Connection, own: &Url) {
    if own.scheme() == "https" && connection.server_name.is_none() {
        connection.server_name = own.domain().map(str::to_owned);
    }
}

fn redirect(connection: &mut Connection, mut url: Url) {
    let Some(own) = urls(connection).next() else {
        return;
    };
    if url.path() == "/" && url.query().is_none() {
        url.set_path(own.path());
        url.set_query(own.query());
    }
    if (own.scheme(), url.scheme()) == ("https", "http") {
        // Credentials that were meant for TLS must not travel without it.
        *connection = Connection::default();
    } else if is_loopback(&url) {
        // This is the near end of a tunnel, and the certificate is that of the far one.
        keep_server_name(connection, &own);
    }
    connection.url = Some(url.into());
    connection.urls.clear();
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_services_name_that_does_not_resolve_calls_for_a_port_forward() {
        for (failure, expected) in [
            (
                "no verdict from a: can't resolve a.shop.svc: not known",
                true,
            ),
            ("can't resolve a.shop.svc.cluster.local: not known", true),
            ("can't resolve a.example.com: not known", false),
            ("a.shop.svc: timed out after 2s", false),
        ] {
            assert_eq!(is_unresolved_service(failure), expected, "{failure}");
        }
    }

    #[test]
    fn another_url_keeps_the_path_and_what_is_safe_of_the_credentials() {
        let own = "policy.shop.svc";
        for (given, url, server_name, has_token) in [
            (
                "https://localhost:1",
                "https://localhost:1/v?a",
                Some(own),
                true,
            ),
            (
                "https://staging.test/w",
                "https://staging.test/w",
                None,
                true,
            ),
            ("http://127.0.0.1:1", "http://127.0.0.1:1/v?a", None, false),
        ] {
            let mut connection = Connection {
                urls: vec![format!("https://{own}/v?a")],
                token_file: Some("token".into()),
                ..Connection::default()
            };
            redirect(&mut connection, given.parse().unwrap());
            assert_eq!(Vec::from_iter(connection.all_urls()), [url]);
            assert_eq!(connection.server_name.as_deref(), server_name);
            assert_eq!(connection.token_file.is_some(), has_token);
        }
    }
}
