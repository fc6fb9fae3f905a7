//! Arguments that name a cluster, and the gateway installed in it.

use std::path::PathBuf;

use admission_gateway_config::Service;

use crate::cluster::{credentials, kubeconfig};

#[derive(clap::Args)]
pub(super) struct ClusterAccess {
    /// The kubeconfig file [default: KUBECONFIG, ~/.kube/config, or the Pod's own cluster]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,
}

impl ClusterAccess {
    pub(super) fn connect(&self) -> anyhow::Result<kube::Client> {
        credentials::client(self.find()?)
    }

    /// For reading much. kube would try each path of an aggregated API that is down for minutes.
    pub(super) fn connect_without_retries(&self) -> anyhow::Result<kube::Client> {
        let mut config = self.find()?;
        config.default_retry = false;
        credentials::client(config)
    }

    fn find(&self) -> anyhow::Result<kube::Config> {
        kubeconfig::find(self.kubeconfig.as_deref(), self.context.as_deref())
    }

    pub(super) fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }
}

#[derive(clap::Args)]
pub(super) struct InstalledGateway {
    #[command(flatten)]
    pub(super) cluster: ClusterAccess,
    #[command(flatten)]
    pub(super) name: GatewayName,
}

#[derive(clap::Args)]
pub(super) struct GatewayName {
    /// The installed gateway's Service
    #[arg(
        long = "gateway",
        id = "gateway",
        value_name = "NAMESPACE/NAME",
        default_value = "admission-gateway/admission-gateway",
        help_heading = "Cluster"
    )]
    pub(super) service: Service,
}
