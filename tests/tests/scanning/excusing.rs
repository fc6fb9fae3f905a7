//! Who belongs to an excused workload: in a scan, at admission, and afterwards in `replay` and `test`.

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Reply, Workdir, eventually, fixture, merged,
};
use serde_json::json;

use super::setup::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn without_a_gate_a_made_up_revision_gets_no_pods_and_replay_agrees() {
    let (cluster, backend) = (
        &Cluster::with_controllers().await,
        Backend::http(images).await,
    );
    let exception = json!({"name": "old", "backends": ["images"], "namespaces": ["def*"], "workloads": ["Deployment/legacy", "CronJob/nightly"], "reason": "r"});
    let config = json!({
        "backends": [backend.config("images")], "routes": [route(&["pods"], &["images"])], "exceptions": [exception],
        "decisionLog": {"path": "log.jsonl", "requests": true},
    });
    let mut gateway = serve(cluster, &config).await;
    let legacy = create(
        cluster,
        "default",
        workload("Deployment", "legacy", UNPINNED),
    )
    .await;
    let nightly = create(cluster, "default", workload("CronJob", "nightly", UNPINNED)).await;
    cluster.pods("default", "app=legacy", 1).await;
    cluster
        .kubectl("create job by-hand --from=cronjob/nightly".split(' '))
        .run()
        .await
        .success();
    cluster.pods("default", "job-name=by-hand", 1).await;

    let hashed =
        json!({"spec": {"template": {"metadata": {"labels": {"pod-template-hash": "abc"}}}}});
    let stranger = merged(
        nightly.clone(),
        json!({"metadata": {"uid": legacy["metadata"]["uid"]}}),
    );
    let same_template =
        json!({"spec": {"template": nightly["spec"]["jobTemplate"]["spec"]["template"]}});
    for forged in [
        merged(workload("ReplicaSet", "legacy-abc", "worse"), hashed),
        workload("Job", "nightly-30000000", "worse"),
        merged(
            workload("Job", "nightly-30000001", "worse"),
            owned_by(&nightly),
        ),
        // With a second owner, the garbage collector leaves it alone.
        merged(
            merged(workload("Job", "nightly-30000002", UNPINNED), same_template),
            {
                let mut owners = owned_by(&stranger);
                let other = merged(
                    owned_by(&legacy)["metadata"]["ownerReferences"][0].clone(),
                    json!({"controller": false}),
                );
                owners["metadata"]["ownerReferences"]
                    .as_array_mut()
                    .unwrap()
                    .push(other);
                owners
            },
        ),
    ] {
        let name = create(cluster, "default", forged).await["metadata"]["name"].take();
        let events = format!(
            "/api/v1/events?fieldSelector=involvedObject.name={}",
            name.as_str().unwrap()
        );
        eventually(&events, async || {
            cluster
                .api()
                .get(&events)
                .await
                .body
                .contains("denied the request")
        })
        .await;
    }
    assert_eq!(items(cluster, &collection("default", "Pod")).await.len(), 2);
    let scanned = exits(1, scan(cluster, &config, "-o json").run().await);
    assert_eq!(
        found(&scanned),
        [
            "CronJob/nightly images",
            "Deployment/legacy images old",
            "Job/nightly-30000000 images",
            "Job/nightly-30000002 images",
            "ReplicaSet/legacy-abc images"
        ]
    );

    gateway.signal(admission_gateway_tests::Signal::TERM);
    gateway.wait().await;
    let log = std::fs::read_to_string(gateway.path("log.jsonl")).unwrap();
    assert!(
        ["confirmed", "former", "claimed"]
            .iter()
            .all(|proof| log.contains(&format!(r#""proof":"{proof}""#)))
    );
    let replayed = gateway
        .cli("replay")
        .arg(gateway.path("log.jsonl"))
        .run()
        .await;
    exits(0, replayed);
}

#[tokio::test]
async fn a_test_case_takes_a_pods_owners_from_its_file() {
    let pod = fixture("pod-create");
    let owner = &pod["request"]["object"]["metadata"]["ownerReferences"][0];
    let in_shop = |object| {
        merged(
            object,
            json!({"apiVersion": "apps/v1", "metadata": {"namespace": "shop"}}),
        )
    };
    let web = in_shop(merged(
        workload("Deployment", "web", UNPINNED),
        json!({"metadata": {"uid": "1"}}),
    ));
    let set = |image| {
        let named = merged(
            in_shop(workload("ReplicaSet", "web", image)),
            json!({"metadata": {"name": owner["name"]}}),
        );
        json!([pod, merged(named, owned_by(&web)), web]).to_string()
    };
    let config = json!({
        "backends": [{"name": "never", "cel": {"validations": [{"expression": "false"}]}}], "routes": [route(&["pods"], &["never"])],
        "exceptions": [{"name": "old", "backends": ["never"], "namespaces": ["shop"], "workloads": ["Deployment/web"], "reason": "r"}],
    });
    let cases = json!({"cases": [
        {"name": "real", "object": "real.json", "expect": {"verdict": "allowed", "exceptions": ["old"]}},
        {"name": "forged", "object": "forged.json", "expect": {"verdict": "denied"}},
    ]});
    let workdir = Workdir::new(config)
        .with("real.json", set(UNPINNED))
        .with("forged.json", set("worse"));
    let tested = workdir
        .with("a.test.yaml", cases.to_string())
        .run("test a.test.yaml")
        .await;
    assert!(tested.success().contains("2 passed"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn printed_exceptions_follow_long_and_generated_names_and_fail_closed() {
    let cluster = &Cluster::with_controllers().await;
    let backend = Backend::http(|call| {
        let (name, image) = (
            &call.object()["metadata"]["name"],
            &call.object()["spec"]["containers"][0]["image"],
        );
        Reply::deny(format!("{name} runs {image}"))
    })
    .await;
    let long = "a".repeat(250);
    let deployment = merged(
        workload("Deployment", "long", UNPINNED),
        json!({"metadata": {"name": long}, "spec": {"strategy": {"type": "Recreate"}}}),
    );
    let hook = |image| {
        merged(
            workload("Job", "hook", image),
            json!({"metadata": {"name": null, "generateName": "hook-"}}),
        )
    };
    create(cluster, "default", deployment).await;
    create(cluster, "default", hook(UNPINNED)).await;
    cluster.pods("default", "app", 2).await;
    let gated = merged(route(&["pods"], &["images"]), json!({"workloads": "Deny"}));
    let config = excused(
        cluster,
        json!({"backends": [backend.config("images")], "routes": [gated]}),
    )
    .await;
    let [exception] = &config["exceptions"].as_array().unwrap()[..] else {
        panic!("{config}")
    };
    assert_eq!(
        exception["workloads"],
        json!([format!("Deployment/{long}"), "Job/hook-*"])
    );
    assert_eq!(
        exception["violations"],
        json!([format!("\"{{name}}\" runs \"{UNPINNED}\"")])
    );

    let _gateway = serve(cluster, &config).await;
    let restart = json!({"spec": {"template": {"metadata": {"labels": {"run": "second"}}}}});
    let restarted = cluster
        .api()
        .patch(
            &format!("{}/{long}", collection("default", "Deployment")),
            &restart,
        )
        .await;
    assert!(
        restarted.warnings()[0].contains("(exception images-default, owner: us)"),
        "{}",
        restarted.body
    );
    let pod = cluster.pods("default", "run=second", 1).await.remove(0);
    create(cluster, "default", hook(UNPINNED)).await;
    cluster.pods("default", "app=hook", 2).await;
    assert_eq!(
        cluster
            .api()
            .post(&collection("default", "Job"), &hook("worse"))
            .await
            .status,
        403
    );

    // The same Pod, put to replicas that may read its owners, that may not, and whose API server hangs.
    let request = json!({"request": {"namespace": "default", "name": pod["metadata"]["name"], "object": null}});
    let review = merged(
        merged(fixture("pod-create"), request),
        json!({"request": {"object": pod}}),
    );
    let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging = cluster.path("hanging.kubeconfig");
    let kubeconfig = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
    std::fs::write(
        &hanging,
        kubeconfig.replace(
            &cluster.url(),
            &format!("https://{}", hung.local_addr().unwrap()),
        ),
    )
    .unwrap();
    for (kubeconfig, is_allowed) in [
        (cluster.kubeconfig(), true),
        (cluster.kubeconfig_for(&cluster.token("nobody")), false),
        (hanging, false),
    ] {
        let replica = Gateway::builder(config.clone())
            .env("KUBECONFIG", kubeconfig)
            .start()
            .await;
        assert_eq!(replica.validate(&review).await.allowed(), is_allowed);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn an_excused_pod_can_be_labelled_past_a_mutator_and_gets_no_other_host_path() {
    let cluster = &Cluster::with_controllers().await;
    let mounting = |path| json!({"spec": {"template": {"spec": {"volumes": [{"name": "logs", "hostPath": {"path": path}}]}}}});
    create(
        cluster,
        "default",
        merged(workload("Deployment", "web", PINNED), mounting("/var/log")),
    )
    .await;
    let pod = cluster.pods("default", "app=web", 1).await.remove(0);
    let mutator = Backend::http(|call| match call.object()["spec"]["hostname"].is_null() {
        true => {
            Reply::allow().patch(json!([{"op": "add", "path": "/spec/hostname", "value": "set"}]))
        }
        false => Reply::allow(),
    })
    .await;
    let mut gated = merged(
        route(&["pods"], &["baseline", "names"]),
        json!({"workloads": "Deny"}),
    );
    gated["match"]["rules"][0]["operations"] = json!(["CREATE", "UPDATE"]);
    let backends = [
        json!({"name": "baseline", "podSecurity": {"level": "baseline"}}),
        mutator.config_with("names", json!({"mutating": true})),
    ];
    let mut config = excused(cluster, json!({"backends": backends, "routes": [gated]})).await;
    let unpatched = json!({"name": "e", "backends": ["names"], "namespaces": ["default"], "workloads": ["Deployment/web"], "reason": "r"});
    config["exceptions"].as_array_mut().unwrap().push(unpatched);
    let _gateway = serve(cluster, &config).await;

    let path = format!(
        "{}/{}",
        collection("default", "Pod"),
        pod["metadata"]["name"].as_str().unwrap()
    );
    cluster
        .api()
        .patch(&path, &json!({"metadata": {"labels": {"seen": "yes"}}}))
        .await
        .success();
    let path = collection("default", "Deployment") + "/web?dryRun=All";
    let restart = json!({"spec": {"template": {"metadata": {"labels": {"run": "second"}}}}});
    assert_eq!(cluster.api().patch(&path, &restart).await.status, 200);
    assert_eq!(cluster.api().patch(&path, &mounting("/")).await.status, 403);
}
