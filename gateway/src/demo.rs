//! The real gateway in a temporary directory, with backends and traffic of its own.

mod api_server;
mod backends;
mod policies;

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use admission_gateway_backends::Review;
use admission_gateway_config::{Config, Overrides};
use anyhow::{Context, anyhow};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use self::api_server::Admission;
use self::api_server::ApiServer;
use crate::rehearsal::documents::Documents;
use crate::rehearsal::requests::{Requester, Requests};
use crate::serve::Gateway;
use crate::snapshot::Checked;

const CONFIG: &str = include_str!("demo/gateway.yaml");
const PODS: &str = include_str!("demo/pods.yaml");

pub(crate) struct Demo {
    pub(crate) gateway: Gateway,
    directory: TempDir,
    api_server: ApiServer,
    config: Config,
    pods: Vec<Value>,
}

impl Demo {
    /// Takes the usual ports if it is to stay and they are free, and otherwise any.
    pub(crate) async fn start(stays: bool) -> anyhow::Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("gateway-demo-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir();
        let directory = directory.context("can't make a temporary directory")?;
        let write = |name: &str, content: &[u8]| fs::write(directory.path().join(name), content);
        let identity =
            rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
        let certificate = identity.cert.pem();
        let port = |usual: u16| {
            let is_free = stays && TcpListener::bind((Ipv4Addr::LOCALHOST, usual)).is_ok();
            if is_free { usual } else { 0 }.to_string()
        };
        let config = CONFIG
            .replace("$HTTP", &backends::start_http().await?.to_string())
            .replace("$GRPC", &backends::start_grpc().await?.to_string())
            .replace("$LISTEN", &port(8443))
            .replace("$ADMIN", &port(9090));
        write("tls.crt", certificate.as_bytes())?;
        write("tls.key", identity.signing_key.serialize_pem().as_bytes())?;
        write("gateway.yaml", config.as_bytes())?;
        write(
            "stricter.yaml",
            config.replace("action: Warn", "action: Deny").as_bytes(),
        )?;
        write("pods.yaml", PODS.as_bytes())?;

        let path = directory.path().join("gateway.yaml");
        let gateway = Gateway::start(&path, Overrides::default()).await?;
        let mut pods = Documents::default();
        pods.add_bytes("pods.yaml", PODS.as_bytes());
        let demo = Self {
            api_server: ApiServer::new(gateway.listen, &certificate)?,
            config: Checked::load(&path, &Overrides::default())?.config,
            pods: pods
                .into_result()?
                .into_iter()
                .map(|pod| pod.value)
                .collect(),
            gateway,
            directory,
        };
        let refused = demo.pods.last().context("there are no sample Pods")?;
        fs::write(
            demo.directory().join("review.json"),
            demo.review(refused)?.body(),
        )?;
        Ok(demo)
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Each sample's name, and how its creation went.
    pub(crate) async fn apply_samples(&self) -> anyhow::Result<Vec<(String, Admission)>> {
        let mut applied = Vec::new();
        for pod in &self.pods {
            let review = self.review(pod)?;
            applied.push((review.name.clone(), self.api_server.admit(&review).await?));
        }
        Ok(applied)
    }

    /// Sends variations of the samples for as long as it is polled.
    pub(crate) async fn keep_busy(&self) -> anyhow::Result<()> {
        // Mostly the good Pod, as in a real cluster.
        let turns = [0, 1, 0, 2, 0, 0, 1].map(|number| &self.pods[number]);
        for (number, pod) in turns.into_iter().cycle().enumerate() {
            let mut pod = pod.clone();
            let metadata = &mut pod["metadata"];
            let name = metadata["name"].as_str().unwrap_or_default();
            metadata["name"] = format!("{name}-{number}").into();
            if number % 3 == 2 {
                metadata["namespace"] = "staging".into();
            }
            self.api_server.admit(&self.review(&pod)?).await?;
            // A burst first, so that the status page is not empty when it is opened.
            let pause = if number < 2 * turns.len() { 20 } else { 2000 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        Ok(())
    }

    /// Not a dry run: nothing is stored here anyway, and the status page should look real.
    fn review(&self, pod: &Value) -> anyhow::Result<Review> {
        let mut requests = Requests::new(&self.config, &[], Requester::default());
        let request = json!({"request": {"object": pod, "userInfo": {"username": "demo"}}});
        requests.review(request).map_err(|cause| anyhow!(cause))
    }
}
