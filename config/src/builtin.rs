//! The resources that every API server has.

pub mod custom;
pub mod schema;
pub mod versions;

/// A built-in resource.
#[derive(Debug, PartialEq, Eq)]
pub struct Resource {
    /// Empty for the core group.
    pub group: &'static str,
    /// The plural that rules use.
    pub name: &'static str,
    /// The kind of its objects.
    pub kind: &'static str,
    /// kubectl's abbreviation, or empty.
    pub short_name: &'static str,
    /// Whether its objects live in a namespace.
    pub namespaced: bool,
}

/// The API group of Roles and their bindings.
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// The API group of webhook configurations and admission policies.
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
/// The group of the Reports that a scan writes.
pub const REPORTS_GROUP: &str = "openreports.io";

/// The label that the API server sets to each namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A built-in kind that makes Pods from a template.
#[allow(missing_docs)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PodController {
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
}

/// Each kind with its group, its resource, and the controller that creates its Pods.
#[rustfmt::skip]
pub const POD_CONTROLLERS: [(PodController, &str, &str, &str); 7] = [
    (PodController::ReplicationController, "", "replicationcontrollers", "replication-controller"),
    (PodController::DaemonSet, "apps", "daemonsets", "daemon-set-controller"),
    (PodController::Deployment, "apps", "deployments", "replicaset-controller"),
    (PodController::ReplicaSet, "apps", "replicasets", "replicaset-controller"),
    (PodController::StatefulSet, "apps", "statefulsets", "statefulset-controller"),
    (PodController::CronJob, "batch", "cronjobs", "job-controller"),
    (PodController::Job, "batch", "jobs", "job-controller"),
];

/// The subresources that are reviewed as CONNECT, whatever the HTTP method.
pub(crate) const CONNECT_SUBRESOURCES: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

#[rustfmt::skip]
pub(crate) const SUBRESOURCES: [&str; 14] = [
    "approval", "attach", "binding", "ephemeralcontainers", "eviction", "exec", "finalize", "log",
    "portforward", "proxy", "resize", "scale", "status", "token",
];

/// Every built-in resource.
pub fn all() -> &'static [Resource] {
    RESOURCES
}

/// Whether Kubernetes itself defines the group.
pub fn is_group(group: &str) -> bool {
    groups().any(|known| known == group)
}

pub(crate) fn groups() -> impl Iterator<Item = &'static str> {
    RESOURCES.iter().map(|resource| resource.group)
}

/// The resource that kubectl would take this lower-case plural, kind or abbreviation for.
pub(crate) fn by_any_name(name: &str) -> Option<&'static Resource> {
    RESOURCES.iter().find(|resource| {
        resource.name == name
            || resource.kind.eq_ignore_ascii_case(name)
            || (!name.is_empty() && resource.short_name == name)
    })
}

type Text = &'static str;

const fn namespaced(group: Text, name: Text, kind: Text, short_name: Text) -> Resource {
    Resource {
        group,
        name,
        kind,
        short_name,
        namespaced: true,
    }
}

const fn cluster(group: Text, name: Text, kind: Text, short_name: Text) -> Resource {
    Resource {
        namespaced: false,
        ..namespaced(group, name, kind, short_name)
    }
}

