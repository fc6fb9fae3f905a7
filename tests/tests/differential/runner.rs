//! Registers a batch of cases one way and then the other, and records what happens.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use admission_gateway_tests::{
    Backend, Ca, Call, Cluster, Gateway, Response, cli, eventually_some, merged,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::case::{Case, Script};
use super::requests::{self, Request};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1";
const RESOURCES: [&str; 2] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];

/// The body that stands for every way of telling a client that its own timeout ran out.
pub const OUT_OF_TIME: &str = r#"{"message": "out of time"}"#;

/// Cases that older API servers refuse to register or judge differently, by a part of their name, and
/// the first minor version to compare them on. The gateway follows the newer behaviour on every version.
const SINCE: [(&str, u32); 5] = [
    ("the format library", 32),
    (".exists(k, v, ", 33),
    // Earlier, a patch that can't be decoded is an internal error, even under `Ignore`.
    ("a patch that is no list", 34),
    (r#""patch":"e30=""#, 34),
    ("a wildcard over an excluded name", 34),
];

pub async fn minor_version(cluster: &Cluster) -> u32 {
    let version = cluster.api().get("/version").await.success();
    version["minor"].as_str().unwrap().parse().unwrap()
}

/// What came of one request.
pub struct Seen {
    pub response: Response,
    pub calls: Vec<Arc<Call>>,
    pub audit_annotations: Value,
}

pub struct Runner {
    cluster: Cluster,
    ca: Ca,
    backend: Backend,
    /// By path.
    scripts: Arc<Mutex<HashMap<String, Script>>>,
}

impl Runner {
    pub async fn start() -> Self {
        let cluster = Cluster::start().await;
        requests::populate(&cluster).await;
        let (ca, scripts) = (
            Ca::generate(),
            Arc::<Mutex<HashMap<String, Script>>>::default(),
        );
        let shared = scripts.clone();
        let answer = move |call: &Call| {
            let hook = call.path.trim_end_matches("/moved");
            let script = shared.lock()[hook].clone();
            script(call)
        };
        let backend = Backend::builder().tls(&ca).start(answer).await;
        Self {
            cluster,
            ca,
            backend,
            scripts,
        }
    }

    /// Leaves out, and names, the cases that are newer than this API server.
    pub async fn retain_supported(&self, cases: &mut Vec<Case>) {
        let minor = minor_version(&self.cluster).await;
        for (name, _) in SINCE.iter().filter(|(_, since)| minor < *since) {
            for case in cases.extract_if(.., |case| case.name.contains(name)) {
                println!("left out on Kubernetes 1.{minor}: {}", case.name);
            }
        }
    }

    /// For each way of registering, each case and each request.
    pub async fn run(&self, batch: &[Case]) -> (Vec<Vec<Seen>>, Vec<Vec<Seen>>) {
        self.register_directly(batch).await;
        let direct = self.send_all(batch).await;

        let listed = self
            .cluster
            .kubectl(["get", &RESOURCES.join(","), "-o", "yaml"]);
        let import = cli(["import"]).stdin(listed.run().await.success());
        let gateway = Gateway::builder(import.run().await.success())
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .start()
            .await;
        self.unregister().await;
        self.cluster.register(&gateway).await;
        let imported = self.send_all(batch).await;
        self.unregister().await;
        (direct, imported)
    }

    /// Each hook has a configuration of its own, and their names alone give the order.
    async fn register_directly(&self, batch: &[Case]) {
        for (number, case) in batch.iter().enumerate() {
            for (index, hook) in case.hooks.iter().enumerate().rev() {
                let name = format!(
                    "{}{index:03}.case-{number}.test",
                    if hook.mutating { "m" } else { "v" }
                );
                let path = format!("/{name}");
                let client = json!({"url": format!("{}{path}/", self.backend.url()), "caBundle": self.ca.bundle()});
                let client = hook.client.clone().unwrap_or(client);
                self.scripts.lock().insert(path, hook.script.clone());
                let mut webhook = merged(
                    hook.spec.clone(),
                    json!({"name": name, "clientConfig": client}),
                );
                if batch.len() > 1 {
                    let expression =
                        format!("request.userInfo.username.startsWith('case-{number}-')");
                    let written = webhook["matchConditions"]
                        .as_array()
                        .cloned()
                        .unwrap_or_default();
                    let own = json!({"name": "own-case", "expression": expression});
                    webhook["matchConditions"] = [own].into_iter().chain(written).collect();
                }
                let collection =
                    format!("{CONFIGURATIONS}/{}", RESOURCES[usize::from(hook.mutating)]);
                let configuration = json!({"metadata": {"name": name}, "webhooks": [webhook]});
                self.cluster
                    .api()
                    .post(&collection, &configuration)
                    .await
                    .success();
            }
        }
        self.cluster.settle_webhooks().await;
    }

    async fn unregister(&self) {
        for resource in RESOURCES {
            let collection = format!("{CONFIGURATIONS}/{resource}");
            self.cluster.api().delete(&collection).await.success();
        }
    }

    async fn send_all(&self, batch: &[Case]) -> Vec<Vec<Seen>> {
        let requests = batch.iter().enumerate().flat_map(|(number, case)| {
            let requests = case.requests.iter().enumerate();
            requests.map(move |(index, request)| (format!("case-{number}-{index}"), request))
        });
        let sent = requests.map(async |(user, request)| (self.send(&user, request).await, user));
        let responses: Vec<_> = stream::iter(sent).buffered(4).collect().await;
        let mut calls = HashMap::<_, Vec<_>>::new();
        for call in self.backend.take_calls() {
            let user = call.request()["userInfo"]["username"].as_str();
            calls
                .entry(user.unwrap_or_default().to_owned())
                .or_default()
                .push(call.clone());
        }
        let ids: Vec<_> = responses
            .iter()
            .zip(batch.iter().flat_map(|case| &case.requests))
            .map(|((r, _), request)| {
                request
                    .timeout()
                    .is_none()
                    .then(|| r.headers["audit-id"].to_str().unwrap())
            })
            .collect();
        let audited = eventually_some("the audit log", async || self.audit_annotations(&ids)).await;
        let mut seen =
            responses
                .into_iter()
                .zip(audited)
                .map(|((response, user), audit_annotations)| Seen {
                    response,
                    calls: calls.remove(&user).unwrap_or_default(),
                    audit_annotations,
                });
        let of_case = |case: &Case| seen.by_ref().take(case.requests.len()).collect();
        batch.iter().map(of_case).collect()
    }

    /// The user's name tells the webhooks, and afterwards the test, whose request it is.
    async fn send(&self, user: &str, request: &Request) -> Response {
        let mut sending = (self
            .cluster
            .api()
            .request(request.method.clone(), &request.path))
        .header("impersonate-user", user)
        .header("impersonate-group", "system:masters");
        if request.method == http::Method::PATCH {
            sending = sending.header("content-type", "application/merge-patch+json");
        }
        if !request.body.is_null() {
            sending = sending.json(&request.body);
        }
        let (id, started) = (format!("{:032x}", fastrand::u128(..)), Instant::now());
        let response = Response::of(sending.header("audit-id", &id)).await;
        // Out of time, the API server answers in one of several ways, or closes the connection.
        if request
            .timeout()
            .is_some_and(|timeout| started.elapsed() >= timeout)
            && !response
                .as_ref()
                .is_ok_and(|response| response.status < 500)
        {
            return out_of_time();
        }
        let response = response.unwrap();
        if response.status == 201 && !request.path.contains("dryRun") {
            let created = format!(
                "{}/{}",
                request.path,
                request.body["metadata"]["name"].as_str().unwrap()
            );
            self.cluster.api().delete(&created).await.success();
        }
        response
    }

    /// A request with a timeout is not logged, and has no id here.
    fn audit_annotations(&self, ids: &[Option<&str>]) -> Option<Vec<Value>> {
        let log = self.cluster.audit_log();
        let of = |id: &Option<&str>| {
            let Some(id) = id else {
                return Some(Value::Null);
            };
            let line = log.lines().rev().find(|line| line.contains(id))?;
            Some(serde_json::from_str::<Value>(line).ok()?["annotations"].take())
        };
        ids.iter().map(of).collect()
    }
}

fn out_of_time() -> Response {
    Response {
        status: 504,
        version: http::Version::HTTP_11,
        headers: http::HeaderMap::new(),
        body: OUT_OF_TIME.into(),
    }
}
