//! `existingViolations` beside exceptions: what it lets pass, and when that ends.

use admission_gateway_tests::{Backend, Cluster, eventually, merged};
use serde_json::{Value, json};

use super::setup::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn violations_are_mended_one_by_one_and_a_scan_says_what_is_tolerated() {
    let cluster = &Cluster::start().await;
    let lacks = |key| json!({"expression": format!("!('{key}' in object.data)"), "message": format!("has {key}")});
    let mut tolerant = merged(
        route(&["configmaps"], &["keys"]),
        json!({"existingViolations": "Warn"}),
    );
    tolerant["match"]["rules"][0]["operations"] = json!(["CREATE", "UPDATE"]);
    let validations = ["a", "b", "c"].map(lacks);
    let config = json!({"backends": [{"name": "keys", "cel": {"validations": validations}}], "routes": [tolerant]});
    let strict = json!({"backends": config["backends"], "routes": [merged(config["routes"][0].clone(), json!({"existingViolations": null}))]});
    create(
        cluster,
        "default",
        json!({"kind": "ConfigMap", "metadata": {"name": "old"}, "data": {"a": "", "b": ""}}),
    )
    .await;

    let finding = async |config: &Value| {
        exits(1, scan(cluster, config, "-o json").run().await).json()["findings"][0].take()
    };
    let tolerated = finding(&config).await;
    assert_eq!(
        [&tolerated["action"], &tolerated["tolerated"]],
        [&json!("Warn"), &json!(true)]
    );
    let ended = json!({"exceptions": [{"name": "e", "backends": ["keys"], "namespaces": ["default"], "objects": ["ConfigMap/old"], "until": "2020-01-01", "reason": "r"}]});
    assert_eq!(
        finding(&merged(config.clone(), ended)).await["action"],
        "Deny"
    );

    let path = collection("default", "ConfigMap") + "/old?dryRun=All";
    for config in [excused(cluster, strict).await, config] {
        let _gateway = serve(cluster, &config).await;
        for (data, status) in [
            (json!({"b": null}), 200),
            (json!({"b": null, "c": ""}), 403),
        ] {
            assert_eq!(
                cluster
                    .api()
                    .patch(&path, &json!({"data": data}))
                    .await
                    .status,
                status,
                "{config}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn nothing_outlasts_the_last_day_by_shedding_an_owner_or_a_label() {
    let (cluster, backend) = (
        &Cluster::with_controllers().await,
        Backend::http(images).await,
    );
    let long = "a".repeat(250);
    let marked =
        |value: Value| json!({"spec": {"template": {"metadata": {"labels": {"old": value}}}}});
    for object in [
        merged(
            workload("Deployment", "long", UNPINNED),
            json!({"metadata": {"name": long}}),
        ),
        merged(
            workload("Deployment", "marked", UNPINNED),
            marked("yes".into()),
        ),
        workload("Deployment", "other", UNPINNED),
        workload("Job", "once-by-hand", UNPINNED),
    ] {
        create(cluster, "default", object).await;
    }
    cluster.pods("default", "app", 4).await;
    let exception = |name: &str, until: &str, names: Value| {
        merged(
            json!({"name": name, "backends": ["images"], "namespaces": ["default"], "until": until, "reason": "r"}),
            names,
        )
    };
    let tolerant = merged(
        route(&["pods"], &["images"]),
        json!({"workloads": "Deny", "existingViolations": "Warn"}),
    );
    let config = json!({"backends": [backend.config("images")], "routes": [tolerant], "exceptions": [
        exception("named", "2020-01-01", json!({"workloads": [format!("Deployment/{long}"), "CronJob/nightly"]})),
        exception("labelled", "2999-01-01", json!({"objectSelector": {"matchLabels": {"old": "yes"}}})),
    ]});
    let _gateway = serve(cluster, &config).await;

    let path = collection("default", "Deployment") + "/marked";
    assert_eq!(
        cluster
            .api()
            .patch(&path, &marked(Value::Null))
            .await
            .status,
        403
    );
    let orphaning = cluster.kubectl(["delete", "deployment", &long, "--cascade=orphan"]);
    orphaning.run().await.success();
    let scanned = exits(1, scan(cluster, &config, "-o json").run().await).json();
    let findings = scanned["findings"].as_array().unwrap().iter();
    let denied = findings.filter(|one| one["action"] == "Deny");
    assert_eq!(
        Vec::from_iter(denied.map(|one| &one["kind"])),
        ["Job", "ReplicaSet"]
    );
    assert_eq!(scanned["unusedExceptions"], json!([]));

    cluster
        .api()
        .delete(&collection("default", "Pod"))
        .await
        .success();
    for kind in ["Job", "ReplicaSet"] {
        let events = format!("/api/v1/events?fieldSelector=involvedObject.kind={kind}");
        eventually(&events, async || {
            cluster
                .api()
                .get(&events)
                .await
                .body
                .contains("exception named ended")
        })
        .await;
    }
    cluster.pods("default", "app=other", 1).await;
}
