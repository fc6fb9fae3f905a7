//! What `check` and `import` say about files that are nearly right.

use admission_gateway_tests::{Cluster, binary, cli, examples};

use super::support::{Workdir, assert_has};

const CONFIG: &str = r#"backends:
  - name: images
    http: {url: "https://images.example.com/"}
routes:
  - name: all
    match: {rules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [services]}]}
    backends: [images]
  - name: legacy
    match:
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]
      namespaceSelector: {matchLabels: {legacy: "true"}}
    backends: [images]
    action: Audit
"#;
const WEBHOOK: &str = r#"---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: images}
webhooks:
  - name: images.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://127.0.0.1:1/"}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
"#;

#[tokio::test]
async fn settings_that_do_not_do_what_they_seem_to_get_a_note() {
    let check = async |config| Workdir::new(config).command("check --strict").run().await;
    let shown = check(CONFIG.to_owned()).await.success();
    assert_has(&shown, &["note: gateway.yaml:13:13", "use `exceptions`"]);
    let apart = CONFIG.replace(r#"["*"]"#, "[UPDATE]");
    assert!(!check(apart.clone()).await.success().contains("note"));
    let blind = apart.replace("    http:", "    view: {only: []}\n    http:");
    assert_has(&check(blind).await.success(), &["note: ", "sees no object"]);
}

#[tokio::test]
async fn a_tab_is_reported_on_its_own_line() {
    for (index, line) in CONFIG.lines().enumerate().skip(1) {
        let mut lines: Vec<_> = CONFIG.lines().collect();
        let indented = format!("\t{}", line.trim_start());
        lines[index] = &indented;
        let output = Workdir::new(lines.join("\n")).command("check").run().await;
        let place = format!("gateway.yaml:{}:1: ", index + 1);
        assert_has(&output.stdout, &[&place, "tab"]);
    }
}

#[tokio::test]
async fn import_takes_repeated_keys_and_functions_newer_than_the_gateway() {
    let chart = "kind: Service\nmetadata: {labels: {app: shop, app: shop}}\n";
    let condition = "    matchConditions: [{name: new, expression: \"[1].includes(1)\"}]\n";
    let input = format!("{chart}{WEBHOOK}    sideEffects: NoneOnDryRun\n{condition}");
    let output = cli(["import"]).stdin(&input).run().await;
    let notes = ["\"sideEffects\" appears twice", "left to the API server"];
    assert_has(&output.stderr, &notes);
    assert_has(&output.success(), &["apiServerConditions", "NoneOnDryRun"]);

    let typo = input.replace("[1].includes(1)", "'a'.startWith('a')");
    assert_eq!(cli(["import"]).stdin(typo).run().await.status, 2);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_manuals_import_names_the_operator_that_manages_a_registration() {
    let (cluster, directory) = (Cluster::start().await, tempfile::tempdir().unwrap());
    let create = cluster.kubectl(["create", "--field-manager=image-operator", "-f", "-"]);
    create.stdin(WEBHOOK).run().await.success();
    let folder = binary().parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let script = &examples("docs/migrating.md", "sh")[0];
    let shell = cluster.tool("sh").args(["-c", script]).env("PATH", path);
    let output = shell.current_dir(&directory).run().await;
    assert_has(&output.stderr, &["the field manager image-operator"]);
}
