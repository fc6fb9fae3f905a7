//! `override` on an installed chart.

use std::sync::Arc;

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Output, Reply, Scrape, binary, cli, eventually, examples, free_port,
    merged, within,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;

use super::release::*;

const OVERRIDES: &str =
    "/api/v1/namespaces/admission-gateway/configmaps/admission-gateway-overrides";

/// The words of `line` are separated by single spaces.
async fn run(cluster: &Cluster, token: &str, line: &str) -> Output {
    let command = cli(line.split(' ')).arg("--kubeconfig");
    command.arg(cluster.kubeconfig_for(token)).run().await
}

/// Runs one of the manual's scripts, for the backend `policy`.
async fn run_example(cluster: &Cluster, number: usize) -> String {
    let script = examples("docs/runbook.md#switch-a-backend-off", "sh")[number]
        .replace("images", "policy")
        .replace("2027-", "2999-");
    let script = format!("admission-gateway() {{ \"$GATEWAY\" \"$@\"; }}\n{script}");
    let shell = cluster.tool("bash").args(["-ec", &script]);
    shell.env("GATEWAY", binary()).run().await.success()
}

/// Waits for the five seconds in which every replica must have just this override of `policy`, or none.
async fn in_force(pods: &[Gateway], action: Option<&str>) {
    within(5, &format!("the override {action:?}"), async || {
        let scrapes = join_all(pods.iter().map(Scrape::of)).await;
        scrapes.iter().all(|scrape| {
            let end = scrape.sum("override_end_timestamp_seconds", action.as_slice());
            (end > 0.0) == action.is_some()
        })
    })
    .await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn an_override_frees_every_replica_of_a_broken_backend_until_it_ends() {
    let breakage = Arc::new(Mutex::new(None::<fn() -> Reply>));
    let broken = breakage.clone();
    let backend =
        Backend::http(
            move |call| match (*broken.lock(), call.request()["name"].as_str()) {
                (Some(reply), _) => reply(),
                (None, Some("forbidden")) => Reply::deny("not that name"),
                (None, _) => Reply::allow(),
            },
        )
        .await;
    // Without the usual exemption, the backend is asked about the ConfigMap of overrides too.
    let mut everywhere = route("policy", &["configmaps"]);
    everywhere["match"]["rules"][0]["operations"] = json!(["*"]);
    let mut values = json!({"config": {
        "backends": [backend.config_with("policy", json!({"timeout": "5s"}))],
        "routes": [everywhere],
        "registration": {"exempt": {"ownNamespace": false}},
    }});
    let release = Release::install(values.clone()).await;
    let (cluster, api) = (&release.cluster, release.api());
    let admin = cluster.token("admin");
    let pods = release.start_pods().await;
    // The Service takes the replicas in turn.
    let writes_pass = async |warnings: usize| {
        for _ in 0..4 {
            let response = create(api, "fine").await;
            assert_eq!(
                (response.status, response.warnings().len()),
                (201, warnings),
                "{}",
                response.body
            );
        }
    };

    *breakage.lock() = Some(|| Reply::deny("everything is wrong"));
    assert!(
        create(api, "fine")
            .await
            .body
            .contains("everything is wrong")
    );
    let printed = run(
        cluster,
        &admin,
        "override policy --action Warn --for 2h --reason INC-7",
    )
    .await
    .success();
    assert!(
        printed.starts_with("policy: Warn until 2") && printed.ends_with("Z by admin (INC-7)\n"),
        "{printed}"
    );
    in_force(&pods, Some("Warn")).await;
    writes_pass(1).await;

    *breakage.lock() = Some(Reply::hang);
    run_example(cluster, 0).await;
    in_force(&pods, Some("Audit")).await;
    writes_pass(0).await;
    run_example(cluster, 1).await;
    in_force(&pods, Some("Off")).await;

    values["config"]["server"] = json!({"shutdownDelay": "1s"});
    release.upgrade(values).await;
    let mut new_pods = [release.pod().await.spawn(), release.pod().await.spawn()];
    for (new, old) in new_pods.iter_mut().zip(pods) {
        release.serve_from(new).await;
        writes_pass(0).await;
        release.stop(old).await;
    }
    let calls = backend.count();
    writes_pass(0).await;
    assert_eq!(backend.count(), calls);

    *breakage.lock() = None;
    run(
        cluster,
        &admin,
        "override policy --action audit --for 10s --reason INC-7",
    )
    .await
    .success();
    let before = versions(api, &[OVERRIDES]).await;
    in_force(&new_pods, Some("Audit")).await;
    create(api, "forbidden").await.success();
    within(11, "the override's end", async || {
        is_denial(&create(api, "forbidden").await)
    })
    .await;
    in_force(&new_pods, None).await;
    assert_eq!(versions(api, &[OVERRIDES]).await, before);
    let listed = run(cluster, &admin, "override -o json").await.json();
    assert_eq!(listed, json!({"overrides": [], "problems": []}));

    run_example(cluster, 1).await;
    in_force(&new_pods, Some("Off")).await;
    assert!(
        run_example(cluster, 2)
            .await
            .ends_with("has no override in force\n")
    );
    in_force(&new_pods, None).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn only_an_admin_of_the_gateways_namespace_can_make_one_and_mistakes_are_refused() {
    let cluster = Cluster::start().await;
    // The probe's right to write ConfigMaps is the most that the gateway's account can be given.
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let values = json!({"config": {"events": {"enabled": true, "probe": {"rules": [rule]}}}});
    let release = Release::install_on(cluster, free_port(), values).await;
    let cluster = &release.cluster;
    for line in [
        "create role writer --verb=* --resource=configmaps -n default",
        "create rolebinding writer --role=writer --user=tenant -n default",
        "create role on-call --verb=get,create,patch --resource=configmaps --resource-name=admission-gateway-overrides -n admission-gateway",
        "create rolebinding on-call --role=on-call --user=on-call -n admission-gateway",
    ] {
        cluster.kubectl(line.split(' ')).run().await.success();
    }
    let (admin, own) = (
        cluster.token("admin"),
        cluster.service_account_token(NAME, NAME).await,
    );
    let (as_gateway, object) = (
        cluster.api().with_token(&own),
        json!({"metadata": {"generateName": "a"}}),
    );
    eventually("the probe's guard", async || {
        let response = as_gateway
            .post("/api/v1/namespaces/default/configmaps", &object)
            .await;
        response.body.contains("only make dry runs")
    })
    .await;

    let set = "override policy --action Off --for 1h --reason r";
    for (token, line, cause) in [
        (&own, set, "only make dry runs"),
        (&cluster.token("tenant"), set, "is forbidden"),
        (
            &admin,
            &set.replace("policy", "polcy"),
            "no backend \"polcy\"; did you mean `policy`?",
        ),
        (&admin, "override polcy --clear", "did you mean `policy`?"),
        (
            &admin,
            &format!("{set} --gateway default/gateway"),
            "there is no gateway default/gateway",
        ),
        (
            &admin,
            "override --gateway default/gateway",
            "there is no gateway default/gateway",
        ),
        (&admin, &set.replace("1h", "0"), "a second or more"),
        (&admin, &set.replace("Off", "Deny"), "Warn, Audit, Off"),
        (&admin, &set.replace(" --for 1h", ""), "--for"),
        (&admin, &set.replace(" policy", ""), "BACKEND"),
        (&admin, "override policy", "--clear"),
    ] {
        let output = run(cluster, token, line).await;
        assert!(
            output.status == 2 && output.stderr.contains(cause),
            "{line}: {}",
            output.stderr
        );
        assert_eq!(cluster.api().get(OVERRIDES).await.status, 404, "{line}");
    }

    let unchecked = run(cluster, &cluster.token("on-call"), set).await;
    assert!(
        unchecked.status == 0 && unchecked.stderr.contains("can't tell"),
        "{}",
        unchecked.stderr
    );
    assert_eq!(
        run(cluster, &own, "override policy --clear").await.status,
        2
    );

    let malformed = json!({"data": {"policy": "{action: Off, reason: for ever}"}});
    cluster.api().patch(OVERRIDES, &malformed).await.success();
    let listed = run(cluster, &admin, "override").await;
    assert!(
        listed.status == 1 && listed.stdout.contains("the override of policy is ignored"),
        "{}",
        listed.stdout
    );
    run(
        cluster,
        &cluster.token("on-call"),
        "override policy --clear",
    )
    .await
    .success();
    run(cluster, &admin, "override").await.success();
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn an_auditor_needs_only_the_cluster() {
    let release = Release::install(json!({})).await;
    let (cluster, admin) = (&release.cluster, release.cluster.token("admin"));
    cluster.create_namespace("shop").await;
    let selecting = json!({"existingViolations": "Warn", "match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let included = json!({"backends": [{"name": "ok", "cel": {"validations": [{"expression": "true"}]}}], "routes": [merged(route("ok", &["services"]), selecting)]});
    let exception = json!({"name": "old", "backends": ["policy"], "namespaces": ["sh*"], "until": "2999-01-01", "owner": "=us", "reason": "r"});
    release.upgrade(json!({"directories": {"more": {"files": {"ok.yaml": included}}}, "config": {"include": [{"files": "more/*.yaml"}], "exceptions": [exception]}})).await;
    cluster
        .kubectl("label namespace shop env=prod".split(' '))
        .run()
        .await
        .success();

    let mistyped = run(
        cluster,
        &admin,
        "override okk --action Off --for 1h --reason r",
    )
    .await;
    assert!(
        mistyped.status == 2 && mistyped.stderr.contains("did you mean `ok`?"),
        "{mistyped:?}"
    );
    run(
        cluster,
        &admin,
        "override ok --action Audit --for 1h --reason INC-7",
    )
    .await
    .success();
    let unregistered = run(cluster, &admin, "policies -A").await.success();
    assert!(
        unregistered.contains("policy: Off, since the gateway is not registered"),
        "{unregistered}"
    );

    let webhook = json!({"name": "a.example.com", "clientConfig": {"url": "https://127.0.0.1:1"}, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let registration =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admission-gateway";
    cluster
        .api()
        .patch(registration, &json!({"webhooks": [webhook]}))
        .await
        .success();
    let all = run(cluster, &admin, "policies -A -o json").await.json();
    let place = |name| {
        all["namespaces"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["namespace"] == name)
            .unwrap()
    };
    let in_force = |name| {
        Vec::from_iter(
            place(name)["policies"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["inForce"].clone()),
        )
    };
    assert_eq!(
        [
            in_force("shop"),
            in_force("default"),
            in_force("kube-system")
        ],
        [vec!["Deny", "Audit"], vec!["Deny"], vec![]]
    );
    assert_eq!(
        (&all["overrides"][0]["by"], &all["complete"]),
        (&json!("admin"), &json!(true))
    );
    let csv = run(cluster, &admin, "policies -A -o csv").await.success();
    for words in [
        "old: Warn until 2999-01-01, owner: =us (r)",
        r#""Audit","Warn","Fail","Audit until 2"#,
        "by admin (INC-7)",
        r#""Exempt""#,
    ] {
        assert!(csv.contains(words), "{words}: {csv}");
    }
    let scanned = run(cluster, &admin, "scan -n default").await.success();
    assert!(scanned.contains("scanned: 0 findings"), "{scanned}");
    let refused = run(cluster, &cluster.token("nobody"), "policies -A").await;
    assert!(
        refused.status == 2 && refused.stderr.contains("can't read the ConfigMap"),
        "{refused:?}"
    );
}
