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
        "scheduling.k8s.io" if resource == "*" => true,
        _ => MATURING.contains(&resource) || !super::is_group(group) || may_be_new(group, resource),
    }
}

/// Whether a later release could have added this resource. New ones go to the groups that end in `.k8s.io`.
pub fn may_be_new(group: &str, resource: &str) -> bool {
    group.ends_with(".k8s.io")
        && resource.ends_with('s')
        && crate::did_you_mean(resource, super::all().iter().map(|known| known.name)).is_none()
}

/// Events are the one resource that two groups serve.
pub fn twin_group(group: &str, resource: &str) -> Option<&'static str> {
    match (group, resource) {
        ("", "events") => Some("events.k8s.io"),
        ("events.k8s.io", "events") => Some(""),
        _ => None,
    }
}
