//! Generated Pods under the API server's own Pod Security admission, and under a `podSecurity` backend.

use std::collections::BTreeSet;

use admission_gateway_tests::{Api, Cluster, Gateway, Response, eventually, merged};
use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};

use super::random::pick;

const PODS_PER_STANDARD: usize = 120;

/// One of the choices, in about one case of `odds`.
fn sometimes(random: &mut Rng, odds: usize, choices: Value) -> Value {
    let choices = choices.as_array().unwrap();
    choices
        .get(random.usize(..choices.len() * odds))
        .cloned()
        .unwrap_or(json!({}))
}

/// What the security contexts of a Pod and of a container can both hold.
fn shared_settings(random: &mut Rng, odds: usize) -> Value {
    let profiles = [
        json!({"type": "Unconfined"}),
        json!({"type": "RuntimeDefault"}),
        json!({"type": "Localhost", "localhostProfile": "own"}),
    ];
    let changes = [
        json!([{"runAsNonRoot": false}, {"runAsNonRoot": true}, {"runAsUser": 0}, {"runAsUser": 7}]),
        json!(profiles.clone().map(|one| json!({"seccompProfile": one}))),
        json!(profiles.map(|one| json!({"appArmorProfile": one}))),
        json!([{"seLinuxOptions": {"type": "container_t"}}, {"seLinuxOptions": {"type": "container_engine_t"}},
            {"seLinuxOptions": {"type": "spc_t", "role": "r"}}, {"seLinuxOptions": {"user": "u"}}, {"seLinuxOptions": {"level": "s0"}}]),
    ];
    changes.into_iter().fold(json!({}), |all, choices| {
        merged(all, sometimes(random, odds, choices))
    })
}

fn container(random: &mut Rng, name: &str, odds: usize) -> Value {
    let hardened = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let mut context = merged(hardened, shared_settings(random, odds));
    for choices in [
        json!([{"privileged": true, "allowPrivilegeEscalation": true}, {"privileged": false}, {"allowPrivilegeEscalation": null}]),
        json!([{"capabilities": null}, {"capabilities": {"drop": ["NET_RAW"]}}, {"capabilities": {"add": ["NET_BIND_SERVICE"]}},
            {"capabilities": {"add": ["CHOWN"]}}, {"capabilities": {"add": ["SYS_TIME", "NET_ADMIN"]}}]),
        json!([{"procMount": "Unmasked"}, {"procMount": "Default"}]),
    ] {
        context = merged(context, sometimes(random, odds, choices));
    }
    json!({"name": name, "image": "app:1", "securityContext": context})
}

fn pod(random: &mut Rng) -> Value {
    let odds = pick(random, &[3, 8, 30]);
    let containers = ["web", "agent"].map(|name| {
        let port = random.u16(1..20_000);
        let extras = json!([
            {"ports": [{"containerPort": port, "hostPort": port}]},
            {"ports": [{"containerPort": port}]},
            {"livenessProbe": {"httpGet": {"port": 80, "host": name}}},
            {"readinessProbe": {"tcpSocket": {"port": 80, "host": "10.0.0.1"}}, "startupProbe": {"tcpSocket": {"port": 80}}},
            {"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "elsewhere"}}}},
        ]);
        merged(container(random, name, odds), sometimes(random, odds, extras))
    });
    let hardened = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let mut spec = json!({"containers": containers, "securityContext": merged(hardened, shared_settings(random, odds))});
    let sysctls = [
        "kernel.shm_rmid_forced",
        "kernel.msgmax",
        "net.ipv4.ip_local_reserved_ports",
        "net.ipv4.tcp_keepalive_time",
        "net.ipv4.tcp_rmem",
    ];
    let sysctls =
        sysctls.map(|name| json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}));
    let (host, share) = (
        json!({"name": "host", "hostPath": {"path": "/"}}),
        json!({"name": "share", "nfs": {"server": "a", "path": "/"}}),
    );
    let windows = |context| {
        json!({"os": {"name": "windows"}, "hostNetwork": true, "securityContext": context, "initContainers": null,
        "containers": [{"name": "web", "image": "app:1"}]})
    };
    for choices in [
        json!([{"initContainers": [container(random, "setup", 3)]}]),
        json!([{"hostNetwork": true}, {"hostPID": true, "hostIPC": true}, {"hostUsers": false}]),
        json!([{"securityContext": {"runAsNonRoot": null}}, {"securityContext": {"seccompProfile": null}}, {"securityContext": null}]),
        json!(sysctls),
        json!([{"volumes": [host]}, {"volumes": [share, host]}, {"volumes": [share]}, {"volumes": [{"name": "empty"}, {"name": "c", "configMap": {"name": "c"}}]}]),
    ] {
        spec = merged(spec, sometimes(random, odds.min(5), choices));
    }
    if spec["containers"].to_string().contains("Unmasked") {
        spec["hostUsers"] = false.into();
    }
    if random.u8(..15) == 0 {
        spec = windows(
            json!({"runAsNonRoot": true, "windowsOptions": {"hostProcess": random.bool()}}),
        );
    }
    let key = "container.apparmor.security.beta.kubernetes.io/web";
    let annotations = sometimes(
        random,
        8,
        json!([{key: "unconfined"}, {key: "runtime/default"}, {key: "localhost/own"}]),
    );
    json!({"metadata": {"name": "new", "annotations": annotations}, "spec": spec})
}

