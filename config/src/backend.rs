//! The `backends` section.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::file::given;
use crate::{ByteSize, Cel, Match, MatchCondition, PodSecurity, Pointer, Route, Span, Team};

/// One policy. It has exactly one of `http`, `grpc`, `imagePolicy`, `cel`, `podSecurity` and `ownership`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("required" = ["name"]))]
pub struct Backend {
    /// Shown in denials, logs and metrics. Letters, digits, `.`, `_` and `-`.
    pub name: String,
    /// Whom to ask about it, such as a team or a chat channel. A denial ends with it.
    pub owner: Option<String>,
    /// What it is for, as `policies` and the status page show it.
    pub description: Option<String>,
    /// A server that speaks AdmissionReview over HTTP or HTTPS.
    pub http: Option<Connection>,
    /// A server that implements `admission.gateway.v1.AdmissionBackend`.
    pub grpc: Option<Connection>,
    /// A server that speaks ImageReview, as written for ImagePolicyWebhook.
    pub image_policy: Option<Connection>,
    /// A policy in CEL, which needs no server.
    pub cel: Option<Cel>,
    /// Kubernetes' Pod Security Standards, which need no server either.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub pod_security: Option<PodSecurity>,
    /// The built-in check for two owners of one object.
    #[serde(deserialize_with = "given")]
    pub ownership: Option<Ownership>,
    /// How long one call may take, up to 30s.
    pub timeout: Span,
    /// What a failed call means under the action `Deny`.
    pub failure_policy: FailurePolicy,
    /// Only a backend without side effects is cached, retried or hedged.
    pub side_effects: SideEffects,
    /// The AdmissionReview version that an `http` backend speaks.
    pub review_version: ReviewVersion,
    /// The part of the request that the backend is sent. A shadow without one has its primary's.
    pub view: View,
    /// Reuse verdicts for equal requests. Off unless present.
    #[serde(deserialize_with = "given")]
    pub cache: Option<Cache>,
    /// The backend returns patches, and is called from `/mutate`.
    pub mutating: bool,
    /// Whether a mutator is called again after a later one changed the object.
    pub reinvocation_policy: ReinvocationPolicy,
    /// The parts of the object that a mutator may change. Without it, any.
    pub patch_paths: Option<Vec<Pointer>>,
    /// Register the backend in an entry of its own, so that the API server converts versions and applies defaults for it.
    pub dedicated: bool,
    /// Conditions that the API server evaluates, such as those using `authorizer`. Needs `dedicated`.
    pub api_server_conditions: Vec<MatchCondition>,
    /// Calls in flight at once. Further ones wait their turn until the review's deadline.
    pub max_concurrency: u32,
    /// A larger reply is a call failure.
    pub max_reply_bytes: ByteSize,
    /// Repeat a call without side effects when its connection breaks, or its endpoint is unavailable or hangs.
    pub retry: bool,
    /// Send a second copy of a call that has taken this long, to another endpoint if there is one, and take the first verdict. Off unless present.
    pub hedge_after: Option<Span>,
    /// Probe a backend that keeps failing, and while it is down skip the calls that can't block.
    pub breaker: bool,
    /// Another backend. This one is then in no route: it gets that one's calls as dry runs, and their answers are compared.
    pub shadow_of: Option<String>,
    /// For a shadow: which of those calls it is asked about, as on a route. It allows the others.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub matcher: Option<Match>,
    /// Whether `scan` asks this backend.
    pub scan: bool,
    /// Whether it was made of a Kubernetes manifest, in which nobody can write these settings.
    #[serde(skip)]
    pub is_from_manifest: bool,
    /// The team whose file holds it.
    #[serde(skip)]
    pub team: Option<Arc<Team>>,
}

impl Default for Backend {
    fn default() -> Self {
        Self {
            name: String::new(),
            owner: None,
            description: None,
            http: None,
            grpc: None,
            image_policy: None,
            cel: None,
            pod_security: None,
            ownership: None,
            timeout: Span::seconds(10),
            failure_policy: FailurePolicy::Fail,
            side_effects: SideEffects::None,
            review_version: ReviewVersion::V1,
            view: View::default(),
            cache: None,
            mutating: false,
            reinvocation_policy: ReinvocationPolicy::Never,
            patch_paths: None,
            dedicated: false,
            api_server_conditions: Vec::new(),
            max_concurrency: 256,
            max_reply_bytes: ByteSize::mebibytes(8),
            retry: true,
            hedge_after: None,
            breaker: true,
            shadow_of: None,
            matcher: None,
            scan: true,
            is_from_manifest: false,
            team: None,
        }
    }
}

