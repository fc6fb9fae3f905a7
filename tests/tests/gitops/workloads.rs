//! What an owner hears of its workloads' Pods, with real controllers.

use admission_gateway_tests::{Backend, Reply, eventually, merged, route_all};
use serde_json::{Value, json};

use super::setup::*;

const VICTIM: Owner = kustomization("team-b", "apps");
const SHOP: Owner = Owner {
    kind: "Application",
    namespace: "argocd",
    name: "shop",
};

/// Objects to a Pod as its annotations say, in words that differ for each Pod.
async fn naming_policy() -> Backend {
    Backend::http(|call| {
        let metadata = &call.object()["metadata"];
        let words = format!("{} is odd", metadata["name"].as_str().unwrap());
        match metadata["annotations"]["verdict"].as_str() {
            Some("deny") => Reply::deny(words),
            Some("warn") => Reply::allow().warn(words),
            _ => Reply::allow(),
        }
    })
    .await
}

fn violator(name: &str, verdict: &str) -> Value {
    let template = json!({"metadata": {"annotations": {"verdict": verdict}}});
    let spec = json!({"spec": {"replicas": 5, "template": template}});
    merged(deployment(name, json!({})), spec)
}

/// How often the backend has been asked about this workload's real Pods.
fn tries(backend: &Backend, name: &str) -> usize {
    let calls = backend.calls().into_iter();
    calls
        .filter(|call| call.request()["dryRun"] == false)
        .filter(|call| call.object()["metadata"]["labels"]["app"] == name)
        .count()
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl, flux, helm"]
async fn owners_hear_of_templates_and_once_of_real_pods() {
    let (of_markers, policy) = (policy().await, naming_policy().await);
    let mut config = whole_example();
    config["backends"][1] = policy.config("images");
    let mut markers = route_all(&["markers"]);
    markers["match"]["rules"][0]["resources"] = json!(["configmaps"]);
    push(&mut config["backends"], of_markers.config("markers"));
    push(&mut config["routes"], markers);
    config["podTemplates"] = json!([
        {"group": "argoproj.io", "resource": "experiments", "pointer": "/spec/template"},
        {"group": "argoproj.io", "resource": "rollouts", "pointer": "/spec/template"},
    ]);
    let setup = Setup::with_controllers(config.clone()).await;
    setup.add(VICTIM).await;
    add_argo_kind(&setup, "Application").await;
    add_argo_kind(&setup, "Rollout").await;
    setup.cluster.create_namespace("argocd").await;
    setup.add(SHOP).await;

    flux_owners_are_told_once_they_list_the_workload(&setup).await;
    applications_are_told_of_cron_jobs_and_custom_kinds(&setup).await;
    make_more_pods(&setup, &policy).await;
    marks_alone_reach_nobody(&setup, &policy).await;

    for (owner, text) in [(APPS, "Pod web-*"), (RELEASE, "Pod cart-*")] {
        setup.settle(owner).await;
        let counts: Vec<_> = setup.saying(owner, text).await.iter().map(count).collect();
        assert_eq!(counts, [1], "{text}");
    }

    let refused = APPS.mark(violator("refused", "deny"));
    setup.dry_run(&refused).await.success();
    config["routes"][1]["workloads"] = "Deny".into();
    setup.gateway.write_config(config);
    eventually("the template to be denied", async || {
        setup.cluster.register(&setup.gateway).await;
        setup.dry_run(&refused).await.status == 403
    })
    .await;
    let denial = "Deployment/refused in team-a: Pod template: denied by images: refused-";
    setup.event(APPS, denial).await;
    let flux = setup.cluster.tool("flux");
    let flux = flux.args(["events", "--for", "Kustomization/apps", "-n", "team-a"]);
    let shown = flux.run().await.success();
    for text in [
        "Deployment/web in team-a: images would deny the Pod template, and its Pods will be refused: web-",
        "Deployment/web in team-a: Pod web-*: denied by images: web-* is odd",
        denial,
    ] {
        assert!(shown.contains(text), "{text} in {shown}");
    }
}

async fn unconfirmed(setup: &Setup) -> f64 {
    metric(
        &setup.gateway,
        "queue_dropped_total",
        &["workloads", "no_owner"],
    )
    .await
}

async fn flux_owners_are_told_once_they_list_the_workload(setup: &Setup) {
    for (owner, name, verdict, reason) in [
        (RELEASE, "cart", "warn", "AdmissionWarning"),
        (APPS, "web", "deny", "AdmissionDenied"),
    ] {
        let (before, text) = (unconfirmed(setup).await, format!("Pod {name}-*"));
        setup.deploy(owner, violator(name, verdict)).await.success();
        eventually("a look at the inventory", async || {
            unconfirmed(setup).await > before
        })
        .await;
        assert!(setup.saying(owner, &text).await.is_empty());
        setup
            .set_inventory(owner, &format!("team-a_{name}_apps_Deployment"))
            .await;
        assert_eq!(setup.event(owner, &text).await["reason"], reason);
    }
}

async fn make_more_pods(setup: &Setup, policy: &Backend) {
    for name in ["cart", "web"] {
        let (before, more) = (tries(policy, name), json!({"spec": {"replicas": 8}}));
        let path = path_of(&deployment(name, json!({}))) + "/scale";
        setup.cluster.api().patch(&path, &more).await.success();
        eventually("another Pod", async || tries(policy, name) > before).await;
    }
}

async fn applications_are_told_of_cron_jobs_and_custom_kinds(setup: &Setup) {
    let listed = |group, kind, name| json!({"group": group, "kind": kind, "namespace": "team-a", "name": name});
    let resources = [
        listed("batch", "CronJob", "daily"),
        listed("argoproj.io", "Rollout", "canary"),
    ];
    let (api, status) = (
        setup.cluster.api(),
        json!({"status": {"resources": resources}}),
    );
    api.patch(&SHOP.path(), &status).await.success();
    let sync = async |version: &str, kind, name, spec| {
        let group = version.split_once('/').unwrap().0;
        let id =
            json!({"argocd.argoproj.io/tracking-id": format!("shop:{group}/{kind}:team-a/{name}")});
        let object = merged(object(version, kind, name, id), json!({"spec": spec}));
        let account = "argocd:argocd-application-controller";
        setup
            .apply(account, "argocd-controller", &object)
            .await
            .success()
    };
    let mut template = violator("daily", "deny")["spec"]["template"].take();
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}});
    sync("batch/v1", "CronJob", "daily", spec).await;
    setup.cluster.run_cron_job("team-a", "daily").await;
    setup
        .event(
            SHOP,
            "CronJob/daily in team-a: Pod daily-*: denied by images",
        )
        .await;

    // The test plays the Rollout's controller, which makes a ReplicaSet.
    let canary = violator("canary", "deny");
    let rollout = sync(
        "argoproj.io/v1alpha1",
        "Rollout",
        "canary",
        canary["spec"].clone(),
    )
    .await;
    let owner = json!({
        "apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "canary",
        "uid": rollout["metadata"]["uid"], "controller": true,
    });
    let metadata = json!({"name": "canary-1", "ownerReferences": [owner]});
    let made = merged(canary, json!({"kind": "ReplicaSet", "metadata": metadata}));
    setup
        .apply("argo-rollouts:controller", "rollouts", &made)
        .await
        .success();
    for text in [
        "ReplicaSet canary-1: images would deny",
        "Pod canary-*: denied by images",
    ] {
        setup
            .event(SHOP, &format!("Rollout/canary in team-a: {text}"))
            .await;
    }
}

