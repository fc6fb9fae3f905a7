//! A cluster with Flux's kinds, and a gateway that holds only the example's permissions.

use admission_gateway_tests::{
    Api, Backend, Cluster, Gateway, Reply, Response, Scrape, eventually, eventually_some, merged,
    read, repository, route_all, tool,
};
use serde_json::{Value, json};

pub const KUSTOMIZE: &str = "flux-system:kustomize-controller";
pub const HELM: &str = "flux-system:helm-controller";
pub const GATEWAY: &str = "admission-gateway:admission-gateway";

pub fn example(file: &str) -> String {
    read(&format!("deploy/examples/flux/{file}"))
}

pub fn example_rbac() -> Vec<Value> {
    serde_saphyr::from_multiple(&example("rbac.yaml")).unwrap()
}

pub fn whole_example() -> Value {
    serde_saphyr::from_str(&example("gateway.yaml")).unwrap()
}

/// The example without its Pod policy, which needs a backend.
pub fn example_config() -> Value {
    let mut config = whole_example();
    for list in ["backends", "routes"] {
        config[list].as_array_mut().unwrap().truncate(1);
    }
    config
}

/// Warns of what an object's `warn` annotation says, and denies with its `deny` annotation.
pub async fn policy() -> Backend {
    Backend::http(|call| {
        let asked = |key: &str| call.object()["metadata"]["annotations"][key].as_str();
        let reply = asked("deny").map_or_else(Reply::allow, Reply::deny);
        asked("warn").into_iter().fold(reply, Reply::warn)
    })
    .await
}

/// The example, with one more backend for every request.
pub fn config_with(backend: &Backend, changes: Value) -> Value {
    let mut config = example_config();
    push(&mut config["backends"], backend.config("policy"));
    push(&mut config["routes"], route_all(&["policy"]));
    merged(config, changes)
}

pub fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

/// A Kustomization, HelmRelease or Application.
#[derive(Clone, Copy)]
pub struct Owner {
    pub kind: &'static str,
    pub namespace: &'static str,
    pub name: &'static str,
}

pub const fn kustomization(namespace: &'static str, name: &'static str) -> Owner {
    Owner {
        kind: "Kustomization",
        namespace,
        name,
    }
}

pub const APPS: Owner = kustomization("team-a", "apps");
pub const RELEASE: Owner = Owner {
    kind: "HelmRelease",
    ..kustomization("team-a", "shop")
};

impl Owner {
    pub fn path(self) -> String {
        let api = match self.kind {
            "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
            "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
            _ => "argoproj.io/v1alpha1",
        };
        let resource = self.kind.to_lowercase() + "s";
        format!(
            "/apis/{api}/namespaces/{}/{resource}/{}",
            self.namespace, self.name
        )
    }

    pub fn manifest(self) -> Value {
        let spec = match self.kind {
            "Kustomization" => json!({
                "interval": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "git"},
            }),
            _ => json!({"interval": "10m", "chart": {"spec": {
                "chart": "shop", "sourceRef": {"kind": "HelmRepository", "name": "charts"},
            }}}),
        };
        let path = self.path();
        let api: Vec<_> = path.split('/').skip(2).take(2).collect();
        let metadata = json!({"name": self.name, "namespace": self.namespace});
        json!({"apiVersion": api.join("/"), "kind": self.kind, "metadata": metadata, "spec": spec})
    }

    /// The object as this owner's Flux controller marks it.
    pub fn mark(self, mut object: Value) -> Value {
        let metadata = &mut object["metadata"];
        let mut group = "kustomize.toolkit.fluxcd.io";
        if self.kind == "HelmRelease" {
            group = "helm.toolkit.fluxcd.io";
            metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
            metadata["annotations"]["meta.helm.sh/release-name"] = self.name.into();
            metadata["annotations"]["meta.helm.sh/release-namespace"] = self.namespace.into();
        }
        metadata["labels"][format!("{group}/name")] = self.name.into();
        metadata["labels"][format!("{group}/namespace")] = self.namespace.into();
        object
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, annotations: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "team-a", "annotations": annotations});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub fn warned(name: &str, text: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"warn": text}))
}

pub fn deployment(name: &str, annotations: Value) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": "example.com/app:1"}]},
    }});
    let object = object("apps/v1", "Deployment", name, annotations);
    merged(object, json!({"spec": spec}))
}

pub fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let version = text("/apiVersion").unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = text("/metadata/namespace").map(|name| format!("namespaces/{name}/"));
    let (kind, name) = (text("/kind").unwrap(), text("/metadata/name").unwrap());
    let (scope, kind) = (scope.unwrap_or_default(), kind.to_lowercase());
    format!("/{root}/{version}/{scope}{kind}s/{name}")
}

pub struct Setup {
    pub gateway: Gateway,
    pub cluster: Cluster,
}

impl Setup {
    pub async fn start(config: Value) -> Self {
        Self::probing_also(config, &[]).await
    }