/// A create, and the updates of a Pod that was there before.
async fn write(api: &Api, namespace: &str, number: usize, pod: &Value) -> Response {
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let context = &pod["spec"]["containers"][0]["securityContext"];
    let debugger = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "app:1", "securityContext": context}]}});
    let (path, patch) = match number % 24 {
        0 => ("privileged", json!({"metadata": {"labels": {"a": "b"}}})),
        1 => (
            "privileged",
            json!({"spec": {"containers": [{"name": "old", "image": "app:2"}]}}),
        ),
        2 => (
            "privileged/status",
            json!({"status": {"message": "changed"}}),
        ),
        3 => ("privileged/ephemeralcontainers", debugger),
        4..=6 => ("hardened/ephemeralcontainers", debugger),
        _ => return api.post(&format!("{pods}?dryRun=All"), pod).await,
    };
    let path = format!("{pods}/{path}?dryRun=All");
    api.patch_as("application/strategic-merge-patch+json", &path, &patch)
        .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn pod_security_gives_the_api_servers_verdicts_and_messages() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let own: u32 = api.get("/version").await.success()["minor"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let standards = ["baseline", "restricted"]
        .map(|level| [own, 28, 24, 21].map(|minor| (level, minor)))
        .concat();
    let (mut backends, mut routes) = (Vec::new(), Vec::new());
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods/*"]});
    let stored = |name, context| json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "old", "image": "app:1", "securityContext": context}]}});
    let privileged = stored("privileged", json!({"privileged": true}));
    let hardened = stored(
        "hardened",
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
    );
    let hardened = merged(
        hardened,
        json!({"spec": {"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}}}),
    );
    for (level, minor) in &standards {
        let (name, version) = (format!("{level}-{minor}"), format!("v1.{minor}"));
        for namespace in [&name, &format!("{name}-direct")] {
            cluster.create_namespace(namespace).await;
            for pod in [&privileged, &hardened] {
                api.post(&format!("/api/v1/namespaces/{namespace}/pods"), pod)
                    .await
                    .success();
            }
        }
        let labels = json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version});
        api.patch(
            &format!("/api/v1/namespaces/{name}-direct"),
            &json!({"metadata": {"labels": labels}}),
        )
        .await
        .success();
        backends.push(json!({"name": name, "podSecurity": {"level": level, "version": version}}));
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
        routes.push(json!({"name": name, "backends": [name], "match": {"rules": [rule], "namespaceSelector": selector}}));
    }
    let gateway = Gateway::builder(json!({"backends": backends, "routes": routes}));
    let gateway = gateway
        .env("KUBECONFIG", cluster.kubeconfig())
        .start()
        .await;
    cluster.register(&gateway).await;

    let random = &mut Rng::with_seed(super::seed());
    let ids = Regex::new(r"\) \[([\w, ]+)\]").unwrap();
    let (mut failed, mut allowed, mut denied) = (BTreeSet::new(), 0, 0);
    for (level, minor) in &standards {
        let (name, direct) = (
            format!("{level}-{minor}"),
            format!("{level}-{minor}-direct"),
        );
        eventually("the label", async || {
            write(api, &direct, 1, &privileged).await.status == 403
        })
        .await;
        for number in 0..PODS_PER_STANDARD {
            let pod = pod(random);
            let (expected, actual) = tokio::join!(
                write(api, &direct, number, &pod),
                write(api, &name, number, &pod)
            );
            // The API server finds a Pod invalid before either looks at it.
            let about = format!("{name} {number}: {pod}\n{}\n{}", expected.body, actual.body);
            assert_eq!(actual.status, expected.status, "{about}");
            allowed += usize::from(actual.status < 300);
            if actual.status == 403 {
                let [expected, actual] = [expected, actual].map(|reply| {
                    let status = reply.json();
                    status["message"]
                        .as_str()
                        .unwrap()
                        .split_once("violates PodSecurity")
                        .unwrap()
                        .1
                        .to_owned()
                });
                assert_eq!(ids.replace_all(&actual, ")"), expected, "{about}");
                for found in ids.captures_iter(&actual) {
                    failed.extend(found[1].split(", ").map(String::from));
                }
                denied += 1;
            }
        }
    }
    // One check came with 1.34, and `procMount` is dropped from Pods before 1.33.
    let checks = if own >= 34 { 18 } else { 16 };
    assert!(
        failed.len() >= checks && allowed > 100 && denied > 300,
        "{allowed} {denied} {failed:?}"
    );
}
