//! The processes that are compared.

use std::fs;
use std::path::Path;
use std::time::Duration;

use admission_gateway_tests::{Process, Program, binary, free_port, merged, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Bench;
use crate::backend::{self, Backends};
use crate::load::{self, Address, Connection, Review};

/// Ends the name of a row that is about `--against`.
pub const OTHER_BUILD: &str = ", the other build";

pub struct Contender {
    pub name: String,
    pub process: Process,
    pub address: Address,
    /// How many backend calls one review must cause.
    pub calls: u64,
    pub review: Review,
    pub connections: usize,
    pub _directory: TempDir,
}

/// A rule for the benchmark's Pod, or for some other resource.
pub fn rule(resource: &str) -> Value {
    let group = if resource == "pods" {
        ""
    } else {
        "example.com"
    };
    json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]})
}

/// One route for Pods to all of these backends, which are named here.
pub fn config(backends: impl IntoIterator<Item = Value>) -> Value {
    let named = |(number, backend)| merged(backend, json!({"name": format!("backend-{number}")}));
    let backends: Vec<_> = backends.into_iter().enumerate().map(named).collect();
    let names: Vec<_> = backends
        .iter()
        .map(|backend| backend["name"].clone())
        .collect();
    let route = json!({"name": "pods", "match": {"rules": [rule("pods")]}, "backends": names});
    json!({"backends": backends, "routes": [route]})
}

pub fn http(backends: &Backends, path: &str) -> Value {
    json!({"http": {"url": backends.http_url(path)}})
}

impl Contender {
    pub async fn gateway(name: &str, backends: &Backends, config: Value, calls: u64) -> Self {
        Self::build_of_gateway(binary(), name, backends, config, calls).await
    }

    pub async fn other_build(bench: &Bench, name: &str, config: Value, calls: u64) -> Option<Self> {
        let (executable, name) = (bench.against.as_ref()?, format!("{name}{OTHER_BUILD}"));
        Some(Self::build_of_gateway(executable, &name, &bench.backends, config, calls).await)
    }

    /// With nothing but addresses and a certificate beyond the default configuration.
    async fn build_of_gateway(
        executable: &Path,
        name: &str,
        backends: &Backends,
        config: Value,
        calls: u64,
    ) -> Self {
        let mutating = config["backends"][0]["mutating"] == true;
        let path = if mutating { "/mutate" } else { "/validate" };
        Self::start(name, backends, path, calls, |directory, port| {
            let listeners = json!({
                "server": {
                    "listen": format!("127.0.0.1:{port}"),
                    "tls": {"certFile": "tls.crt", "keyFile": "tls.key"},
                },
                "admin": {"listen": "127.0.0.1:0"},
            });
            fs::write(
                directory.join("config"),
                merged(config, listeners).to_string(),
            )
            .unwrap();
            Program::new(executable).args(["serve", "--config", "config"])
        })
        .await
    }

    /// One process with no log, keep-alive on both sides: nginx at its cheapest.
    pub async fn nginx(backends: &Backends) -> Self {
        Self::start("nginx", backends, "/validate", 1, |directory, port| {
            let settings = include_str!("nginx.conf")
                .replace("$PORT", &port.to_string())
                .replace("$BACKEND_PORT", &backends.http_port.to_string());
            fs::write(directory.join("nginx.conf"), settings).unwrap();
            tool("nginx")
                .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
                .arg(directory)
        })
        .await
    }

    /// The policy calls so many backends, which it finds in `data.urls`.
    pub async fn opa(name: &str, backends: &Backends, policy: &str, count: u64) -> Self {
        Self::start(name, backends, "/", count, |directory, port| {
            let urls: Vec<_> = (0..count)
                .map(|n| backends.http_url(&n.to_string()))
                .collect();
            fs::write(
                directory.join("data.json"),
                json!({"urls": urls}).to_string(),
            )
            .unwrap();
            fs::write(directory.join("policy.rego"), policy).unwrap();
            tool("opa")
                .args([
                    "run",
                    "--server",
                    "--skip-version-check",
                    "--log-level=error",
                ])
                .args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"])
                .args([
                    &format!("--addr=127.0.0.1:{port}"),
                    "policy.rego",
                    "data.json",
                ])
        })
        .await
    }

    async fn start(
        name: &str,
        backends: &Backends,
        path: &'static str,
        calls: u64,
        program: impl FnOnce(&Path, u16) -> Program,
    ) -> Self {
        let (directory, port, identity) =
            (TempDir::new().unwrap(), free_port(), backends.ca.loopback());
        fs::write(directory.path().join("tls.crt"), identity.cert).unwrap();
        fs::write(directory.path().join("tls.key"), identity.key).unwrap();
        let mut process = program(directory.path(), port)
            .current_dir(directory.path())
            .spawn();
        process.wait_for_port(port).await;
        Self {
            name: name.to_owned(),
            process,
            address: Address {
                port,
                path,
                ca_pem: backends.ca.pem(),
            },
            calls,
            review: Review::pod(),
            connections: 16,
            _directory: directory,
        }
    }

    /// Connections that are warm, and through which a denial is known to arrive.
    pub async fn connect(&self, warm_up: Duration) -> Vec<Connection> {
        let mut connections = Connection::open_many(&self.address, self.connections).await;
        connections[0].expect(&self.review.forbidden(), false).await;
        load::closed_loop(&mut connections, &self.review, warm_up).await;
        connections
    }

    /// Microseconds of user and system time for each review.
    pub async fn cpu_per_review(&self, time: Duration) -> f64 {
        let mut connections = self.connect(time / 10).await;
        let (cpu, calls) = (cpu_time(&self.process), backend::calls());
        let reviews = load::closed_loop(&mut connections, &self.review, time).await;
        let cpu = cpu_time(&self.process).saturating_sub(cpu);
        assert_eq!(
            backend::calls() - calls,
            reviews * self.calls,
            "backend calls of {}",
            self.name
        );
        cpu.as_secs_f64() * 1e6 / reviews as f64
    }
}

/// From the scheduler, in nanoseconds, where `/proc/PID/stat` has only hundredths of a second.
pub fn cpu_time(process: &Process) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
    let on_cpu = threads.flatten().filter_map(|thread| {
        let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        figures.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(on_cpu.sum())
}
