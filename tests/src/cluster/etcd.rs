//! The cluster's own etcd, for what the API server does only slowly or seldom.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::{Client, Cluster, Response};

impl Cluster {
    async fn etcd(&self, call: &str, request: &Value) -> Value {
        let url = (self.flags.iter()).find_map(|flag| flag.strip_prefix("--etcd-servers="));
        let client = Client::plain(url.unwrap());
        let request = client
            .request(http::Method::POST, &format!("/v3/kv/{call}"))
            .json(request);
        Response::of(request).await.unwrap().success()
    }

    /// Forgets all history. With `--watch-cache=false`, that ends every continue token.
    pub async fn compact(&self) {
        let key = BASE64_STANDARD.encode("compacted");
        let written = self.etcd("put", &json!({"key": key, "value": ""})).await;
        let revision = &written["header"]["revision"];
        self.etcd("compaction", &json!({"revision": revision}))
            .await;
    }

    /// The bytes under a key such as `/registry/pods/default/web`.
    pub async fn stored(&self, key: &str) -> Vec<u8> {
        let found = self
            .etcd("range", &json!({"key": BASE64_STANDARD.encode(key)}))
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
        self.etcd("txn", &json!({"success": puts})).await;
    }
}
