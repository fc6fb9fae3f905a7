//! The backends of the run. A review's name tells one of them what to do, as in `guard:deny`.
//!
//! Calm reviews go to backends that always have a healthy endpoint, so no call may fail. Stormy
//! ones go to backends that also die altogether, hang, reset and send garbage. The backends that
//! only advise always hang.

use std::time::Duration;

use admission_gateway_tests::{Backend, BackendBuilder, Ca, Call, Reply, merged, route_all};
use serde_json::{Value, json};

use super::labels::NAMESPACE;
use crate::resilience::common::spread;

pub const CA_FILE: &str = "backends.crt";
pub const DECISION_LOG: &str = "decisions";
pub const CALM: [&str; 3] = ["guard", "quota", "cached"];
pub const STORMY: [&str; 2] = ["flaky-http", "flaky-grpc"];
pub const FAILS_OPEN: &str = "advice";
pub const MUTATOR: &str = "labeller";
/// It has a healthy endpoint and `Ignore`, and some objects crash or delay its handler.
pub const LENIENT: &str = "lenient";
/// Its route has a `namespaceSelector`.
pub const SELECTIVE: &str = "selective";
/// An exception covers its denials of names that end in an even digit.
pub const EXCUSED: &str = "excused";
/// A team's rule in CEL.
pub const TEAMS: &str = "team.rule";
pub const TEAM_FILE: &str = "team/policy.yaml";
/// The `timeoutSeconds` that the slowest entry is registered with.
pub const REGISTERED_TIMEOUT: u64 = 13;
pub const FAULTS: [&str; 6] = ["hang", "reset", "garbage", "empty", "error", "stranger"];

pub struct Policies {
    ca: Ca,
    http: [Backend; 2],
    grpc: [Backend; 2],
    /// One for HTTP and one for gRPC.
    flaky: [Backend; 2],
    hung: [Backend; 2],
}

