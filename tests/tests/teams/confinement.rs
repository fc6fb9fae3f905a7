//! The ways out of a team's limits. Each is refused at load, or has no effect.

use admission_gateway_tests::{
    Backend, Gateway, Reply, Workdir, eventually, fixture, merged, route_all,
};
use serde_json::{Value, json};

use super::support::*;

#[tokio::test]
async fn what_a_team_may_not_name_is_refused() {
    let own = "http://policy.shop.svc/";
    let backend = |changes| json!({"backends": [merged(json!({"name": "x", "http": {"url": own}}), changes)]});
    let url = |url: &str| backend(json!({"http": {"url": url}}));
    let https = |key: &str| {
        backend(json!({"http": {"url": "https://policy.shop.svc", key: "/etc/hostname"}}))
    };
    let route = |changes| json!({"backends": [denying("no")], "routes": [merged(route_all(&["rule"]), changes)]});
    let rule = |changes| {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]});
        route(json!({"match": {"rules": [merged(rule, changes)]}}))
    };
    let numbered = |start: &str| (0..100).map(|n| format!("{start}{n}")).collect::<Vec<_>>();
    let many: Vec<_> = (0..21)
        .map(|n| json!({"name": format!("b{n}"), "ownership": {}}))
        .collect();
    let (foreign, file, secrets) = (
        "nor in its `allow.hosts`",
        "can't name a file",
        "secrets: true",
    );
    let cases = [
        (url("http://policy.billing.svc/"), foreign),
        (url("http://policy.shop/"), foreign),
        (url("http://policy.shop.svc.example.com/"), foreign),
        (url("http://example.com/policy.shop.svc"), foreign),
        (url("http://allowed.test:81/"), foreign),
        (url("http://localhost/"), foreign),
        (url("http://[::ffff:127.0.0.1]/"), foreign),
        (url("http://2130706433/"), foreign),
        (
            url("http://policy.shop.svc@example.com/"),
            "must not hold a user",
        ),
        (
            backend(json!({"http": {"url": null, "urls": [own, "http://example.com"]}})),
            foreign,
        ),
        (
            backend(json!({"http": null, "grpc": {"url": "http://example.com"}})),
            foreign,
        ),
        (
            backend(json!({"http": null, "imagePolicy": {"url": "http://example.com"}})),
            foreign,
        ),
        (https("serverName"), "can't name another host"),
        (
            backend(json!({"http": {"headers": {"Host": "policy.billing.svc"}}})),
            "can't name another host",
        ),
        (
            rule(
                json!({"apiGroups": numbered("a.b"), "apiVersions": numbered("v"), "resources": numbered("r")}),
            ),
            "in 2000 ways",
        ),
        (https("tokenFile"), file),
        (https("caFile"), file),
        (https("keyFile"), file),
        (https("certFile"), file),
        (backend(json!({"mutating": true})), "mutating: true}"),
        (
            backend(json!({"reinvocationPolicy": "IfNeeded"})),
            "can't be called again",
        ),
        (
            backend(json!({"dedicated": true})),
            "is for the admin's backends",
        ),
        (
            backend(json!({"maxReplyBytes": "1Gi"})),
            "can only lower it",
        ),
        (backend(json!({"shadowOf": "admins"})), "only its own"),
        (route(json!({"backends": ["admins"]})), "only its own"),
        (route(json!({"backends": ["billing.rule"]})), "only its own"),
        (rule(json!({"resources": ["secrets"]})), secrets),
        (
            rule(json!({"resources": ["serviceaccounts/token"]})),
            secrets,
        ),
        (rule(json!({"resources": ["pods/exec"]})), secrets),
        (
            rule(json!({"operations": ["CONNECT"], "resources": ["*/*"]})),
            secrets,
        ),
        (
            rule(json!({"apiGroups": ["*"], "resources": ["rolebindings"]})),
            secrets,
        ),
        (
            rule(json!({"resources": ["namespaces"]})),
            "are cluster-scoped",
        ),
        (
            rule(json!({"resources": ["*"], "scope": "Cluster"})),
            "only objects in its namespaces",
        ),
        // The API server would refuse everyone's registration for this.
        (
            rule(json!({"resources": ["pods/*", "pods/*"]})),
            "is listed twice",
        ),
        (
            json!({"exceptions": [{"name": "e", "backends": ["admins"], "namespaces": ["shop"], "reason": "r"}]}),
            "only the admin's files",
        ),
        (json!({"include": [{"files": "/etc/*"}]}), "unknown key"),
        (json!({"backends": many}), "may have 20 backends"),
    ];
    // Each case is a team of its own, so that one run judges them all.
    let entry = |n| json!({"name": format!("t{n}"), "files": format!("t{n}/*.yaml"), "namespaces": ["shop"], "allow": {"hosts": ["allowed.test:80"]}});
    let entries: Vec<_> = (0..cases.len() + 2)
        .map(entry)
        .chain([team("billing")])
        .collect();
    let admins = json!({"backends": [{"name": "admins", "ownership": {}}]});
    let mut workdir = Workdir::new(merged(including(&entries), admins))
        .with(&file_of("billing"), policy(&[denying("no")]))
        .with("token", "MARKER");
    for (n, (file, _)) in cases.iter().enumerate() {
        workdir = workdir.with(&format!("t{n}/p.yaml"), file.to_string());
    }
    let (linking, honest) = (format!("t{}", cases.len()), format!("t{}", cases.len() + 1));
    let fine = backend(
        json!({"http": {"url": null, "urls": [own, "http://p.shop.svc.cluster.local:81", "http://allowed.test"]}}),
    );
    workdir = workdir
        .with(&format!("{linking}/keep"), "")
        .with(&format!("{honest}/p.yaml"), fine.to_string());
    std::os::unix::fs::symlink("../token", workdir.path(&linking).join("p.yaml")).unwrap();

    let output = workdir.run("check").await;
    let about = |team: &str| -> String {
        output
            .stdout
            .lines()
            .filter(|line| line.starts_with(&format!("error: {team}/")))
            .collect()
    };
    for (n, (file, error)) in cases.iter().enumerate() {
        let said = about(&format!("t{n}"));
        assert!(said.contains(error), "{file}: {said}");
    }
    assert!(about(&linking).contains("links out of the team's directory"));
    assert_eq!(
        about(&honest) + &about("teams") + &about("gateway.yaml"),
        ""
    );
    assert!(!output.stdout.contains("MARKER"));
}

