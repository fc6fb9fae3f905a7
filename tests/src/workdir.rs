//! A directory to run commands in.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Output, Program, cli};

/// A working directory with a `gateway.yaml`, removed on drop.
pub struct Workdir(TempDir);

impl Workdir {
    /// Writes the configuration as it is.
    pub fn new(config: impl ToString) -> Self {
        Self(tempfile::tempdir().unwrap()).with("gateway.yaml", config.to_string())
    }

    /// Writes a file, and the directories above it.
    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// The path of a file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command line, whose words are separated by single spaces.
    pub fn command(&self, line: &str) -> Program {
        let program = cli(line.split(' ')).current_dir(self.0.path());
        program.env("ADMISSION_GATEWAY_CONFIG", "gateway.yaml")
    }

    /// Runs a [`command`](Self::command) to its end.
    pub async fn run(&self, line: &str) -> Output {
        self.command(line).run().await
    }
}
