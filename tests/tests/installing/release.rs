//! An installed chart, with processes where its Pods would be.

use std::time::{Duration, Instant};

use admission_gateway_tests::{
    Api, Backend, Call, Cluster, Gateway, GatewayBuilder, Output, Reply, Response, Signal,
    eventually, free_port, merged, repository,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::service::Service;

/// Of the release and of its namespace.
pub const NAME: &str = "admission-gateway";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admission-gateway";
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/admission-gateway";
pub const SECRET: &str =
    "/api/v1/namespaces/admission-gateway/secrets/admission-gateway-certificate";
pub const CONFIG_MAP: &str = "/api/v1/namespaces/admission-gateway/configmaps/admission-gateway";
pub const LAST_GOOD: &str =
    "/api/v1/namespaces/admission-gateway/configmaps/admission-gateway-last-good";
pub const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/admission-gateway/leases/admission-gateway";
pub const HOST: &str = "admission-gateway.admission-gateway.svc";

pub struct Release {
    pub policy: Backend,
    service: Option<Service>,
    port: u16,
    pub cluster: Cluster,
}

impl Release {
    /// By default ConfigMaps go to a backend that denies any named `forbidden`.
    pub async fn install(values: Value) -> Self {
        Self::install_on(Cluster::start().await, free_port(), values).await
    }

    pub async fn install_on(cluster: Cluster, port: u16, values: Value) -> Self {
        let mut release = Self {
            cluster,
            policy: policy().await,
            service: None,
            port,
        };
        release.upgrade(values).await;
        let path = format!("/api/v1/namespaces/{NAME}/services/{NAME}");
        let service = release.api().get(&path).await.success();
        let address = service["spec"]["clusterIP"].as_str().unwrap();
        release.service = Some(Service::listen(address, release.port).await);
        release
    }

    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    pub async fn upgrade(&self, values: Value) {
        self.try_upgrade(values).await.success();
    }

    pub async fn try_upgrade(&self, values: Value) -> Output {
        self.helm(&["upgrade", "--install", "--create-namespace"], values)
            .await
    }

    /// Runs a command that takes the chart and these values.
    pub async fn helm(&self, command: &[&str], values: Value) -> Output {
        let defaults = json!({
            "service": {"port": self.port},
            "config": {
                // Every call then makes a handshake, and so tests the certificate.
                "server": {"maxConnectionAge": "1ms", "shutdownDelay": "2s"},
                "backends": [self.policy.config("policy")],
                "routes": [route("policy", &["configmaps"])],
            },
        });
        let helm = (self.cluster.tool("helm").args(command).arg(NAME))
            .arg(repository().join("deploy/chart"))
            .args(["--namespace", NAME, "--values", "-"]);
        let values = merged(defaults, values).to_string();
        helm.stdin(values).run().await
    }

    /// The mounted file, with the directory of the volumes moved beside it.
    pub async fn configuration(&self) -> String {
        let config_map = self.api().get(CONFIG_MAP).await.success();
        let file = config_map["data"]["gateway.yaml"].as_str().unwrap();
        file.replace("/etc/admission-gateway/", "")
    }

    /// A process with the chart's configuration and its service account's token.
    pub async fn pod(&self) -> GatewayBuilder {
        let token = self.cluster.service_account_token(NAME, NAME).await;
        let config_map = self.api().get(CONFIG_MAP).await.success();
        let files = config_map["data"].as_object().unwrap().iter();
        let pod = Gateway::builder(self.configuration().await);
        files
            .fold(pod, |pod, (name, text)| {
                pod.file(name, text.as_str().unwrap())
            })
            .without_tls_files()
            .env("KUBECONFIG", self.cluster.kubeconfig_for(&token))
    }

    /// A [`pod`](Self::pod) that knows its ConfigMap, and has the last good one mounted.
    pub async fn guarding_pod(&self) -> GatewayBuilder {
        let volume = tempfile::tempdir_in(self.cluster.path("")).unwrap().keep();
        let kept = self.api().get(LAST_GOOD).await.json();
        for (name, text) in kept["data"].as_object().into_iter().flatten() {
            std::fs::write(volume.join(name), text.as_str().unwrap()).unwrap();
        }
        (self.pod().await)
            .env("ADMISSION_GATEWAY_CONFIG_MAP", NAME)
            .env("ADMISSION_GATEWAY_LAST_GOOD", volume.join("gateway.yaml"))
    }

    /// Starts a [`guarding_pod`](Self::guarding_pod), and waits until the routes are in effect.
    pub async fn start_guarding_pod(&self) -> Gateway {
        let mut pod = self.guarding_pod().await.spawn();
        self.serve_from(&mut pod).await;
        enforcing(self.api()).await;
        pod
    }

    /// Starts two at once, and waits until their registration is in effect.
    pub async fn start_pods(&self) -> [Gateway; 2] {
        let mut pods = [self.pod().await, self.pod().await].map(GatewayBuilder::spawn);
        for pod in &mut pods {
            self.serve_from(pod).await;
        }
        enforcing(self.api()).await;
        pods
    }

    pub async fn serve_from(&self, pod: &mut Gateway) {
        pod.wait_for("/readyz").await;
        self.service.as_ref().unwrap().add(pod.port());
    }

    pub async fn stop(&self, mut pod: Gateway) {
        self.service.as_ref().unwrap().remove(pod.port());
        pod.signal(Signal::TERM);
        assert_eq!(pod.wait().await.status, 0);
    }

    /// Runs `work` while checking, call after call, that the right verdicts keep coming.
    pub async fn under_traffic<T>(&self, work: impl Future<Output = T>) -> T {
        let traffic = async {
            loop {
                create(self.api(), "fine").await.success();
                let denied = create(self.api(), "forbidden").await;
                assert!(is_denial(&denied), "{}", denied.body);
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
        };
        tokio::select! {
            result = work => result,
            () = traffic => unreachable!(),
        }
    }
}

pub async fn policy() -> Backend {
    let script = |call: &Call| match call.request()["name"].as_str() {
        Some("forbidden") => Reply::deny("not that name"),
        _ => Reply::allow(),
    };
    Backend::builder().unrecorded().start(script).await
}

pub fn route(backend: &str, resources: &[&str]) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources});
    json!({"name": backend, "match": {"rules": [rule]}, "backends": [backend]})
}

