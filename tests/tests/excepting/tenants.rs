//! What a tenant can and can't bring under an exception, with real controllers.

use admission_gateway_tests::{Backend, Cluster, Gateway, Reply, Response, eventually, merged};
use serde_json::{Value, json};

fn template(app: &str) -> Value {
    let spec = json!({"containers": [{"name": "main", "image": "root"}]});
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

fn workload(name: &str, template: Value) -> Value {
    let selector = json!({"matchLabels": template["metadata"]["labels"]});
    json!({"metadata": {"name": name}, "spec": {"selector": selector, "template": template}})
}

fn job_spec(app: &str) -> Value {
    json!({"template": merged(template(app), json!({"spec": {"restartPolicy": "Never"}}))})
}

#[track_caller]
fn assert_denied(response: Response) {
    assert!(
        response.body.contains("denied the request: nonroot:"),
        "{}",
        response.body
    );
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn no_name_label_or_owner_reaches_beyond_an_exceptions_namespaces_and_workloads() {
    let cluster = Cluster::with_controllers().await;
    for namespace in ["billing", "billing-2", "lab"] {
        cluster.create_namespace(namespace).await;
        let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        eventually(&account, async || {
            cluster.api().get(&account).await.status == 200
        })
        .await;
    }
    let backend = Backend::http(|_| Reply::deny("runs as root")).await;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods", "namespaces"]});
    let exception = |name: &str, scope: Value| {
        merged(
            json!({"name": name, "backends": ["nonroot"], "reason": "r"}),
            scope,
        )
    };
    let gateway = Gateway::start(json!({
        "backends": [backend.config("nonroot")],
        "routes": [{"name": "pods", "match": {"rules": [rule]}, "backends": ["nonroot"], "workloads": "Deny"}],
        "exceptions": [
            exception("legacy", json!({"namespaces": ["billing"], "workloads": ["Deployment/legacy", "StatefulSet/db", "CronJob/nightly"]})),
            exception("labelled", json!({"namespaces": ["lab"], "objectSelector": {"matchLabels": {"app": "trial"}}})),
            exception("future", json!({"namespaces": ["not-yet"]})),
            exception("global", json!({"clusterScoped": true, "objects": ["Namespace/excused", "Pod/global"]})),
        ],
    }))
    .await;
    cluster.register(&gateway).await;
    let tenant = (cluster.api().with_header("impersonate-user", "tenant"))
        .with_header("impersonate-group", "system:masters");
    let create = async |namespace: &str, resource: &str, object: &Value| {
        let group = match resource {
            "pods" => "api/v1",
            "jobs" | "cronjobs" => "apis/batch/v1",
            _ => "apis/apps/v1",
        };
        tenant
            .post(
                &format!("/{group}/namespaces/{namespace}/{resource}"),
                object,
            )
            .await
    };

    // The excepted workloads get their Pods, and only in their own namespace.
    let nightly = json!({"metadata": {"name": "nightly"}, "spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": job_spec("nightly")}}});
    for (resource, object) in [
        ("deployments", workload("legacy", template("legacy"))),
        ("statefulsets", workload("db", template("db"))),
        ("cronjobs", nightly),
    ] {
        let created = create("billing", resource, &object).await;
        assert!(
            created.warnings().concat().contains("(exception legacy)"),
            "{}",
            created.body
        );
        assert_denied(create("billing-2", resource, &object).await);
    }
    cluster.run_cron_job("billing", "nightly").await;
    for app in ["legacy", "db", "nightly"] {
        let real = cluster
            .pods("billing", &format!("app={app}"), 1)
            .await
            .remove(0);
        let (metadata, owner) = (&real["metadata"], &real["metadata"]["ownerReferences"][0]);
        let forged = json!({"metadata": {
            "name": format!("{}x", metadata["name"].as_str().unwrap()),
            "labels": metadata["labels"],
            "ownerReferences": [owner],
        }});
        assert_denied(create("billing", "pods", &merged(template(app), forged)).await);
    }

    // Nor does a workload that is only named like one, or claims to belong to one.
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "legacy", "uid": "1", "controller": true});
    let hashed = merged(
        template("mine"),
        json!({"metadata": {"labels": {"pod-template-hash": "abc"}}}),
    );
    let replica_set = merged(
        workload("legacy-abc", hashed),
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    for (resource, object) in [
        ("replicasets", replica_set),
        (
            "jobs",
            json!({"metadata": {"name": "nightly-29000000"}, "spec": job_spec("mine")}),
        ),
        ("deployments", workload("legacy-2", template("mine"))),
        ("statefulsets", workload("legacy", template("mine"))),
        (
            "pods",
            merged(template("legacy"), json!({"metadata": {"name": "legacy"}})),
        ),
        (
            "pods",
            merged(template("trial"), json!({"metadata": {"name": "trial"}})),
        ),
        (
            "pods",
            merged(template("mine"), json!({"metadata": {"name": "global"}})),
        ),
    ] {
        assert_denied(create("billing", resource, &object).await);
    }
    create("lab", "deployments", &workload("any", template("trial")))
        .await
        .success();
    cluster.pods("lab", "app=trial", 1).await;

    // A Namespace is in no namespace, though its review says so.
    let namespace = async |name: &str| {
        tenant
            .post("/api/v1/namespaces", &json!({"metadata": {"name": name}}))
            .await
    };
    assert_denied(namespace("not-yet").await);
    namespace("excused").await.success();
}