#[tokio::test]
async fn the_admin_neither_routes_to_a_teams_backend_nor_takes_its_names() {
    for (changes, error) in [
        (
            json!({"routes": [route_all(&["a.rule"])]}),
            "only its own files can use it",
        ),
        (
            json!({"backends": [{"name": "a.later", "ownership": {}}]}),
            "are that team's",
        ),
    ] {
        let workdir = Workdir::new(merged(including(&[team("a")]), changes));
        let output = workdir
            .with(&file_of("a"), policy(&[denying("no")]))
            .run("check")
            .await;
        assert!(
            output.stdout.starts_with("error: gateway.yaml") && output.stdout.contains(error),
            "{output:?}"
        );
    }
}

fn of(group: &str, resource: &str, subresource: &str) -> Value {
    let resource = json!({"group": group, "version": "v1", "resource": resource});
    let request = json!({"resource": resource, "requestResource": resource, "subResource": subresource, "requestSubResource": subresource});
    merged(review("pod-create", "a"), json!({"request": request}))
}

#[tokio::test]
async fn a_wildcard_takes_only_what_the_team_may_see() {
    for allows_secrets in [false, true] {
        let backend = Backend::http(|_| Reply::deny("seen")).await;
        let shadow = Backend::http(|_| Reply::allow()).await;
        let entry = merged(team("a"), json!({"allow": {"secrets": allows_secrets}}));
        let backends = [
            backend.config("b"),
            shadow.config_with("next", json!({"shadowOf": "b"})),
        ];
        let file = json!({"backends": backends, "routes": [route_all(&["b"])]});
        let gateway = Gateway::builder(including(&[entry]))
            .file(&file_of("a"), file.to_string())
            .start()
            .await;
        let own_namespace = merged(
            fixture("namespace-create"),
            json!({"request": {"name": "a", "namespace": "a"}}),
        );
        let user = json!({"request": {"userInfo": {"extra": {"credential": ["MARKER"]}}}});
        for (request, is_seen) in [
            (merged(review("pod-create", "a"), user), true),
            (review("deployment-scale", "a"), true),
            (review("pod-create", "ab"), false),
            (review("secret-create", "b"), false),
            (own_namespace, false),
            (
                merged(of("", "nodes", ""), json!({"request": {"namespace": ""}})),
                false,
            ),
            (review("secret-create", "a"), allows_secrets),
            (review("pod-exec", "a"), allows_secrets),
            (of("", "serviceaccounts", "token"), allows_secrets),
            (
                of("rbac.authorization.k8s.io", "rolebindings", ""),
                allows_secrets,
            ),
        ] {
            let verdict = gateway.validate(&request).await;
            assert_eq!(
                verdict.message() == "a.b: seen",
                is_seen,
                "{}",
                request["request"]["resource"]
            );
        }
        eventually("the shadow", async || shadow.count() == backend.count()).await;
        for calls in [backend.calls(), shadow.calls()] {
            let has_extra = calls
                .iter()
                .any(|call| call.json().to_string().contains("MARKER"));
            assert_eq!(has_extra, allows_secrets);
            assert!(
                calls
                    .iter()
                    .all(|call| call.header("authorization").is_none())
            );
        }
    }
}

