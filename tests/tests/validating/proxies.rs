//! `HTTPS_PROXY`, on the way to backends and to the cluster.

use std::sync::Arc;

use admission_gateway_tests::{Backend, Ca, Cluster, Gateway, Reply, eventually, free_port};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::{assert_call_failure, config_for, pod};

/// Takes every tunnel to one loopback port, whatever name is asked for, if the password is right.
struct Proxy {
    address: String,
    /// The request lines.
    asked: Arc<Mutex<Vec<String>>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let shared = asked.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(tunnel(stream, port, shared.clone()));
            }
        });
        Self {
            address,
            asked,
            _accepting: AbortOnDropHandle::new(accepting),
        }
    }

    fn url(&self) -> String {
        format!("http://user:secret@{}", self.address)
    }
}

async fn tunnel(
    stream: TcpStream,
    port: u16,
    asked: Arc<Mutex<Vec<String>>>,
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    asked.lock().extend(head.lines().next().map(String::from));
    if !head.contains("Basic dXNlcjpzZWNyZXQ=") {
        return stream.write_all(b"HTTP/1.1 407 No\r\n\r\n").await;
    }
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut stream, &mut server).await.map(drop)
}

fn behind_a_proxy(backend: &Backend) -> Value {
    let url = json!({backend.transport(): {"url": "https://policy.invalid:8443"}});
    config_for(&[backend.config_with("policy", url)])
}

#[tokio::test]
async fn an_https_backend_is_reached_through_the_proxy_unless_it_is_on_loopback() {
    let ca = Ca::generate();
    for builder in [Backend::builder(), Backend::builder().grpc()] {
        let identity = ca.server(&["policy.invalid", "127.0.0.1"]);
        let builder = builder.tls(&ca).identity(identity);
        let backend = builder.start(|_| Reply::deny("reached")).await;
        let proxy = Proxy::to(backend.port()).await;
        for config in [
            behind_a_proxy(&backend),
            config_for(&[backend.config("policy")]),
        ] {
            let gateway = Gateway::builder(config).env("HTTPS_PROXY", proxy.url());
            let verdict = gateway.start().await.validate(&pod()).await;
            assert_eq!(verdict.message(), "policy: reached");
            assert_eq!(
                *proxy.asked.lock(),
                ["CONNECT policy.invalid:8443 HTTP/1.1"]
            );
        }
    }
}

#[tokio::test]
async fn a_proxys_failure_is_blamed_on_it_without_its_password() {
    let backend = Backend::builder().tls(&Ca::generate());
    let backend = backend.start(|_| Reply::allow()).await;
    let proxy = Proxy::to(backend.port()).await;
    for address in [proxy.address.clone(), format!("127.0.0.1:{}", free_port())] {
        let gateway = Gateway::builder(behind_a_proxy(&backend));
        let gateway = gateway.env("https_proxy", format!("user:hunter2@{address}"));
        let gateway = gateway.start().await;
        let verdict = gateway.validate(&pod()).await;
        assert_call_failure(&verdict, "policy", &address);
        assert!(verdict.message().contains(&format!("proxy {address}: ")));
        let is_logged = async || gateway.logs().contains(&format!("proxy {address}: "));
        eventually("the failure in the log", is_logged).await;
        assert!(!(gateway.logs() + verdict.message()).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_socks_proxy_stops_the_start_and_its_password_is_not_logged() {
    let backend = Backend::builder().tls(&Ca::generate());
    let backend = backend.start(|_| Reply::allow()).await;
    let socks = format!("socks5://user:hunter2@127.0.0.1:{}", free_port());
    let gateway = Gateway::builder(behind_a_proxy(&backend)).env("HTTPS_PROXY", socks);
    let log = gateway.spawn().wait().await.stderr;
    assert!(log.contains("HTTPS_PROXY must be an http:// URL"), "{log}");
    assert!(!log.contains("hunter2"), "{log}");
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_cluster_is_reached_through_a_proxy_when_kubectl_would_use_it() {
    let cluster = Cluster::start().await;
    let port = cluster.url().rsplit(':').next().unwrap().parse().unwrap();
    let backend = Backend::http(|_| Reply::allow()).await;
    let mut config = config_for(&[backend.config("policy")]);
    config["routes"][0]["match"]["namespaceSelector"] = json!({"matchLabels": {"a": "b"}});
    for (is_remote, is_in_the_file, no_proxy, is_proxied) in [
        (false, false, "127.0.0.1", false),
        (false, false, "", false),
        (false, true, "127.0.0.1", true),
        (true, false, "example.com", true),
        (true, false, ",x", true),
        (false, true, "x,,[", true),
    ] {
        let (proxy, path) = (Proxy::to(port).await, cluster.kubeconfig());
        let mut file: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let entry = &mut file["clusters"][0]["cluster"];
        if is_remote {
            entry["server"] = "https://cluster.invalid".into();
            entry["tls-server-name"] = "localhost".into();
        }
        if is_in_the_file {
            entry["proxy-url"] = proxy.url().into();
        }
        std::fs::write(&path, file.to_string()).unwrap();
        let gateway = Gateway::builder(config.clone()).env("KUBECONFIG", path);
        let gateway = gateway.env("HTTPS_PROXY", proxy.url());

        // It is ready once it has listed the namespaces.
        gateway.env("NO_PROXY", no_proxy).start().await;

        assert_eq!(!proxy.asked.lock().is_empty(), is_proxied, "{file}");
    }
}
