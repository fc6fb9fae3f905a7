//! The same ValidatingAdmissionPolicies inside the API server and in the gateway, and the time to check them.

use std::time::Instant;

use admission_gateway_tests::{Cluster, Workdir, binary, merged};
use serde_json::{Value, json};

use crate::Bench;
use crate::backend::FORBIDDEN;
use crate::figures::{Series, percentile};
use crate::registrations::{PODS, behind_a_service, pod};
use crate::report::Report;

const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
const RESOURCES: [&str; 2] = [
    "validatingadmissionpolicies",
    "validatingadmissionpolicybindings",
];
/// Each round waits for the API server to load and to drop the policies.
const MOST_ROUNDS: u32 = 15;

/// A policy and then its binding, for each.
fn manifests(count: usize) -> Vec<Value> {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["pods"]});
    let pairs = (0..count).flat_map(|number| {
        let text = include_str!("policies.yaml").replace("NUMBER", &number.to_string());
        let specs: Vec<Value> = serde_saphyr::from_str(&text).unwrap();
        let name = format!("policy-{number}");
        let policy = merged(specs[number % specs.len()].clone(), json!({"matchConstraints": {"resourceRules": [rule]}}));
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        })
    });
    pairs.collect()
}

/// A directory whose `policies.yaml` holds them, and a configuration that includes that.
fn files(count: usize) -> (Workdir, Value) {
    let list = json!({"kind": "List", "items": manifests(count)});
    let directory = Workdir::new("").with("policies.yaml", format!("{list:#}"));
    let config = json!({"backends": [], "routes": [], "include": [{"files": directory.path("policies.yaml")}]});
    (directory.with("gateway.yaml", config.to_string()), config)
}

pub async fn beside_api_server(bench: &Bench, report: &mut Report) {
    let cluster = Cluster::own().start().await;
    cluster.create_namespace("shop").await;
    let (api, (_directory, config)) = (cluster.api(), files(50));
    let (_gateway, registration) = behind_a_service(&cluster, binary(), config).await;
    let median = async |round, refusal| {
        assert_eq!(
            api.post(&format!("{PODS}?dryRun=All"), &pod(FORBIDDEN, round))
                .await
                .status,
            refusal
        );
        let (object, mut times, start) = (
            pod("registry.example.com", round),
            Vec::new(),
            Instant::now(),
        );
        while times.is_empty() || start.elapsed() < bench.turn {
            let sent = Instant::now();
            assert_eq!(api.post(PODS, &object).await.status, 201);
            times.push(sent.elapsed().as_secs_f64() * 1e3);
        }
        api.delete(PODS).await;
        percentile(&times, 0.5)
    };
    let [mut plain, mut inside, mut behind] = [(); 3].map(|()| Series::default());
    for round in 0..bench.rounds.min(MOST_ROUNDS) {
        let none = median(round, 201).await;
        plain.0.push(none);
        for (manifest, resource) in manifests(50).iter().zip(RESOURCES.iter().cycle()) {
            api.post(&format!("{GROUP}/{resource}"), manifest)
                .await
                .success();
        }
        cluster.settle_policies().await;
        inside.0.push(median(round, 422).await - none);
        for resource in RESOURCES {
            api.delete(&format!("{GROUP}/{resource}")).await.success();
        }
        cluster.settle_policies().await;

        let webhooks = format!("{GROUP}/validatingwebhookconfigurations");
        api.post(&webhooks, &registration["items"][0])
            .await
            .success();
        cluster.settle_webhooks().await;
        behind.0.push(median(round, 422).await - none);
        api.delete(&webhooks).await.success();
        cluster.settle_webhooks().await;
    }
    report.table("50 policies on one Pod", &["", "ms"]);
    report.row(&[&"A stored create with no policy", &plain]);
    report.row(&[&"Added inside the API server", &inside]);
    report.row(&[&"Added through the gateway", &behind]);
    drop(cluster);
    checking(bench, report).await;
}

async fn checking(bench: &Bench, report: &mut Report) {
    let counts = if bench.quick { [5, 50] } else { [50, 500] };
    let (directories, mut times) = (
        counts.map(|count| files(count).0),
        [(); 2].map(|()| Series::default()),
    );
    for _ in 0..bench.rounds.min(MOST_ROUNDS) {
        for (directory, times) in directories.iter().zip(&mut times) {
            let start = Instant::now();
            directory.run("check").await.success();
            times.0.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    report.table("Checking policies", &["Policies", "`check`, ms", "Ratio"]);
    for (count, own) in counts.iter().zip(&times) {
        report.row(&[count, own, &own.over(&times[0])]);
    }
}
