//! Finds a cluster as kubectl does.

use std::env;
use std::path::{Path, PathBuf};

use admission_gateway_backends::{proxy, tls};
use anyhow::{Context, anyhow, ensure};
use kube::config::{ExecAuthCluster, Kubeconfig};

/// Uses the first of: the named file, the files in `KUBECONFIG`, `~/.kube/config`, and the Pod's
/// service account.
pub(crate) fn find(named: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let files = named.map_or_else(usual_files, |path| Ok(vec![path.to_owned()]))?;
    let config = if files.is_empty() && context.is_none() {
        let advice = "found no cluster; use --kubeconfig, KUBECONFIG or ~/.kube/config";
        kube::Config::incluster().ok().context(advice)?
    } else {
        let mut merged = Kubeconfig::default();
        for path in &files {
            merged = merged.merge(read(path)?)?;
        }
        settings(merged, context)?
    };
    tracing::info!(cluster = %config.cluster_url, "using a cluster");
    Ok(config)
}

/// Whether [`find`] has anything to go by without a named file.
pub(crate) fn is_at_hand() -> bool {
    !usual_files().is_ok_and(|files| files.is_empty()) || kube::Config::incluster().is_ok()
}

/// The parser's own message is left out, since it quotes the file, which holds credentials.
fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    std::fs::File::open(path).with_context(|| format!("can't read {}", path.display()))?;
    let file = Kubeconfig::read_from(path).ok();
    let mut file = file.with_context(|| format!("{} is not a kubeconfig", path.display()))?;
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
}

/// As in kubectl, a listed file that does not exist is passed over.
fn usual_files() -> anyhow::Result<Vec<PathBuf>> {
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        let at_home = env::home_dir().map(|home| home.join(".kube/config"));
        return Ok(Vec::from_iter(at_home.filter(|path| path.exists())));
    };
    let files: Vec<_> = env::split_paths(&list).filter(|p| p.exists()).collect();
    ensure!(
        !files.is_empty(),
        "KUBECONFIG names no file that exists: {}",
        list.display()
    );
    Ok(files)
}

/// kube's own loader would read `NO_PROXY` in another way than kubectl, and send loopback to a proxy.
fn settings(file: Kubeconfig, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let name = context.or(file.current_context.as_deref());
    let name = name.context("the kubeconfig has no current context; name one with --context")?;
    let context = file.contexts.into_iter().find(|one| one.name == name);
    let context = (context.and_then(|one| one.context))
        .with_context(|| format!("the kubeconfig has no context {name:?}"))?;
    let cluster = file.clusters.iter().find(|one| one.name == context.cluster);
    let cluster = (cluster.and_then(|one| one.cluster.as_ref()))
        .with_context(|| format!("the kubeconfig has no cluster {:?}", context.cluster))?;
    let cluster = ExecAuthCluster::try_from(cluster)?;
    let server = cluster.server.as_ref().and_then(|url| url.parse().ok());
    let mut config = kube::Config::new(server.context("the kubeconfig's `server` is not a URL")?);

    if let Some(pem) = cluster
        .certificate_authority_data
        .as_ref()
        .filter(|pem| !pem.trim_ascii().is_empty())
    {
        let found = tls::certificates(pem).map_err(|why| anyhow!("the kubeconfig's CA {why}"))?;
        config.root_cert = Some(found.iter().map(|one| one.to_vec()).collect());
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    let proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let proxy = proxy.or_else(|| proxy::for_url(&config.cluster_url));
    config.proxy_url = proxy.map(|url| url.parse()).transpose()?;
    if let Some(namespace) = context.namespace.filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    let mut users = file.auth_infos.into_iter();
    let user = users.find(|one| Some(&one.name) == context.user.as_ref());
    config.auth_info = user.and_then(|one| one.auth_info).unwrap_or_default();
    if let Some(exec) = config
        .auth_info
        .exec
        .as_mut()
        .filter(|exec| exec.provide_cluster_info)
    {
        exec.cluster = Some(cluster);
    }
    Ok(config)
}
