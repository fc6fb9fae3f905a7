//! What reaches a backend over HTTP and gRPC.

use admission_gateway_tests::{Backend, Protocol, Reply, fixture, fixture_names};
use http::Version;
use serde_json::json;

use super::{both_transports, gateway_for, pod, pod_with};

#[tokio::test]
async fn every_fixture_reaches_both_transports_unchanged_and_gets_their_verdict() {
    let backends = both_transports(|call| match call.request()["operation"].as_str() {
        Some("CREATE") => Reply::allow(),
        operation => Reply::deny(operation.unwrap()),
    });
    let [http, grpc] = backends.await;
    let whole = || json!({"view": {"redactSecrets": false}});
    let entries = [
        http.config_with("web", whole()),
        grpc.config_with("rpc", whole()),
    ];
    let gateway = gateway_for(&entries).await;
    for name in fixture_names() {
        let review = fixture(&name);
        let operation = review["request"]["operation"].as_str().unwrap();
        let verdict = gateway.validate(&review).await;
        assert_eq!(verdict.allowed(), operation == "CREATE", "{name}");
        for (backend, called) in [(&http, "web"), (&grpc, "rpc")] {
            let denial = format!("{called}: {operation}");
            assert_eq!(verdict.message().contains(&denial), !verdict.allowed());
            let calls = backend.take_calls();
            assert_eq!(calls.len(), 1, "{name} to {called}");
            assert_eq!(calls[0].json(), &review, "{name} to {called}");
        }
    }
}

#[tokio::test]
async fn both_review_versions_are_answered_in_kind_over_both_http_versions() {
    let [http, grpc] = both_transports(|_| Reply::deny("no")).await;
    let gateway = gateway_for(&[http.config("web"), grpc.config("rpc")]).await;
    let protocols = [
        (Protocol::Http1, Version::HTTP_11),
        (Protocol::Http2, Version::HTTP_2),
    ];
    for (protocol, version) in protocols {
        for api_version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
            let mut review = pod();
            review["apiVersion"] = api_version.into();
            let client = gateway.client(protocol);
            let response = client.post("/validate", review.to_string()).await.unwrap();
            assert_eq!(response.version, version);
            assert_eq!(response.headers["content-type"], "application/json");
            assert_eq!(response.json()["apiVersion"], api_version);
            let verdict = response.verdict();
            assert_eq!(verdict.0["uid"], review["request"]["uid"]);
            assert_eq!(verdict.code(), 400, "{verdict:?}");
            assert_eq!(
                http.take_calls()[0].json(),
                &pod(),
                "a backend speaks v1 unless it says otherwise"
            );
        }
    }
}

