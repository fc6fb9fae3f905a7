//! The predicted Pod beside the one that the real controller sends.

use std::collections::BTreeSet;

use admission_gateway_tests::{eventually, eventually_some, merged, read};
use serde_json::{Value, json};

use super::setup::*;

/// What no prediction has.
const ALWAYS_DIFFERENT: [&str; 8] = [
    "/uid",
    "/dryRun",
    "/options/dryRun",
    "/userInfo/uid",
    "/userInfo/extra",
    "/object/metadata/uid",
    "/object/metadata/creationTimestamp",
    "/object/metadata/managedFields",
];

/// A template in which the API server and the controllers find much to do.
fn demanding() -> Value {
    let limits = json!({"limits": {"cpu": "500m", "memory": "64Mi"}});
    json!({
        "metadata": {"annotations": {"note": "kept"}, "finalizers": ["example.com/kept"]},
        "spec": {
            "hostNetwork": true,
            "subdomain": "own",
            "initContainers": [{"name": "first", "image": PINNED, "resources": limits}],
            "containers": [{"name": "app", "image": PINNED, "resources": limits, "ports": [{"containerPort": 80}]}],
            "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
            "volumes": [{"name": "data", "emptyDir": {}}, {"name": "kube-api-access-own", "emptyDir": {}}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]},
            ]}}},
        },
    })
}

/// Creates the workload, and returns the places in which the two requests differ.
async fn differences(setup: &Setup, namespace: &str, workload: &Value) -> BTreeSet<String> {
    setup.create(namespace, workload).await.success();
    if workload["kind"] == "CronJob" {
        setup.cluster.run_cron_job(namespace, name(workload)).await;
    }
    let request = async |is_dry_run: bool| {
        eventually_some(&format!("a Pod of {}", name(workload)), async || {
            let calls = setup.recorder.calls();
            let mut requests = calls.iter().map(|call| call.request());
            let found = requests.find(|request| {
                request["object"]["metadata"]["labels"]["app"] == name(workload)
                    && request["dryRun"] == is_dry_run
            });
            found.cloned()
        })
        .await
    };
    let (mut predicted, real) = (request(true).await, request(false).await);
    // Pods have had a generation since Kubernetes 1.33.
    if real["object"]["metadata"]["generation"].is_null() {
        predicted = merged(
            predicted,
            json!({"object": {"metadata": {"generation": null}}}),
        );
    }
    let changes = json_patch::diff(&predicted, &with_placeholders(&real, workload));
    let places = changes.iter().map(|change| change.path().to_string());
    places
        .filter(|place| !ALWAYS_DIFFERENT.contains(&place.as_str()))
        .collect()
}

