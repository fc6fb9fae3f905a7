//! Inputs on which `review` and `test` once disagreed with a cluster.

use admission_gateway_tests::{Backend, Cluster, Gateway, Reply, fixture, merged};
use serde_json::{Value, json};

use super::support::{Workdir, adds_team, assert_has, owners, route};

/// A policy on Pods, their workloads, Rollouts and Services.
fn policy(expression: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["pods", "services"]});
    json!({
        "backends": [{"name": "rule", "cel": {"validations": [{"expression": expression}]}}],
        "routes": [{"name": "rule", "match": {"rules": [rule]}, "backends": ["rule"], "workloads": "Deny"}],
        "podTemplates": [{"group": "argoproj.io", "resource": "rollouts", "pointer": "/spec/template"}],
    })
}

fn object(kind: &str, spec: Value) -> Value {
    let (api_version, spec) = match kind {
        "Deployment" => ("apps/v1", json!({"template": {"spec": spec}})),
        "Rollout" => ("argoproj.io/v1alpha1", json!({"template": {"spec": spec}})),
        _ => ("v1", spec),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn running(settings: Value) -> Value {
    json!({"containers": [merged(json!({"name": "app", "image": "app:1"}), settings)]})
}

#[tokio::test]
async fn blanks_numbers_and_defaults_are_judged_as_in_a_cluster() {
    let limited = running(json!({"resources": {"limits": {"cpu": 1}}}));
    let plain_with = |settings| merged(running(json!({})), settings);
    for (expression, spec, status) in [
        (
            "has(object.spec.containers[0].readinessProbe)",
            running(json!({"readinessProbe": null})),
            1,
        ),
        (
            "object.spec.?initContainers.orValue([]).all(c, false)",
            plain_with(json!({"initContainers": null})),
            0,
        ),
        (
            "quantity(object.spec.containers[0].resources.limits.cpu).isLessThan(quantity('2'))",
            limited.clone(),
            0,
        ),
        (
            "has(object.spec.containers[0].resources.requests)",
            limited,
            0,
        ),
        (
            "!has(object.spec.hostNetwork)",
            plain_with(json!({"hostNetwork": false})),
            0,
        ),
        (
            "object.status.qosClass == 'Guaranteed'",
            plain_with(json!({"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}})),
            0,
        ),
    ] {
        for kind in ["Pod", "Deployment", "Rollout"] {
            let workdir = Workdir::new(policy(expression));
            let manifest = object(kind, spec.clone()).to_string();
            let output = workdir
                .command("review --strict")
                .stdin(manifest)
                .run()
                .await;
            assert_eq!(output.status, status, "{kind} {expression}: {output:?}");
        }
    }
    let workdir = Workdir::new(policy(
        "object.spec.type == 'ClusterIP' && object.spec.clusterIP != 'None'",
    ));
    let service = object("Service", json!({})).to_string();
    workdir
        .command("review --strict")
        .stdin(service)
        .run()
        .await
        .success();
}

#[tokio::test]
async fn serve_gives_a_custom_template_its_types_and_leaves_an_empty_one_alone() {
    let gateway = Gateway::start(policy(
        "object.spec.containers.all(c, quantity(c.resources.limits.cpu).isLessThan(quantity('2')))",
    ))
    .await;
    let with_cpu = |cpu| running(json!({"resources": {"limits": {"cpu": cpu}}}));
    for (spec, is_allowed) in [
        (with_cpu(1), true),
        (with_cpu(3), false),
        (json!({"containers": null}), true),
    ] {
        let resource =
            json!({"group": "argoproj.io", "version": "v1alpha1", "resource": "rollouts"});
        let mut review = merged(
            fixture("deployment-create"),
            json!({"request": {"resource": resource, "requestResource": resource}}),
        );
        review["request"]["object"] = object("Rollout", spec);
        let verdict = gateway.validate(&review).await;
        assert_eq!(
            (verdict.allowed(), verdict.message().contains("failed:")),
            (is_allowed, false),
            "{verdict:?}"
        );
    }
}

#[tokio::test]
async fn a_wrong_type_is_an_error_and_an_unknown_field_is_dropped_with_a_note() {
    let workdir = Workdir::new(policy("!has(dyn(object.spec).hostnetwork)"));
    let wrong = object(
        "Pod",
        running(
            json!({"env": [{"name": "A", "value": 1}], "resources": {"limits": {"cpu": "one"}}}),
        ),
    );
    let unknown = object(
        "Pod",
        merged(running(json!({})), json!({"hostnetwork": true})),
    );
    let output = workdir
        .command("review")
        .stdin(json!([wrong, unknown]).to_string())
        .run()
        .await;
    assert_eq!(output.status, 2);
    assert_has(
        &output.stderr,
        &[
            "`spec.containers[0].env[0].value` must be text; quote it",
            "limits.cpu` must be a quantity",
        ],
    );
    assert_has(
        &output.stdout,
        &[
            "1 request: 0 denied",
            "dropped `spec.hostnetwork`",
            "did you mean `hostNetwork`?",
        ],
    );
}

#[tokio::test]
async fn what_the_registration_exempts_passes_as_exempt() {
    let manifest = object("Deployment", running(json!({})));
    let workdir = Workdir::new(policy("false")).with("web.yaml", manifest.to_string());
    let shown = workdir
        .run("review -n kube-system web.yaml")
        .await
        .success();
    assert_has(
        &shown,
        &[
            "exempt  CREATE Deployment kube-system/web",
            "0 denied, 1 exempt",
        ],
    );
    assert_eq!(workdir.run("review -n shop web.yaml").await.status, 1);
}

#[tokio::test]
async fn a_version_that_only_a_cluster_can_convert_is_no_pass() {
    let rule = json!({"apiGroups": ["autoscaling"], "apiVersions": ["v2"], "operations": ["*"], "resources": ["horizontalpodautoscalers"]});
    let mut config = policy("true");
    config["routes"] = json!([route(
        "rule",
        json!({"match": {"rules": [rule]}, "action": "Warn"})
    )]);
    let manifest =
        "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}}";
    let output = Workdir::new(config)
        .command("review")
        .stdin(manifest)
        .run()
        .await;
    assert_eq!(output.status, 2);
    assert_has(&output.stderr, &["write the manifest in that version"]);
}

#[tokio::test]
async fn a_backend_that_is_out_of_reach_is_no_pass_unless_it_is_skipped_in_every_output() {
    let down =
        json!({"name": "down", "http": {"url": "https://127.0.0.1:1/"}, "failurePolicy": "Ignore"});
    let mut config = json!({"backends": [down], "routes": [route("down", json!({}))]});
    let cases =
        json!({"cases": [{"name": "one", "object": "web.yaml", "expect": {"verdict": "allowed"}}]});
    let workdir = Workdir::new(&config)
        .with("web.yaml", object("Service", json!({})).to_string())
        .with("a.test.yaml", cases.to_string());
    let ignored = workdir.run("review web.yaml -o json").await;
    assert_eq!(
        (ignored.status, &ignored.json()["allowed"]),
        (2, &json!(false))
    );
    assert_has(&ignored.stderr, &["no verdict from down", "--skip-backend"]);

    config["backends"][0]["http"]["caFile"] = "/only/in/the/cluster".into();
    let workdir = workdir.with("gateway.yaml", config.to_string());
    for (command, formats) in [
        ("review web.yaml", ["text", "json", "sarif"]),
        ("test a.test.yaml", ["text", "json", "junit"]),
    ] {
        for format in formats {
            let shown = workdir
                .run(&format!("{command} --skip-backend down -o {format}"))
                .await
                .success();
            assert_has(&shown, &["skipped", "down"]);
        }
    }
    assert_has(
        &workdir
            .run("review web.yaml --skip-backend dwon")
            .await
            .stderr,
        &["did you mean down?"],
    );
}

#[tokio::test]
async fn a_case_outlives_a_rollout_unless_it_says_what_is_enforced() {
    let backend = Backend::http(owners).await;
    let bare = object("Service", json!({}));
    let labelled = merged(bare.clone(), json!({"metadata": {"labels": {"team": "a"}}}));
    let denied = json!({"verdict": "denied", "by": ["owners"], "message": "team"});
    let cases = json!({"cases": [
        {"name": "denied", "object": bare, "expect": denied},
        {"name": "enforced", "object": bare, "expect": {"verdict": "denied", "wouldDeny": []}},
        {"name": "wrong", "object": labelled, "expect": denied},
        {"name": "lenient", "object": bare, "expect": {"verdict": "allowed"}},
    ]});
    for (action, expected) in [
        ("Deny", [true, true, false, false]),
        ("Warn", [true, false, false, true]),
        ("Audit", [true, false, false, true]),
    ] {
        let config = json!({"backends": [backend.config("owners")], "routes": [route("owners", json!({"action": action}))]});
        let report = Workdir::new(config)
            .with("a.test.yaml", cases.to_string())
            .run("test . -o json")
            .await
            .json();
        assert_eq!(
            [0, 1, 2, 3].map(|n| report["cases"][n]["status"] == "passed"),
            expected,
            "{report}"
        );
        assert_eq!(
            report["cases"][3]
                .to_string()
                .contains("will deny this once it is enforced"),
            action != "Deny"
        );
    }
}

#[tokio::test]
async fn during_a_rollout_update_writes_only_what_the_mutators_really_make() {
    let (mutator, denier) = (
        Backend::http(adds_team("a")).await,
        Backend::http(|_| Reply::deny("no")).await,
    );
    let backends = [
        mutator.config_with("adds", json!({"mutating": true})),
        denier.config("later"),
        denier.config("now"),
    ];
    let labelled = json!({"match": {"objectSelector": {"matchLabels": {"both": "x"}}}});
    let routes = [
        route("adds", json!({})),
        route("later", json!({"action": "Warn"})),
        route("now", labelled),
    ];
    let bare = object("Service", json!({}));
    let cases = json!({"cases": [
        {"name": "patched", "object": bare, "expect": {"verdict": "allowed", "patched": "out.yaml"}},
        {"name": "both", "object": merged(bare.clone(), json!({"metadata": {"labels": {"both": "x"}}})), "expect": {"verdict": "denied", "by": ["later", "now"]}},
    ]});
    let workdir = Workdir::new(json!({"backends": backends, "routes": routes}))
        .with("a.test.yaml", cases.to_string());
    workdir.run("test --update .").await.success();
    assert_eq!(
        workdir
            .run("test --update --skip-backend adds .")
            .await
            .status,
        1
    );
    assert_has(
        &std::fs::read_to_string(workdir.path("out.yaml")).unwrap(),
        &["team: a"],
    );
}

#[tokio::test]
async fn a_linked_directory_is_reviewed_once() {
    let workdir = Workdir::new(policy("false"))
        .with("real/web.yaml", object("Service", json!({})).to_string())
        .with("apps/.keep", "");
    for (target, link) in [("../real", "apps/web"), ("../apps", "real/back")] {
        std::os::unix::fs::symlink(target, workdir.path(link)).unwrap();
    }
    assert_has(
        &workdir.run("review apps").await.stdout,
        &["1 request: 1 denied"],
    );
}

#[tokio::test]
async fn a_delete_without_its_old_object_is_the_cases_fault() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let request = json!({"operation": "DELETE", "object": object("Service", json!({}))});
    let cases =
        json!({"cases": [{"name": "one", "object": request, "expect": {"verdict": "denied"}}]});
    let workdir =
        Workdir::new(json!({"backends": [backend.config("a")], "routes": [route("a", json!({}))]}));
    let output = workdir
        .with("a.test.yaml", cases.to_string())
        .run("test .")
        .await;
    assert_eq!((output.status, backend.count()), (2, 0));
    assert_has(&output.stdout, &["a DELETE has an `oldObject`"]);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn with_a_cluster_namespaces_are_read_and_what_is_forbidden_is_an_error() {
    let cluster = Cluster::start().await;
    cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"env": "prod"}}})).await;
    let mut config = policy("false");
    config["routes"][0]["match"]["namespaceSelector"] = json!({"matchLabels": {"env": "prod"}});
    let workdir = Workdir::new(config).with("web.yaml", object("Service", json!({})).to_string());
    for (user, namespace, status, words) in [
        ("admin", "shop", 1, "denied  CREATE"),
        ("admin", "default", 0, "no route matches"),
        ("admin", "absent", 2, "add the Namespace to the input"),
        ("nobody", "shop", 2, "can't read the stored object"),
    ] {
        let review = workdir.command(&format!("review --cluster -n {namespace} web.yaml"));
        let output = review
            .env("KUBECONFIG", cluster.kubeconfig_for(&cluster.token(user)))
            .run()
            .await;
        assert_eq!(output.status, status, "{output:?}");
        assert_has(&(output.stdout + &output.stderr), &[words]);
    }
}