/// What a backend is, with the settings of that kind.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum BackendKind<'a> {
    Http(&'a Connection),
    Grpc(&'a Connection),
    ImagePolicy(&'a Connection),
    Cel(&'a Cel),
    PodSecurity(&'a PodSecurity),
    Ownership(&'a Ownership),
}

impl Backend {
    /// `None` only in a configuration that is not valid.
    pub fn kind(&self) -> Option<BackendKind<'_>> {
        self.kinds().next()
    }

    /// Its owner, or else that of the first of these routes that has one.
    pub fn owner_on<'a>(&'a self, routes: impl IntoIterator<Item = &'a Route>) -> Option<&'a str> {
        let mut owners = routes.into_iter().filter_map(|one| one.owner.as_deref());
        self.owner.as_deref().or_else(|| owners.next())
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = BackendKind<'_>> {
        let written = [
            self.http.as_ref().map(BackendKind::Http),
            self.grpc.as_ref().map(BackendKind::Grpc),
            self.image_policy.as_ref().map(BackendKind::ImagePolicy),
            self.cel.as_ref().map(BackendKind::Cel),
            self.pod_security.as_ref().map(BackendKind::PodSecurity),
            self.ownership.as_ref().map(BackendKind::Ownership),
        ];
        written.into_iter().flatten()
    }

    /// The settings on which its verdicts depend, for a hash.
    pub fn policy(&self) -> Vec<serde_json::Value> {
        let urls = Vec::from_iter(self.connection().iter().flat_map(|(_, to)| to.all_urls()));
        let built_in = self.pod_security.map_or(json!(self.cel), |one| json!(one));
        let mut parts = vec![json!(urls), built_in, json!(self.ownership)];
        parts.extend([json!(self.view), json!(self.failure_policy)]);
        parts
    }

    /// The connections that are written. A valid backend has at most one.
    pub fn connections_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        let written = [&mut self.http, &mut self.grpc, &mut self.image_policy];
        written.into_iter().flatten()
    }

    pub(crate) fn resolve_paths(&mut self, directory: &Path) {
        for connection in self.connections_mut() {
            let paths = [
                &mut connection.ca_file,
                &mut connection.cert_file,
                &mut connection.key_file,
                &mut connection.token_file,
            ];
            crate::file::resolve(paths, directory);
        }
    }

    /// The key and the settings of a backend that is reached over the network.
    pub fn connection(&self) -> Option<(&'static str, &Connection)> {
        match self.kind()? {
            BackendKind::Http(connection) => Some(("http", connection)),
            BackendKind::Grpc(connection) => Some(("grpc", connection)),
            BackendKind::ImagePolicy(connection) => Some(("imagePolicy", connection)),
            BackendKind::Cel(_) | BackendKind::PodSecurity(_) | BackendKind::Ownership(_) => None,
        }
    }
}

/// How to reach a backend.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Connection {
    /// An http or https URL. Calls are spread over every address that its host resolves to.
    pub url: Option<String>,
    /// Several URLs of the same backend, instead of `url`.
    pub urls: Vec<String>,
    /// The CAs to trust, in PEM. Without this, `caBundle` or `caBundleFrom`, the system's.
    pub ca_file: Option<PathBuf>,
    /// The CAs to trust, as PEM or as base64 of PEM.
    pub ca_bundle: Option<String>,
    /// Trust the CAs of `validatingwebhookconfiguration/NAME` or `mutatingwebhookconfiguration/NAME` as they rotate. Needs a connection to the cluster.
    pub ca_bundle_from: Option<String>,
    /// The name that the backend's certificate must have, if not the URL's host.
    pub server_name: Option<String>,
    /// A client certificate to present, in PEM.
    pub cert_file: Option<PathBuf>,
    /// The client certificate's private key, in PEM.
    pub key_file: Option<PathBuf>,
    /// A file holding a bearer token. It is re-read every second.
    pub token_file: Option<PathBuf>,
    /// Headers, or gRPC metadata, for every call.
    pub headers: BTreeMap<String, String>,
}

impl Connection {
    /// `url` or `urls`, whichever was given.
    pub fn all_urls(&self) -> impl Iterator<Item = &str> {
        self.url.iter().chain(&self.urls).map(String::as_str)
    }

    /// Whether `headers` sets the `Host` header.
    pub fn names_host(&self) -> bool {
        let mut names = self.headers.keys();
        names.any(|name| name.eq_ignore_ascii_case("host"))
    }

    /// The PEM in `caBundle`.
    pub fn ca_bundle_pem(&self) -> Option<Result<Vec<u8>, base64::DecodeError>> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        self.ca_bundle.as_ref().map(|bundle| {
            if bundle.contains("-----BEGIN") {
                return Ok(bundle.clone().into_bytes());
            }
            BASE64_STANDARD.decode(bundle.split_whitespace().collect::<String>())
        })
    }
}

/// The built-in check for two owners of one object.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Ownership {
    /// Deny a change of owner that drops the object's protection from pruning.
    pub deny_protection_loss: bool,
}