#[rustfmt::skip]
const RESOURCES: &[Resource] = &[
    namespaced("", "bindings", "Binding", ""),
    cluster("", "componentstatuses", "ComponentStatus", "cs"),
    namespaced("", "configmaps", "ConfigMap", "cm"),
    namespaced("", "endpoints", "Endpoints", "ep"),
    namespaced("", "events", "Event", "ev"),
    namespaced("", "limitranges", "LimitRange", "limits"),
    cluster("", "namespaces", "Namespace", "ns"),
    cluster("", "nodes", "Node", "no"),
    namespaced("", "persistentvolumeclaims", "PersistentVolumeClaim", "pvc"),
    cluster("", "persistentvolumes", "PersistentVolume", "pv"),
    namespaced("", "pods", "Pod", "po"),
    namespaced("", "podtemplates", "PodTemplate", ""),
    namespaced("", "replicationcontrollers", "ReplicationController", "rc"),
    namespaced("", "resourcequotas", "ResourceQuota", "quota"),
    namespaced("", "secrets", "Secret", ""),
    namespaced("", "serviceaccounts", "ServiceAccount", "sa"),
    namespaced("", "services", "Service", "svc"),
    cluster("admissionregistration.k8s.io", "mutatingadmissionpolicies", "MutatingAdmissionPolicy", ""),
    cluster("admissionregistration.k8s.io", "mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding", ""),
    cluster("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", ""),
    cluster("admissionregistration.k8s.io", "validatingadmissionpolicies", "ValidatingAdmissionPolicy", ""),
    cluster("admissionregistration.k8s.io", "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", ""),
    cluster("admissionregistration.k8s.io", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", ""),
    cluster("apiextensions.k8s.io", "customresourcedefinitions", "CustomResourceDefinition", "crd"),
    cluster("apiregistration.k8s.io", "apiservices", "APIService", ""),
    namespaced("apps", "controllerrevisions", "ControllerRevision", ""),
    namespaced("apps", "daemonsets", "DaemonSet", "ds"),
    namespaced("apps", "deployments", "Deployment", "deploy"),
    namespaced("apps", "replicasets", "ReplicaSet", "rs"),
    namespaced("apps", "statefulsets", "StatefulSet", "sts"),
    cluster("authentication.k8s.io", "selfsubjectreviews", "SelfSubjectReview", ""),
    cluster("authentication.k8s.io", "tokenreviews", "TokenReview", ""),
    namespaced("authorization.k8s.io", "localsubjectaccessreviews", "LocalSubjectAccessReview", ""),
    cluster("authorization.k8s.io", "selfsubjectaccessreviews", "SelfSubjectAccessReview", ""),
    cluster("authorization.k8s.io", "selfsubjectrulesreviews", "SelfSubjectRulesReview", ""),
    cluster("authorization.k8s.io", "subjectaccessreviews", "SubjectAccessReview", ""),
    namespaced("autoscaling", "horizontalpodautoscalers", "HorizontalPodAutoscaler", "hpa"),
    namespaced("batch", "cronjobs", "CronJob", "cj"),
    namespaced("batch", "jobs", "Job", ""),
    cluster("certificates.k8s.io", "certificatesigningrequests", "CertificateSigningRequest", "csr"),
    cluster("certificates.k8s.io", "clustertrustbundles", "ClusterTrustBundle", ""),
    namespaced("certificates.k8s.io", "podcertificaterequests", "PodCertificateRequest", ""),
    namespaced("coordination.k8s.io", "leasecandidates", "LeaseCandidate", ""),
    namespaced("coordination.k8s.io", "leases", "Lease", ""),
    namespaced("discovery.k8s.io", "endpointslices", "EndpointSlice", ""),
    namespaced("events.k8s.io", "events", "Event", ""),
    cluster("flowcontrol.apiserver.k8s.io", "flowschemas", "FlowSchema", ""),
    cluster("flowcontrol.apiserver.k8s.io", "prioritylevelconfigurations", "PriorityLevelConfiguration", ""),
    cluster("networking.k8s.io", "ingressclasses", "IngressClass", ""),
    namespaced("networking.k8s.io", "ingresses", "Ingress", "ing"),
    cluster("networking.k8s.io", "ipaddresses", "IPAddress", ""),
    namespaced("networking.k8s.io", "networkpolicies", "NetworkPolicy", "netpol"),
    cluster("networking.k8s.io", "servicecidrs", "ServiceCIDR", ""),
    cluster("node.k8s.io", "runtimeclasses", "RuntimeClass", ""),
    namespaced("policy", "poddisruptionbudgets", "PodDisruptionBudget", "pdb"),
    cluster("rbac.authorization.k8s.io", "clusterrolebindings", "ClusterRoleBinding", ""),
    cluster("rbac.authorization.k8s.io", "clusterroles", "ClusterRole", ""),
    namespaced("rbac.authorization.k8s.io", "rolebindings", "RoleBinding", ""),
    namespaced("rbac.authorization.k8s.io", "roles", "Role", ""),
    cluster("resource.k8s.io", "deviceclasses", "DeviceClass", ""),
    namespaced("resource.k8s.io", "resourceclaims", "ResourceClaim", ""),
    namespaced("resource.k8s.io", "resourceclaimtemplates", "ResourceClaimTemplate", ""),
    cluster("resource.k8s.io", "resourceslices", "ResourceSlice", ""),
    cluster("scheduling.k8s.io", "priorityclasses", "PriorityClass", "pc"),
    cluster("storage.k8s.io", "csidrivers", "CSIDriver", ""),
    cluster("storage.k8s.io", "csinodes", "CSINode", ""),
    namespaced("storage.k8s.io", "csistoragecapacities", "CSIStorageCapacity", ""),
    cluster("storage.k8s.io", "storageclasses", "StorageClass", "sc"),
    cluster("storage.k8s.io", "volumeattachments", "VolumeAttachment", ""),
    cluster("storage.k8s.io", "volumeattributesclasses", "VolumeAttributesClass", "vac"),
];
