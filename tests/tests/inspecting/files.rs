use admission_gateway_tests::{cli, examples, repository};

use super::*;

#[tokio::test]
async fn the_manuals_example_is_what_it_prints() {
    let session = &examples("README.md", "console")[0];
    let (line, shown) = session.split_once('\n').unwrap();
    let output = cli(line.split(' ').skip(2))
        .current_dir(repository())
        .run()
        .await;
    assert_eq!((output.status, &*output.stdout), (1, shown));
}

#[tokio::test]
async fn what_an_installation_fills_in_is_no_finding() {
    let server = |name: &str, replicas: Value| {
        let pod = json!({"metadata": {"labels": {"app": name}}});
        [
            json!({"kind": "Service", "metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": [{"port": 443}]}}),
            json!({"kind": "Deployment", "metadata": {"name": name, "namespace": "hooks"}, "spec": {"replicas": replicas, "template": pod}}),
        ]
    };
    let scaler = json!({"kind": "HorizontalPodAutoscaler", "spec": {"scaleTargetRef": {"name": "scaled"}, "minReplicas": 2}});
    let servers = [
        server("two", 2.into()),
        server("one", Value::Null),
        server("one", Value::Null),
        server("scaled", Value::Null),
    ];
    let files = list(servers.concat().into_iter().chain([
        scaler,
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "groupless"},
            "spec": {"matchConstraints": {"resourceRules": [rule("", &["deployments"])]}},
        }),
        configuration("Validating", "no-ca-yet", &[]),
        configuration("Validating", "no-rules-yet", &[json!({"rules": null})]),
        configuration("Validating", "elsewhere", &[behind("other")]),
        configuration("Validating", "scaled", &[behind("scaled")]),
        configuration(
            "Validating",
            "single",
            &[behind("one"), json!({"name": "a\u{1b}[2J"})],
        ),
        configuration("Mutating", "everywhere", &[on_pods()]),
    ]));
    let inspect = async |format| {
        cli(["inspect", "-", "-o", format])
            .stdin(files.to_string())
            .run()
            .await
    };
    let report = inspect("json").await.json();
    assert_eq!(
        Vec::from_iter(found(&report)),
        [
            "everywhere Lockout",
            "groupless NoEffect",
            "single OneReplica"
        ]
    );
    assert_eq!(
        report["unseen"],
        json!(["some Services: hooks/other is not in the files"])
    );
    assert!(!inspect("text").await.stdout.contains('\u{1b}'));

    let fine = cli(["inspect", "-"]).stdin(configuration("Validating", "a", &[]).to_string());
    assert!(
        fine.run()
            .await
            .success()
            .ends_with("0 findings in 1 webhook and 0 policies\n")
    );
    let wrong = configuration("Validating", "a", &[json!({"failurePolicy": "fail"})]);
    let refused = cli(["inspect", "-"]).stdin(wrong.to_string()).run().await;
    assert!(
        refused.status == 2 && refused.stderr.contains("webhooks[0].failurePolicy"),
        "{refused:?}"
    );
}
