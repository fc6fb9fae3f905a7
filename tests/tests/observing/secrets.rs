//! No Secret value reaches a log, a trace, a metric or the status page.

use admission_gateway_tests::{
    Backend, Call, Gateway, Reply, Signal, fixture, merged, route_all, showing_secrets,
};
use base64::prelude::*;
use serde_json::{Value, json};

use super::collector::Collector;

const MARKERS: [&str; 3] = ["marker-in-data", "marker-in-annotation", "marker-in-extra"];

fn secret() -> Value {
    let [data, annotation, extra] = MARKERS;
    let applied = json!({"stringData": {"password": annotation}}).to_string();
    let request = json!({
        "userInfo": {"extra": {"token": [extra]}},
        "object": {
            "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}},
            "data": {"password": BASE64_STANDARD.encode(data)},
        },
    });
    merged(fixture("secret-create"), json!({"request": request}))
}

fn quote(call: &Call) -> String {
    format!(
        "quoting {} {}",
        MARKERS.join(" "),
        call.object()["data"]["password"]
    )
}

/// Reviews that can't be parsed, each with a marker where the parser stumbles.
fn malformed() -> Vec<String> {
    let (whole, marker) = (secret().to_string(), MARKERS[0]);
    let wrong = [
        json!({"operation": marker}),
        json!({"dryRun": marker}),
        json!({"kind": marker}),
        json!({"userInfo": marker}),
        json!({"userInfo": {"extra": {"token": marker}}}),
        json!({"object": marker}),
        json!({"object": {"metadata": {"labels": marker}}}),
    ];
    let mut bodies: Vec<_> = wrong
        .map(|request| merged(secret(), json!({"request": request})).to_string())
        .into();
    bodies.push(json!({"request": marker, "apiVersion": marker}).to_string());
    bodies.push(whole[..whole.find(MARKERS[2]).unwrap() + MARKERS[2].len()].into());
    bodies
}

#[tokio::test]
async fn no_marker_leaks_at_any_level_whatever_backends_say() {
    let quoting = Backend::http(|call| match call.path.as_str() {
        "/deny" => Reply::deny(quote(call)).warn(quote(call)),
        "/status" => Reply::raw(500, quote(call)),
        "/type" => Reply::allow().with(json!({"allowed": quote(call)})),
        "/uid" => Reply::allow().with(json!({"uid": quote(call)})),
        _ => {
            Reply::allow().patch(json!([{"op": "remove", "path": format!("/data/{}", MARKERS[0])}]))
        }
    })
    .await;
    let grpc = Backend::grpc(|call| Reply::grpc_error(tonic::Code::Internal, &quote(call))).await;
    let names = ["deny", "status", "type", "uid", "patch", "guarded"];
    let at = |name| json!({"name": name, "http": {"url": format!("{}/{name}", quoting.url())}, "mutating": name == "patch"});
    let backends: Vec<_> = names
        .into_iter()
        .map(at)
        .chain([grpc.config("grpc")])
        .collect();
    let condition =
        json!({"name": "stumbles", "expression": "object.data[object.data.password] == ''"});
    let guarded = merged(
        route_all(&["guarded"]),
        json!({"match": {"matchConditions": [condition]}}),
    );
    let config = json!({
        "server": {"shutdownDelay": "0s"},
        "backends": backends,
        "routes": [route_all(&names[..5]), route_all(&["grpc"]), guarded],
    });

    for (level, format) in [
        ("trace", "json"),
        ("debug", "text"),
        ("info", "json"),
        ("warn", "text"),
        ("error", "json"),
    ] {
        let collector = Collector::start().await;
        let builder = collector
            .attach(Gateway::builder(showing_secrets(config.clone())), "grpc")
            .env("RUST_LOG", "trace");
        let mut gateway = builder
            .arg(format!("--log-level={level}"))
            .arg(format!("--log-format={format}"))
            .start()
            .await;
        assert!(
            gateway
                .validate(&secret())
                .await
                .message()
                .contains(MARKERS[0])
        );
        assert!(!gateway.mutate(&secret()).await.allowed());
        for body in malformed() {
            gateway.post("/validate", body).await;
        }
        let page = gateway.admin("/status/activity.json").await.body;
        let metrics = gateway.admin("/metrics").await.body;
        gateway.signal(Signal::TERM);
        let output = gateway.wait().await;
        let spans = format!("{:?}", collector.spans());

        assert!(
            page.contains("[withheld: it may quote a Secret]")
                && spans.contains("call deny")
                && !spans.contains("quoting")
        );
        for line in ["a call failed", "refused a request"] {
            assert_eq!(output.stderr.contains(line), level != "error", "{level}");
        }
        for text in [page, metrics, spans, output.stderr, output.stdout] {
            for spelling in ["marker-in".into(), BASE64_STANDARD.encode("marker-in")] {
                assert_eq!(
                    text.lines().find(|line| line.contains(&spelling)),
                    None,
                    "{level}"
                );
            }
        }
    }
}
