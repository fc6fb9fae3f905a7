//! Manifests as people save them.

use admission_gateway_tests::{Ca, Output, cli};
use base64::prelude::*;
use serde_json::{Value, json};

const RELEASE: &str = "\
# Source: chart/templates/empty.yaml
---
apiVersion: v1
kind: Service
metadata: {name: images}
---
# Only a comment.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: images
  creationTimestamp: null
webhooks:
- name: images.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    caBundle: null
    service: {name: images, namespace: policy, path: /check}
  namespaceSelector:
    matchLabels: {checked: 'yes'}
    matchExpressions:
  objectSelector: {}
  rules:
  - apiGroups: ['']
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [pods, Deployment, pods/ephemeralcontainers]
---
";

const IMPORTED: &str = r#"backends:
  # From ValidatingWebhookConfiguration/images
  - name: images.example.com
    timeout: 10s
    failurePolicy: Fail
    http:
      url: https://images.policy.svc/check
      caBundleFrom: validatingwebhookconfiguration/images

routes:
  - name: images.example.com
    backends: [images.example.com]
    action: Deny
    match:
      rules:
        - apiGroups: [""]
          apiVersions: [v1]
          operations: [CREATE, UPDATE]
          resources: [pods, pods/ephemeralcontainers]
      namespaceSelector:
        matchLabels:
          checked: "yes"
"#;

async fn import(input: impl AsRef<[u8]>) -> Output {
    cli(["import"]).stdin(input).run().await
}

fn configuration() -> Value {
    serde_saphyr::from_str(RELEASE.split("---\n").nth(3).unwrap()).unwrap()
}

#[tokio::test]
async fn a_release_manifest_becomes_a_configuration_without_hazards() {
    let output = import(RELEASE).await;
    assert_eq!(output.stdout, IMPORTED, "{}", output.stderr);
    let notes: Vec<_> = output.stderr.lines().collect();
    assert!(
        notes.len() == 2 && notes[0].contains("\"Deployment\"") && notes[1].contains("park it"),
        "{notes:#?}"
    );
    let check = cli(["check", "--strict", "--config", "-"]).stdin(output.success());
    check.run().await.success();
}

#[tokio::test]
async fn every_way_of_saving_it_gives_the_same_result() {
    let windows = format!("\u{FEFF}{}", RELEASE.replace('\n', "\r\n"));
    let mut item = configuration();
    let version = item.as_object_mut().unwrap().remove("apiVersion");
    item.as_object_mut().unwrap().remove("kind");
    let typed_list = json!({"apiVersion": version, "kind": "ValidatingWebhookConfigurationList", "items": [item]});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"kind": "Service"}, configuration()]});
    let forms: [Vec<u8>; 7] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.clone().into(),
        configuration().to_string().into(),
        format!("{list:#}").into(),
        typed_list.to_string().into(),
        list["items"].to_string().into(),
    ];
    for form in forms {
        assert_eq!(import(form).await.success(), IMPORTED);
    }
}

#[tokio::test]
async fn a_bundle_is_copied_only_if_nothing_renews_it() {
    let (mut document, bundle) = (configuration(), Ca::generate().bundle());
    document["webhooks"][0]["clientConfig"]["caBundle"] = bundle.clone().into();
    assert!(
        import(document.to_string())
            .await
            .success()
            .contains(&bundle)
    );
    let needless = cli(["import", "--park"])
        .stdin(document.to_string())
        .run()
        .await;
    assert!(
        needless.status == 2 && needless.stderr.contains("needs no parking"),
        "{needless:?}"
    );
    for (key, words) in [
        ("cert-manager.io/inject-ca-from", "park it"),
        ("meta.helm.sh/release-name", "managed by the Helm release"),
        ("kubewardenPolicyName", "can't be parked, since Kubewarden"),
    ] {
        document["metadata"]["annotations"] = json!({key: "policy/\u{1b}[2J"});
        let output = import(document.to_string()).await;
        assert!(
            output.stderr.contains(words) && !output.stderr.contains('\u{1b}'),
            "{output:?}"
        );
        assert_eq!(output.success(), IMPORTED);
    }
    let refused = cli(["import", "--park"])
        .stdin(document.to_string())
        .run()
        .await;
    assert!(
        refused.status == 2 && refused.stderr.contains("can't be parked"),
        "{refused:?}"
    );
}

#[tokio::test]
async fn a_parked_webhook_is_imported_as_if_it_were_not() {
    let patch = cli(["import", "--park"])
        .stdin(RELEASE)
        .run()
        .await
        .success();
    let (mut document, patch) = (
        configuration(),
        serde_saphyr::from_str::<Value>(&patch).unwrap(),
    );
    let conditions = &patch["webhooks"][0]["matchConditions"];
    assert!(
        conditions[0]["expression"].as_str().unwrap().contains(
            ".name('images').check('enforce:https://images.policy.svc/check#1').allowed()"
        )
    );
    document["webhooks"][0]["matchConditions"] = conditions.clone();
    assert_eq!(import(document.to_string()).await.success(), IMPORTED);
}

#[tokio::test]
async fn a_key_beside_the_ca_is_left_out_and_noted() {
    let (mut document, ca) = (configuration(), Ca::generate());
    let bundle = BASE64_STANDARD.encode(ca.pem() + &ca.loopback().key);
    document["webhooks"][0]["clientConfig"]["caBundle"] = bundle.into();
    let output = import(document.to_string()).await;
    assert!(output.stderr.contains("holds a private key"), "{output:?}");
    assert!(output.success().contains(&format!("{}\n", ca.bundle())));
}

#[tokio::test]
async fn input_that_cannot_be_imported_gives_the_cause_and_no_result() {
    for (input, words) in [
        (String::new(), "found no webhook configuration"),
        (
            "NAME     WEBHOOKS   AGE\nimages   1          2d\n".into(),
            "-o yaml",
        ),
        (
            RELEASE.replace("[CREATE, UPDATE]", "[CREATE, PATCH]"),
            "standard input:28:26: webhooks[0].rules[0].operations[1]",
        ),
        (RELEASE.replace("['']", "[*]"), "quote it"),
        (
            RELEASE.replace("k8s.io/v1", "k8s.io/v2"),
            "`apiVersion` must be",
        ),
    ] {
        let output = import(input).await;
        assert_eq!((output.status, output.stdout.as_str()), (2, ""));
        assert!(output.stderr.contains(words), "{}", output.stderr);
    }
}

#[tokio::test]
async fn hazards_have_a_place_and_fail_only_a_strict_check() {
    let config = IMPORTED.replace(", pods/ephemeralcontainers", "");
    let lenient = cli(["check", "--config", "-"])
        .stdin(&config)
        .run()
        .await
        .success();
    assert!(
        lenient.contains(":15:7: routes[0].match.rules: pods are covered but"),
        "{lenient}"
    );
    let strict = cli(["check", "--strict", "--config", "-"])
        .stdin(&config)
        .run()
        .await;
    assert_eq!(strict.status, 1);
}
