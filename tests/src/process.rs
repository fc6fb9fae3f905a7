//! Child processes that never outlive their test.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::{Output, eventually, eventually_some, within};

/// Gives the thread, and what it starts, three times the share of other tests. With much more, their
/// API servers never become ready. Without root it fails, which does no harm.
pub fn raise_priority() {
    rustix::process::setpriority_process(None, -5).ok();
}

/// A running program, killed on drop. A failing test prints the end of its log.
pub struct Process {
    name: String,
    child: Child,
    watchdog: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("could not start {name}: {error}"));
        // A test process that is killed drops nothing, but its end of this pipe still closes.
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"trap '' INT TERM; read -r _; kill -9 "$0""#])
            .arg(child.id().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self {
            name,
            child,
            watchdog,
            stdout,
            stderr,
        }
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// The most memory that it has had resident, in bytes. Linux only.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        let kibibytes: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
        kibibytes * 1024
    }

    /// The exit status, once it has ended.
    pub fn exited(&mut self) -> Option<i32> {
        let status = self.child.try_wait().unwrap()?;
        // The id is free for reuse from here on.
        end(&mut self.watchdog);
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    /// Waits for it to end by itself.
    pub async fn wait(&mut self) -> Output {
        let what = format!("{} to exit", self.name);
        let status = eventually_some(&what, async || self.exited()).await;
        Output {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Sends SIGTERM, and asserts that it exits with 0 in so many seconds.
    pub async fn stop_within(&mut self, seconds: u64) -> Output {
        self.signal(Signal::TERM);
        within(seconds, "the exit", async || self.exited().is_some()).await;
        let output = self.wait().await;
        assert_eq!(output.status, 0, "{}", output.stderr);
        output
    }

    /// Polls `ready`, failing at once if the program ends first.
    pub async fn wait_until(&mut self, mut ready: impl AsyncFnMut() -> bool) {
        eventually(&format!("{} to be ready", self.name), async || {
            assert_eq!(self.exited(), None, "{} ended early", self.name);
            ready().await
        })
        .await;
    }

    /// Waits until it accepts connections on this loopback port.
    pub async fn wait_for_port(&mut self, port: u16) {
        let connect = || tokio::net::TcpStream::connect(("127.0.0.1", port));
        self.wait_until(async || connect().await.is_ok()).await;
    }

    /// Kills it and waits until it is gone.
    pub fn kill(&mut self) {
        end(&mut self.watchdog);
        end(&mut self.child);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.stderr();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- the end of the log of {}", self.name);
            for line in &lines[lines.len().saturating_sub(15)..] {
                eprintln!("{line:.500}");
            }
        }
    }
}

fn end(child: &mut Child) {
    // Both do nothing for a child that has already been waited for.
    let _ = child.kill();
    let _ = child.wait();
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
