//! The node that `tests/node/start` runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{eventually, free_port, repository};

/// Stops on drop, and also when the test process dies, since either closes the script's input.
pub(super) struct Local {
    script: Child,
    directory: PathBuf,
}

impl Local {
    pub(super) async fn start(directory: &Path, family: &str) -> Self {
        let path = directory.join("start.out");
        let output = File::create(&path).unwrap();
        let script = Command::new(repository().join("tests/node/start"))
            .arg(directory)
            .args([&free_port().to_string(), family])
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn();
        let mut local = Self {
            script: script.unwrap(),
            directory: directory.to_owned(),
        };
        eventually("the node to be ready", async || {
            let ended = local.script.try_wait().unwrap();
            let printed = fs::read_to_string(&path).unwrap();
            assert_eq!(ended, None, "{printed}");
            printed.lines().any(|line| line == "ready")
        })
        .await;
        local
    }

    /// containerd's client, pointed at this node.
    pub(super) fn ctr(&self) -> PathBuf {
        self.directory.join("ctr")
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // This closes its input first.
        self.script.wait().ok();
    }
}