/// What a failed call means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    /// The request is denied.
    Fail,
    /// The request goes on without this backend.
    Ignore,
}

/// Whether a call changes anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SideEffects {
    /// It never does.
    None,
    /// It may, unless the request is a dry run.
    NoneOnDryRun,
}

/// Whether a mutator gets a second pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReinvocationPolicy {
    /// It is called once.
    Never,
    /// It is called again if another mutator changed the object after it.
    IfNeeded,
}

/// A version of AdmissionReview.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReviewVersion {
    /// `admission.k8s.io/v1`.
    V1,
    /// `admission.k8s.io/v1beta1`.
    V1beta1,
}

impl ReviewVersion {
    /// The `apiVersion` of such a review.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::V1 => "admission.k8s.io/v1",
            Self::V1beta1 => "admission.k8s.io/v1beta1",
        }
    }
}

/// The part of the request that a backend is sent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct View {
    /// Send just these, such as `/object/spec/containers/*/image`. For validators.
    pub only: Option<Vec<Pointer>>,
    /// Send everything but these. For validators.
    pub omit: Vec<Pointer>,
    /// Send the keys of a Secret, but not its values. By default that holds for an `http://` URL, unless a rule names `secrets`.
    pub redact_secrets: Option<bool>,
}

impl View {
    /// `redactSecrets`, whose default is filled in when the configuration is loaded.
    pub fn redacts_secrets(&self) -> bool {
        self.redact_secrets == Some(true)
    }

    /// Where an object holds secret values. The first two are where nearly every Secret does. Any
    /// annotation may hold a copy of the whole.
    pub const SECRET_PLACES: [&[&str]; 6] = [
        &["data"],
        &[
            "metadata",
            "annotations",
            "kubectl.kubernetes.io/last-applied-configuration",
        ],
        &["metadata", "annotations"],
        &["stringData"],
        &["spec", "token"],
        &["status", "token"],
    ];

    /// Whether it lets a Secret's values through at any of these places. In doubt, it does.
    pub fn shows_secrets(&self, places: &[&[&str]]) -> bool {
        let shows = |root: &str, place: &[&str]| {
            let overlaps = |pointer: &Pointer| {
                let mut steps = pointer.0.iter().zip([&root].into_iter().chain(place));
                steps.all(|(step, key)| step == "*" || step == key)
            };
            let hides = |pointer: &Pointer| {
                let mut below = pointer.0.iter().skip(1 + place.len());
                overlaps(pointer) && below.all(|step| step == "*" && place.last() != Some(&"token"))
            };
            (self.only.as_ref()).is_none_or(|only| only.iter().any(overlaps))
                && !self.omit.iter().any(hides)
        };
        !self.redacts_secrets()
            && places
                .iter()
                .any(|place| shows("object", place) || shows("oldObject", place))
    }

    /// The request's fields that every view holds.
    pub const ALWAYS_SENT: [&str; 9] = [
        "uid",
        "operation",
        "dryRun",
        "kind",
        "resource",
        "subResource",
        "requestKind",
        "requestResource",
        "requestSubResource",
    ];
    /// The request's fields that a view may leave out.
    pub const OPTIONAL: [&str; 6] = [
        "name",
        "namespace",
        "userInfo",
        "object",
        "oldObject",
        "options",
    ];
}

/// Reuse verdicts for equal requests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Cache {
    /// How long an allowing verdict is reused.
    pub ttl: Span,
    /// How long a denial is reused. Without it, `ttl` or 30s, whichever is less.
    pub deny_ttl: Option<Span>,
    /// The memory that this backend's verdicts may take.
    pub max_bytes: ByteSize,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            ttl: Span::seconds(60),
            deny_ttl: None,
            max_bytes: ByteSize::mebibytes(8),
        }
    }
}

impl Cache {
    /// `denyTtl`, or its default.
    pub fn denial_lifetime(&self) -> Span {
        self.deny_ttl.unwrap_or(self.ttl.min(Span::seconds(30)))
    }
}
