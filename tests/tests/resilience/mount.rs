//! Updates files as the kubelet updates a mounted ConfigMap or Secret.

use std::fs;
use std::os::unix::fs::symlink;

use admission_gateway_tests::{Gateway, Identity};
use serde_json::{Value, json};

/// Each file is a link through `..VOLUME`, which is swapped for one to a new directory.
fn swap(gateway: &Gateway, volume: &str, files: &[(&str, &str)]) {
    let link = |target: &str, name: &str| {
        symlink(target, gateway.path("..staged")).unwrap();
        fs::rename(gateway.path("..staged"), gateway.path(name)).unwrap();
    };
    let (data, directory) = (format!("..{volume}"), format!("..{}", fastrand::u64(..)));
    for (name, content) in files {
        gateway.write(&format!("{directory}/{name}"), content);
    }
    let previous = fs::read_link(gateway.path(&data));
    link(&directory, &data);
    match previous {
        Ok(previous) => fs::remove_dir_all(gateway.path("").join(previous)).unwrap(),
        Err(_) => (files.iter()).for_each(|(name, _)| link(&format!("{data}/{name}"), name)),
    }
}

pub fn certificate(gateway: &Gateway, identity: &Identity) {
    let files = [("tls.crt", &*identity.cert), ("tls.key", &*identity.key)];
    swap(gateway, "secret", &files);
}

pub fn configuration(gateway: &Gateway, config: Value) {
    swap(gateway, "config", &[("gateway.yaml", &text(config))]);
}

/// The file for a configuration, naming the gateway's certificate.
pub fn text(mut config: Value) -> String {
    config["server"]["tls"] = json!({"certFile": "tls.crt", "keyFile": "tls.key"});
    config.to_string()
}
