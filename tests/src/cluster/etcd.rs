//! The cluster's own etcd, for what the API server does only slowly or seldom.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::{Value, json};

use super::servers::Servers;
use crate::{Client, Cluster, Response};

/// The most that etcd takes in one transaction.
const BATCH: usize = 128;
/// The API server's own Lease, which it keeps renewing.
const IDENTITY: &str = "/registry/leases/kube-system/apiserver-";

impl Servers {
    async fn call(&self, call: &str, request: &Value) -> Value {
        let client = Client::plain(&self.etcd_url());
        let request = client
            .request(http::Method::POST, &format!("/v3/kv/{call}"))
            .json(request);
        Response::of(request).await.unwrap().success()
    }

    /// Every object's value by its key, both in base64.
    pub(super) async fn everything(&self) -> Value {
        let [key, end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
        let found = (self.call("range", &json!({"key": key, "rangeEnd": end}))).await;
        let entries = found["kvs"].as_array().unwrap().iter();
        (entries.map(|entry| (entry["key"].as_str().unwrap(), entry["value"].clone()))).collect()
    }

    /// Goes back to what [`everything`](Self::everything) returned. Returns the keys that had changed.
    pub(super) async fn restore(&self, wanted: &Value) -> Vec<String> {
        let stored = self.everything().await;
        let keys = [wanted, &stored].map(|all| all.as_object().unwrap().keys());
        let (mut changed, mut requests) = (Vec::new(), Vec::new());
        for key in BTreeSet::from_iter(keys.into_iter().flatten()) {
            let name = String::from_utf8(BASE64_STANDARD.decode(key).unwrap()).unwrap();
            if wanted[key] != stored[key] && !name.starts_with(IDENTITY) {
                changed.push(name);
                requests.push(match &wanted[key] {
                    Value::Null => json!({"requestDeleteRange": {"key": key}}),
                    value => json!({"requestPut": {"key": key, "value": value}}),
                });
            }
        }
        for batch in requests.chunks(BATCH) {
            self.call("txn", &json!({"success": batch})).await;
        }
        changed
    }
}

impl Cluster {
    /// Forgets all history. With `--watch-cache=false`, that ends every continue token.
    pub async fn compact(&self) {
        let key = BASE64_STANDARD.encode("compacted");
        let written = self
            .servers
            .call("put", &json!({"key": key, "value": ""}))
            .await;
        let revision = &written["header"]["revision"];
        self.servers
            .call("compaction", &json!({"revision": revision}))
            .await;
    }

    /// The bytes under a key such as `/registry/pods/default/web`.
    pub async fn stored(&self, key: &str) -> Vec<u8> {
        let found = self
            .servers
            .call("range", &json!({"key": BASE64_STANDARD.encode(key)}))
            .await;
        BASE64_STANDARD
            .decode(found["kvs"][0]["value"].as_str().unwrap())
            .unwrap()
    }

    /// Stores up to 128 keys with their bytes, past the API server.
    pub async fn store(&self, entries: &[(String, Vec<u8>)]) {
        let put = |(key, value): &(String, Vec<u8>)| {
            let (key, value) = (BASE64_STANDARD.encode(key), BASE64_STANDARD.encode(value));
            json!({"requestPut": {"key": key, "value": value}})
        };
        let puts: Vec<_> = entries.iter().map(put).collect();
        self.servers.call("txn", &json!({"success": puts})).await;
    }
}
