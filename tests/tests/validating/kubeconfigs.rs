//! Kubeconfigs as laptops have them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use admission_gateway_tests::{
    Ca, Cluster, Gateway, Output, Program, cli, eventually, merged, tool,
};
use base64::prelude::*;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

/// The admin's, with these changes to its user and its cluster.
fn kubeconfig(cluster: &Cluster, user: Value, server: Value) -> std::path::PathBuf {
    let path = cluster.kubeconfig();
    let mut file: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    file["users"][0]["user"] = merged(file["users"][0]["user"].take(), user);
    file["clusters"][0]["cluster"] = merged(file["clusters"][0]["cluster"].take(), server);
    std::fs::write(&path, file.to_string()).unwrap();
    path
}

fn inspect() -> Program {
    cli(["inspect"])
}

async fn as_user(cluster: &Cluster, mut user: Value) -> Output {
    user["token"] = Value::Null;
    inspect()
        .env("KUBECONFIG", kubeconfig(cluster, user, json!({})))
        .run()
        .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn old_and_short_lived_certificates_work() {
    let ca = Ca::generate();
    let cluster = &Cluster::own()
        .file("clients.crt", ca.pem())
        .flag("--client-ca-file=clients.crt")
        .start()
        .await;
    let binding = "create clusterrolebinding leaf --clusterrole=cluster-admin --user=leaf";
    cluster.kubectl(binding.split(' ')).run().await.success();
    let identity = ca.client("leaf");
    let [cert, key] =
        [ca.as_version_1(&identity.cert), identity.key].map(|pem| BASE64_STANDARD.encode(pem));
    as_user(
        cluster,
        json!({"client-certificate-data": cert, "client-key-data": key}),
    )
    .await
    .success();

    // The plugin prints whatever the file holds.
    let credential = cluster.path("credential.json");
    let issue = async |lasts: u64| {
        let end = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs()
            + lasts;
        let identity = ca.loopback_with(rcgen::KeyPair::generate().unwrap(), |leaf| {
            leaf.not_after = (UNIX_EPOCH + Duration::from_secs(end)).into()
        });
        let time = tool("date")
            .args(["-u", "+%FT%TZ", "-d", &format!("@{end}")])
            .run()
            .await
            .success();
        let status = json!({"clientCertificateData": identity.cert, "clientKeyData": identity.key, "expirationTimestamp": time.trim()});
        let (whole, next) = (
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}),
            cluster.path("next.json"),
        );
        std::fs::write(&next, whole.to_string()).unwrap();
        std::fs::rename(next, &credential).unwrap();
        UNIX_EPOCH + Duration::from_secs(end + 1)
    };
    let end = issue(8).await;
    let exec = json!({"token": null, "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [credential], "interactiveMode": "Never"}});
    let config = json!({"backends": [], "routes": [], "registration": {"manage": true, "url": "https://127.0.0.1:1"}});
    let gateway = Gateway::builder(config)
        .env("KUBECONFIG", kubeconfig(cluster, exec, json!({})))
        .start()
        .await;
    issue(3600).await;
    eventually("the first certificate to expire", async || {
        SystemTime::now() > end
    })
    .await;
    let overrides =
        json!({"metadata": {"name": "admission-gateway-overrides"}, "data": {"absent": "Off"}});
    cluster
        .api()
        .post("/api/v1/namespaces/default/configmaps", &overrides)
        .await
        .success();
    eventually("a later read", async || {
        gateway.logs().contains("the override of absent is ignored")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn socks_oidc_and_an_empty_current_context_are_as_with_kubectl() {
    let cluster = &Cluster::start().await;
    let empty = cluster.path("empty.kubeconfig");
    std::fs::write(
        &empty,
        "{apiVersion: v1, kind: Config, current-context: \"\"}",
    )
    .unwrap();
    let both = std::env::join_paths([empty, cluster.kubeconfig()]).unwrap();
    inspect().env("KUBECONFIG", both).run().await.success();

    let oidc =
        |token: String| json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    as_user(cluster, oidc(cluster.token("admin")))
        .await
        .success();
    let expired = as_user(
        cluster,
        oidc(format!(
            "e30.{}.x",
            BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)
        )),
    )
    .await;
    assert!(
        expired.status == 2 && expired.stderr.contains("run any kubectl command"),
        "{expired:?}"
    );

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("socks5://{}", listener.local_addr().unwrap());
    let server = json!({"server": "https://cluster.invalid", "tls-server-name": "localhost", "proxy-url": proxy});
    let address = cluster.url().replace("https://", "");
    let proxying = async {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(socks(stream, address.clone()));
        }
    };
    tokio::select! {
        () = proxying => unreachable!(),
        output = inspect().env("KUBECONFIG", kubeconfig(cluster, json!({}), server)).run() => drop(output.success()),
    }
}

/// Takes a request for any host name to this address.
async fn socks(mut client: TcpStream, address: String) -> std::io::Result<()> {
    let mut head = [0; 5];
    client.read_exact(&mut head[..3]).await?;
    client.write_all(&[5, 0]).await?;
    client.read_exact(&mut head).await?;
    client
        .read_exact(&mut vec![0; usize::from(head[4]) + 2])
        .await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    copy_bidirectional(&mut client, &mut TcpStream::connect(address).await?)
        .await
        .map(drop)
}
