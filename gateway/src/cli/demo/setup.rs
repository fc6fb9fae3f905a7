//! The real gateway in a temporary directory, with backends and traffic of its own.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use admission_gateway_backends::{Review, Verdict};
use admission_gateway_config::{Action, Config, Overrides};
use anyhow::{Context, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::api_server::ApiServer;
use super::backends;
use crate::load;
use crate::record::Override;
use crate::serve::listeners::bind;
use crate::serve::{Gateway, Mounts};
use crate::tools::manifests::documents::Documents;
use crate::tools::manifests::requests::{RequestBuilder, RequestDefaults};

const OVERRIDE_LASTS: SignedDuration = SignedDuration::from_hours(2);
const CONFIG: &str = include_str!("gateway.yaml");
const PODS: &str = include_str!("pods.yaml");
const REQUESTS: &str = include_str!("requests.yaml");
/// The exception ends soon enough for the status page to count its days.
const EXCEPTION_LASTS: SignedDuration = SignedDuration::from_hours(10 * 24);

pub(crate) struct Demo {
    pub(crate) gateway: Gateway,
    directory: TempDir,
    api_server: ApiServer,
    config: Config,
    /// Partial AdmissionReviews of the sample manifests.
    samples: Vec<Value>,
}

impl Demo {
    /// Takes the usual ports if it will keep serving and they are free, and otherwise any.
    pub(crate) async fn start(keeps_serving: bool) -> anyhow::Result<Self> {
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
            let is_free = keeps_serving && TcpListener::bind((Ipv4Addr::LOCALHOST, usual)).is_ok();
            if is_free { usual } else { 0 }.to_string()
        };
        let any_port = (Ipv4Addr::LOCALHOST, 0).into();
        let (http, grpc) = (bind(any_port)?, bind(any_port)?);
        let until = Timestamp::now().checked_add(EXCEPTION_LASTS)?;
        let config = CONFIG
            .replace("$UNTIL", &until.strftime("%F").to_string())
            .replace("$HTTP", &http.local_addr()?.to_string())
            .replace("$GRPC", &grpc.local_addr()?.to_string())
            .replace("$LISTEN", &port(8443))
            .replace("$ADMIN", &port(9090));
        backends::serve_http(http);
        backends::serve_grpc(grpc);
        write("tls.crt", certificate.as_bytes())?;
        write("tls.key", identity.signing_key.serialize_pem().as_bytes())?;
        write("gateway.yaml", config.as_bytes())?;
        let stricter = config.replace("action: Warn", "action: Deny");
        write("stricter.yaml", stricter.as_bytes())?;
        write("pods.yaml", PODS.as_bytes())?;

        let path = directory.path().join("gateway.yaml");
        let lowered = vec![Override {
            backend: "names".into(),
            action: Some(Action::Audit),
            until: Timestamp::now()
                .checked_add(OVERRIDE_LASTS)?
                .round(jiff::Unit::Minute)?,
            reason: "It refused a valid name".into(),
            by: None,
        }];
        let gateway = Gateway::start(
            &path,
            Overrides::default(),
            Mounts::default(),
            Some(lowered),
        )
        .await?;
        // These are not dry runs, since nothing is stored here anyway and the status page should look real.
        let creation = |pod| json!({"request": {"object": pod, "userInfo": {"username": "demo"}}});
        let demo = Self {
            api_server: ApiServer::new(gateway.listen, &certificate)?,
            config: load::checked(&path)?.config,
            samples: documents(PODS)?.map(creation).collect(),
            gateway,
            directory,
        };
        let refused = demo.samples.last().context("there are no sample Pods")?;
        let review = demo.review(refused)?;
        fs::write(demo.directory().join("review.json"), review.body())?;
        Ok(demo)
    }

    /// Lets the decision log finish before its directory goes.
    pub(crate) async fn stop(self) {
        drop(self.api_server);
        self.gateway.drain().await;
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Each sample's name, and how its creation went.
    pub(crate) async fn apply_samples(&self) -> anyhow::Result<Vec<(String, Verdict)>> {
        let mut applied = Vec::new();
        for sample in &self.samples {
            let review = self.review(sample)?;
            applied.push((review.name.clone(), self.api_server.admit(&review).await?));
        }
        Ok(applied)
    }

    /// Sends variations of the samples for as long as it is polled.
    pub(crate) async fn keep_busy(&self) -> anyhow::Result<()> {
        let mut requests = self.samples.clone();
        requests.extend(documents(REQUESTS)?);
        // The good Pod comes most often, as it would in a real cluster.
        let turns = [0, 1, 4, 0, 2, 5, 0, 4, 1, 6, 3].map(|number| &requests[number]);
        for (number, request) in turns.into_iter().cycle().enumerate() {
            let mut request = request.clone();
            let metadata = &mut request["request"]["object"]["metadata"];
            let name = metadata["name"].as_str().unwrap_or_default();
            metadata["name"] = format!("{name}-{number}").into();
            if number % 3 == 2 && metadata.get("ownerReferences").is_none() {
                metadata["namespace"] = "staging".into();
            }
            self.api_server.admit(&self.review(&request)?).await?;
            // A burst comes first, so that the status page is not empty when it is opened.
            let pause = if number < 2 * turns.len() { 20 } else { 2000 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        Ok(())
    }

    fn review(&self, request: &Value) -> anyhow::Result<Review> {
        let mut requests = RequestBuilder::new(&self.config, &[], RequestDefaults::default());
        let review = requests.review(request.clone());
        review.map_err(|cause| anyhow!(cause))
    }
}

fn documents(yaml: &str) -> anyhow::Result<impl Iterator<Item = Value>> {
    let mut documents = Documents::default();
    documents.add_bytes("the demo's samples", yaml.as_bytes());
    Ok(documents.into_result()?.into_iter().map(|one| one.value))
}