#[tokio::test]
async fn unknown_fields_nulls_and_large_numbers_arrive_unchanged() {
    let object = r#"{"z":9223372036854775807,"a":[-9223372036854775808,18446744073709551615,1.10,1e400,null],"s":"\u003c\ud83d\ude00"}"#;
    let mut review = pod_with("/object", "OBJECT");
    review["request"]["addedLater"] = json!({"id": 9007199254740993_u64, "none": null});
    let body = review.to_string().replace(r#""OBJECT""#, object);
    let http = Backend::http(|_| Reply::raw(200, allowing_pod())).await;
    let grpc = Backend::grpc(|_| Reply::allow()).await;
    let gateway = gateway_for(&[http.config("web"), grpc.config("rpc")]).await;

    let verdict = gateway.post("/validate", body).await.verdict();

    assert!(verdict.allowed(), "{verdict:?}");
    let added = r#""addedLater":{"id":9007199254740993,"none":null}"#;
    let sent = String::from_utf8(http.calls()[0].body.to_vec()).unwrap();
    assert!(sent.contains(object) && sent.contains(added), "{sent}");
    let message = grpc.calls()[0].grpc.clone().unwrap();
    assert_eq!(message.object, object);
    assert_eq!(message.other_fields, format!("{{{added}}}"));
    assert_eq!(message.old_object, "");
}

fn allowing_pod() -> String {
    let response = json!({"uid": pod()["request"]["uid"], "allowed": true});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string()
}

#[tokio::test]
async fn the_whole_identity_of_the_user_arrives() {
    let user =
        json!({"username": "é", "uid": "7", "groups": ["a", "b"], "extra": {"scopes": ["x", "y"]}});
    for backend in both_transports(|_| Reply::allow()).await {
        let gateway = gateway_for(&[backend.config("policy")]).await;
        gateway.validate(&pod_with("/userInfo", user.clone())).await;
        assert_eq!(backend.calls()[0].request()["userInfo"], user);
    }
}

#[tokio::test]
async fn a_call_carries_its_path_and_its_deadline() {
    let [http, grpc] = both_transports(|_| Reply::allow()).await;
    let settings = json!({"http": {"url": format!("{}/v1/check", http.url())}, "timeout": "7s"});
    let gateway = gateway_for(&[http.config_with("web", settings), grpc.config("rpc")]).await;

    gateway.review("/validate?timeout=30s", &pod()).await;

    let call = &http.calls()[0];
    assert_eq!(call.path, "/v1/check");
    let seconds_left = |seconds| call.query == format!("timeout={seconds}s");
    assert!((5..=7).any(seconds_left), "{}", call.query);
    assert_eq!(call.header("content-type"), Some("application/json"));
    let call = &grpc.calls()[0];
    assert_eq!(call.path, "/admission.gateway.v1.AdmissionBackend/Review");
    let timeout = call.header("grpc-timeout").unwrap();
    let microseconds: u64 = timeout.strip_suffix('u').unwrap().parse().unwrap();
    assert!(
        (7_000_000..=10_000_000).contains(&microseconds),
        "{timeout}"
    );
}

#[tokio::test]
async fn connections_to_backends_are_reused() {
    for backend in both_transports(|_| Reply::allow()).await {
        let gateway = gateway_for(&[backend.config("policy")]).await;
        for _ in 0..50 {
            assert!(gateway.validate(&pod()).await.allowed());
        }
        assert_eq!(backend.count(), 50);
        // A call may start before the previous one's connection is back in the pool.
        assert!(backend.connections() <= 5, "{}", backend.connections());
    }
}

#[tokio::test]
async fn two_objects_of_3_mib_get_a_verdict_over_both_transports() {
    let size = 3 << 20;
    let mut review = fixture("deployment-update");
    for side in ["object", "oldObject"] {
        review["request"][side]["data"] = "x".repeat(size).into();
    }
    let backends = both_transports(|call| {
        let length = |side: &str| call.request()[side]["data"].as_str().unwrap().len();
        Reply::deny(format!("{} bytes", length("object") + length("oldObject")))
    });
    let [http, grpc] = backends.await;
    let gateway = gateway_for(&[http.config("web"), grpc.config("rpc")]).await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let verdict = gateway.client(protocol).review("/validate", &review).await;
        for name in ["web", "rpc"] {
            let denial = format!("{name}: {} bytes", 2 * size);
            assert!(verdict.message().contains(&denial), "{verdict:?}");
        }
    }
}

#[tokio::test]
async fn odd_reply_headers_and_an_escaped_slash_are_treated_as_the_api_server_treats_them() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let response = json!({"uid": pod()["request"]["uid"], "allowed": true});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    for header in ["X-Note: one\r\n two", "X-Note : one"] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/a%2Fb", listener.local_addr().unwrap());
        let gateway = gateway_for(&[json!({"name": "policy", "http": {"url": url}})]).await;
        let backend = async {
            let (mut stream, mut line) = (
                BufReader::new(listener.accept().await.unwrap().0),
                String::new(),
            );
            stream.read_line(&mut line).await.unwrap();
            let length = body.to_string().len();
            let reply =
                format!("HTTP/1.1 200 OK\r\n{header}\r\nContent-Length: {length}\r\n\r\n{body}");
            stream.write_all(reply.as_bytes()).await.unwrap();
            (line, stream)
        };
        let review = pod();
        let (verdict, (line, _open)) = tokio::join!(gateway.validate(&review), backend);
        assert!(verdict.allowed(), "{header}: {verdict:?}");
        assert!(line.starts_with("POST /a/b?timeout="), "{line}");
    }
}
