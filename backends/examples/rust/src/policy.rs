//! Admits only images from one registry, and warns of those that are not pinned.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::verdict::Verdict;

const REGISTRY: &str = "registry.example.com/";

fn images(pod: &Value) -> BTreeSet<&str> {
    let lists = ["containers", "initContainers", "ephemeralContainers"];
    let lists = lists.iter().filter_map(|key| pod["spec"][key].as_array());
    let containers = lists.flatten();
    containers.filter_map(|one| one["image"].as_str()).collect()
}

fn is_pinned(image: &str) -> bool {
    image.rfind(':') > image.rfind('/') && !image.ends_with(":latest")
}

/// Judges the `request` of an AdmissionReview.
pub fn review(request: &Value) -> Verdict {
    // Judging only what is new lets a Pod that predates the policy be relabelled and deleted.
    let added = &images(&request["object"]) - &images(&request["oldObject"]);
    let (mut verdict, mut foreign) = (Verdict::default(), Vec::new());
    for image in added {
        if !is_pinned(image) {
            let warning = format!("{image} is not pinned to a version");
            verdict.warnings.push(warning);
        }
        if !image.starts_with(REGISTRY) {
            foreign.push(image);
        }
    }
    if !foreign.is_empty() {
        verdict.denial = Some(format!("{} must come from {REGISTRY}", foreign.join(", ")));
    }
    verdict
}
