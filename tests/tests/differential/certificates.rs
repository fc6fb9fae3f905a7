//! Webhooks' certificates, accepted and refused.

mod chains;
mod openssl;

use admission_gateway_tests::{Backend, Ca, Gateway, Identity, Reply, fixture, route_all};
use base64::prelude::*;
use serde_json::{Value, json};

use super::case::{Facet, Hook, allowing, case};
use super::compare;
use super::runner::Runner;

/// What every webhook here answers, so that a refused handshake can't pass for a verdict.
const REACHED: &str = "reached";

#[derive(Clone, Copy)]
enum Expected {
    Accepted,
    /// By both, and by the gateway in these words.
    Refused(&'static str),
    /// By the gateway alone, in these words, as this entry of the manual says.
    Stricter(&'static str, &'static str),
}

struct Sample {
    name: String,
    bundle: String,
    identity: Identity,
    expected: Expected,
}

impl Sample {
    async fn serve(&self) -> Backend {
        let builder = Backend::builder().tls(&Ca::generate());
        let builder = builder.identity(self.identity.clone());
        builder.start(|_| Reply::deny(REACHED)).await
    }

    fn connection(&self, port: u16) -> Value {
        let bundle = BASE64_STANDARD.encode(&self.bundle);
        json!({"url": format!("https://localhost:{port}"), "caBundle": bundle})
    }
}

/// What the gateway says of a call with these settings.
async fn message(connection: Value) -> String {
    let backend = json!({"name": "policy", "http": connection});
    let config = json!({"backends": [backend], "routes": [route_all(&["policy"])]});
    let verdict = Gateway::start(config)
        .await
        .validate(&fixture("pod-create"))
        .await;
    verdict.message().to_owned()
}

async fn assert_words(served: &[(&Sample, u16)]) {
    let mut wrong = Vec::new();
    for (sample, port) in served {
        let words = match sample.expected {
            Expected::Accepted => REACHED,
            Expected::Refused(words) | Expected::Stricter(words, _) => words,
        };
        let message = message(sample.connection(*port)).await;
        if !message.contains(words) || message.contains(['{', '[']) {
            wrong.push(format!("{}: {message}", sample.name));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn a_certificate_is_accepted_or_its_fault_is_named_in_plain_words() {
    for sample in chains::samples() {
        let backend = sample.serve().await;
        assert_words(&[(&sample, backend.port())]).await;
    }
}

#[tokio::test]
#[ignore = "needs openssl, python3"]
async fn weak_keys_signatures_and_ciphers_are_named_in_plain_words() {
    let servers = openssl::servers().await;
    let served: Vec<_> = servers.iter().map(|(s, server)| (s, server.port)).collect();
    assert_words(&served).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, openssl, python3"]
async fn certificates_are_judged_as_by_the_api_server() {
    let (samples, servers) = (chains::samples(), openssl::servers().await);
    let mut backends = Vec::new();
    for sample in &samples {
        backends.push(sample.serve().await);
    }
    let served = samples.iter().zip(backends.iter().map(Backend::port));
    let served = served.chain(servers.iter().map(|(sample, server)| (sample, server.port)));
    let cases = served.map(|(sample, port)| {
        let hook = Hook {
            client: Some(sample.connection(port)),
            ..allowing()
        };
        match sample.expected {
            Expected::Accepted => case(&sample.name, 400, [hook]),
            Expected::Refused(_) => case(&sample.name, 500, [hook]),
            Expected::Stricter(_, entry) => {
                case(&sample.name, 400, [hook]).differs(entry, &[Facet::Outcome], 500)
            }
        }
    });
    let mut cases: Vec<_> = cases.collect();
    let runner = Runner::start().await;
    runner.retain_supported(&mut cases).await;

    let (direct, imported) = runner.run(&cases).await;

    let each = cases.iter().zip(direct).zip(imported);
    let surprises: Vec<_> = each
        .flat_map(|((case, direct), imported)| compare::surprises(case, &direct, &imported))
        .collect();
    println!("{} certificates", cases.len());
    assert!(surprises.is_empty(), "{}", surprises.join("\n\n"));
}
