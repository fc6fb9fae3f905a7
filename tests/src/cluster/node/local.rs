//! The node that `tests/node/start` runs.

use std::fs;
use std::path::PathBuf;

use crate::pool::{Loan, Until};
use crate::{Program, eventually, free_port, repository};

/// Starts the node unless another test has. Returns the directory with its `kubeconfig` and `ctr`.
pub(super) async fn start(family: &str, until: Until) -> PathBuf {
    let loan = Loan::only(&format!("node-{family}")).await;
    if loan.is_empty() {
        let script = Program::new(repository().join("tests/node/start"));
        let script = script.args([".", &free_port().to_string(), family]);
        loan.keep_running(script, "TERM", until);
    }
    eventually("the node to be ready", async || {
        let printed = fs::read_to_string(loan.directory().join("start.log")).unwrap();
        assert!(!printed.contains("The node has stopped."), "{printed}");
        printed.lines().any(|line| line == "ready")
    })
    .await;
    loan.directory().to_owned()
}
