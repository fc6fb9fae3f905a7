//! Mistakes that show before any cluster is asked.

use admission_gateway_tests::{cli, free_port};
use serde_json::json;

use super::setup::{exits, route};

#[tokio::test]
async fn a_mistake_is_named_and_exits_2() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let config = json!({
        "backends": [{"name": "images", "http": {"url": url}}, {"name": "pin", "http": {"url": url}, "mutating": true}],
        "routes": [route(&["pods"], &["images", "pin"])],
    });
    let home = tempfile::tempdir().unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "gone", "cluster": {"server": url}}],
        "contexts": [{"name": "gone", "context": {"cluster": "gone"}}],
    });
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    std::fs::write(home.path().join(".kube/config"), kubeconfig.to_string()).unwrap();
    std::fs::write(home.path().join("broken"), "users: [token: hunter2").unwrap();
    for (flags, words) in [
        ("--backend imags", "did you mean images?"),
        ("--backend pin", "pin is not scannable: it is a mutator"),
        (
            "--backend-url other=http://127.0.0.1:1",
            "there is no backend \"other\"",
        ),
        (
            "--backend-url images=127.0.0.1:1",
            "expected an http or https URL",
        ),
        ("-n a/b", "can't be the name of a namespace"),
        ("--exceptions 2999-01-01", "--reason"),
        (
            "--exceptions 2001-01-01 --reason r",
            "2001-01-01 has passed",
        ),
        ("--publish --show-secrets", "cannot be used with"),
        ("--kubeconfig absent", "can't read absent"),
        ("--kubeconfig broken", "broken is not a kubeconfig"),
        ("", "the kubeconfig has no current context"),
        ("--context other", "the kubeconfig has no context \"other\""),
        ("--context gone", "can't reach the cluster"),
    ] {
        let scan = cli(["scan", "-c", "-"]).args(flags.split_whitespace());
        let scan = scan
            .env("KUBECONFIG", "")
            .env("HOME", home.path())
            .current_dir(&home);
        let errors = exits(2, scan.stdin(config.to_string()).run().await).stderr;
        assert!(
            errors.contains(words) && !errors.contains("hunter2"),
            "{flags}: {errors}"
        );
    }
}
