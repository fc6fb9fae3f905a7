//! A running `admission-gateway serve`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::port::Port;
use crate::{
    Ca, Client, Config, Output, Process, Program, Protocol, Response, Signal, Verdict, binary, cli,
};

/// How a [`Gateway`] is run.
#[must_use]
pub struct GatewayBuilder {
    config: Config,
    directory: TempDir,
    ca: Ca,
    with_tls_files: bool,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    shell_commands: Option<String>,
    port: u16,
    admin_port: u16,
    _claims: [Port; 2],
}

impl GatewayBuilder {
    /// Adds an argument to `serve`.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    /// Sets an environment variable, such as `KUBECONFIG`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Has a shell run these in the gateway's directory and then become the gateway, at each start.
    /// They can set a limit or redirect its output.
    pub fn after_shell(mut self, commands: &str) -> Self {
        self.shell_commands = Some(commands.to_owned());
        self
    }

    /// Puts a file beside the configuration, which can name it by a relative path.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content.as_ref());
        self
    }

    /// Has this authority sign the serving certificate, so that replicas can share one.
    pub fn ca(mut self, ca: &Ca) -> Self {
        self.ca = ca.clone();
        self
    }

    /// Serves reviews on a port from [`free_port`](crate::free_port), for a configuration that names it.
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// Serves the admin endpoints on this port.
    pub fn admin_port(mut self, port: u16) -> Self {
        self.admin_port = port;
        self
    }

    /// Adds no `server.tls`. Reach the gateway with a [`Client::new`] that trusts its real CA.
    pub fn without_tls_files(mut self) -> Self {
        self.with_tls_files = false;
        self
    }

    /// Starts the gateway and waits until it is ready.
    pub async fn start(self) -> Gateway {
        let mut gateway = self.spawn();
        gateway.wait_for("/readyz").await;
        gateway
    }

    /// Starts the gateway without waiting, for one that should stay unready or exit.
    pub fn spawn(self) -> Gateway {
        if self.with_tls_files {
            let identity = self.ca.loopback();
            self.write("tls.crt", identity.cert.as_bytes());
            self.write("tls.key", identity.key.as_bytes());
            self.write("ca.crt", self.ca.pem().as_bytes());
        }
        self.write_config(self.config.clone());
        let (client, admin) = self.clients();
        Gateway {
            process: self.serve(),
            client,
            admin,
            setup: self,
        }
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    fn admin_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.admin_port)
    }

    fn clients(&self) -> (Client, Client) {
        let client = Client::new(&self.url(), &self.ca.pem(), Protocol::Http1, None);
        (client, Client::plain(&self.admin_url()))
    }

    fn write(&self, name: &str, content: &[u8]) {
        let [staged, path] = [".staged", name].map(|name| self.directory.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&staged, content).unwrap();
        fs::rename(staged, path).unwrap();
    }

    fn write_config(&self, config: Config) {
        self.write(
            "gateway.yaml",
            config.render(self.with_tls_files).as_bytes(),
        );
    }

    fn cli(&self, command: &str) -> Program {
        self.configured(cli([command]))
    }

    fn configured(&self, program: Program) -> Program {
        let program = program
            .arg("--config")
            .arg(self.directory.path().join("gateway.yaml"));
        let variables = self.env.iter();
        variables.fold(program, |program, (name, value)| program.env(name, value))
    }

    fn serve(&self) -> Process {
        let program = match &self.shell_commands {
            Some(commands) => Program::new("sh")
                .args(["-ec", &format!("{commands}\nexec \"$0\" \"$@\"")])
                .arg(binary())
                .current_dir(&self.directory),
            None => Program::new(binary()),
        };
        self.configured(program.arg("serve"))
            .args(["--listen", &format!("127.0.0.1:{}", self.port)])
            .args(["--admin-listen", &format!("127.0.0.1:{}", self.admin_port)])
            .args(&self.args)
            .spawn()
    }
}

