//! What the ownership backend knows of Argo CD.

use admission_gateway_tests::{fixture, merged};
use serde_json::{Value, json};

use super::gateway_for;

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const INSTALLATION: &str = "argocd.argoproj.io/installation-id";

fn owned_by(application: &str, annotations: Value) -> Value {
    let id = format!("{application}:/Namespace:/controllers");
    let annotations = merged(annotations, json!({"argocd.argoproj.io/tracking-id": id}));
    json!({"metadata": {"name": "controllers", "annotations": annotations}})
}

#[tokio::test]
async fn argo_cds_protections_and_installations_decide_what_a_takeover_loses() {
    let backend = json!({"name": "owners", "ownership": {"denyProtectionLoss": true}});
    let gateway = gateway_for(&[backend]).await;
    let allows = async |old: Value, new: Value| {
        let mut review = fixture("namespace-taken-over");
        (review["request"]["oldObject"], review["request"]["object"]) = (old, new);
        gateway.validate(&review).await.allowed()
    };
    let kept = owned_by("b", json!({"helm.sh/resource-policy": "keep"}));
    assert!(allows(owned_by("a", json!({SYNC_OPTIONS: "Delete=false"})), kept).await);
    for option in ["Prune=confirm", "Delete=confirm"] {
        let protected = owned_by("a", json!({SYNC_OPTIONS: option}));
        assert!(
            !allows(protected, owned_by("b", json!({}))).await,
            "{option}"
        );
    }
    let east = owned_by(
        "a",
        json!({SYNC_OPTIONS: "Prune=false", INSTALLATION: "east"}),
    );
    assert!(!allows(east, owned_by("a", json!({INSTALLATION: "west"}))).await);
}
