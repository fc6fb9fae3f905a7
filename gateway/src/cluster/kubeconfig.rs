//! Finds a cluster as kubectl does.

use std::env;
use std::path::{Path, PathBuf};

use admission_gateway_backends::proxy;
use anyhow::{Context, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Uses the first of: the named file, the files in `KUBECONFIG`, `~/.kube/config`, and the Pod's
/// service account.
pub(crate) async fn find(
    named: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<kube::Config> {
    let files = named.map_or_else(usual_files, |path| Ok(vec![path.to_owned()]))?;
    let config = if files.is_empty() && context.is_none() {
        let advice = "found no cluster; use --kubeconfig, KUBECONFIG or ~/.kube/config";
        kube::Config::incluster().ok().context(advice)?
    } else {
        let mut merged = Kubeconfig::default();
        for path in &files {
            merged = merged.merge(read(path)?)?;
        }
        settings(merged, context).await?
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
    file.with_context(|| format!("{} is not a kubeconfig", path.display()))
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

/// The file's own `proxy-url` comes first. Left to itself, kube would send loopback to a proxy.
pub(super) async fn settings(
    file: Kubeconfig,
    context: Option<&str>,
) -> anyhow::Result<kube::Config> {
    let context = context.or(file.current_context.as_deref());
    let context = context.context("the kubeconfig has no current context")?;
    ensure!(
        file.contexts.iter().any(|named| named.name == context),
        "the kubeconfig has no context {context:?}"
    );
    let own_proxy = own_proxy(&file, context);
    let options = KubeConfigOptions {
        context: Some(context.to_owned()),
        ..KubeConfigOptions::default()
    };
    let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
    let proxy = own_proxy.or_else(|| proxy::for_url(&config.cluster_url));
    config.proxy_url = proxy.map(|url| url.parse()).transpose()?;
    Ok(config)
}

fn own_proxy(file: &Kubeconfig, context: &str) -> Option<String> {
    let context = file.contexts.iter().find(|named| named.name == context)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = file.clusters.iter().find(|named| named.name == *name)?;
    let url = cluster.cluster.as_ref()?.proxy_url.clone();
    url.filter(|url| !url.is_empty())
}