/// A dry run of creating a ConfigMap.
pub async fn create(api: &Api, name: &str) -> Response {
    let path = "/api/v1/namespaces/default/configmaps?dryRun=All";
    api.post(path, &json!({"metadata": {"name": name}})).await
}

pub fn is_denial(response: &Response) -> bool {
    response.body.contains("policy: not that name")
}

pub async fn enforcing(api: &Api) {
    eventually("a denial", async || {
        is_denial(&create(api, "forbidden").await)
    })
    .await;
}

pub async fn logged(pod: &Gateway, text: &str) {
    eventually(text, async || pod.logs().contains(text)).await;
}

pub async fn versions(api: &Api, paths: &[&str]) -> Vec<Value> {
    let mut versions = Vec::new();
    for path in paths {
        versions.push(api.get(path).await.json()["metadata"]["resourceVersion"].take());
    }
    versions
}

/// Long enough for replicas to react to a change several times over.
pub const A_WHILE: Duration = Duration::from_secs(3);
/// Longer than a question on the Lease takes to go unanswered.
pub const A_ROLL_CALL: Duration = Duration::from_secs(13);

/// Asserts that nothing writes, creates or deletes these objects.
pub async fn left_alone(api: &Api, paths: &[&str], period: Duration) {
    let (start, before) = (Instant::now(), versions(api, paths).await);
    eventually("the period to pass", async || {
        assert_eq!(versions(api, paths).await, before, "{paths:?}");
        start.elapsed() > period
    })
    .await;
}

/// The first validating entry, or null.
pub async fn entry(api: &Api) -> Value {
    api.get(VALIDATING).await.json()["webhooks"][0].clone()
}

pub fn decoded(value: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(value.as_str().unwrap_or_default());
    String::from_utf8(bytes.unwrap()).unwrap()
}

/// The names of all objects that are called after the gateway, but for those whose owner is gone. This
/// cluster has no garbage collector to remove them.
pub async fn leftovers(cluster: &Cluster) -> String {
    let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,\
        clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,roles,\
        rolebindings,secrets,configmaps,leases,services,serviceaccounts,deployments,\
        poddisruptionbudgets,networkpolicies,horizontalpodautoscalers";
    let list = cluster.kubectl(["get", kinds, "--all-namespaces", "--output=json"]);
    let listed = list.run().await.json();
    let all = || {
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| &item["metadata"])
    };
    let is_garbage = |object: &Value| {
        let owner = &object["ownerReferences"][0]["uid"];
        owner.is_string() && all().all(|other| other["uid"] != *owner)
    };
    let names = all()
        .filter(|object| !is_garbage(object))
        .filter_map(|object| object["name"].as_str());
    Vec::from_iter(names.filter(|name| name.contains(NAME))).join("\n")
}