#[tokio::test]
async fn no_expression_of_a_team_reads_the_users_extra() {
    let reads = "has(request.userInfo.extra)";
    let conditions = json!({"match": {"matchConditions": [{"name": "c", "expression": reads}]}});
    let conditional = json!({"backends": [denying("read")], "routes": [merged(route_all(&["rule"]), conditions)]});
    let validating =
        json!({"name": "v", "cel": {"validations": [{"expression": format!("!{reads}")}]}});
    let config = merged(including(&[team("a")]), conditional.clone());
    let gateway = Gateway::builder(config)
        .file("teams/a/1.yaml", conditional.to_string())
        .file("teams/a/2.yaml", policy(&[validating]))
        .start()
        .await;
    let user = json!({"request": {"userInfo": {"extra": {"credential": ["x"]}}}});
    let verdict = gateway
        .validate(&merged(review("pod-create", "a"), user))
        .await;
    assert_eq!(verdict.message(), "rule: read");
}

#[tokio::test]
async fn the_admins_mutators_have_the_last_word() {
    let setting = async |value: &'static str| {
        let patch = json!([{"op": "add", "path": "/metadata/labels/set-by", "value": value}]);
        Backend::http(move |_| Reply::allow().patch(patch.clone())).await
    };
    let (admins, teams, mutating) = (
        setting("admin").await,
        setting("team").await,
        json!({"mutating": true}),
    );
    let entry = merged(team("a"), json!({"allow": mutating}));
    let own = json!({"backends": [admins.config_with("m", mutating.clone())], "routes": [route_all(&["m"])]});
    let gateway = Gateway::builder(merged(including(&[entry]), own))
        .file(&file_of("a"), policy(&[teams.config_with("m", mutating)]))
        .start()
        .await;
    let pod = review("pod-create", "a");
    let patched = gateway
        .mutate(&pod)
        .await
        .patched(&pod["request"]["object"]);
    assert_eq!(patched["metadata"]["labels"]["set-by"], "admin");
    assert_eq!(
        admins.calls()[0].object()["metadata"]["labels"]["set-by"],
        "team"
    );
}

#[tokio::test]
async fn a_redirect_carries_no_call_to_another_host() {
    let inner = Backend::http(|_| Reply::deny("MARKER")).await;
    let target = inner.url();
    let redirecting =
        Backend::http(move |_| Reply::raw(307, "MARKER").header("location", &target)).await;
    let builder = Gateway::builder(including(&[team("a")]));
    let gateway = builder
        .file(&file_of("a"), policy(&[redirecting.config("b")]))
        .start()
        .await;
    says(
        &gateway,
        "a",
        "a.b: call failed: a redirect to another origin is not followed",
    )
    .await;
    assert_eq!(inner.count(), 0);
}

#[tokio::test]
async fn a_teams_regular_expressions_are_weighed_before_they_are_compiled() {
    for (expression, copies, is_valid) in [
        (
            r"object.a.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",
            50,
            true,
        ),
        (r"object.a.matches('a')", 51, false),
        (r"object.a.matches('\\pL{200}')", 1, false),
        (
            r"[1].all(n, matches(object.a, '((a{100}){100}){100}'))",
            1,
            false,
        ),
    ] {
        let validations = vec![json!({"expression": expression}); copies];
        let file = policy(&[json!({"name": "x", "cel": {"validations": validations}})]);
        let output = Workdir::new(including(&[team("a")]))
            .with(&file_of("a"), file)
            .run("check")
            .await;
        assert_eq!(
            (
                output.status == 0,
                output.stdout.contains("may have 50 regular expressions")
            ),
            (is_valid, !is_valid),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_path_that_a_replica_does_not_know_runs_all_that_applies() {
    let admins = json!({"backends": [denying("admin")], "routes": [route_all(&["rule"])]});
    let builder = Gateway::builder(merged(including(&[team("a"), team("ab")]), admins));
    let gateway = builder
        .file(&file_of("a"), policy(&[denying("team")]))
        .start()
        .await;
    for path in [
        "/validate/team/a/0123456789ab/1",
        "/validate/team/ab",
        "/validate/team/renamed",
        "/validate",
    ] {
        let verdict = gateway.review(path, &review("pod-create", "a")).await;
        assert_eq!(verdict.message(), "a.rule: team; rule: admin", "{path}");
    }
}
