//! `existingViolations: Warn`.

use admission_gateway_tests::{Backend, Cluster, Gateway, Reply, eventually, merged};
use serde_json::{Value, json};

use super::setup::*;

const NAMESPACE: &str = "existing";

/// The violators are stored before the gateway is registered.
async fn with_violators() -> Setup {
    let setup = Setup::unregistered().await;
    let held = json!({"metadata": {"finalizers": ["example.com/held"]}});
    // No Pod ever becomes ready here, so a rollout must not wait for one.
    let at_once = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}});
    for object in [
        merged(workload("Deployment", "old", &running(UNPINNED)), at_once),
        workload("Pod", "bare", &running(UNPINNED)),
        workload("CronJob", "daily", &running(UNPINNED)),
    ] {
        let object = merged(object, held.clone());
        setup.create(NAMESPACE, &object).await.success();
    }
    setup.pods(NAMESPACE, "old", 1).await;
    setup.cluster.register(&setup.gateway).await;
    setup
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn violators_stay_operable() {
    let setup = &with_violators().await;
    let kubectl = async |command: &str| {
        let kubectl = setup.cluster.kubectl(command.split(' '));
        kubectl.args(["-n", NAMESPACE]).run().await
    };
    let warning =
        |subject| format!("images would deny {subject} (existing violation): {OBJECTION}");
    let (of_template, of_pod) = (warning("the Pod template"), warning("this request"));

    kubectl("scale deployment/old --replicas=3").await.success();
    setup.pods(NAMESPACE, "old", 3).await;
    let fewer = json!({"spec": {"replicas": 2}});
    assert_warned(
        &setup.patch(NAMESPACE, "Deployment/old", fewer).await,
        &of_template,
    );
    setup.pods(NAMESPACE, "old", 2).await;

    let restart = kubectl("rollout restart deployment/old").await;
    assert_eq!(
        (restart.status, restart.stderr),
        (0, format!("Warning: {of_template}\n"))
    );
    let all_pods_are = async |what, wanted: &dyn Fn(&Value) -> bool| {
        eventually(what, async || {
            setup.pods(NAMESPACE, "old", 2).await.iter().all(wanted)
        })
        .await;
    };
    all_pods_are("restarted Pods", &|pod| {
        pod["metadata"]["annotations"].is_object()
    })
    .await;

    let evicted = name(&setup.pods(NAMESPACE, "old", 2).await[0]).to_owned();
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}});
    let path = format!("{}/{evicted}/eviction", collection(NAMESPACE, "Pod"));
    setup.cluster.api().post(&path, &eviction).await.success();
    all_pods_are("a replacement", &|pod| name(pod) != evicted).await;

    setup.cluster.run_cron_job(NAMESPACE, "daily").await;
    setup.pods(NAMESPACE, "daily", 1).await;

    for (object, warning) in [("Deployment/old", &of_template), ("Pod/bare", &of_pod)] {
        for metadata in [
            json!({"labels": {"team": "a"}}),
            json!({"finalizers": null}),
        ] {
            let patch = json!({"metadata": metadata});
            assert_warned(&setup.patch(NAMESPACE, object, patch).await, warning);
        }
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn new_violations_are_denied() {
    let setup = &with_violators().await;
    let real = &setup.pods(NAMESPACE, "old", 1).await[0];
    let forged = json!({"metadata": {"ownerReferences": real["metadata"]["ownerReferences"]}});
    for kind in BUILT_IN.into_iter().chain(["Pod"]) {
        let new = workload(kind, "new", &running(UNPINNED));
        assert_denied(&setup.create(NAMESPACE, &new).await, OBJECTION);
        assert_denied(
            &setup.create(NAMESPACE, &merged(new, forged.clone())).await,
            OBJECTION,
        );
    }
    assert_denied(&setup.create(NAMESPACE, &imitation(real)).await, OBJECTION);

    let mut worse = running(UNPINNED);
    let containers = worse["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "more", "image": "other"}));
    let change = json!({"spec": {"template": worse}});
    let response = setup.patch(NAMESPACE, "Deployment/old", change).await;
    assert_denied(&response, "and other is not pinned");
    let image = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "other"}]);
    let (api, bare) = (setup.cluster.api(), collection(NAMESPACE, "Pod") + "/bare");
    let response = api.patch_as("application/json-patch+json", &bare, &image);
    assert_denied(&response.await, "other is not pinned");

    // Once mended, it can't go back.
    let change = |image| json!({"spec": {"template": running(image)}});
    let mended = setup
        .patch(NAMESPACE, "Deployment/old", change(PINNED))
        .await;
    assert!(mended.status == 200 && mended.warnings().is_empty());
    let relapse = setup.patch(NAMESPACE, "Deployment/old", change(UNPINNED));
    assert_denied(&relapse.await, OBJECTION);
}

