//! The process log.

use admission_gateway_tests::{
    Backend, Client, Gateway, Program, Reply, Scrape, binary, eventually, eventually_some, merged,
    route_all, within,
};
use serde_json::{Value, json};

use super::setup::pod;

#[tokio::test]
async fn a_huge_name_is_cut_short() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let config =
        json!({"backends": [backend.config("policy")], "routes": [route_all(&["policy"])]});
    let gateway = Gateway::start(config).await;
    assert!(!gateway.validate(&pod(&"n".repeat(1 << 20))).await.allowed());
    let line = eventually_some("the denial is logged", async || {
        let logs = gateway.logs();
        let line = logs.lines().find(|line| line.contains("objected"))?;
        serde_json::from_str::<Value>(line).ok()
    });
    assert!(line.await["name"] == "n".repeat(256));
}

#[tokio::test]
async fn a_log_that_nobody_reads_drops_lines_and_holds_up_nothing() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let mut gateway = Gateway::start(json!({
        "server": {"shutdownDelay": "0s"},
        "backends": [backend.config("policy")],
        "routes": [route_all(&["policy"])],
    }))
    .await;
    gateway.kill();
    // The same gateway again, with a pipe for its standard error.
    let pipe = gateway.path("pipe");
    let mut process = Program::new("sh")
        .args(["-c", r#"mkfifo "$0" && exec "$@" 2<>"$0""#])
        .args([&pipe, binary()])
        .args(["serve", "--log-level=debug", "--config"])
        .arg(gateway.path("gateway.yaml"))
        .arg(format!("--listen=127.0.0.1:{}", gateway.port()))
        .arg(format!("--admin-listen=127.0.0.1:{}", gateway.admin_port()))
        .spawn();
    let admin = Client::plain(&gateway.admin_url());
    let is_ready = async || admin.get("/readyz").await.is_ok_and(|r| r.status == 200);
    process.wait_until(is_ready).await;

    let long = "n".repeat(256);
    let request = json!({"uid": long, "namespace": long, "object": null});
    let review = merged(pod(&long), json!({"request": request}));
    eventually("dropped lines", async || {
        for _ in 0..250 {
            assert!(!gateway.validate(&review).await.allowed());
        }
        let scrape = Scrape::of(&gateway).await;
        scrape.sum("queue_dropped_total", &["log", "full"]) > 0.0
    })
    .await;
    assert_eq!(gateway.admin("/healthz").await.status, 200);
    // The last lines get a second.
    process.stop_within(4).await;
}

#[tokio::test]
async fn a_start_that_fails_ends_even_if_standard_error_is_full() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"mkfifo pipe && exec 3<>pipe && dd if=/dev/zero of=pipe bs=1 oflag=nonblock
        exec "$0" serve --config missing.yaml 2>&3"#;
    let shell = Program::new("sh").args(["-c", script]).arg(binary());
    let mut process = shell.current_dir(&directory).spawn();
    within(5, "the exit", async || process.exited() == Some(2)).await;
}
