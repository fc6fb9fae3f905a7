//! An example's server, running, with a gateway in front of it.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use admission_gateway_tests::{
    Gateway, Output, Process, Program, Verdict, cli, code_blocks, fixture, fixture_names,
    free_port, merged, repository, route_all,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// It gives the backend its name.
pub const FOLDER: &str = "images";
const BUILD_TIMEOUT: Duration = Duration::from_secs(900);

/// A folder outside the repository, whose `gateway.yaml` names a free port.
pub struct Project {
    directory: TempDir,
    port: u16,
}

impl Project {
    /// `arguments` are those of `init`, without the directory.
    pub async fn init(arguments: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let init = cli(["init"]).args(arguments.split(' '));
        init.arg(directory.path().join(FOLDER))
            .run()
            .await
            .success();
        Self::at(directory)
    }

    pub fn at(directory: TempDir) -> Self {
        let port = free_port();
        let project = Self { directory, port };
        project.replace("gateway.yaml", ":8080", &format!(":{port}"));
        project
    }

    pub fn without_server(directory: TempDir) -> Self {
        Self { directory, port: 0 }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn path(&self) -> PathBuf {
        self.directory.path().join(FOLDER)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap()
    }

    pub fn replace(&self, file: &str, from: &str, to: &str) {
        let text = self.read(file);
        assert!(text.contains(from), "{file} has no {from:?}");
        fs::write(self.path().join(file), text.replace(from, to)).unwrap();
    }

    /// Runs a line that starts with `admission-gateway`.
    pub async fn run(&self, line: &str) -> Output {
        let arguments = line.strip_prefix("admission-gateway ").unwrap().split(' ');
        cli(arguments).current_dir(self.path()).run().await
    }

    /// The lines of one of the README's blocks of commands.
    pub fn commands(&self, block: usize) -> Vec<String> {
        let blocks = code_blocks(&self.read("README.md"), "sh");
        blocks[block].lines().map(String::from).collect()
    }

    /// Starts the server as the README says.
    pub async fn serve(&self) -> Process {
        self.start(|_| true).await
    }

    /// The same after an edit, when what has been installed is still there.
    pub async fn serve_again(&self) -> Process {
        self.start(|line| line.contains(" build")).await
    }

    async fn start(&self, is_needed: fn(&&String) -> bool) -> Process {
        // Compiled dependencies are kept between runs, as Go, npm and pip keep theirs.
        let has_proto = self.path().join("backend.proto").exists();
        let target = repository().join(".tools/examples");
        let target = target.join(if has_proto { "grpc" } else { "http" });
        let shell = |line: &str| {
            (Program::new("sh").args(["-c", &format!("exec {line}")]))
                .current_dir(self.path())
                .env("PORT", self.port.to_string())
                .env("HOST", "127.0.0.1")
                .env("CGO_ENABLED", "0")
                .env("GOFLAGS", "-buildvcs=false")
                .env("PYTHONDONTWRITEBYTECODE", "1")
                .env("PIP_COMPILE", "false")
                .env("CARGO_TARGET_DIR", &target)
                .env("CARGO_INCREMENTAL", "0")
                .env("CARGO_PROFILE_DEV_DEBUG", "false")
        };
        let commands = self.commands(0);
        let (start, preparations) = commands.split_last().unwrap();
        for line in preparations.iter().filter(is_needed) {
            let mut step = shell(line).spawn();
            // A first build takes longer than the harness usually waits.
            let ended = async {
                while step.exited().is_none() {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            };
            tokio::time::timeout(BUILD_TIMEOUT, ended)
                .await
                .expect(line);
            step.wait().await.success();
        }
        let mut server = shell(start).spawn();
        server.wait_for_port(self.port).await;
        server
    }
}

pub struct Example {
    pub gateway: Gateway,
    config: String,
}

impl Example {
    /// The project's server must be running.
    pub async fn of(project: &Project) -> Self {
        let config = project.read("gateway.yaml");
        let gateway = Gateway::start(config.clone()).await;
        gateway.cli("check").arg("--strict").run().await.success();
        let example = Self { gateway, config };
        example.answers_every_kind_of_request().await;
        example
    }

    /// Whoever copies an example will route other things to it, with or without the view.
    async fn answers_every_kind_of_request(&self) {
        let config: Value = serde_saphyr::from_str(&self.config).unwrap();
        let backend = merged(config["backends"][0].clone(), json!({"timeout": "28s"}));
        let whole = merged(backend.clone(), json!({"name": "whole", "view": null}));
        let route = route_all(&[backend["name"].as_str().unwrap(), "whole"]);
        let gateway =
            Gateway::start(json!({"backends": [backend, whole], "routes": [route]})).await;
        let path = if backend["mutating"] == true {
            "/mutate"
        } else {
            "/validate"
        };
        // Two large objects pass the size limits that servers have by default.
        let spec = json!({"spec": {"padding": "x".repeat(3 << 20)}});
        let large = changed(
            "deployment-update",
            json!({"object": spec, "oldObject": spec}),
        );
        assert!(gateway.review(path, &large).await.allowed());
        for name in fixture_names() {
            let verdict = gateway.review(path, &fixture(&name)).await;
            assert!(
                verdict.allowed() || verdict.code() == 403,
                "{name}: {verdict:?}"
            );
            assert!(!verdict.message().contains("fail"), "{name}: {verdict:?}");
        }
    }

    /// The verdict on a fixture with `changes` merged into its request.
    pub async fn judge(&self, name: &str, changes: Value) -> Verdict {
        self.gateway.validate(&changed(name, changes)).await
    }

    pub async fn assert_allows(&self, name: &str, changes: Value) {
        let verdict = self.judge(name, changes).await;
        assert!(verdict.allowed(), "{name}: {verdict:?}");
    }

    pub async fn assert_denies(&self, name: &str, changes: Value, message: &str) {
        let verdict = self.judge(name, changes).await;
        assert_eq!(
            (verdict.allowed(), verdict.code(), verdict.message()),
            (false, 403, message)
        );
    }
}

pub fn changed(name: &str, changes: Value) -> Value {
    merged(fixture(name), json!({"request": changes}))
}
