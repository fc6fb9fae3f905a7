//! The system's resolver, in a network of the test's own.

use std::env;

use admission_gateway_tests::{Backend, Gateway, Reply, binary, tool};
use serde_json::json;
use tokio::net::UdpSocket;

use super::common::{pod, routed};

const INSIDE: &str = "IN_OWN_NETWORK";
const SET_UP: &str = r#"ip link set lo up
echo 'nameserver 127.0.0.1' >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
exec "$0" "$@""#;

/// Runs itself again in new user, mount and network namespaces.
#[tokio::test]
#[ignore = "needs network-namespace"]
async fn a_lost_dns_packet_fails_no_call() {
    if env::var_os(INSIDE).is_none() {
        let directory = tempfile::tempdir().unwrap();
        let again = tool("unshare")
            .args(["--map-root-user", "--mount", "--net", "sh", "-ec", SET_UP])
            .arg(env::current_exe().unwrap())
            .args(["--ignored", "a_lost_dns_packet_fails_no_call"])
            .env(INSIDE, "true")
            .env("GATEWAY_UNDER_TEST", binary())
            .current_dir(&directory);
        assert!(again.run().await.success().contains("1 passed"));
        return;
    }
    let dns = UdpSocket::bind("127.0.0.1:53").await.unwrap();
    tokio::spawn(lose_one_query_and_answer_the_rest(dns));
    let backend = Backend::http(|_| Reply::allow()).await;
    let url = format!("http://policy.test:{}/", backend.port());
    let entry = backend.config_with("policy", json!({"http": {"url": url}}));
    let verdict = Gateway::start(routed(&[entry]))
        .await
        .validate(&pod())
        .await;
    assert!(verdict.allowed(), "{verdict:?}");
    assert_eq!(backend.count(), 1);
}

/// Every name has the IPv4 loopback address, and no other record.
async fn lose_one_query_and_answer_the_rest(socket: UdpSocket) {
    const ASKS_FOR_IPV4: [u8; 4] = [0, 1, 0, 1];
    const LOOPBACK: [u8; 16] = [0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4, 127, 0, 0, 1];
    let (mut query, mut has_lost_one) = ([0; 512], false);
    while let Ok((length, asker)) = socket.recv_from(&mut query).await {
        let mut reply = query[..length].to_vec();
        // These flags make it an answer without an error.
        reply[2..4].copy_from_slice(&[0x81, 0x80]);
        if reply.ends_with(&ASKS_FOR_IPV4) {
            if !std::mem::replace(&mut has_lost_one, true) {
                continue;
            }
            // The number of records.
            reply[7] = 1;
            reply.extend(LOOPBACK);
        }
        socket.send_to(&reply, asker).await.unwrap();
    }
}
