//! Servers that are slow to start, and so are lent to one test after another.
//!
//! nextest gives each test a process, so the pool is a directory and a loan is a lock on a file in
//! it. The servers run until the process that `TEST_RUN` names has ended, or else until this one has.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, process};

use serde_json::Value;

use crate::Program;

const WAIT_FOR_PROCESS: &str = r#"tail --pid="$0" --sleep-interval=0.5 --follow /dev/null"#;
const DESCRIPTION: &str = "description.json";

static RUN: LazyLock<String> =
    LazyLock::new(|| env::var("TEST_RUN").unwrap_or_else(|_| process::id().to_string()));

/// The run's start time is in the name, because a process id is used again.
static POOL: LazyLock<PathBuf> = LazyLock::new(|| {
    let stat = fs::read_to_string(format!("/proc/{}/stat", *RUN));
    let stat = stat.expect("TEST_RUN must be the id of a running process");
    let started = stat.rsplit(')').next().unwrap().split(' ').nth(20).unwrap();
    let pool = env::temp_dir().join(format!("gateway-tests-{}-{started}", *RUN));
    if fs::create_dir(&pool).is_ok() {
        // The pause lets the servers stop writing first.
        let script = format!(r#"{WAIT_FOR_PROCESS}; sleep 2; rm -rf "$1""#);
        let remove = Program::new("sh").args(["-c", &script, &RUN]).arg(&pool);
        detach(remove, Path::new("/dev/null"));
    }
    pool
});

/// How long a server is kept running.
pub(crate) enum Until {
    RunEnds,
    /// For a server that no later test needs.
    ProcessEnds,
}

/// The sole use of one place in the pool, until it is dropped.
pub(crate) struct Loan {
    directory: PathBuf,
    lock: File,
}

impl Loan {
    /// The free places of a kind, in order. Those that nobody has needed yet are empty.
    pub(crate) fn free(kind: &str) -> impl Iterator<Item = Self> {
        let places = (0..).map(move |number| Self::open(&format!("{kind}-{number}")));
        places.filter(|place| place.lock.try_lock().is_ok())
    }

    /// Waits for the one place of this name.
    pub(crate) async fn only(name: &str) -> Self {
        let place = Self::open(name);
        let locked = tokio::task::spawn_blocking(|| place.lock.lock().map(|()| place));
        locked.await.unwrap().unwrap()
    }

    fn open(name: &str) -> Self {
        fs::create_dir_all(POOL.join(name)).unwrap();
        Self {
            directory: POOL.join(name),
            lock: File::create(POOL.join(format!("{name}.lock"))).unwrap(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.directory.read_dir().unwrap().next().is_none()
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// What the test that set this place up has left for later ones.
    pub(crate) fn description(&self) -> Option<Value> {
        serde_json::from_slice(&fs::read(self.directory.join(DESCRIPTION)).ok()?).ok()
    }

    /// Marks the place as set up.
    pub(crate) fn describe(&self, description: &Value) {
        fs::write(self.directory.join(DESCRIPTION), description.to_string()).unwrap();
    }

    /// Runs a server in the place's directory, and sends it `signal` at the end.
    /// Its output goes to `NAME.log` there.
    pub(crate) fn keep_running(&self, server: Program, signal: &str, until: Until) {
        let owner = match until {
            Until::RunEnds => RUN.clone(),
            Until::ProcessEnds => process::id().to_string(),
        };
        let server = server.0;
        let name = Path::new(server.get_program()).file_name().unwrap();
        let log = self.directory.join(name).with_extension("log");
        let script = format!(r#""$@" & {WAIT_FOR_PROCESS}; kill -s {signal} $!"#);
        let keeper = Program::new("sh").args(["-c", &script, &owner]);
        let keeper = keeper.arg(server.get_program()).args(server.get_args());
        detach(keeper.current_dir(&self.directory), &log);
    }
}

/// Its own process group spares it the signals with which a test is stopped.
#[expect(clippy::zombie_processes, reason = "it outlives this process")]
fn detach(mut program: Program, log: &Path) {
    let log = File::create(log).unwrap();
    let command = program.0.process_group(0).stdout(log.try_clone().unwrap());
    command.stderr(log).spawn().unwrap();
}
