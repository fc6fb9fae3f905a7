//! The manual's page on rolling out a policy, step by step, with real controllers.

use std::fs;
use std::time::{Duration, SystemTime};

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Output, Response, binary, code_blocks, eventually, merged, read,
    tool, within,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::setup::*;

struct Operator {
    directory: TempDir,
    page: String,
    cluster: Cluster,
}

impl Operator {
    fn block(&self, step: u8, language: &str, number: usize) -> String {
        let (_, rest) = self.page.split_once(&format!("\n## {step}. ")).unwrap();
        code_blocks(rest, language).remove(number)
    }

    async fn run(&self, step: u8, number: usize) -> Output {
        let command = self.block(step, "sh", number);
        let script = format!("admission-gateway() {{ \"$0\" \"$@\"; }}\n{command}");
        let shell = self
            .cluster
            .tool("bash")
            .args(["-c", &script])
            .arg(binary());
        shell.current_dir(&self.directory).run().await
    }

    fn save(&self, config: &str) {
        fs::write(self.directory.path().join("gateway.yaml"), config).unwrap();
    }

    async fn patch(&self, namespace: &str, kind: &str, name: &str, spec: Value) -> Response {
        let path = format!("{}/{name}", collection(namespace, kind));
        self.cluster
            .api()
            .patch(&path, &json!({"spec": spec}))
            .await
    }

    /// Gives a Deployment a pinned image, and waits until its old Pods have gone.
    async fn mend(&self, name: &str) {
        let spec =
            json!({"template": {"spec": {"containers": [{"name": "app", "image": PINNED}]}}});
        self.patch("shop", "Deployment", name, spec).await.success();
        eventually("only new Pods", async || {
            let pods = self.cluster.pods("shop", &format!("app={name}"), 2).await;
            (pods.iter()).all(|pod| pod["spec"]["containers"][0]["image"] == PINNED)
        })
        .await;
    }

    async fn populate(&self) {
        let cluster = &self.cluster;
        define(
            cluster,
            "kustomize.toolkit.fluxcd.io",
            "Kustomization",
            &["v1"],
        )
        .await;
        define_reports(cluster).await;
        for (namespace, listed) in [
            (
                "billing",
                &["legacy_apps_Deployment", "invoices_batch_CronJob"][..],
            ),
            ("shop", &["web_apps_Deployment", "cart_apps_Deployment"]),
        ] {
            cluster.create_namespace(namespace).await;
            let entries = listed
                .iter()
                .map(|id| json!({"id": format!("{namespace}_{id}")}));
            let owner = json!({
                "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "apps"},
                "status": {"inventory": {"entries": Vec::from_iter(entries)}},
            });
            create(cluster, namespace, owner).await;
            let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
            eventually("an account", async || {
                cluster.api().get(&account).await.status == 200
            })
            .await;
        }
        for (namespace, kind, name, pods) in [
            ("billing", "CronJob", "invoices", 0),
            ("billing", "Deployment", "legacy", 3),
            ("billing", "Pod", "debug", 1),
            ("billing", "StatefulSet", "ledger", 1),
            ("shop", "Deployment", "web", 2),
            ("shop", "Deployment", "cart", 2),
        ] {
            let marks = json!({"metadata": {"labels": {
                "kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": namespace,
            }}});
            let mut object = merged(workload(kind, name, UNPINNED), marks);
            if kind == "Deployment" {
                object["spec"]["replicas"] = pods.into();
                object["spec"]["strategy"] = json!({"type": "Recreate"});
            }
            create(cluster, namespace, object).await;
            cluster.pods(namespace, &format!("app={name}"), pods).await;
        }
        // Its old ReplicaSet stays, with a template that breaks the policy.
        self.mend("cart").await;
    }

    async fn events(&self) -> Vec<String> {
        let path = "/api/v1/events?fieldSelector=involvedObject.kind=Kustomization";
        let events = items(&self.cluster, path).await;
        let message = |event: &Value| event["message"].as_str().unwrap().to_owned();
        let mut messages: Vec<_> = events.iter().map(message).collect();
        messages.sort();
        messages
    }

    async fn try_to_create(&self, namespace: &str, kind: &str, name: &str) -> Response {
        let path = collection(namespace, kind) + "?dryRun=All";
        self.cluster
            .api()
            .post(&path, &workload(kind, name, UNPINNED))
            .await
    }

