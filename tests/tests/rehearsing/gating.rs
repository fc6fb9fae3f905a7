//! The job of docs/pull-requests.md.

use std::fs;

use admission_gateway_tests::{Program, binary, examples};
use serde_json::{Value, json};

use super::support::{Workdir, assert_has, assert_valid_sarif};

#[tokio::test]
#[ignore = "needs kustomize, python3, report-parsers, sarif-schema"]
async fn the_manuals_job_passes_good_manifests_and_marks_bad_ones() {
    let [workflow, release] = &examples("docs/pull-requests.md", "yaml")[..] else {
        panic!("the page has other examples");
    };
    let workflow: Value = serde_saphyr::from_str(workflow).unwrap();
    let steps = workflow["jobs"]["review"]["steps"]
        .as_array()
        .unwrap()
        .iter();
    let scripts = steps
        .filter(|step| step["name"] != "Install")
        .filter_map(|step| step["run"].as_str());
    let script = format!(
        "PATH={}:$PATH\n{}",
        binary().parent().unwrap().display(),
        String::from_iter(scripts)
    );

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"]});
    let policy = json!({
        "backends": [{"name": "internal", "cel": {"validations": [{"expression": "object.spec.type == 'ClusterIP'"}]}}],
        "routes": [{"name": "services", "match": {"rules": [rule]}, "backends": ["internal"]}],
    });
    let service = |spec| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec});
    let cases = json!({"cases": [{"name": "open", "object": service(json!({"type": "NodePort"})), "expect": {"verdict": "denied"}}]});
    for (is_bad, service_type, rules) in [
        (false, None, json!([])),
        (
            true,
            Some("LoadBalancer"),
            json!(["shop.internal", "pod-security"]),
        ),
    ] {
        let pod = json!({"hostNetwork": is_bad, "containers": [{"name": "web", "image": "web:1"}]});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": pod}}});
        let workdir = (Workdir::new("").with("clusters/prod/gateway.yaml", release))
            .with("teams/shop/policy.yaml", policy.to_string())
            .with("teams/shop/policy.test.yaml", cases.to_string())
            .with(
                "apps/prod/kustomization.yaml",
                "{namespace: shop, resources: [service.json, deployment.json]}",
            )
            .with(
                "apps/prod/service.json",
                service(json!({"type": service_type})).to_string(),
            )
            .with("apps/prod/deployment.json", deployment.to_string());
        let output = Program::new("bash")
            .args(["-e", "-c", &script])
            .current_dir(workdir.path(""))
            .run()
            .await;
        assert_eq!(output.status, i32::from(is_bad), "{output:?}");
        let log = fs::read_to_string(workdir.path("admission.sarif")).unwrap();
        assert_valid_sarif(&log).await;
        assert_has(&log, &["signatures was skipped"]);
        let log: Value = log.parse().unwrap();
        let results = log["runs"][0]["results"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(results.map(|one| one["ruleId"].clone())),
            rules
        );
    }
}
