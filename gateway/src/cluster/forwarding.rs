//! Reaches a Service from outside the cluster, through the API server, as `kubectl port-forward` does.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use admission_gateway_config::Service;
use anyhow::{Context, bail};
use http::StatusCode;
use k8s_openapi::api::core::v1::{self as core, Pod, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ListParams, Portforwarder};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

/// An address on loopback that leads to a ready Pod of the Service, for as long as the process runs.
/// The cluster is asked only when something connects, so a Service that is never called need not exist.
pub(crate) async fn listen(client: &kube::Client, service: Service) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let forwarder = Arc::new(Forwarder {
        client: client.clone(),
        service,
        target: Mutex::default(),
        last_failure: Mutex::default(),
    });
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            tokio::spawn(forwarder.clone().serve(caller));
        }
    });
    Ok(address)
}

struct Forwarder {
    client: kube::Client,
    service: Service,
    /// The Pod and its port, until a connection to them fails.
    target: Mutex<Option<(String, u16)>>,
    last_failure: Mutex<String>,
}

impl Forwarder {
    /// The caller sees only a closed connection, so the cause goes to the log.
    async fn serve(self: Arc<Self>, mut caller: TcpStream) {
        if let Err(error) = self.forward(&mut caller).await {
            self.target.lock().await.take();
            let (why, mut last) = (format!("{error:#}"), self.last_failure.lock().await);
            if why != *last {
                tracing::warn!("can't forward to the Service {}: {why}", self.service);
                *last = why;
            }
        }
    }

    async fn forward(&self, caller: &mut TcpStream) -> anyhow::Result<()> {
        let (pod, port) = {
            let mut target = self.target.lock().await;
            match &*target {
                Some(known) => known.clone(),
                None => target.insert(self.choose_pod().await?).clone(),
            }
        };
        let tunnel = Tunnel::open(&self.client, &self.service.namespace, &pod, port).await?;
        caller.set_nodelay(true)?;
        tunnel.relay(caller).await
    }

    async fn choose_pod(&self) -> anyhow::Result<(String, u16)> {
        let (ports, pods) = ports_and_pods(&self.client, &self.service).await?;
        let port = self.service.port;
        let exposed = ports.iter().find(|one| one.port == i32::from(port));
        let exposed = exposed.with_context(|| format!("it has no port {port}"))?;
        let pod = pods.iter().find(|pod| is_ready(pod));
        let pod = pod.context("it has no ready Pod")?;
        Ok((pod.name_any(), target_port(pod, exposed)?))
    }
}

/// The user lacks a right that forwarding needs.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0}; forwarding needs `get` on the Service, `list` on Pods, and `get` and `create` on pods/portforward"
)]
pub(crate) struct Forbidden(String);

fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == StatusCode::FORBIDDEN => {
            Forbidden(status.message.trim().to_owned()).into()
        }
        other => super::explain(other),
    }
}

/// A Service's ports, and all the Pods that it selects.
pub(super) async fn ports_and_pods(
    client: &kube::Client,
    service: &Service,
) -> anyhow::Result<(Vec<ServicePort>, Vec<Pod>)> {
    let services = Api::<core::Service>::namespaced(client.clone(), &service.namespace);
    let spec = services.get(&service.name).await.map_err(explain)?.spec;
    let spec = spec.unwrap_or_default();
    let labels = spec.selector.filter(|labels| !labels.is_empty());
    let selector = Selector::from_iter(labels.context("it selects no Pods")?);
    let selected = ListParams::default().labels_from(&selector);
    let pods = Api::<Pod>::namespaced(client.clone(), &service.namespace);
    let pods = pods.list(&selected).await.map_err(explain)?;
    Ok((spec.ports.unwrap_or_default(), pods.items))
}

pub(super) fn target_port(pod: &Pod, exposed: &ServicePort) -> anyhow::Result<u16> {
    let port = match &exposed.target_port {
        Some(IntOrString::String(name)) => {
            named_port(pod, name).with_context(|| format!("its Pod has no port named {name}"))?
        }
        Some(IntOrString::Int(number)) => *number,
        None => exposed.port,
    };
    Ok(port.try_into()?)
}

/// One connection to a port of a Pod, until it is dropped.
pub(super) struct Tunnel {
    forwarder: Portforwarder,
    port: u16,
}

impl Tunnel {
    pub(super) async fn open(
        client: &kube::Client,
        namespace: &str,
        pod: &str,
        port: u16,
    ) -> anyhow::Result<Self> {
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        let opened = pods.portforward(pod, &[port]).await.map_err(explain);
        let forwarder = opened.with_context(|| format!("pods/portforward of {pod}"))?;
        Ok(Self { forwarder, port })
    }

    pub(super) async fn relay(
        mut self,
        mut caller: impl AsyncRead + AsyncWrite + Unpin,
    ) -> anyhow::Result<()> {
        let Self { forwarder, port } = &mut self;
        let ends = (forwarder.take_stream(*port)).zip(forwarder.take_error(*port));
        let (mut stream, complaint) = ends.context("the API server did not open the port")?;
        // Either end may hang up as it likes. Only the kubelet's word means that the Pod is unreachable.
        tokio::select! {
            biased;
            Some(complaint) = complaint => bail!(complaint),
            _ = tokio::io::copy_bidirectional(&mut caller, &mut stream) => Ok(()),
        }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|s| &s.conditions).flatten();
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn named_port(pod: &Pod, name: &str) -> Option<i32> {
    let spec = pod.spec.as_ref()?;
    let containers = (spec.containers.iter()).chain(spec.init_containers.iter().flatten());
    let mut ports = containers.flat_map(|container| &container.ports).flatten();
    let port = ports.find(|port| port.name.as_deref() == Some(name))?;
    Some(port.container_port)
}