/// Each of these lets a new Deployment in, and would have its Pods pass for old violators.
#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn only_a_violation_that_the_stored_template_shows_is_tolerated() {
    let cluster = Cluster::with_controllers().await;
    let policy = Backend::http(|call| match &call.request()["namespace"] {
        namespace if namespace == "lazy" && call.request()["dryRun"] == true => Reply::allow(),
        _ if call.object()["spec"]["containers"][0]["image"] == PINNED => Reply::allow(),
        _ => Reply::deny(format!(
            "{} is not pinned",
            call.object()["metadata"]["name"]
        )),
    })
    .await;
    let mutator = Backend::http(|call| {
        let (request, is_real) = (call.request(), call.request()["dryRun"] == false);
        let set = |root, image| Reply::allow().patch(json!([{"op": "replace", "path": format!("{root}/spec/containers/0/image"), "value": image}]));
        match (request["namespace"].as_str().unwrap(), request["kind"]["kind"].as_str().unwrap()) {
            ("pods", "Pod") if is_real => set("", UNPINNED),
            ("sets", "ReplicaSet") => set("/spec/template", UNPINNED),
            ("hidden", "Pod") if !is_real => set("", PINNED),
            _ => Reply::allow(),
        }
    })
    .await;
    let route = |backend: &str, resources: &[&str]| {
        let rule = json!({"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources});
        json!({"name": backend, "backends": [backend], "match": {"rules": [rule]}})
    };
    let tolerant = json!({"workloads": "Deny", "existingViolations": "Warn"});
    let allow = json!({"mutating": true, "hosts": ["127.0.0.1"]});
    let team = json!({"name": "t", "files": "t/*.yaml", "namespaces": ["pods", "sets", "hidden", "old"], "allow": allow});
    let config = json!({"backends": [policy.config("images")], "routes": [merged(route("images", &["pods"]), tolerant)], "include": [team]});
    let teams = json!({"backends": [mutator.config_with("m", json!({"mutating": true}))], "routes": [route("m", &["pods", "replicasets"])]});
    let builder = Gateway::builder(config).file("t/m.yaml", teams.to_string());
    let gateway = builder
        .env("KUBECONFIG", cluster.kubeconfig())
        .start()
        .await;
    let create = async |namespace: &str, image| {
        cluster.create_namespace(namespace).await;
        let deployment = workload("Deployment", "web", &running(image));
        cluster
            .api()
            .post(&collection(namespace, "Deployment"), &deployment)
            .await
    };
    create("old", UNPINNED).await.success();
    cluster.pods("old", "app=web", 1).await;
    cluster.register(&gateway).await;

    assert_denied(&create("hidden", UNPINNED).await, "is not pinned");
    for (namespace, image) in [("lazy", UNPINNED), ("pods", PINNED), ("sets", PINNED)] {
        create(namespace, image).await.success();
        let list = async |kind| cluster.api().get(&collection(namespace, kind)).await;
        eventually("its controller to be refused", async || {
            assert_eq!(list("Pod").await.json()["items"], json!([]), "{namespace}");
            list("Deployment").await.body.contains("is not pinned")
        })
        .await;
    }

    let restart = json!({"spec": {"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}, "template": {"metadata": {"labels": {"run": "second"}}}}});
    let old = collection("old", "Deployment") + "/web";
    cluster.api().patch(&old, &restart).await.success();
    cluster.pods("old", "run=second", 2).await;
}
