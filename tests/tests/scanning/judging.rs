//! What is sent, to whom, and on which object a denial lands. No controller interferes here.

use std::sync::Arc;
use std::time::Instant;

use admission_gateway_tests::{Backend, Call, Cluster, Reply, merged, route_all};
use serde_json::{Value, json};

use super::setup::*;

/// A cluster with this namespace, and with the kind `Widget` in two versions.
async fn cluster_with(namespace: &str) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.create_namespace(namespace).await;
    define(&cluster, "example.com", "Widget", &["v1", "v1beta1"]).await;
    cluster
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_stored_pod_is_sent_as_it_was_created() {
    let cluster = &cluster_with("sent").await;
    let backend = Backend::http(images).await;
    create(cluster, "sent", workload("Pod", "bound", PINNED)).await;
    let binding = json!({"metadata": {"name": "bound"}, "target": {"name": "scheduled"}});
    cluster
        .api()
        .post("/api/v1/namespaces/sent/pods/bound/binding", &binding)
        .await
        .success();
    let on_node = json!({"spec": {"nodeName": "chosen"}});
    create(
        cluster,
        "sent",
        merged(workload("Pod", "placed", PINNED), on_node),
    )
    .await;
    create(cluster, "sent", workload("Pod", "done", UNPINNED)).await;
    let done = json!({"status": {"phase": "Succeeded"}});
    cluster
        .api()
        .patch("/api/v1/namespaces/sent/pods/done/status", &done)
        .await
        .success();
    create(cluster, "kube-system", workload("Pod", "exempt", UNPINNED)).await;

    let elsewhere = json!({"name": "images", "http": {"url": "https://images.policy.svc/check", "caFile": "absent"}});
    let selector = json!({"match": {"namespaceSelector": {"matchExpressions": [
        {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["sent", "kube-system"]},
    ]}}});
    let config = json!({"backends": [elsewhere], "routes": [merged(route(&["pods"], &["images"]), selector)]});
    let here = format!("--backend-url images={}", backend.url());
    let (paced, start) = (
        scan(cluster, &config, &format!("{here} --rate 1")),
        Instant::now(),
    );
    exits(0, paced.run().await);
    assert!(start.elapsed().as_secs() >= 1, "two calls came in a second");
    let mut calls = backend.take_calls();
    calls.sort_by_key(|call| call.request()["name"].to_string());
    let nodes = calls.iter().map(|call| &call.object()["spec"]["nodeName"]);
    assert_eq!(Vec::from_iter(nodes), [&Value::Null, &json!("chosen")]);
    let (request, object) = (calls[0].request(), calls[0].object());
    assert_eq!(calls[0].path, "/check");
    assert_eq!(
        (&request["operation"], &request["dryRun"]),
        (&json!("CREATE"), &json!(true))
    );
    assert_eq!(request["userInfo"]["username"], "admission-gateway:scan");
    assert_eq!(
        (&object["kind"], object.get("status")),
        (&json!("Pod"), None)
    );
    assert_eq!(
        object["metadata"],
        json!({"name": "bound", "namespace": "sent", "labels": {"app": "bound"}})
    );

    exits(
        1,
        scan(cluster, &config, &format!("{here} -n kube-system"))
            .run()
            .await,
    );
    let missing = exits(
        2,
        scan(cluster, &config, &format!("{here} -n snet"))
            .run()
            .await,
    );
    assert!(missing.stderr.contains("\"snet\" not found"), "{missing:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn only_real_owners_count_and_printed_exceptions_cover_all() {
    let cluster = &cluster_with("owned").await;
    let add = async |owner: Option<&Value>, kind, name| {
        let hashed = json!({"metadata": {"labels": {"pod-template-hash": "abc"}}});
        let mut object = merged(workload(kind, name, UNPINNED), hashed);
        if let Some(owner) = owner.filter(|_| kind == "ReplicaSet") {
            object["spec"]["template"] = owner["spec"]["template"].clone();
            object["spec"]["selector"]["matchLabels"] =
                owner["spec"]["template"]["metadata"]["labels"].clone();
        }
        create(
            cluster,
            "owned",
            owner
                .into_iter()
                .fold(object, |o, owner| merged(o, owned_by(owner))),
        )
        .await
    };
    let web = add(None, "Deployment", "web").await;
    let replicas = add(Some(&web), "ReplicaSet", "web-abc").await;
    add(Some(&replicas), "Pod", "web-abc-1").await;
    add(Some(&replicas), "Pod", "web-abc-2").await;
    add(Some(&web), "Pod", "claims-the-deployment").await;
    let invented = merged(replicas.clone(), json!({"metadata": {"uid": "invented"}}));
    add(Some(&invented), "Pod", "claims-a-name").await;
    let nightly = add(None, "CronJob", "nightly").await;
    let by_hand = add(Some(&nightly), "Job", "by-hand").await;
    add(Some(&by_hand), "Pod", "by-hand-1").await;
    let widget = add(None, "Widget", "canary").await;
    let revision = add(Some(&widget), "ReplicaSet", "canary-1").await;
    add(Some(&revision), "Pod", "canary-1-1").await;
    add(None, "Widget", "idle").await;

    let backend = Backend::http(images).await;
    let exception = json!({
        "name": "images-owned", "backends": ["images"], "namespaces": ["owned"], "reason": "r",
        "workloads": ["Deployment/web", "CronJob/nightly", "Widget/canary"],
    });
    let mut config = json!({
        "backends": [backend.config("images")],
        "routes": [route(&["pods"], &["images"])],
        "podTemplates": [{"group": "example.com", "resource": "widgets", "pointer": "/spec/template"}],
        "exceptions": [exception],
    });
    // The Job has a template of its own, and admission does not read a Widget.
    assert_eq!(
        found(&exits(
            1,
            scan(cluster, &config, "-n owned -o json").run().await
        )),
        [
            "CronJob/nightly images",
            "Deployment/web images images-owned",
            "Pod/claims-a-name images",
            "Pod/claims-the-deployment images",
            "Widget/canary images",
            "Widget/idle images",
        ]
    );
    let printing = scan(
        cluster,
        &config,
        "-n owned --exceptions 2999-01-01 --reason",
    )
    .arg("a: \"b\"\n#c");
    let printed: Value = serde_saphyr::from_str(&exits(1, printing.run().await).stdout).unwrap();
    let new = &printed["exceptions"][0];
    assert_eq!(new["reason"], "a: \"b\"\n#c");
    assert_eq!(
        new["objects"],
        json!(["Pod/claims-a-name", "Pod/claims-the-deployment"])
    );
    let named = ["Job/by-hand", "ReplicaSet/canary-1", "Widget/idle"];
    assert_eq!(new["workloads"], json!(named));
    config["exceptions"] = json!([exception, new]);
    let covered = exits(0, scan(cluster, &config, "-n owned -o json").run().await);
    assert_eq!(covered.json()["unusedExceptions"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn pods_stay_folded_where_their_owners_can_not_be_read() {
    let cluster = &cluster_with("unseen").await;
    for (name, uid) in [("a", "1"), ("b", "1"), ("c", "../other?x")] {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "uid": uid}});
        create(
            cluster,
            "unseen",
            merged(workload("Pod", name, UNPINNED), owned_by(&owner)),
        )
        .await;
    }
    let kubeconfig = reader_of(cluster, &["pods"]).await;
    let backend = Backend::http(images).await;
    let config =
        json!({"backends": [backend.config("images")], "routes": [route(&["pods"], &["images"])]});
    let scan = scan(cluster, &config, "-n unseen -o json --kubeconfig").arg(kubeconfig);
    assert_eq!(
        found(&exits(2, scan.run().await)),
        ["Pod/c images", "StatefulSet/db images"]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn templates_pass_the_mutators_and_shadows_are_compared() {
    let cluster = &cluster_with("mutated").await;
    let pin = json!([
        {"op": "replace", "path": "/spec/containers/0/image", "value": PINNED},
        {"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": PINNED}},
    ]);
    let mut mutator = Backend::http(move |_| Reply::allow().patch(pin.clone())).await;
    let (backend, mut shadow) = (
        Backend::http(images).await,
        Backend::http(|_| Reply::deny("never")).await,
    );
    create(cluster, "mutated", workload("CronJob", "idle", UNPINNED)).await;
    create(cluster, "mutated", workload("Pod", "stored", UNPINNED)).await;
    let config = json!({
        "backends": [
            mutator.config_with("pin", json!({"mutating": true, "failurePolicy": "Ignore"})),
            backend.config("images"),
            shadow.config_with("next", json!({"shadowOf": "images"})),
        ],
        "routes": [route(&["pods"], &["pin", "images"])],
    });
    let result = exits(
        1,
        scan(cluster, &config, "-n mutated -o json --backend next")
            .run()
            .await,
    );
    assert_eq!(
        (found(&result), mutator.count()),
        (vec!["Pod/stored images".into()], 1)
    );
    let is_template = |call: &&Arc<Call>| call.request()["name"] != "stored";
    let template = backend
        .calls()
        .iter()
        .find(is_template)
        .unwrap()
        .object()
        .clone();
    assert_eq!(
        template["spec"]["containers"][1]["imagePullPolicy"],
        "IfNotPresent"
    );
    let difference = json!({"namespace": "mutated", "kind": "CronJob", "name": "idle", "result": "verdict", "message": "never"});
    let compared = json!({"backend": "next", "primary": "images", "results": {"same": 1, "verdict": 1}, "differences": [difference]});
    assert_eq!(result.json()["shadows"], json!([compared]));

    shadow.stop().await;
    let result = exits(1, scan(cluster, &config, "-n mutated").run().await);
    assert!(
        result.stdout.contains("shadow next of images: 2 failed\n"),
        "{result:?}"
    );
    assert!(
        result.stderr.contains("shadow next failed: the connection"),
        "{result:?}"
    );

    mutator.stop().await;
    let result = exits(2, scan(cluster, &config, "-n mutated -o json").run().await);
    assert_eq!(found(&result), ["Pod/stored images"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn what_is_left_out_is_named() {
    let cluster = &cluster_with("left-out").await;
    let backend = Backend::http(annotated).await;
    create(cluster, "left-out", denied("Secret", "key", "hunter2")).await;
    create(cluster, "left-out", denied("ConfigMap", "plain", "no")).await;
    let mut deletes = merged(
        route(&["configmaps"], &["policy"]),
        json!({"name": "deletes"}),
    );
    deletes["match"]["rules"][0]["operations"] = json!(["DELETE"]);
    let by_user = json!({"name": "by-user", "match": {"matchConditions": [
        {"name": "user", "expression": "request.userInfo.username != 'admin'"},
    ]}});
    let unique = json!({"name": "unique", "scan": false, "http": {"url": "https://unique.policy.svc", "caFile": "absent"}});
    let config = json!({
        "backends": [backend.config("policy"), unique],
        "routes": [
            route(&["secrets", "serviceaccounts"], &["policy", "unique"]),
            deletes,
            merged(route(&["configmaps"], &["policy"]), by_user),
        ],
    });
    let result = exits(0, scan(cluster, &config, "-n left-out -o json").run().await).json();
    let named = json!([
        {"backend": "unique", "reason": "it has `scan: false`"},
        {"route": "deletes", "reason": "it takes no CREATE"},
        {"route": "by-user", "reason": "its conditions read the user"},
        {"route": "secrets", "reason": "its Secrets are read only with --secrets"},
    ]);
    assert_eq!((&result["notScannable"], backend.count()), (&named, 0));
    for (flags, is_shown) in [("", false), ("--show-secrets", true)] {
        let flags = format!("-n left-out --secrets {flags}");
        let result = exits(1, scan(cluster, &config, &flags).run().await);
        assert_eq!(
            format!("{result:?}").contains("hunter2"),
            is_shown,
            "{result:?}"
        );
    }
    let nothing = merged(
        config,
        json!({"routes": [route(&["gadgets"], &["policy"])]}),
    );
    let result = exits(2, scan(cluster, &nothing, "").run().await);
    assert!(result.stderr.contains("nothing was scanned"), "{result:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn each_route_gets_the_version_that_it_names() {
    let cluster = &cluster_with("versions").await;
    let backend =
        Backend::http(|call| Reply::deny(call.object()["apiVersion"].as_str().unwrap())).await;
    create(cluster, "versions", workload("Widget", "one", PINNED)).await;
    let in_version = |version| {
        let mut route = merged(route(&["widgets"], &[version]), json!({"name": version}));
        route["match"]["rules"][0]["apiVersions"] = json!([version]);
        route
    };
    let config = json!({
        "backends": [backend.config("v1"), backend.config("v1beta1")],
        "routes": [in_version("v1"), in_version("v1beta1")],
    });
    let result = exits(1, scan(cluster, &config, "-n versions -o json").run().await).json();
    let findings = result["findings"].as_array().unwrap().iter();
    let messages: Vec<_> = findings.map(|finding| &finding["message"]).collect();
    assert_eq!(messages, ["example.com/v1", "example.com/v1beta1"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn tenants_words_stay_text() {
    let cluster = &cluster_with("odd").await;
    let backend = Backend::http(annotated).await;
    create(
        cluster,
        "odd",
        denied("ConfigMap", "a", " =SUM(1,\"2\")\n\u{1b}[2J"),
    )
    .await;
    let config = json!({"backends": [backend.config("policy")], "routes": [route(&["configmaps"], &["policy"])]});
    let csv = exits(1, scan(cluster, &config, "-n odd -o csv").run().await).stdout;
    let row =
        r#""odd","ConfigMap","a","policy","Deny","' =SUM(1,""2"")\n\u{1b}[2J","","","","false""#;
    assert_eq!(
        csv,
        format!(
            "namespace,kind,name,backend,action,message,exception,until,owner,tolerated\n{row}\n"
        )
    );
    let text = exits(1, scan(cluster, &config, "-n odd").run().await).stdout;
    assert!(
        text.contains(r#"ConfigMap/a (Deny):  =SUM(1,"2")\n\u{1b}[2J"#),
        "{text}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_route_for_everything_reads_every_stored_kind() {
    let cluster = &cluster_with("owned").await;
    let hashed = json!({"metadata": {"labels": {"pod-template-hash": "abc"}}});
    let web = create(cluster, "owned", workload("Deployment", "web", UNPINNED)).await;
    let replicas = merged(workload("ReplicaSet", "web-abc", UNPINNED), hashed);
    create(cluster, "owned", merged(replicas, owned_by(&web))).await;
    create(cluster, "owned", denied("Secret", "key", "no")).await;
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let config =
        json!({"backends": [backend.config("policy")], "routes": [route_all(&["policy"])]});
    let found = found(&exits(1, scan(cluster, &config, "-o json").run().await));
    for (start, is_found) in [
        ("ClusterRole/system:basic-user ", true),
        ("CustomResourceDefinition/", true),
        ("Deployment/web ", true),
        ("Namespace/default ", true),
        ("Service/kubernetes ", true),
        ("Namespace/kube-system ", false),
        ("ComponentStatus/", false),
        ("ReplicaSet/web-abc ", false),
        ("Secret/", false),
    ] {
        assert_eq!(
            found.iter().any(|one| one.starts_with(start)),
            is_found,
            "{start}"
        );
    }
    let printed = scan(cluster, &config, "--exceptions 2999-01-01 --reason r")
        .run()
        .await;
    let excepting = merged(config, serde_saphyr::from_str(&printed.stdout).unwrap());
    exits(0, scan(cluster, &excepting, "").run().await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_service_that_can_not_be_forwarded_to_is_named() {
    let cluster = &cluster_with("odd").await;
    create(cluster, "odd", denied("ConfigMap", "a", "no")).await;
    let spec = json!({"selector": {"app": "none"}, "ports": [{"port": 80}]});
    create(
        cluster,
        "odd",
        json!({"kind": "Service", "metadata": {"name": "idle"}, "spec": spec}),
    )
    .await;
    for (url, words) in [
        ("http://absent.odd.svc", "not found"),
        ("https://idle.odd.svc", "odd/idle:443: it has no port 443"),
        ("http://idle.odd.svc", "odd/idle:80: it has no ready Pod"),
    ] {
        let backend = json!({"name": "policy", "http": {"url": url}});
        let config =
            json!({"backends": [backend], "routes": [route(&["configmaps"], &["policy"])]});
        let result = exits(
            2,
            scan(cluster, &config, "-n odd --port-forward").run().await,
        );
        assert_eq!(result.stderr.matches(words).count(), 1, "{result:?}");
    }
}