    /// Changes the template of `legacy`, in a dry run.
    async fn try_to_restart(&self) -> Response {
        let spec = json!({"template": {"metadata": {"annotations": {"restarted": "now"}}}});
        self.patch("billing", "Deployment", "legacy?dryRun=All", spec)
            .await
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn the_manuals_rollout_finds_tells_excuses_enforces_and_ends() {
    let backend = Backend::http(images).await;
    let page = read("docs/rollout.md").replace("2027-", "2927-");
    let operator = Operator {
        cluster: Cluster::with_controllers().await,
        directory: TempDir::new().unwrap(),
        page: page.replace("http://images.policy.svc", &backend.url()),
    };
    let cluster = &operator.cluster;
    operator.populate().await;

    let warning = operator.block(1, "yaml", 0);
    operator.save(&warning);
    assert_eq!(
        exits(1, operator.run(2, 0).await).stdout,
        operator.block(2, "text", 0)
    );

    let published = exits(1, operator.run(3, 0).await).stdout;
    assert!(
        published.ends_with("5 Reports written, 0 deleted, 3 Events sent\n"),
        "{published}"
    );
    let told = [
        "CronJob/invoices in billing",
        "Deployment/legacy in billing",
        "Deployment/web in shop",
    ];
    let told =
        told.map(|object| format!("{object}: images would deny it: {UNPINNED} is not pinned"));
    assert_eq!(operator.events().await, told);
    let again = exits(1, operator.run(3, 0).await).stdout;
    assert!(
        again.ends_with("0 Reports written, 0 deleted, 0 Events sent\n"),
        "{again}"
    );

    exits(1, operator.run(4, 0).await);
    let exceptions = fs::read_to_string(operator.directory.path().join("exceptions.yaml")).unwrap();
    assert_eq!(exceptions, operator.block(4, "yaml", 0));

    let enforcing = warning.replace("action: Warn", "action: Deny") + &exceptions;
    operator.save(&enforcing);
    exits(0, operator.run(2, 0).await);
    let gateway = Gateway::start(enforcing.clone()).await;
    cluster.register(&gateway).await;
    for (namespace, kind, name) in [
        ("billing", "Deployment", "newcomer"),
        ("billing", "Pod", "legacy"),
        ("shop", "Deployment", "legacy"),
    ] {
        let refusal = operator.try_to_create(namespace, kind, name).await.body;
        assert!(
            refusal.contains("denied the request") && refusal.contains("is not pinned"),
            "{refusal}"
        );
    }
    // Whatever was found can lose all its Pods and get them back.
    cluster
        .api()
        .delete(&collection("billing", "Pod"))
        .await
        .success();
    create(cluster, "billing", workload("Pod", "debug", UNPINNED)).await;
    let (more, resumed) = (json!({"replicas": 4}), json!({"suspend": false}));
    operator
        .patch("billing", "Deployment", "legacy", more)
        .await
        .success();
    operator
        .patch("billing", "CronJob", "invoices", resumed)
        .await
        .success();
    cluster.run_cron_job("billing", "invoices").await;
    for (name, pods) in [("legacy", 4), ("ledger", 1), ("invoices", 1)] {
        cluster.pods("billing", &format!("app={name}"), pods).await;
    }
    let warned = operator.try_to_restart().await;
    assert!(
        warned
            .warnings()
            .concat()
            .contains("(exception images-billing)"),
        "{}",
        warned.body
    );

    operator.mend("web").await;
    assert_eq!(
        exits(0, operator.run(6, 0).await).stdout,
        operator.block(6, "text", 0)
    );
    let ahead = exits(1, operator.run(6, 1).await).stdout;
    assert!(
        ahead.contains("scanned: 4 findings, and 0 under an exception"),
        "{ahead}"
    );

    // The last day is brought near. Nothing is touched from then on.
    let end = SystemTime::now() + Duration::from_secs(10);
    let seconds = end
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 1;
    let time = tool("date").args(["-u", "+%FT%TZ", "-d", &format!("@{seconds}")]);
    gateway.write_config(enforcing.replace("2927-01-24", time.run().await.success().trim()));
    within(12, "the exception to end", async || {
        operator
            .try_to_restart()
            .await
            .body
            .contains("denied the request")
    })
    .await;
    assert!(SystemTime::now() > end);
    let more = json!({"replicas": 5});
    operator
        .patch("billing", "Deployment", "legacy", more)
        .await
        .success();
    eventually("the next Pod to be refused", async || {
        let events = cluster.api().get("/api/v1/namespaces/billing/events").await;
        events.body.contains("denied the request")
    })
    .await;
}
