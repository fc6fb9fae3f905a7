//! The manual's page on rolling out a policy, step by step, with real controllers.

mod operating;

use std::fs;
use std::time::{Duration, SystemTime};

use admission_gateway_tests::{
    Backend, Call, Cluster, Gateway, Output, Reply, Response, binary, code_blocks, eventually,
    merged, read, repository, tool, within,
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
        self.run_as("admin", step, number).await
    }

    async fn run_as(&self, user: &str, step: u8, number: usize) -> Output {
        let kubeconfig = self.cluster.kubeconfig_for(&self.cluster.token(user));
        let command = self.block(step, "sh", number);
        let script = format!("admission-gateway() {{ \"$0\" \"$@\"; }}\n{command}");
        let shell = self
            .cluster
            .tool("bash")
            .args(["-c", &script])
            .arg(binary());
        shell
            .env("KUBECONFIG", kubeconfig)
            .current_dir(&self.directory)
            .run()
            .await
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

    /// Gives the user `tenant` the role `view` in `billing`, with what the chart adds to it.
    async fn add_tenant(&self) {
        let chart = tool("helm")
            .arg("template")
            .arg(repository().join("deploy/chart"));
        let role = chart
            .args(["--show-only", "templates/role-for-reports.yaml"])
            .run()
            .await;
        self.cluster.apply(role.success()).await;
        self.kubectl("create rolebinding tenant --clusterrole=view --user=tenant")
            .await
            .success();
        let tenant = self.cluster.api().with_token(&self.cluster.token("tenant"));
        eventually("the role to count", async || {
            tenant
                .get("/apis/openreports.io/v1alpha1/namespaces/billing/reports")
                .await
                .status
                == 200
        })
        .await;
    }

    async fn kubectl(&self, line: &str) -> Output {
        self.cluster
            .kubectl(["-n", "billing"].into_iter().chain(line.split(' ')))
            .run()
            .await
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

/// Names every image that has no tag. It denies any `scale`, as a policy on labels would.
fn policy(call: &Call) -> Reply {
    let lists =
        ["containers", "ephemeralContainers"].map(|key| call.object()["spec"][key].as_array());
    let images = lists
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|one| one["image"].as_str());
    match &*Vec::from_iter(images.filter(|image| !image.contains(':'))).join(" and ") {
        _ if call.object()["kind"] == "Scale" => Reply::deny("this is not pinned"),
        "" => Reply::allow(),
        unpinned => Reply::deny(format!("{unpinned} is not pinned")),
    }
}

const SCALE_ROUTE: &str = "  - {name: scale, backends: [images], match: {rules: [{apiGroups: [apps], apiVersions: [v1], \
                           operations: [UPDATE], resources: [deployments/scale]}]}}\nregistration:";

async fn date(when: &str, format: &str) -> String {
    let printed = tool("date").args(["-u", format, "-d", when]).run().await;
    printed.success().trim().into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl, helm"]
async fn the_manuals_rollout_finds_tells_excuses_enforces_and_ends() {
    let backend = Backend::http(policy).await;
    let page = read("docs/rollout.md").replace("2027-01-25", &date("32 days", "+%F").await);
    let mut operator = Operator {
        cluster: Cluster::with_controllers().await,
        directory: TempDir::new().unwrap(),
        page: page.replace("http://images.policy.svc", &backend.url()),
    };
    operator.populate().await;
    operator.add_tenant().await;

    let warning = operator.block(1, "yaml", 0);
    operator.save(&warning);
    assert_eq!(
        exits(1, operator.run(2, 0).await).stdout,
        operator.block(2, "text", 0)
    );

    let published = exits(1, operator.run(3, 0).await).stdout;
    assert!(
        published.ends_with("5 Reports written, 0 deleted, 8 Events sent\n"),
        "{published}"
    );
    let told = [
        "CronJob/invoices in billing",
        "Deployment/legacy in billing",
        "Deployment/web in shop",
    ];
    let notice = format!("images would deny it (owner: #platform): {UNPINNED} is not pinned");
    assert_eq!(
        operator.events().await,
        told.map(|object| format!("{object}: {notice}"))
    );
    let seen = operator.run_as("tenant", 3, 1).await.success();
    assert!(
        seen.contains(&notice) && seen.contains("result: fail"),
        "{seen}"
    );
    let again = exits(1, operator.run(3, 0).await).stdout;
    assert!(
        again.ends_with("0 Reports written, 0 deleted, 0 Events sent\n"),
        "{again}"
    );

    // Midnight may come between.
    let before = date("30 days", "+%F").await;
    exits(1, operator.run(4, 0).await);
    let exceptions = fs::read_to_string(operator.directory.path().join("exceptions.yaml")).unwrap();
    let last_day = if exceptions.contains(&before) {
        before
    } else {
        date("30 days", "+%F").await
    };
    operator.page = operator.page.replace("2027-01-24", &last_day);
    assert_eq!(exceptions, operator.block(4, "yaml", 0));

    let (cluster, enforcing) = (
        &operator.cluster,
        warning.replace("action: Warn", "action: Deny") + &exceptions,
    );
    operator.save(&enforcing);
    exits(0, operator.run(3, 0).await);
    let seen = operator.run_as("tenant", 3, 1).await.success();
    for words in [
        &format!(
            "(exception images-billing, until {last_day}, owner: #platform): {UNPINNED} is not pinned"
        ),
        &format!("until: \"{last_day}\""),
        "owner: '#platform'",
    ] {
        assert!(seen.contains(words), "{words}: {seen}");
    }
    let unregistered = operator.run(5, 0).await.success();
    assert!(
        unregistered.starts_with("images: Off, since"),
        "{unregistered}"
    );

    let served = enforcing.replace("registration:", SCALE_ROUTE);
    let gateway = Gateway::builder(served)
        .env("KUBECONFIG", cluster.kubeconfig())
        .start()
        .await;
    cluster.register(&gateway).await;
    let audit = operator.run(5, 0).await.success();
    assert_eq!(
        audit[..audit.len() - 17].to_owned() + "HASH\n",
        operator.block(5, "text", 0)
    );
    operator.operates_what_is_excused().await;
    operator.refuses_what_is_new().await;

    operator.mend("web").await;
    assert_eq!(
        exits(0, operator.run(6, 0).await).stdout,
        operator.block(6, "text", 0)
    );
    exits(0, operator.run(3, 0).await);
    let described = cluster
        .kubectl(["-n", "shop", "describe", "deployment", "web"])
        .run()
        .await
        .success();
    assert!(
        described.contains("images no longer objects") && !described.contains("would deny it"),
        "{described}"
    );
    let ahead = exits(1, operator.run(6, 1).await).stdout;
    assert!(
        ahead.contains("scanned: 4 findings, and 0 under an exception"),
        "{ahead}"
    );

    // The last day is brought near, on a route that would otherwise tolerate them for ever.
    let end = SystemTime::now() + Duration::from_secs(10);
    let seconds = end
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 1;
    let time = date(&format!("@{seconds}"), "+%FT%TZ").await;
    let tolerant = enforcing.replace(
        "    action: Deny",
        "    action: Deny\n    existingViolations: Warn",
    );
    gateway.write_config(tolerant.replace(&last_day, &time));
    let ended = format!("is not pinned (exception images-billing ended on {time})");
    within(12, "the exception to end", async || {
        operator.try_to_restart().await.body.contains(&ended)
    })
    .await;
    assert!(SystemTime::now() > end);
    let more = operator
        .patch("billing", "Deployment", "legacy", json!({"replicas": 9}))
        .await;
    assert!(
        more.warnings()
            .concat()
            .contains("its Pods will be refused"),
        "{}",
        more.body
    );
    eventually("the next Pod to be refused", async || {
        cluster
            .api()
            .get("/api/v1/namespaces/billing/events")
            .await
            .body
            .contains(&ended)
    })
    .await;
}
