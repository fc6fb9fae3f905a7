//! Caps the replicas of a workload, whether they are set in its spec or by `kubectl scale`.

use serde_json::Value;

use crate::verdict::Verdict;

const MAX_REPLICAS: u64 = 20;

/// Judges the `request` of an AdmissionReview.
pub fn review(request: &Value) -> Verdict {
    let replicas = |side: &str| request[side]["spec"]["replicas"].as_u64().unwrap_or(0);
    let (wanted, before) = (replicas("object"), replicas("oldObject"));
    let mut verdict = Verdict::default();
    if wanted > MAX_REPLICAS {
        let problem = format!("{wanted} replicas are more than the limit of {MAX_REPLICAS}");
        // A workload that is already over the limit may still be edited and scaled down.
        if wanted <= before {
            verdict.warnings.push(problem);
        } else {
            verdict.denial = Some(problem);
        }
    }
    verdict
}
