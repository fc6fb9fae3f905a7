//! A cluster of the user's, which tests must leave as they found it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::sync::{Mutex, MutexGuard};

use super::Node;
use crate::{find_tool, tool};

const CLUSTER_WIDE: &str = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterrolebindings,clusterroles";
const OF_RELEASE: &str = "--selector=app.kubernetes.io/instance=admission-gateway";

pub(super) struct Named {
    pub(super) load_command: String,
    kubeconfig: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

/// The arguments of kubectl that select all that tests make.
fn of_tests() -> [Vec<&'static str>; 2] {
    [
        vec![CLUSTER_WIDE, OF_RELEASE],
        vec!["namespaces", Node::NAMESPACE, Node::TENANT],
    ]
}

impl Named {
    pub(super) async fn borrow(kubeconfig: &Path) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let load_command = env::var("TEST_LOAD_IMAGE")
            .expect("set TEST_LOAD_IMAGE to a command such as `kind load image-archive`");
        for selection in of_tests() {
            let get = tool("kubectl").env("KUBECONFIG", kubeconfig);
            let get = get.args(["get", "--ignore-not-found", "--output=name"]);
            let found = get.args(selection).run().await.success();
            assert!(
                found.is_empty(),
                "the tests would replace and then delete these, so they leave this cluster alone:\n{found}"
            );
        }
        Self {
            load_command,
            kubeconfig: kubeconfig.to_owned(),
            _turn: turn,
        }
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        for selection in of_tests() {
            let deleted = Command::new(find_tool("kubectl").unwrap())
                .args(["delete", "--ignore-not-found", "--timeout=3m"])
                .args(selection)
                .env("KUBECONFIG", &self.kubeconfig)
                .output();
            if !deleted.as_ref().is_ok_and(|output| output.status.success()) {
                eprintln!("could not clean up the cluster: {deleted:?}");
            }
        }
    }
}
