//! The warnings that only the API server knows.

use admission_gateway_tests::{Api, eventually, merged, read};
use serde_json::{Value, json};

use super::setup::*;

const ADVICE: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replicas}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}
  validations: [{expression: "false", message: 'say "please"'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: replicas}
spec: {policyName: replicas, validationActions: [Warn]}
"#;

/// Dry-run creates and patches of Deployments. Flux's own count as `APPLY`.
pub async fn probes_seen(setup: &Setup) -> u64 {
    let dry_runs = async |verb| {
        let labels = ["dry_run=\"All\"", "resource=\"deployments\"", verb];
        setup.cluster.requests(&labels).await
    };
    dry_runs("\"POST\"").await + dry_runs("\"PATCH\"").await
}

/// Turns on Pod Security's warnings and a policy's.
async fn advise(setup: &Setup) {
    let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}});
    let api = setup.cluster.api();
    api.patch("/api/v1/namespaces/team-a", &label)
        .await
        .success();
    setup.cluster.apply(ADVICE).await;
    let unowned = deployment("unowned", json!({}));
    eventually("both warnings", async || {
        setup.dry_run(&unowned).await.warnings().len() == 2
    })
    .await;
}

fn real_writes_only() -> Value {
    json!({"events": {"onDryRun": false}})
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn flux_events_and_describe_show_every_warning_that_kubectl_would() {
    let policy = policy().await;
    let alerts = [("notification.toolkit.fluxcd.io", "alerts")];
    let setup = Setup::probing_also(config_with(&policy, json!({})), &alerts).await;
    advise(&setup).await;
    let mut shown = String::new();
    for (owner, name) in [(APPS, "web"), (RELEASE, "cart")] {
        let workload = deployment(name, json!({"warn": "the image has no digest"}));
        let mut expected = setup.deploy(owner, workload).await.warnings();
        let alert = object(
            "notification.toolkit.fluxcd.io/v1beta2",
            "Alert",
            name,
            json!({}),
        );
        let sources = json!([{"kind": "Kustomization", "name": "*"}]);
        let spec = json!({"spec": {"providerRef": {"name": "chat"}, "eventSources": sources}});
        expected.extend(setup.deploy(owner, merged(alert, spec)).await.warnings());
        for kind in [
            "no digest",
            "PodSecurity",
            "ValidatingAdmissionPolicy",
            "deprecated",
        ] {
            assert!(
                expected.iter().any(|text| text.contains(kind)),
                "{kind}: {expected:?}"
            );
        }
        for text in &expected {
            setup
                .event(owner, &format!("/{name} in team-a: {text}"))
                .await;
        }
        assert_eq!(setup.events(owner).await.len(), expected.len());

        let target = format!("{}/{}", owner.kind, owner.name);
        let flux = setup
            .cluster
            .tool("flux")
            .args(["events", "--for", &target]);
        for program in [flux, setup.cluster.kubectl(["describe", &target])] {
            let output = program.args(["-n", "team-a"]).run().await.success();
            assert!(
                expected.iter().all(|text| output.contains(text)),
                "{output}"
            );
            shown += &output;
        }
    }
    println!("{shown}");
    let page = read("docs/tenants.md");
    let samples = page
        .lines()
        .filter_map(|line| line.split_once("Kustomization/apps  "));
    let samples: Vec<_> = samples
        .map(|(_, message)| message.trim_end_matches('…'))
        .collect();
    assert!(
        samples.len() > 1 && samples.iter().all(|text| shown.contains(text)),
        "{samples:?}"
    );
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn updates_jobs_and_services_are_repeated_well_enough_to_be_warned_of() {
    let policy = policy().await;
    let setup = Setup::probing_also(config_with(&policy, json!({})), &[("", "services")]).await;
    let web = deployment("web", json!({}));
    setup.deploy(RELEASE, web.clone()).await.success();
    eventually("the first probe", async || probes_seen(&setup).await == 1).await;
    advise(&setup).await;

    // Only a dry run, so the probe can't find the change in the stored object.
    let host = json!({"spec": {"template": {"spec": {"hostPID": true}}}});
    let drift_check = "helm-controller&dryRun=All";
    setup
        .apply(HELM, drift_check, &RELEASE.mark(merged(web.clone(), host)))
        .await
        .success();
    setup.event(RELEASE, "hostPID=true").await;
    assert_eq!(
        setup.saying(RELEASE, "please").await.len(),
        0,
        "that policy is for creates"
    );

    let pod = merged(
        web["spec"]["template"].clone(),
        json!({"spec": {"restartPolicy": "Never"}}),
    );
    let job = merged(
        object("batch/v1", "Job", "once", json!({})),
        json!({"spec": {"template": pod}}),
    );
    setup.deploy(RELEASE, job).await.success();
    setup
        .event(RELEASE, "Job/once in team-a: would violate PodSecurity")
        .await;

    let spec = json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    let service = merged(object("v1", "Service", "web", json!({})), spec);
    setup.deploy(RELEASE, service).await.success();
    setup
        .event(RELEASE, "Service/web in team-a: Validation failed")
        .await;
    assert!(
        !setup.gateway.logs().contains("a probe failed"),
        "{}",
        setup.gateway.logs()
    );
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn a_warning_from_both_a_backend_and_the_probe_appears_once() {
    let policy = policy().await;
    let setup = Setup::start(config_with(&policy, real_writes_only())).await;
    advise(&setup).await;
    let heard = setup
        .dry_run(&deployment("web", json!({})))
        .await
        .warnings();
    for (name, echoed, other) in [("a", &heard[0], &heard[1]), ("b", &heard[1], &heard[0])] {
        setup
            .deploy(APPS, deployment(name, json!({"warn": echoed})))
            .await
            .success();
        setup
            .event(APPS, &format!("/{name} in team-a: {other}"))
            .await;
        setup.settle(APPS).await;
        let events = setup.saying(APPS, &format!("Deployment/{name} ")).await;
        assert_eq!(events.iter().map(count).collect::<Vec<_>>(), [1, 1]);
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn a_probe_calls_no_backend_and_never_loops_even_if_the_gateway_is_a_deployer() {
    let policy = policy().await;
    let everyone = json!({"events": {"flux": {"deployers": ["system:serviceaccount:*"]}}});
    let setup = Setup::start(config_with(&policy, everyone)).await;
    advise(&setup).await;
    setup
        .set_inventory(RELEASE, "team-a_first_apps_Deployment")
        .await;
    policy.take_calls();
    for name in ["first", "second", "third"] {
        setup
            .deploy(RELEASE, deployment(name, json!({})))
            .await
            .success();
        setup.event(RELEASE, &format!("Deployment/{name}")).await;
    }
    eventually("three probes", async || probes_seen(&setup).await >= 3).await;
    assert_eq!(
        (probes_seen(&setup).await, policy.take_calls().len()),
        (3, 3)
    );

    // Looking like a probe is not enough.
    let denied = deployment("sly", json!({"deny": "no"}));
    let like_a_probe = "admission-gateway-probe&dryRun=All";
    assert_eq!(
        setup
            .apply("team-a:sly", like_a_probe, &denied)
            .await
            .status,
        400
    );
    setup.apply(GATEWAY, like_a_probe, &denied).await.success();
    // Nor is the identity, where no probe rule names the resource.
    let unprobed = object("v1", "ConfigMap", "sly", json!({"deny": "no"}));
    let refused = setup.apply(GATEWAY, like_a_probe, &unprobed).await;
    assert_eq!(refused.status, 400);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn the_probing_identity_is_refused_a_real_write() {
    let setup = Setup::start(example_config()).await;
    let name = "admission-gateway";
    let token = setup.cluster.service_account_token(name, name).await;
    let gateway: Api = setup.cluster.api().with_token(&token);
    let web = deployment("web", json!({}));
    setup.deploy(APPS, web.clone()).await.success();

    let (path, change) = (
        path_of(&web),
        json!({"metadata": {"labels": {"touched": "yes"}}}),
    );
    let refusal = "admission-gateway may only make dry runs";
    eventually("the guard", async || {
        gateway.patch(&path, &change).await.body.contains(refusal)
    })
    .await;
    gateway
        .patch(&format!("{path}?dryRun=All"), &change)
        .await
        .success();
    let other = deployment("other", json!({}));
    let created = gateway.post(path.trim_end_matches("/web"), &other).await;
    assert!(created.status == 403 && created.body.contains(refusal));
    let applied = gateway
        .apply(&(path_of(&other) + "?fieldManager=x"), &other)
        .await;
    assert!(applied.status == 403 && applied.body.contains(refusal));
    assert_eq!(gateway.delete(&path).await.status, 403);
    let secrets = "/api/v1/namespaces/team-a/secrets?dryRun=All";
    let secret = object("v1", "Secret", "db", json!({}));
    assert_eq!(gateway.post(secrets, &secret).await.status, 403);
}
