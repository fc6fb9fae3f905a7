//! The listener, and requests that are not proper reviews.

use std::sync::Arc;

use admission_gateway_tests::{
    Backend, Client, Gateway, LONGEST_WAIT, Protocol, Reply, cli, client_tls, eventually_some,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{gateway_for, pod, pod_with};

#[tokio::test]
async fn a_malformed_review_gets_a_400_that_names_the_cause() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = gateway_for(&[backend.config("policy")]).await;
    let changed = |changes: Value| admission_gateway_tests::merged(pod(), changes).to_string();
    let cases = [
        (String::new(), "EOF"),
        ("not JSON".into(), "line 1"),
        (pod().to_string()[..500].into(), "EOF"),
        (format!("{} {{}}", pod()), "trailing"),
        ("[]".into(), "expected"),
        (changed(json!({"request": null})), "request"),
        (changed(json!({"apiVersion": null})), "apiVersion"),
        (
            changed(json!({"apiVersion": "admission.k8s.io/v2"})),
            "apiVersion",
        ),
        (changed(json!({"kind": "Pod"})), "AdmissionReview"),
        (changed(json!({"request": {"uid": null}})), "uid"),
        (
            changed(json!({"request": {"operation": null}})),
            "operation",
        ),
        (
            changed(json!({"request": {"operation": "PATCH"}})),
            "CREATE",
        ),
        (changed(json!({"request": {"resource": null}})), "resource"),
        (changed(json!({"request": {"dryRun": "yes"}})), "bool"),
    ];
    for (body, cause) in cases {
        let response = gateway.post("/validate", body).await;
        assert_eq!(response.status, 400, "{cause}: {response:?}");
        assert!(response.body.contains(cause), "{cause}: {response:?}");
    }
    assert_eq!(backend.count(), 0);
    assert!(gateway.validate(&pod()).await.allowed());
}

#[tokio::test]
async fn other_paths_and_methods_are_refused() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = gateway_for(&[backend.config("policy")]).await;
    for path in ["/", "/validated", "/metrics"] {
        assert_eq!(
            gateway.post(path, pod().to_string()).await.status,
            404,
            "{path}"
        );
    }
    let client = gateway.client(Protocol::Http1);
    assert_eq!(client.get("/validate").await.unwrap().status, 405);
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn a_deeply_nested_object_passes_through_when_nothing_looks_inside() {
    let allowing = Backend::grpc(|_| Reply::allow()).await;
    let gateway = gateway_for(&[allowing.config("policy")]).await;
    let nested = format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000));
    let body = pod_with("/object", "NESTED")
        .to_string()
        .replace(r#""NESTED""#, &nested);
    assert!(gateway.post("/validate", body).await.verdict().allowed());
    assert_eq!(allowing.calls()[0].grpc.as_ref().unwrap().object, nested);
}

async fn start_post(gateway: &Gateway, framing: &str) -> TlsStream<TcpStream> {
    let tls = TlsConnector::from(Arc::new(client_tls(&gateway.ca().pem(), None)));
    let stream = TcpStream::connect(("127.0.0.1", gateway.port()))
        .await
        .unwrap();
    let mut stream = tls
        .connect("localhost".try_into().unwrap(), stream)
        .await
        .unwrap();
    let head = format!(
        "POST /validate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{framing}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    stream
}

async fn status_line(stream: impl tokio::io::AsyncRead + Unpin) -> String {
    let mut lines = BufReader::new(stream).lines();
    let line = tokio::time::timeout(LONGEST_WAIT, lines.next_line()).await;
    line.unwrap().unwrap().unwrap()
}

#[tokio::test]
async fn a_review_declared_too_large_gets_a_413_before_it_is_sent() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = gateway_for(&[backend.config("policy")]).await;
    let stream = start_post(&gateway, &format!("Content-Length: {}", (32 << 20) + 1)).await;
    let status = status_line(stream).await;
    assert!(status.starts_with("HTTP/1.1 413"), "{status}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_endless_review_gets_a_413_in_bounded_memory() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = gateway_for(&[backend.config("policy")]).await;
    let before = gateway.process().peak_memory();
    let stream = start_post(&gateway, "Transfer-Encoding: chunked").await;
    let (reader, mut writer) = tokio::io::split(stream);
    let send = async {
        let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
        for _ in 0..4096 {
            if writer.write_all(chunk.as_bytes()).await.is_err() {
                break;
            }
        }
        std::future::pending().await
    };
    let status = tokio::select! {
        status = status_line(reader) => status,
        status = send => status,
    };
    assert!(status.starts_with("HTTP/1.1 413"), "{status}");
    let growth = gateway.process().peak_memory() - before;
    assert!(growth < 100 << 20, "grew by {growth} bytes");
    assert!(gateway.validate(&pod()).await.allowed());
}

#[tokio::test]
async fn port_zero_is_resolved_and_logged_as_json() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let files = gateway_for(&[backend.config("policy")]).await;
    let process = cli([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--admin-listen",
        "127.0.0.1:0",
    ])
    .arg("--config")
    .arg(files.path("gateway.yaml"))
    .spawn();
    let serving = eventually_some("the addresses in the log", async || {
        let log = process.stderr();
        let mut lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["message"] == "serving")
    })
    .await;
    let [listen, admin] = ["listen", "admin"].map(|field| serving[field].as_str().unwrap());

    let client = Client::new(
        &format!("https://{listen}"),
        &files.ca().pem(),
        Protocol::Http1,
        None,
    );
    assert!(client.review("/validate", &pod()).await.allowed());
    let admin = Client::plain(&format!("http://{admin}"));
    assert_eq!(admin.get("/healthz").await.unwrap().status, 200);
    assert_eq!(process.stdout(), "");
}
