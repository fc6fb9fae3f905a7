//! Headless Chromium, driven over WebDriver.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Client, Process, Response, eventually, free_port, tool};

/// The key, for [`Browser::press`].
pub const ENTER: &str = "\u{E007}";
/// The key, for [`Browser::press`].
pub const TAB: &str = "\u{E004}";

/// A window with one page.
pub struct Browser {
    driver: Client,
    session: String,
    _processes: [Process; 2],
    _profile: TempDir,
}

impl Browser {
    /// The test starts Chromium itself, since one that the driver started would outlive a failure.
    pub async fn open(url: &str) -> Self {
        let (profile, debugging, port) = (TempDir::new().unwrap(), free_port(), free_port());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --disable-dev-shm-usage \
            --window-size=1280,900";
        let mut chromium = (tool("chromium").args(flags.split_whitespace()))
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args([
                &format!("--remote-debugging-port={debugging}"),
                "about:blank",
            ])
            .spawn();
        let mut chromedriver = tool("chromedriver").arg(format!("--port={port}")).spawn();
        chromium.wait_for_port(debugging).await;
        chromedriver.wait_for_port(port).await;
        let mut browser = Self {
            driver: Client::plain(&format!("http://127.0.0.1:{port}/session")),
            session: String::new(),
            _processes: [chromium, chromedriver],
            _profile: profile,
        };
        let capabilities = json!({"alwaysMatch": {
            "goog:chromeOptions": {"debuggerAddress": format!("127.0.0.1:{debugging}")},
            "goog:loggingPrefs": {"browser": "WARNING"},
        }});
        let session = browser
            .command("", json!({"capabilities": capabilities}))
            .await;
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.visit(url).await;
        browser
    }

    /// Loads the page anew, even if only the URL's fragment differs.
    pub async fn visit(&self, url: &str) {
        for url in ["about:blank", url] {
            self.command("/url", json!({"url": url})).await;
        }
    }

    /// In pixels.
    pub async fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.emulate("setDeviceMetricsOverride", size).await;
    }

    /// Whether the element's top is within the window.
    pub async fn is_in_view(&self, selector: &str) -> bool {
        let top = format!("document.querySelector({selector:?}).getBoundingClientRect().top");
        self.evaluate(&format!("{top} >= 0 && {top} < innerHeight"))
            .await
            == true
    }

    /// Sends a WebDriver command, and returns its value.
    pub async fn command(&self, path: &str, body: Value) -> Value {
        let request = self
            .driver
            .request(http::Method::POST, &format!("{}{path}", self.session));
        Response::of(request.json(&body)).await.unwrap().success()["value"].take()
    }

    /// The value of a JavaScript expression on the page.
    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.command("/execute/sync", script).await
    }

    /// The visible text of each element that the selector finds, with spaces collapsed.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            r"[...document.querySelectorAll({selector:?})].map(e => e.innerText.replace(/\s+/g, ' ').trim())"
        );
        serde_json::from_value(self.evaluate(&script).await).unwrap()
    }

    /// Waits until an element that the selector finds has the text in it.
    pub async fn wait_for(&self, selector: &str, text: &str) {
        let shows = async || self.texts(selector).await.iter().any(|t| t.contains(text));
        eventually(&format!("{text:?} in {selector}"), shows).await;
    }

    /// Focuses an element, unless the selector is empty, and presses keys.
    pub async fn press(&self, selector: &str, keys: &str) {
        if !selector.is_empty() {
            self.evaluate(&format!("document.querySelector({selector:?}).focus()"))
                .await;
        }
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.command("/actions", json!({"actions": [keyboard]}))
            .await;
    }

    /// Sends a DevTools `Emulation` command.
    pub async fn emulate(&self, what: &str, params: Value) {
        let command = json!({"cmd": format!("Emulation.{what}"), "params": params});
        self.command("/goog/cdp/execute", command).await;
    }

    /// Script errors, failed loads and violations of the content security policy.
    pub async fn complaints(&self) -> Value {
        self.command("/se/log", json!({"type": "browser"})).await
    }
}
