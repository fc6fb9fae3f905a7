//! Judges writes of the gateway's own ConfigMap, so that an invalid file is refused when it is applied.

use std::path::Path;

use admission_gateway_backends::Review;
use admission_gateway_config::{Overrides, Problem, Problems};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::cluster::manifest::{CONFIG_KEY, PROBE_ANSWER};
use crate::engine::snapshot::Checked;
use crate::text::shortened;

/// The API server stores no larger ConfigMap.
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_PROBLEMS: usize = 10;
const MAX_PROBLEM_CHARS: usize = 1000;

/// The parts of a ConfigMap that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigMap {
    metadata: Metadata,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    /// The image that the configuration is meant for, which the chart names.
    #[serde(rename = "admission-gateway.internal/image")]
    image: Option<String>,
    #[serde(rename = "admission-gateway.internal/reachability-probe")]
    probe: Option<String>,
}

#[derive(Default, Deserialize)]
struct Data {
    #[serde(rename = "gateway.yaml")]
    file: Option<String>,
}

/// The whole reply to a review.
pub(crate) async fn reply(review: &Review) -> String {
    // Parsing a file takes many times its size in memory, so only one is parsed at a time.
    static PARSER: Semaphore = Semaphore::const_new(1);
    let _permit = PARSER.acquire().await;
    let read = |object: Option<Bytes>| serde_json::from_slice::<ConfigMap>(&object?).ok();
    let mut response = block_in_place(|| {
        let (object, old) = (read(review.object()), read(review.old_object()));
        judge(&object.unwrap_or_default(), old.as_ref())
    });
    response["uid"] = review.uid.as_str().into();
    let version = review.version.api_version();
    json!({"apiVersion": version, "kind": "AdmissionReview", "response": response}).to_string()
}

fn judge(object: &ConfigMap, old: Option<&ConfigMap>) -> Value {
    let (annotations, file) = (&object.metadata.annotations, &object.data.file);
    if annotations.probe.is_some() {
        return refusal(PROBE_ANSWER, "the API server reaches the gateway");
    }
    // What is already stored must not block a change of labels or finalizers.
    let is_stored = old.is_some_and(|old| old.data.file == *file);
    // A new image may know keys that this one does not. A near miss of a known key is still a typo.
    let changes_image = old.is_some_and(|old| old.metadata.annotations.image != annotations.image);
    let (refused, warned): (Vec<_>, Vec<_>) = (problems_of(file.as_deref()).into_iter())
        .partition(|problem| !is_stored && (!changes_image || problem.is_misspelt_key()));
    let lines = |problems: Vec<Problem>| {
        let shown = problems.into_iter().take(MAX_PROBLEMS);
        shown.map(|problem| shortened(&problem.to_string(), MAX_PROBLEM_CHARS))
    };
    if !refused.is_empty() {
        return refusal("BadRequest", &lines(refused).collect::<Vec<_>>().join("\n"));
    }
    let warnings = lines(warned).map(|line| format!("the running gateway can't load {line}"));
    json!({"allowed": true, "warnings": warnings.collect::<Vec<_>>()})
}

fn problems_of(file: Option<&str>) -> Vec<Problem> {
    let checked = match file {
        Some(text) if text.len() <= MAX_FILE_BYTES => Checked::parse(
            Path::new(CONFIG_KEY),
            text.as_bytes(),
            &Overrides::default(),
        ),
        Some(_) => Err(Problems::of_file(CONFIG_KEY, None, "larger than 1 MiB")),
        None => Err(Problems::of_file(
            CONFIG_KEY,
            None,
            "the ConfigMap has no such key",
        )),
    };
    checked.err().map_or_else(Vec::new, |problems| problems.0)
}

fn refusal(reason: &str, message: &str) -> Value {
    json!({"allowed": false, "status": {"code": 400, "reason": reason, "message": message}})
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "backends: []\nroutes: []\n";
    const MISSPELT: &str =
        "backends: [{name: a, http: {url: 'http://a'}, timeuot: 1s}]\nroutes: []\n";
    const NEWER: &str = "backends: []\nroutes: []\nteleport: true\n";

    fn config_map(file: &str, image: &str) -> ConfigMap {
        let annotations = json!({"admission-gateway.internal/image": image});
        let object = json!({"metadata": {"annotations": annotations}, "data": {CONFIG_KEY: file}});
        serde_json::from_value(object).unwrap()
    }

    fn update(file: &str, image: &str, stored: &str) -> Value {
        judge(&config_map(file, image), Some(&config_map(stored, "1")))
    }

    #[test]
    fn an_invalid_file_is_refused_with_its_place() {
        let created = judge(&config_map(MISSPELT, "1"), None);
        for verdict in [
            created,
            update(MISSPELT, "1", VALID),
            update(MISSPELT, "1", NEWER),
        ] {
            assert_eq!(
                verdict["status"]["message"],
                "gateway.yaml:1:47: backends[0].timeuot: unknown key \"timeuot\"; did you mean `timeout`?"
            );
        }
        assert_eq!(update(NEWER, "1", VALID)["allowed"], false);
        assert_eq!(judge(&ConfigMap::default(), None)["allowed"], false);
    }

    #[test]
    fn a_new_image_may_bring_new_keys_but_no_misspelt_ones() {
        let upgrade = update(NEWER, "2", VALID);
        assert_eq!(upgrade["allowed"], true);
        assert!(
            upgrade["warnings"][0]
                .as_str()
                .unwrap()
                .contains("teleport")
        );
        assert_eq!(update(MISSPELT, "2", VALID)["allowed"], false);
    }

    #[test]
    fn a_stored_invalid_file_can_be_kept_or_mended() {
        assert_eq!(update(MISSPELT, "1", MISSPELT)["allowed"], true);
        let mended = update(VALID, "1", MISSPELT);
        assert_eq!(mended, json!({"allowed": true, "warnings": []}));
    }
}