/// A gateway process, killed on drop.
///
/// Its directory holds `gateway.yaml`, `tls.crt`, `tls.key` and their authority's `ca.crt`.
pub struct Gateway {
    process: Process,
    client: Client,
    admin: Client,
    setup: GatewayBuilder,
}

impl Gateway {
    /// Starts a gateway and waits until it is ready.
    pub async fn start(config: impl Into<Config>) -> Self {
        Self::builder(config).start().await
    }

    /// Prepares a gateway that needs more than a configuration.
    pub fn builder(config: impl Into<Config>) -> GatewayBuilder {
        let claims = [Port::claim(), Port::claim()];
        GatewayBuilder {
            config: config.into(),
            directory: TempDir::new().unwrap(),
            ca: Ca::generate(),
            with_tls_files: true,
            args: Vec::new(),
            env: Vec::new(),
            shell_commands: None,
            port: claims[0].number,
            admin_port: claims[1].number,
            _claims: claims,
        }
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.setup.url()
    }

    /// `http://127.0.0.1:ADMIN_PORT`.
    pub fn admin_url(&self) -> String {
        self.setup.admin_url()
    }

    /// The port that serves reviews.
    pub fn port(&self) -> u16 {
        self.setup.port
    }

    /// The port that serves probes, metrics and the status page.
    pub fn admin_port(&self) -> u16 {
        self.setup.admin_port
    }

    /// The authority behind `tls.crt`.
    pub fn ca(&self) -> &Ca {
        &self.setup.ca
    }

    /// The path of a file in the gateway's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.setup.directory.path().join(name)
    }

    /// Replaces a file in the gateway's directory in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.setup.write(name, content.as_ref());
    }

    /// Replaces the configuration file. It does not wait for the reload.
    pub fn write_config(&self, config: impl Into<Config>) {
        self.setup.write_config(config.into());
    }

    /// Another command, such as `check`, with this gateway's `--config` and environment.
    pub fn cli(&self, command: &str) -> Program {
        self.setup.cli(command)
    }

    /// A client with connections of its own.
    pub fn client(&self, protocol: Protocol) -> Client {
        Client::new(&self.url(), &self.ca().pem(), protocol, None)
    }

    /// Posts a review to `/validate` over HTTP/1.1.
    pub async fn validate(&self, review: &Value) -> Verdict {
        self.review("/validate", review).await
    }

    /// Posts a review to `/mutate` over HTTP/1.1.
    pub async fn mutate(&self, review: &Value) -> Verdict {
        self.review("/mutate", review).await
    }

    /// Posts a review to a path such as `/validate?timeout=2s` over HTTP/1.1.
    pub async fn review(&self, path: &str, review: &Value) -> Verdict {
        self.client.review(path, review).await
    }

    /// Posts any bytes over HTTP/1.1.
    pub async fn post(&self, path: &str, body: impl Into<reqwest::Body>) -> Response {
        self.client.post(path, body).await.unwrap()
    }

    /// GETs a path on the admin port.
    pub async fn admin(&self, path: &str) -> Response {
        self.admin.get(path).await.unwrap()
    }

    /// Waits until an admin path such as `/healthz` answers 200.
    pub async fn wait_for(&mut self, path: &str) {
        let admin = &self.admin;
        let is_ok = async || admin.get(path).await.is_ok_and(|reply| reply.status == 200);
        self.process.wait_until(is_ok).await;
    }

    /// The process, for its id, output and memory.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Standard error since the last start.
    pub fn logs(&self) -> String {
        self.process.stderr()
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Waits for the gateway to exit, as it should after [`Signal::TERM`].
    pub async fn wait(&mut self) -> Output {
        self.process.wait().await
    }

    /// Sends SIGTERM, and asserts that the gateway exits with 0 in so many seconds.
    pub async fn stop_within(&mut self, seconds: u64) -> Output {
        self.process.stop_within(seconds).await
    }

    /// Kills the gateway. Its ports stay reserved.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the gateway if it still runs, starts it on the same ports and waits until it is ready.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = self.setup.serve();
        (self.client, self.admin) = self.setup.clients();
        self.wait_for("/readyz").await;
    }
}
