//! `policies`, and the manual's examples.

use admission_gateway_tests::{Workdir, examples, merged, route_all};
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn the_manuals_files_are_sound_and_give_its_listing_and_its_denial() {
    let yaml = examples(PAGE, "yaml");
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort}}";
    let workdir = Workdir::new(&yaml[0])
        .with("platform/none.yaml", "routes: []")
        .with("teams/shop/services.yaml", &yaml[1])
        .with("values.yaml", &yaml[2])
        .with("service.yaml", service);
    let checked = workdir
        .run("check -c gateway.yaml --strict -o json")
        .await
        .json();
    let command = examples(PAGE, "sh").remove(0);
    let listed = workdir
        .run(command.trim().strip_prefix("admission-gateway ").unwrap())
        .await;
    let shown = examples(PAGE, "text")[0].replace("HASH", checked["hash"].as_str().unwrap());
    assert_eq!(listed.success(), shown);

    let denied = workdir
        .run("review -c gateway.yaml -n shop-dev service.yaml")
        .await;
    let denial = "shop.internal: only ClusterIP (owner: #shop-oncall)";
    assert!(
        denied.status == 1 && denied.stdout.contains(denial),
        "{denied:?}"
    );
    let spared = workdir
        .run("review -c gateway.yaml --explain service.yaml")
        .await
        .success();
    assert!(
        spared.contains("its team may not see this request"),
        "{spared}"
    );

    let values = workdir
        .run("check --values values.yaml --strict")
        .await
        .success();
    assert!(
        values.starts_with("note: values.yaml:4:27: include[1].files: these files are not at hand"),
        "{values}"
    );
    let workdir = workdir.with("values.yaml", yaml[2].replace("[takeovers]", "[takeover]"));
    let values = workdir.run("check --values values.yaml").await;
    assert!(
        values
            .stdout
            .starts_with("error: values.yaml:14:24: routes[0].backends[0]"),
        "{values:?}"
    );
}

#[tokio::test]
async fn it_lists_what_applies_by_name_label_scope_and_date() {
    let route = |name: &str, matcher| {
        merged(
            route_all(&["rule"]),
            json!({"name": name, "match": matcher, "owner": "=cmd"}),
        )
    };
    let nodes = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["nodes"]});
    let exception = |name: &str, namespace: &str| json!({"name": name, "backends": ["rule"], "namespaces": [namespace], "until": "2030-01-01", "reason": "r"});
    let admins = json!({
        "backends": [denying("no")],
        "routes": [
            route("prod", json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}})),
            route("named", json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "b"}}})),
            route("nodes", json!({"rules": [nodes]})),
        ],
        "exceptions": [exception("here", "a"), exception("there", "b")],
    });
    let workdir = Workdir::new(merged(including(&[team("a")]), admins))
        .with(&file_of("a"), policy(&[denying("no")]));
    let list = async |arguments: &str| {
        let output = workdir
            .run(&format!("policies -c gateway.yaml -o json -n {arguments}"))
            .await;
        output.json()["policies"].as_array().unwrap().clone()
    };
    for (arguments, routes) in [
        ("a", &["a.to-rule", "prod"][..]),
        ("a --namespace-labels env=dev", &["a.to-rule"]),
        ("b --namespace-labels env=prod", &["prod", "named"]),
        ("kube-system", &[]),
    ] {
        let found: Vec<_> = list(arguments)
            .await
            .iter()
            .map(|one| one["route"].clone())
            .collect();
        assert_eq!(found, routes, "{arguments}");
    }
    let prod = list("a --now 2029-01-01").await.remove(1);
    assert_eq!(
        prod["onlyIf"],
        json!(["the namespace's labels match env=prod"])
    );
    assert_eq!(
        (
            prod["exceptions"].as_array().unwrap().len(),
            &prod["exceptions"][0]["name"]
        ),
        (1, &json!("here"))
    );
    assert_eq!(list("a --now 2031-01-01").await[1]["exceptions"], json!([]));
    let csv = workdir
        .run("policies -c gateway.yaml -n a -o csv")
        .await
        .success();
    assert!(
        csv.lines().count() == 3 && csv.contains("\"'=cmd\""),
        "{csv}"
    );
}