fn script(call: &Call) -> Reply {
    let (me, request) = (call.header("backend").unwrap(), call.request());
    let name = request["name"].as_str().unwrap();
    let order = name
        .strip_prefix(me)
        .and_then(|rest| rest.split(':').nth(1));
    let allow = Reply::allow().annotate("allowed", name);
    match order {
        Some("deny") => Reply::deny(name),
        Some("deny-slowly") => Reply::deny(name).after(Duration::from_millis(1300)),
        Some("hang") => Reply::hang(),
        Some("reset") => Reply::reset(),
        Some("garbage") => Reply::raw(200, &b"\0\0\0\0\x09\xff{\"allowed\":true"[..]),
        Some("empty") => Reply::raw(200, ""),
        Some("error") => Reply::raw(500, r#"{"response":{"allowed":true}}"#),
        Some("stranger") if call.grpc.is_some() => Reply::grpc_error(tonic::Code::Ok, ""),
        Some("stranger") => allow.with(json!({"uid": "another review's"})),
        _ if me == MUTATOR => allow.patch(json!([{"op": "add", "path": "/seen", "value": name}])),
        _ => allow,
    }
}

impl Policies {
    pub async fn start() -> Self {
        let ca = Ca::generate();
        let start = |builder: BackendBuilder| builder.unrecorded().start(script);
        let hung = |builder: BackendBuilder| builder.unrecorded().start(|_| Reply::hang());
        let (tls, grpc) = (|| Backend::builder().tls(&ca), || Backend::builder().grpc());
        Self {
            http: [start(tls()).await, start(tls()).await],
            grpc: [start(grpc()).await, start(grpc()).await],
            flaky: [start(Backend::builder()).await, start(grpc()).await],
            hung: [hung(Backend::builder()).await, hung(grpc()).await],
            ca,
        }
    }

    /// The backends' CA and a new one, as in the middle of a rotation.
    pub fn ca_bundle(&self) -> String {
        self.ca.pem() + &Ca::generate().pem()
    }

    /// Each `round` reorders the backends and changes two. Each `generation` changes them all.
    pub fn config(&self, round: u64, generation: u64) -> Value {
        let trusted = |settings| merged(json!({"http": {"caFile": CA_FILE}}), settings);
        let (changing, cache) = (
            json!({"maxConcurrency": 100 + round}),
            json!({"maxBytes": "64Ki"}),
        );
        let fails_open = json!({"timeout": "300ms", "failurePolicy": "Ignore"});
        let mut backends = [
            spread(CALM[0], &self.http, trusted(json!({}))),
            spread(CALM[1], &self.grpc, changing.clone()),
            spread(
                CALM[2],
                &self.grpc,
                json!({"cache": cache, "view": {"only": ["/name"]}}),
            ),
            spread(MUTATOR, &self.http, trusted(json!({"mutating": true}))),
            // One outlasts a hurried client, and one runs into its own timeout first.
            spread(
                STORMY[0],
                &self.flaky[..1],
                merged(changing, json!({"timeout": "5s"})),
            ),
            spread(STORMY[1], &self.flaky[1..], json!({"timeout": "500ms"})),
            spread(FAILS_OPEN, &self.flaky[..1], fails_open),
            spread(
                LENIENT,
                &self.http,
                trusted(json!({"failurePolicy": "Ignore"})),
            ),
            spread(SELECTIVE, &self.grpc, json!({"failurePolicy": "Ignore"})),
            // Without a breaker, every call to them holds its memory until it times out.
            spread(
                "warner",
                &self.hung[..1],
                json!({"timeout": "2s", "breaker": false}),
            ),
            spread(
                "auditor",
                &self.hung[1..],
                json!({"timeout": "5s", "breaker": false}),
            ),
            spread(
                "warning-mutator",
                &self.hung[1..],
                json!({"timeout": "1s", "breaker": false, "mutating": true}),
            ),
            spread("dead-auditor", &self.hung[..1], json!({"timeout": "1s"})),
            spread(EXCUSED, &self.grpc, json!({})),
            spread("next-guard", &self.grpc, json!({"shadowOf": CALM[0]})),
            spread(
                "hung-shadow",
                &self.hung[1..],
                json!({"shadowOf": EXCUSED, "timeout": "1s", "breaker": false}),
            ),
        ];
        for backend in &mut backends {
            let headers = json!({"backend": backend["name"], "generation": generation.to_string()});
            let transport = if backend["http"].is_null() {
                "grpc"
            } else {
                "http"
            };
            backend[transport]["headers"] = headers;
        }
        let first = round as usize % backends.len();
        backends.rotate_left(first);
        let route = |weather: &str, names: &[&str]| {
            let selector = json!({"objectSelector": {"matchLabels": {"weather": weather}}});
            let name = format!("{weather}-{}", names[0]);
            merged(route_all(names), json!({"name": name, "match": selector}))
        };
        let under = |action: &str, route| merged(route, json!({"action": action}));
        let selected =
            json!({"match": {"namespaceSelector": {"matchLabels": {"selected": "true"}}}});
        let limits = json!({"maxReviewBytes": "4Mi", "maxBytesInFlight": "32Mi"});
        json!({
            "server": {"shutdownDelay": "3s", "maxConnectionAge": "1s", "limits": limits},
            "decisionLog": {"path": DECISION_LOG},
            "backends": backends,
            "include": [{"name": "team", "files": TEAM_FILE, "namespaces": [NAMESPACE], "allow": {"hosts": ["127.0.0.1"]}}],
            "exceptions": [{"name": "old", "backends": [EXCUSED], "namespaces": [NAMESPACE], "message": "excused:deny:.*[02468]", "reason": round.to_string()}],
            "routes": [
                route("calm", &CALM),
                route(CALM[0], &CALM[..1]),
                route(CALM[1], &CALM[1..2]),
                route(CALM[2], &CALM[2..]),
                route(MUTATOR, &[MUTATOR]),
                route("stormy", &STORMY),
                route("stormy", &[FAILS_OPEN]),
                route(LENIENT, &[LENIENT]),
                route(EXCUSED, &[EXCUSED]),
                merged(route(SELECTIVE, &[SELECTIVE]), selected),
                route("advised", &[CALM[0], MUTATOR]),
                under("Warn", route("advised", &["warner", "warning-mutator"])),
                under("Audit", route("advised", &["auditor"])),
                under("Audit", route("calm", &["dead-auditor"])),
            ],
        })
    }

    /// Each `round` changes the team's rule, and each `generation` its other backend.
    pub fn team_file(&self, round: u64, generation: u64) -> String {
        let expression = format!("!request.name.matches('^team.rule:deny:') && {round} >= 0");
        let rule = json!({"name": "rule", "cel": {"validations": [{"expression": expression, "messageExpression": "request.name"}]}});
        let settings = json!({"timeout": "1s", "breaker": false, "http": {"headers": {"generation": generation.to_string()}}});
        let selecting = json!({"match": {"objectSelector": {"matchLabels": {"weather": TEAMS}}}});
        let route = |name| merged(route_all(&[name]), selecting.clone());
        let routes = [
            route("rule"),
            merged(route("hung"), json!({"action": "Audit"})),
        ];
        json!({"backends": [rule, spread("hung", &self.hung[..1], settings)], "routes": routes})
            .to_string()
    }

    pub async fn kill(&mut self, turn: usize) {
        for servers in [&mut self.http, &mut self.grpc] {
            servers[turn].stop().await;
        }
        self.flaky[turn].stop().await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        self.flaky[turn].restart().await;
    }

    pub async fn revive(&mut self, turn: usize) {
        for servers in [&mut self.http, &mut self.grpc] {
            servers[turn].restart().await;
        }
    }
}
