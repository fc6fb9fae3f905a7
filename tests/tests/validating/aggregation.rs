//! Several verdicts become one.

use std::time::Duration;

use admission_gateway_tests::{Backend, Cluster, Reply};
use serde_json::json;

use super::{both_transports, gateway_for, pod, pod_with};

#[tokio::test]
async fn all_denials_arrive_in_configuration_order_with_the_first_ones_status() {
    let details = json!({"causes": [{"field": "spec.replicas", "message": "too many"}]});
    let status = json!({"status": {"code": 403, "reason": "Forbidden", "details": details}});
    let slow = Backend::http(move |_| {
        Reply::deny("one")
            .with(status.clone())
            .after(Duration::from_millis(200))
    })
    .await;
    let content = Backend::http(|_| Reply::allow()).await;
    let quick = Backend::grpc(|_| Reply::deny("two").with(json!({"status": {"code": 429}}))).await;
    let broken = Backend::http(|_| Reply::raw(500, "")).await;
    let gateway = gateway_for(&[
        slow.config("slow"),
        content.config("content"),
        quick.config("quick"),
        broken.config("broken"),
    ])
    .await;

    let verdict = gateway.validate(&pod()).await;

    let positions =
        ["slow: one", "quick: two", "broken: "].map(|part| verdict.message().find(part));
    assert!(
        positions[0] == Some(0) && positions.is_sorted(),
        "{verdict:?}"
    );
    assert!(!verdict.message().contains("content"), "{verdict:?}");
    assert_eq!((verdict.allowed(), verdict.code()), (false, 403));
    assert_eq!(verdict.0["status"]["reason"], "Forbidden");
    assert_eq!(verdict.0["status"]["details"], details);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn kubectl_prints_every_denial_after_one_that_calls_the_object_invalid() {
    let first = Backend::http(|call| {
        let causes = match call.request()["name"].as_str() {
            Some("with-causes") => json!([{"field": "data.size", "message": "too large"}]),
            _ => json!([]),
        };
        let details = json!({"kind": "ConfigMap", "name": "a", "causes": causes});
        let status = json!({"code": 422, "reason": "Invalid", "details": details});
        Reply::deny("see the causes").with(json!({"status": status}))
    })
    .await;
    let second = Backend::grpc(|_| Reply::deny("team: the label is immutable")).await;
    let gateway = gateway_for(&[first.config("first"), second.config("second")]).await;
    let cluster = Cluster::start().await;
    cluster.register(&gateway).await;

    for (name, own) in [
        ("with-causes", "data.size: too large"),
        ("without", "first: see the causes"),
    ] {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        let create = cluster.kubectl(["create", "--validate=false", "-f", "-"]);
        let printed = create.stdin(object.to_string()).run().await.stderr;
        let later = "second: team: the label is unchangeable";
        assert_eq!(
            printed,
            format!("The ConfigMap \"a\" is invalid: \n* {own}\n* {later}\n")
        );
    }
}

#[tokio::test]
async fn a_denial_always_has_a_code_that_the_api_server_can_send() {
    let backends = both_transports(|call| {
        let status = json!({"code": call.object()["spec"]["priority"], "reason": "Because"});
        Reply::deny("no").with(json!({"status": status}))
    });
    for backend in backends.await {
        let gateway = gateway_for(&[backend.config("policy")]).await;
        for (sent, expected) in [(-1, 400), (0, 400), (200, 400), (451, 451), (1000, 500)] {
            let verdict = gateway
                .validate(&pod_with("/object/spec/priority", sent))
                .await;
            assert_eq!(verdict.code(), expected, "{sent}");
            assert_eq!(verdict.0["status"]["reason"], "Because");
        }
    }
}

#[tokio::test]
async fn a_later_denial_does_not_make_the_reply_look_like_an_immutable_field() {
    let first = Backend::http(|_| Reply::deny("no")).await;
    let second = Backend::grpc(|_| Reply::deny("the label is immutable")).await;
    let gateway = gateway_for(&[first.config("first"), second.config("second")]).await;
    let verdict = gateway.validate(&pod()).await;
    assert!(
        verdict.message().contains("second: the label"),
        "{verdict:?}"
    );
    assert!(!verdict.message().contains("is immutable"), "{verdict:?}");
}

#[tokio::test]
async fn warnings_pass_once_each_and_on_denials_too() {
    let first = Backend::http(|_| Reply::allow().warn("shared").warn("").warn("two\nlines")).await;
    let second =
        Backend::grpc(|_| Reply::deny("no").warn("shared").warn("«quoted» \"text\"")).await;
    let gateway = gateway_for(&[first.config("first"), second.config("second")]).await;
    let verdict = gateway.validate(&pod()).await;
    assert!(!verdict.allowed());
    assert_eq!(
        verdict.warnings(),
        ["shared", "two lines", "«quoted» \"text\""]
    );
}

#[tokio::test]
async fn a_talkative_backend_does_not_crowd_out_the_warnings_of_others() {
    let talkative = Backend::http(|_| {
        (0..100).fold(Reply::allow(), |reply, n| reply.warn(format!("{n:0>200}")))
    })
    .await;
    let quiet = Backend::grpc(|_| Reply::allow().warn("important")).await;
    let gateway = gateway_for(&[talkative.config("talkative"), quiet.config("quiet")]).await;

    let verdict = gateway.validate(&pod()).await;

    let warnings = verdict.warnings();
    assert!(warnings.concat().chars().count() <= 4096);
    let (last, shown) = warnings.split_last().unwrap();
    assert!(shown.contains(&"important"), "{warnings:?}");
    assert!(last.contains(&(101 - shown.len()).to_string()), "{last}");
}

#[tokio::test]
async fn audit_annotations_are_named_after_their_backend() {
    let first = Backend::http(|_| Reply::allow().annotate("rule", "1")).await;
    let long_key = "k".repeat(63);
    let second = Backend::grpc(move |_| {
        Reply::deny("no")
            .annotate("rule", "2")
            .annotate(&long_key, "3")
    })
    .await;
    let gateway = gateway_for(&[first.config("first"), second.config("second")]).await;

    let verdict = gateway.validate(&pod()).await;

    assert_eq!(verdict.annotation("first.rule"), Some("1"));
    assert_eq!(verdict.annotation("second.rule"), Some("2"));
    let annotations = verdict.0["auditAnnotations"].as_object().unwrap();
    let (shortened, _) = annotations.iter().find(|(_, value)| *value == "3").unwrap();
    assert!(shortened.len() <= 63, "{shortened}");
}