/// The real request, with what is random in it spelt as in a prediction.
fn with_placeholders(real: &Value, workload: &Value) -> Value {
    let (pod, kind) = (&real["object"], workload["kind"].as_str().unwrap());
    let (metadata, mut text) = (&pod["metadata"], real.to_string());
    let mut replace = |from: &str, to: &str| text = text.replace(from, to);
    if kind != "StatefulSet" {
        let prefix = &name(pod)[..name(pod).len() - "xxxxx".len()];
        replace(&format!("\"{}\"", name(pod)), &format!("\"{prefix}xxxxx\""));
    }
    let last_part = |value: &Value| Some(value.as_str()?.rsplit('-').next()?.to_owned());
    for label in ["pod-template-hash", "controller-revision-hash"] {
        if let Some(hash) = last_part(&metadata["labels"][label]) {
            replace(&hash, "xxxxxxxxxx");
        }
    }
    let owner = &metadata["ownerReferences"][0];
    if owner["kind"] != kind {
        replace(
            owner["uid"].as_str().unwrap(),
            "00000000-0000-0000-0000-000000000000",
        );
    }
    if kind == "CronJob" {
        replace(&last_part(&owner["name"]).unwrap(), "30000000");
    }
    let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    for token in volumes.filter(|volume| volume["projected"].is_object()) {
        replace(token["name"].as_str().unwrap(), "kube-api-access-xxxxx");
    }
    replace(NODE, "node-xxxxx");
    serde_json::from_str(&text).unwrap()
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn predicted_pods_equal_real_ones() {
    let setup = &Setup::start().await;
    let without_token = json!({"spec": {"automountServiceAccountToken": false}});
    let templates = [
        ("plain", running(PINNED)),
        ("demanding", demanding()),
        ("tokenless", merged(running(UNPINNED), without_token)),
    ];
    let mut workloads = Vec::new();
    for kind in BUILT_IN {
        for (label, template) in &templates {
            let name = format!("{label}-{}", kind.to_lowercase());
            workloads.push(workload(kind, &name, template));
        }
    }
    let claim = json!({"metadata": {"name": "data"}, "spec": {
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }});
    let indexed = json!({"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 1});
    let long = "long".repeat(15);
    for (kind, name, spec) in [
        (
            "StatefulSet",
            "claiming",
            json!({"serviceName": "db", "ordinals": {"start": 3}, "volumeClaimTemplates": [claim]}),
        ),
        ("Job", "indexed", indexed.clone()),
        ("Job", &long, indexed.clone()),
        (
            "Job",
            "manual",
            json!({"manualSelector": true, "selector": {"matchLabels": {"app": "manual"}}}),
        ),
        (
            "CronJob",
            "indexed-daily",
            json!({"jobTemplate": {"spec": indexed}}),
        ),
    ] {
        workloads.push(merged(
            workload(kind, name, &demanding()),
            json!({"spec": spec}),
        ));
    }
    let mut different = Vec::new();
    for workload in &workloads {
        let places = differences(setup, "predicted", workload).await;
        different.extend(
            places
                .iter()
                .map(|place| format!("{}: {place}", name(workload))),
        );
    }
    assert!(different.is_empty(), "{different:#?}");
    // The ReplicaSets and Jobs in between were not judged again.
    let calls = setup.recorder.calls();
    let predictions = calls.iter().filter(|call| call.request()["dryRun"] == true);
    assert_eq!(predictions.count(), workloads.len());
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn defaults_and_mutators_prevent_false_denials() {
    let setup = &Setup::start().await;
    let bare = workload("Deployment", "bare", &running(PINNED));
    assert_denied(&setup.create("mutated", &bare).await, "has no requests");

    let mut limits_only = running(PINNED);
    limits_only["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "64Mi"}});
    let meshed = workload("Deployment", "meshed", &limits_only);
    assert_eq!(differences(setup, "mutated", &meshed).await, [].into());
    let pod = &setup.pods("mutated", "meshed", 1).await[0];
    assert_eq!(pod["spec"]["containers"][1]["name"], "proxy");
    let path = collection("mutated", "Deployment") + "/meshed";
    let stored = setup.cluster.api().get(&path).await.success();
    assert!(stored["spec"]["template"]["spec"]["containers"][1].is_null());
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn the_manual_lists_what_is_not_predicted() {
    let setup = &Setup::start().await;
    let others = json!([
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7},
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm",
         "overhead": {"podFixed": {"cpu": "1"}}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "puller", "namespace": "limited"},
         "imagePullSecrets": [{"name": "registry"}]},
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual", "namespace": "limited"},
         "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}},
    ]);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": others});
    setup.cluster.apply(list).await;
    let spec = json!({
        "priorityClassName": "high", "runtimeClassName": "vm", "serviceAccountName": "puller",
        "schedulingGates": [{"name": "wait"}],
    });
    let template = merged(running(PINNED), json!({"spec": spec}));
    let dry_run = collection("limited", "Pod") + "?dryRun=All";
    eventually("the API server to notice them", async || {
        let pod = workload("Pod", "trial", &template);
        let response = setup.cluster.api().post(&dry_run, &pod).await;
        response.status == 201 && response.body.contains("limit-ranger")
    })
    .await;

    let dependent = workload("Deployment", "dependent", &template);
    let places = differences(setup, "limited", &dependent).await;
    assert!(places.contains("/object/spec/priority"), "{places:#?}");
    let page = read("docs/reference/differences.md#without-a-cluster");
    for place in places.iter().map(String::as_str).chain(ALWAYS_DIFFERENT) {
        let field = place.rsplit('/').next().unwrap();
        assert!(
            page.contains(&format!("{field}`")),
            "{place} of {places:#?}"
        );
    }
}
