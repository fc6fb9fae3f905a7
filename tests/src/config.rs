//! Writing gateway configurations.

use serde_json::{Value, json};

/// A configuration file, made from a JSON value or from YAML text.
///
/// A value gains `server.tls` files unless it names its own. Text gains them unless it has a
/// `server` section, which can name `tls.crt` and `tls.key` itself.
#[derive(Clone)]
pub enum Config {
    /// Written as JSON, which is YAML too.
    Value(Value),
    /// Written as it is, valid or not.
    Text(String),
}

impl Config {
    pub(crate) fn render(self, with_tls_files: bool) -> String {
        let server = json!({"tls": {"certFile": "tls.crt", "keyFile": "tls.key"}});
        match self {
            Self::Value(value) if with_tls_files => {
                format!("{:#}\n", merged(json!({"server": server}), value))
            }
            Self::Value(value) => format!("{value:#}\n"),
            Self::Text(text) => {
                let has_server = text.lines().any(|line| line.starts_with("server:"));
                if with_tls_files && !has_server {
                    format!("{text}\nserver: {server}\n")
                } else {
                    text
                }
            }
        }
    }
}

impl From<Value> for Config {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<String> for Config {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Config {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// `base` with a JSON merge patch applied: objects merge, `null` removes, the rest replaces.
pub fn merged(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// A `Deny` route that sends every request to these backends, named after the first.
pub fn route_all(backends: &[&str]) -> Value {
    json!({
        "name": format!("to-{}", backends.first().unwrap_or(&"none")),
        "match": {"rules": [
            {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]},
        ]},
        "backends": backends,
    })
}

/// Lets each backend see Secrets unless its view says otherwise. By default an `http://` one does not.
pub fn showing_secrets(mut config: Value) -> Value {
    for backend in config["backends"].as_array_mut().unwrap() {
        let setting = &mut backend["view"]["redactSecrets"];
        *setting = (*setting == true).into();
    }
    config
}
