//! Gives each new Pod the runtime's default seccomp profile, unless it has chosen one.

use serde_json::{Value, json};

use crate::verdict::Verdict;

/// Judges the `request` of an AdmissionReview.
pub fn review(request: &Value) -> Verdict {
    // The field can't change once the Pod exists.
    if request["operation"] != "CREATE" || request["kind"]["kind"] != "Pod" {
        return Verdict::default();
    }
    let profile = json!({"type": "RuntimeDefault"});
    let context = &request["object"]["spec"]["securityContext"];
    // `add` needs its parent to exist, and replaces whatever is at its path.
    if context.is_null() {
        add("/spec/securityContext", json!({"seccompProfile": profile}))
    } else if context["seccompProfile"].is_null() {
        add("/spec/securityContext/seccompProfile", profile)
    } else {
        Verdict::default()
    }
}

fn add(path: &str, value: Value) -> Verdict {
    Verdict {
        patch: Some(json!([{"op": "add", "path": path, "value": value}])),
        ..Verdict::default()
    }
}
