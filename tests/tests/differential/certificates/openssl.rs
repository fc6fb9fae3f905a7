//! What rcgen can't make and rustls can't serve, made and served with OpenSSL.

use std::fs;

use admission_gateway_tests::{Ca, Identity, Process, cli, free_port, tool};
use base64::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use super::Expected::{Accepted, Refused, Stricter};
use super::{REACHED, Sample, message};

const SERVER: &str = r#"
import http.server, json, ssl, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        uid = review.pop("request")["uid"]
        review["response"] = {"uid": uid, "allowed": False, "status": {"message": "reached"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.set_ciphers("ALL:@SECLEVEL=0")
exec(sys.argv[2])
tls.load_cert_chain("identity.pem")
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"#;
const TLS_12: &str = "tls.maximum_version = ssl.TLSVersion.TLSv1_2";
const CBC: &str =
    "tls.maximum_version = ssl.TLSVersion.TLSv1_2; tls.set_ciphers('ECDHE-ECDSA-AES128-SHA')";
const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";

pub struct Server {
    pub port: u16,
    _process: Process,
}

/// `settings` is a line of Python on the context `tls`.
async fn serve(identity: &Identity, settings: &str) -> Server {
    let (directory, port) = (TempDir::new().unwrap(), free_port());
    let pem = format!("{}{}", identity.cert, identity.key);
    fs::write(directory.path().join("identity.pem"), pem).unwrap();
    let python = tool("python3").current_dir(&directory);
    let mut process = python
        .args(["-c", SERVER, &port.to_string(), settings])
        .spawn();
    process.wait_for_port(port).await;
    Server {
        port,
        _process: process,
    }
}

/// A CA and a leaf under it, which `openssl req -x509` marks as a CA too.
async fn issue(ca_key: &str, leaf_key: &str, signing: &str) -> (String, Identity) {
    let directory = TempDir::new().unwrap();
    let leaf = format!("-CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:localhost {signing}");
    for (name, key, more) in [("ca", ca_key, ""), ("leaf", leaf_key, &leaf)] {
        let line = format!(
            "req -x509 -nodes -newkey {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        );
        let openssl = tool("openssl").current_dir(&directory);
        openssl.args(line.split_whitespace()).run().await.success();
    }
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let (cert, key) = (read("leaf.crt"), read("leaf.key"));
    (read("ca.crt"), Identity { cert, key })
}

pub async fn servers() -> Vec<(Sample, Server)> {
    let short = Stricter("has an RSA key of 1024 bits", "tls-keys");
    let pss = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
    #[rustfmt::skip]
    let all = [
        ("ECDSA with SHA-512", P256, P256, "-sha512", "", Accepted),
        ("ECDSA over TLS 1.2", P521, P256, "", TLS_12, Accepted),
        ("RSA-PSS over TLS 1.2", "rsa:2048", "rsa:2048", pss, TLS_12, Accepted),
        ("P-521 over TLS 1.3", P521, P521, "", "", Accepted),
        ("P-521 over TLS 1.2", P521, P521, "", TLS_12, Stricter("refused the TLS handshake", "tls-ciphers")),
        ("SHA-1", P256, P256, "-sha1", "", Refused("is signed with SHA-1")),
        ("a CA with RSA 1024", "rsa:1024", P256, "", "", short),
        ("a leaf with RSA 1024", P256, "rsa:1024", "", "", short),
        ("CBC alone", P256, P256, "", CBC, Stricter("such as CBC", "tls-ciphers")),
    ];
    let mut servers = Vec::new();
    for (name, ca_key, leaf_key, signing, settings, expected) in all {
        let (bundle, identity) = issue(ca_key, leaf_key, signing).await;
        let server = serve(&identity, settings).await;
        let sample = Sample {
            name: name.into(),
            bundle,
            identity,
            expected,
        };
        servers.push((sample, server));
    }
    servers
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_version_1_client_certificate_is_presented() {
    let (ca, directory) = (Ca::generate(), TempDir::new().unwrap());
    let client = ca.client("gateway");
    let [cert, key, callers] = ["crt", "key", "ca"].map(|name| directory.path().join(name));
    fs::write(&cert, ca.as_version_1(&client.cert)).unwrap();
    fs::write(&key, client.key).unwrap();
    fs::write(&callers, ca.pem()).unwrap();
    for version in ["", TLS_12] {
        let settings = format!(
            "tls.verify_mode = ssl.CERT_REQUIRED; tls.load_verify_locations({callers:?}); {version}"
        );
        let server = serve(&ca.loopback(), &settings).await;
        let url = format!("https://localhost:{}", server.port);
        let with = json!({"url": url, "caBundle": ca.bundle(), "certFile": cert, "keyFile": key});
        assert_eq!(message(with).await, format!("policy: {REACHED}"));
        let without = message(json!({"url": url, "caBundle": ca.bundle()})).await;
        assert!(without.contains("call failed"), "{without}");
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn import_notes_a_ca_whose_key_is_too_short() {
    let bundle = BASE64_STANDARD.encode(issue("rsa:1024", P256, "").await.0);
    let mut webhook = crate::differential::case::allowing().spec;
    webhook["name"] = "a.b.test".into();
    webhook["clientConfig"] = json!({"url": "https://a.b.test", "caBundle": bundle});
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "old"},
        "webhooks": [webhook],
    });
    let output = cli(["import"]).stdin(configuration.to_string()).run().await;
    let note = "\"CN=ca\" has an RSA key of 1024 bits";
    assert!(output.stderr.contains(note), "{output:?}");
    assert!(output.success().contains(&bundle));
}
