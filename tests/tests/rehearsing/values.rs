//! The configuration from a cluster's own Helm values.

use admission_gateway_tests::{Cluster, merged, repository, tool};
use serde_json::{Value, json};

use super::support::{Workdir, assert_has};

const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}}";

fn refusing_services() -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"]});
    json!({
        "backends": [{"name": "no", "cel": {"validations": [{"expression": "false"}]}}],
        "routes": [{"name": "no", "match": {"rules": [rule]}, "backends": ["no"]}],
    })
}

fn in_config_map(include: Value) -> Workdir {
    let include = merged(json!({"files": "teams/shop/[a-z]*.yaml"}), include);
    let values = json!({"config": {"include": [include]}, "directories": {"teams/shop": {"configMap": "shop"}}});
    (Workdir::new("").with("values.yaml", values.to_string()))
        .with("web.yaml", SERVICE)
        .with("shop/policy.yaml", refusing_services().to_string())
}

#[tokio::test]
async fn a_result_that_rests_on_a_config_map_is_incomplete_until_its_files_are_supplied() {
    let team = in_config_map(json!({"name": "shop", "namespaces": ["shop"]}));
    let admin = in_config_map(json!({}));
    for (workdir, command, without, with) in [
        (&team, "review -n shop web.yaml", 2, 1),
        (&team, "review -n other web.yaml", 0, 0),
        (&team, "policies -n shop", 2, 0),
        (&admin, "review -n other web.yaml", 2, 1),
        (&admin, "policies -n other", 2, 0),
        (&admin, "check", 2, 0),
    ] {
        let command = format!("{command} --values values.yaml");
        let lacking = workdir.run(&command).await;
        assert_eq!(lacking.status, without, "{command}: {lacking:?}");
        assert_eq!(
            lacking.stderr.contains("--directory teams/shop=PATH"),
            without == 2,
            "{lacking:?}"
        );
        assert!(!lacking.stdout.contains("0 policies apply"));
        let supplied = workdir
            .run(&format!("{command} --directory teams/shop=shop"))
            .await;
        assert_eq!(supplied.status, with, "{command}: {supplied:?}");
    }
    let misspelt = team
        .run("check --values values.yaml --directory team/shop=shop")
        .await;
    let too_high = team
        .with("all/shop/policy.yaml", "")
        .run("review --values values.yaml --directory teams/shop=all")
        .await;
    assert_has(&too_high.stderr, &["only folders"]);
    assert_has(&misspelt.stderr, &["only [\"teams/shop\"]"]);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_command_that_reads_the_cluster_takes_a_config_map_from_there() {
    let (cluster, workdir) = (
        Cluster::start().await,
        in_config_map(json!({"name": "shop", "namespaces": ["default"]})),
    );
    let run = async |command: &str| {
        let command = workdir.command(&format!("{command} --values values.yaml"));
        command.env("KUBECONFIG", cluster.kubeconfig()).run().await
    };
    let scan = run("scan -o json").await;
    assert_eq!((scan.status, &scan.json()["complete"]), (2, &json!(false)));
    cluster.create_namespace("admission-gateway").await;
    let metadata = json!({"name": "shop", "namespace": "admission-gateway"});
    let data = json!({"policy.yaml": refusing_services().to_string()});
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
        .await;
    for command in ["scan", "review --cluster web.yaml"] {
        let output = run(command).await;
        assert!(
            output.status == 1 && output.stdout.contains("shop.no"),
            "{output:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn layers_give_the_policies_that_helm_renders() {
    let exempt = json!({"exempt": {"namespaces": ["kube-system", "kube-node-lease", "shop"]}});
    let base = json!({"config": merged(refusing_services(), json!({"registration": exempt}))});
    let warning = merged(
        refusing_services()["routes"][0].clone(),
        json!({"action": "Warn"}),
    );
    for (layer, listed) in [
        ("replicas: 3".to_owned(), 0),
        (String::new(), 0),
        ("config: {registration: {exempt: null}}".into(), 1),
        (json!({"config": {"routes": [warning], "registration": {"exempt": {"namespaces": []}}}}).to_string(), 1),
    ] {
        let workdir = Workdir::new("").with("a.yaml", base.to_string()).with("b.yaml", &layer);
        let helm = tool("helm").args("template -n admission-gateway -s templates/configmap.yaml -f a.yaml -f b.yaml admission-gateway".split(' '));
        let rendered = helm.arg(repository().join("deploy/chart")).current_dir(workdir.path("")).run().await.success();
        let rendered: Value = serde_saphyr::from_str(&rendered).unwrap();
        let workdir = workdir.with("gateway.yaml", rendered["data"]["gateway.yaml"].as_str().unwrap());
        let expected = workdir.run("policies -n shop -o json").await.json();
        let found = workdir.run("policies -n shop -o json --values a.yaml --values b.yaml").await.json();
        assert_eq!(found["policies"], expected["policies"], "{layer}");
        assert_eq!(found["policies"].as_array().unwrap().len(), listed);
    }
}

#[tokio::test]
async fn a_fault_is_placed_in_the_layer_that_has_it() {
    let base = "config:\n  server:\n    timeuot: 1s\n";
    let layer = "config:\n  routes:\n    - name: a\n      backends: [absent]\n";
    let workdir = Workdir::new("").with("a.yaml", base).with("b.yaml", layer);
    let shown = workdir
        .run("check --values a.yaml --values b.yaml")
        .await
        .stdout;
    assert_has(
        &shown,
        &[
            "a.yaml:3:5: server.timeuot",
            "b.yaml:4:18: routes[0].backends[0]",
        ],
    );
}

#[tokio::test]
async fn a_label_value_that_helm_refuses_is_refused() {
    let mut config = refusing_services();
    config["routes"][0]["match"]["objectSelector"] = json!({"matchLabels": {"checked": "VALUE"}});
    for (written, status) in [("yes", 1), ("1.10", 1), ("'yes'", 0)] {
        let values = json!({"config": config})
            .to_string()
            .replace("\"VALUE\"", &format!(" {written}"));
        let output = Workdir::new(values)
            .run("check --values gateway.yaml")
            .await;
        assert_eq!(
            (output.status, output.stdout.contains("quote it")),
            (status, status == 1),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_release_or_an_application_gives_its_values_and_its_namespace() {
    let values = json!({"config": refusing_services()});
    let release = |spec| json!({"kind": "HelmRelease", "metadata": {"namespace": "flux"}, "spec": merged(json!({"targetNamespace": "policy", "values": values}), spec)});
    let application = |helm| json!({"kind": "Application", "spec": {"destination": {"namespace": "policy"}, "source": {"helm": helm}}});
    for (object, refusal) in [
        (release(json!({})), None),
        (application(json!({"valuesObject": values})), None),
        (application(json!({"values": values.to_string()})), None),
        (
            release(json!({"valuesFrom": [{"kind": "ConfigMap", "name": "more"}]})),
            Some("with another --values"),
        ),
        (
            application(json!({"valuesObject": values, "valueFiles": ["more.yaml"]})),
            Some("with another --values"),
        ),
        (
            application(
                json!({"valuesObject": values, "parameters": [{"name": "config.routes[0].action"}]}),
            ),
            Some("move it into the values"),
        ),
        (
            release(json!({"chart": {"spec": {"valuesFiles": ["values.yaml", "prod.yaml"]}}})),
            Some("with another --values"),
        ),
        (
            release(json!({"valuesFrom": [{"name": "more", "targetPath": "config.routes"}]})),
            Some("move it into the values"),
        ),
        (
            release(json!({"values": {"confg": {}}})),
            Some("did you mean `config`?"),
        ),
    ] {
        let workdir =
            Workdir::new(format!("kind: OCIRepository\n---\n{object}")).with("web.yaml", SERVICE);
        for (namespace, status) in [("policy", 0), ("admission-gateway", 1)] {
            let output = workdir
                .run(&format!(
                    "review --values gateway.yaml -n {namespace} web.yaml"
                ))
                .await;
            assert_eq!(
                output.status,
                refusal.map_or(status, |_| 2),
                "{object}: {output:?}"
            );
            assert_has(&output.stderr, &[refusal.unwrap_or_default()]);
        }
    }
}

#[tokio::test]
async fn a_later_layer_neither_stands_for_missing_values_nor_exempts_its_own_namespace() {
    let from = json!([{"name": "one"}, {"name": "two"}]);
    let spec = json!({"targetNamespace": "policy", "valuesFrom": from, "values": {"config": refusing_services()}});
    let workdir = (Workdir::new("").with("web.yaml", SERVICE))
        .with(
            "release.yaml",
            json!({"kind": "HelmRelease", "spec": spec}).to_string(),
        )
        .with(
            "patch.yaml",
            "{kind: HelmRelease, metadata: {namespace: default}, spec: {values: {replicas: 3}}}",
        )
        .with(
            "other.yaml",
            "{kind: HelmRelease, spec: {targetNamespace: default, chartRef: {name: other}}}",
        );
    for (layers, status) in [
        ("gateway release", 2),
        ("gateway gateway release patch", 1),
        ("gateway gateway release other", 2),
    ] {
        let flags = String::from_iter(
            layers
                .split(' ')
                .map(|name| format!(" --values {name}.yaml")),
        );
        let output = workdir.run(&format!("review web.yaml{flags}")).await;
        assert_eq!(output.status, status, "{layers}: {output:?}");
    }
}

#[tokio::test]
async fn a_teams_file_is_checked_alone_as_confined() {
    let mut part = refusing_services();
    for (url, status) in [("http://own.shop.svc", 0), ("http://other.billing.svc", 1)] {
        part["backends"][0] = json!({"name": "no", "http": {"url": url}});
        let workdir = Workdir::new(&part);
        workdir.run("check").await.success();
        let output = workdir
            .run("check --strict --team-namespaces shop,shop-dev")
            .await;
        assert_eq!(output.status, status, "{output:?}");
        assert_eq!(
            output.stdout.contains("error: gateway.yaml:1:"),
            status == 1
        );
    }
}
