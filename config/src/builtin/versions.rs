//! Which versions of a resource an API server may serve. Of a custom resource, any.

/// Built-in resources that a supported Kubernetes release can serve as alpha or beta.
const MATURING: [&str; 8] = [
    "clustertrustbundles",
    "ipaddresses",
    "leasecandidates",
    "mutatingadmissionpolicies",
    "mutatingadmissionpolicybindings",
    "podcertificaterequests",
    "servicecidrs",
    "volumeattributesclasses",
];

/// Any of the three may be `*`.
pub fn may_be_served(group: &str, resource: &str, version: &str) -> bool {
    match (group, version) {
        ("extensions", _) => false,
        (_, "*" | "v1") | ("autoscaling", "v2") => true,
        ("autoscaling", _) => false,
        _ => has_several(group, resource),
    }
}

/// Whether requests for the resource may come in more than one version.
pub fn has_several(group: &str, resource: &str) -> bool {
    match group {
        "extensions" => false,
        "autoscaling" | "resource.k8s.io" => true,
        _ => MATURING.contains(&resource) || !super::is_group(group),
    }
}

/// Events are the one resource that two groups serve.
pub fn twin_group(group: &str, resource: &str) -> Option<&'static str> {
    match (group, resource) {
        ("", "events") => Some("events.k8s.io"),
        ("events.k8s.io", "events") => Some(""),
        _ => None,
    }
}
