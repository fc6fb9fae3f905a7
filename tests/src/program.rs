//! Finding and running the gateway and other tools.

use std::env;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::{Process, repository};

/// The gateway's executable: `GATEWAY_UNDER_TEST`, or else a build with the test's own profile.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("GATEWAY_UNDER_TEST").map_or_else(build, |path| repository().join(path))
    });
    &BINARY
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--workspace", "--bin", "admission-gateway"])
        .arg("--features=admission-gateway/count-heap")
        .arg("--message-format=json-render-diagnostics")
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .current_dir(repository());
    // Build scripts watch what cargo sets for a running test, and would run again.
    let set_for_tests = [
        "CARGO_PKG_",
        "CARGO_MANIFEST_",
        "CARGO_CRATE_",
        "CARGO_BIN_",
        "CARGO_PRIMARY_",
        "OUT_DIR",
    ];
    remove_variables(&mut cargo, |name| starts_with_any(name, &set_for_tests));
    let output = cargo.output().expect("could not run cargo");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "the build failed:\n{errors}");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from))
        .expect("cargo built no executable")
}

fn remove_variables(command: &mut Command, unwanted: impl Fn(&str) -> bool) {
    for (name, _) in env::vars_os() {
        if unwanted(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// What `check` printed after the hash, which is its first line unless it found something.
pub fn after_hash(printed: &str) -> &str {
    let rest = printed
        .strip_prefix("hash: ")
        .and_then(|rest| rest.split_once('\n'));
    rest.unwrap_or_else(|| panic!("{printed}")).1
}

/// Looks for an executable on `PATH`, then in `KUBEBUILDER_ASSETS`.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from))
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// A tool such as `helm`. The test fails if it is missing.
pub fn tool(name: &str) -> Program {
    Program::new(find_tool(name).unwrap_or_else(|| {
        panic!("{name} is not on PATH or in KUBEBUILDER_ASSETS; scripts/test installs it")
    }))
}

/// A command of the gateway, as in `cli(["check", "--config"]).arg(path).run().await`.
pub fn cli(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program {
    Program::new(binary()).args(args)
}

/// A program about to run. It can't reach the developer's own cluster, proxy or collector.
#[must_use]
pub struct Program(pub(crate) Command);

impl Program {
    /// Prepares to run `executable`.
    pub fn new(executable: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(executable);
        let settings = [
            "ADMISSION_GATEWAY_",
            "HELM_KUBE",
            "KUBERNETES_",
            "OTEL_",
            "RUST_LOG",
        ];
        remove_variables(&mut command, |name| {
            name.to_lowercase().ends_with("_proxy") || starts_with_any(name, &settings)
        });
        // Left unset, it would mean ~/.kube/config.
        command.env("KUBECONFIG", "/nonexistent/kubeconfig");
        command.stdin(Stdio::null());
        Self(command)
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.0.current_dir(directory);
        self
    }

    /// Supplies standard input.
    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    /// Starts it in the background.
    pub fn spawn(self) -> Process {
        Process::spawn(self.0)
    }

    /// Runs it to its end.
    pub async fn run(self) -> Output {
        self.spawn().wait().await
    }
}

/// What a finished program left.
#[derive(Debug, Clone)]
pub struct Output {
    /// The exit status, or 128 plus the signal that ended it.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Asserts exit status 0 and returns standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