async fn marks_alone_reach_nobody(setup: &Setup, policy: &Backend) {
    let before = unconfirmed(setup).await;
    let mut forged = VICTIM.mark(violator("forged", "deny"));
    forged["spec"]["template"] = VICTIM.mark(forged["spec"]["template"].take());
    setup
        .apply("team-a:tenant", "kubectl", &forged)
        .await
        .success();
    eventually("the claim to be checked", async || {
        unconfirmed(setup).await > before
    })
    .await;
    assert!(tries(policy, "forged") > 0);

    // A tenant's own Pod names a listed workload as its owner.
    let real = &setup.cluster.pods("team-a", "app=cart", 8).await[0];
    let by_hand = merged(
        object("v1", "Pod", "by-hand", json!({"verdict": "deny"})),
        json!({"metadata": {"ownerReferences": real["metadata"]["ownerReferences"]}, "spec": real["spec"]}),
    );
    assert_eq!(
        setup
            .apply("team-a:tenant", "kubectl", &by_hand)
            .await
            .status,
        400
    );
    // A namespace's Pods are followed in order, so this one is past once the next is.
    setup
        .set_inventory(APPS, "team-a_later_apps_Deployment")
        .await;
    setup
        .deploy(APPS, violator("later", "warn"))
        .await
        .success();
    setup.event(APPS, "Pod later-*").await;
    for (owner, text) in [(VICTIM, "is odd"), (RELEASE, "by-hand")] {
        setup.settle(owner).await;
        assert_eq!(setup.saying(owner, text).await, [Value::Null; 0]);
    }
}