    /// Adds each group and resource in the three places that the manual names.
    pub async fn probing_also(mut config: Value, more: &[(&str, &str)]) -> Self {
        let mut rbac = example_rbac();
        for (group, resource) in more {
            let what = json!({"apiGroups": [group], "resources": [resource]});
            let when = json!({"apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]});
            let rule = merged(what.clone(), when);
            push(&mut config["events"]["probe"]["rules"], rule.clone());
            push(
                &mut rbac[0]["spec"]["matchConstraints"]["resourceRules"],
                rule,
            );
            push(
                &mut rbac[2]["rules"],
                merged(what, json!({"verbs": ["create", "patch"]})),
            );
        }
        Self::on(Cluster::start().await, config, rbac).await
    }

    /// The permissions are those that the chart derives from the configuration.
    pub async fn with_controllers(config: Value) -> Self {
        let name = "admission-gateway";
        let helm = tool("helm").current_dir(repository());
        let helm = helm.args(["template", name, "deploy/chart", "-n", name, "-f", "-"]);
        let helm = helm.args(["-s", "templates/events.yaml", "-s", "templates/probe.yaml"]);
        let values = json!({"config": config}).to_string();
        let rendered = helm.stdin(values).run().await.success();
        let rbac = serde_saphyr::from_multiple(&rendered).unwrap();
        let cluster = Cluster::with_controllers().await;
        Self::on(cluster, config, rbac).await
    }

    async fn on(cluster: Cluster, config: Value, rbac: Vec<Value>) -> Self {
        let flux = tool("flux")
            .args(["install", "--export"])
            .run()
            .await
            .success();
        let crds = flux.split("\n---\n");
        let crds = crds.filter(|text| text.contains("\nkind: CustomResourceDefinition\n"));
        cluster
            .apply(crds.collect::<Vec<_>>().join("\n---\n"))
            .await;
        for namespace in ["admission-gateway", "flux-system", "team-a", "team-b"] {
            cluster.create_namespace(namespace).await;
        }
        cluster
            .apply(json!({"apiVersion": "v1", "kind": "List", "items": rbac}))
            .await;
        let name = "admission-gateway";
        let token = cluster.service_account_token(name, name).await;
        let builder = Gateway::builder(config).env("KUBECONFIG", cluster.kubeconfig_for(&token));
        let gateway = builder.start().await;
        let setup = Self { cluster, gateway };
        setup.add(APPS).await;
        setup.add(RELEASE).await;
        setup.cluster.register(&setup.gateway).await;
        setup
    }

    pub async fn add(&self, owner: Owner) {
        let (path, manifest) = (owner.path() + "?fieldManager=test", owner.manifest());
        eventually("the owner's kind to be served", async || {
            self.cluster.api().apply(&path, &manifest).await.status < 300
        })
        .await;
    }

    pub async fn set_inventory(&self, owner: Owner, id: &str) {
        let status = json!({"status": {"inventory": {"entries": [{"id": id, "v": "v1"}]}}});
        let path = owner.path() + "/status";
        self.cluster.api().patch(&path, &status).await.success();
    }

    /// Requests as `namespace:name`, which RBAC lets do anything.
    pub fn acting_as(&self, account: &str) -> Api {
        let user = format!("system:serviceaccount:{account}");
        let api = self.cluster.api().with_header("impersonate-user", &user);
        api.with_header("impersonate-group", "system:masters")
    }

    /// A forced server-side apply. `how` is the field manager and any further parameters.
    pub async fn apply(&self, account: &str, how: &str, object: &Value) -> Response {
        let path = format!("{}?force=true&fieldManager={how}", path_of(object));
        self.acting_as(account).apply(&path, object).await
    }

    pub async fn dry_run(&self, object: &Value) -> Response {
        self.apply(KUSTOMIZE, "kustomize-controller&dryRun=All", object)
            .await
    }

    /// As Flux does it: kustomize-controller stops at a failed dry run, and helm-controller makes none.
    pub async fn deploy(&self, owner: Owner, object: Value) -> Response {
        let object = owner.mark(object);
        if owner.kind == "HelmRelease" {
            return self.apply(HELM, "helm-controller", &object).await;
        }
        match self.dry_run(&object).await {
            refused if refused.status >= 300 => refused,
            _ => self.apply(KUSTOMIZE, "kustomize-controller", &object).await,
        }
    }

    pub async fn events(&self, owner: Owner) -> Vec<Value> {
        let (kind, namespace, name) = (owner.kind, owner.namespace, owner.name);
        let selector = format!("regarding.kind={kind},regarding.name={name}");
        let events = format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events");
        let path = format!("{events}?fieldSelector={selector}");
        let list = self.cluster.api().get(&path).await.success();
        list["items"].as_array().unwrap().clone()
    }

    pub async fn saying(&self, owner: Owner, text: &str) -> Vec<Value> {
        let mut events = self.events(owner).await;
        events.retain(|event| note(event).contains(text));
        events
    }

    pub async fn event(&self, owner: Owner, text: &str) -> Value {
        let what = format!("an Event on {} that says {text:?}", owner.name);
        eventually_some(&what, async || self.saying(owner, text).await.pop()).await
    }

    /// An owner's Events go out in order, so once a new one is there, so are all before it.
    pub async fn settle(&self, owner: Owner) {
        let marker = format!("marker-{}", fastrand::u64(..));
        self.deploy(owner, warned(&marker, &marker)).await.success();
        self.event(owner, &marker).await;
    }
}

/// Installs a stand-in for one of Argo's kinds.
pub async fn add_argo_kind(setup: &Setup, kind: &str) {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let stand_in = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    setup.cluster.apply(stand_in).await;
}

pub fn note(event: &Value) -> &str {
    event["note"].as_str().unwrap()
}

pub fn count(event: &Value) -> u64 {
    event["series"]["count"].as_u64().unwrap_or(1)
}

/// The sum of the series of `admission_gateway_NAME` that have these label values.
pub async fn metric(gateway: &Gateway, name: &str, labels: &[&str]) -> f64 {
    Scrape::of(gateway).await.sum(name, labels)
}
