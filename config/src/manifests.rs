//! ValidatingAdmissionPolicies and Kyverno's ValidatingPolicies, as backends and routes.

mod matching;
mod origin;
mod params;
mod translate;
mod written;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;

pub use self::origin::Origin;
use self::params::Objects;
use self::written::{Binding, Kyverno, Policy};
use crate::builtin::ADMISSION_GROUP;
use crate::yaml::Node;
use crate::{Backend, Fault, Problem, Route};

const KYVERNO_GROUP: &str = "policies.kyverno.io";

/// One Kubernetes object, and where it was written.
#[derive(Debug)]
pub struct Manifest {
    file: String,
    node: Node,
    /// The backend that its policy is to shadow.
    shadow_of: Option<String>,
}

/// One binding, or one policy that needs or has none.
pub struct Translated {
    /// A `cel` backend.
    pub backend: Backend,
    /// Absent for a shadow, and for a policy that takes no request.
    pub route: Option<Route>,
    /// Points from both back into the manifests.
    pub origin: Arc<Origin>,
    /// The parts that have no effect. Their places are relative to the backend.
    pub hazards: Vec<Fault>,
}

/// What some manifests come to.
#[derive(Default)]
pub struct Translation {
    /// In the order of the manifests.
    pub policies: Vec<Translated>,
    /// What can't be run as it is meant.
    pub problems: Vec<Problem>,
    /// The bindings whose policies are not at hand.
    pub notes: Vec<Problem>,
    /// The objects that are no policy, and that no policy reads.
    pub unused: Vec<Arc<Manifest>>,
}

enum Role {
    Policy,
    Binding,
    Kyverno,
    /// It is about admission, so leaving it out would lose a policy or an exception. It may still
    /// be a parameter, as a constraint is to the policy that Gatekeeper generates.
    Unsupported(&'static str),
    Other,
}

impl Manifest {
    /// `shadow_of` names the backend that its policy is to shadow.
    pub fn new(file: &str, node: Node, shadow_of: Option<&str>) -> Arc<Self> {
        Arc::new(Self {
            file: file.to_owned(),
            node,
            shadow_of: shadow_of.map(String::from),
        })
    }

    /// Empty if it has none.
    pub fn kind(&self) -> &str {
        self.text(&["kind"]).unwrap_or_default()
    }

    /// The whole object.
    pub fn to_json(&self) -> serde_json::Value {
        self.node.to_json()
    }

    /// Whether it has the sections of a configuration, which nothing would read in a manifest.
    pub(crate) fn has_sections(&self) -> bool {
        ["backends", "routes", "exceptions"]
            .iter()
            .any(|key| self.node.get(key).is_some())
    }

    /// Whether [`translate`] makes a backend or a problem of it.
    pub fn is_about_policy(&self) -> bool {
        !matches!(self.role(), Role::Other)
    }

    /// A problem at a place within it.
    pub fn problem(&self, place: &str, message: impl Display) -> Problem {
        let message = match self.kind() {
            "" => message.to_string(),
            _ => format!("{self}: {message}"),
        };
        Problem {
            file: self.file.clone(),
            position: Some(self.node.locate(place)),
            place: place.into(),
            message,
        }
    }

    fn name(&self) -> &str {
        self.text(&["metadata", "name"]).unwrap_or_default()
    }

    fn namespace(&self) -> Option<&str> {
        self.text(&["metadata", "namespace"])
    }

    fn get(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(&self.node, |node, key| node.get(key))
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        self.get(keys)?.as_text()
    }

    fn api_version(&self) -> &str {
        self.text(&["apiVersion"]).unwrap_or_default()
    }

    fn role(&self) -> Role {
        let group = group_of(self.api_version());
        Role::Unsupported(match (group, self.kind()) {
            (ADMISSION_GROUP, "ValidatingAdmissionPolicy") => return Role::Policy,
            (ADMISSION_GROUP, "ValidatingAdmissionPolicyBinding") => return Role::Binding,
            (KYVERNO_GROUP, "ValidatingPolicy" | "NamespacedValidatingPolicy") => {
                return Role::Kyverno;
            }
            (_, kind) if kind.ends_with("WebhookConfiguration") => return Role::Other,
            (ADMISSION_GROUP, "MutatingAdmissionPolicy" | "MutatingAdmissionPolicyBinding") => {
                "the gateway runs no mutating policy; leave it to the API server"
            }
            (KYVERNO_GROUP | "kyverno.io", "PolicyException") => {
                "Kyverno's exceptions are not read; write it under `exceptions`"
            }
            ("kyverno.io", "ClusterPolicy" | "Policy") => {
                "of Kyverno's policies only a ValidatingPolicy can be run; rewrite it as one, or leave it to Kyverno"
            }
            (_, "ValidatingPolicy" | "NamespacedValidatingPolicy") => {
                "`apiVersion` must be in the group policies.kyverno.io"
            }
            (KYVERNO_GROUP | "kyverno.io", _) => {
                "of Kyverno's policies only a ValidatingPolicy can be run; leave mutating, generating, \
                 deleting and verifying images to Kyverno"
            }
            (
                "templates.gatekeeper.sh" | "constraints.gatekeeper.sh" | "mutations.gatekeeper.sh",
                _,
            ) => {
                "Gatekeeper's own kinds can't be run; use the ValidatingAdmissionPolicy that it \
                 generates, or keep it as a backend"
            }
            (ADMISSION_GROUP, _) => {
                "this is no kind of policy; expected ValidatingAdmissionPolicy or ValidatingAdmissionPolicyBinding"
            }
            (_, "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding") => {
                "`apiVersion` must be admissionregistration.k8s.io/v1"
            }
            _ => return Role::Other,
        })
    }

    /// A key that is not known is a problem, since it might change what the policy means.
    fn spec<T: DeserializeOwned>(&self) -> Result<T, Vec<Problem>> {
        let spec = self
            .get(&["spec"])
            .ok_or_else(|| vec![self.problem("", "`spec` is required")])?;
        let placed = |found: Problem| Problem {
            position: found.position,
            ..self.problem(
                format!("spec.{}", found.place).trim_end_matches('.'),
                found.message,
            )
        };
        match spec.decode(&self.file) {
            (Some(spec), problems) if problems.is_empty() => Ok(spec),
            (_, problems) => Err(problems.into_iter().map(placed).collect()),
        }
    }
}

/// As in `ValidatingPolicy/images`.
impl Display for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.kind(), self.name())
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// If the manifests are `partial`, a binding's policy may be in a file that is not at hand.
pub fn translate(manifests: &[Arc<Manifest>], partial: bool) -> Translation {
    let mut all = Translation::default();
    let mut policies = HashMap::<_, (&Arc<Manifest>, _)>::new();
    let mut bound = HashSet::new();
    for manifest in manifests {
        match manifest.role() {
            Role::Policy => {
                let mut spec = all.keep(manifest.spec::<Policy>());
                if let Some((first, _)) = policies.get(manifest.name()) {
                    let message = format!("{} has a policy of this name too", first.file);
                    all.problems
                        .push(manifest.problem("metadata.name", message));
                    spec = None;
                }
                policies.insert(manifest.name(), (manifest, spec));
            }
            Role::Binding => bound.extend(manifest.text(&["spec", "policyName"])),
            _ => {}
        }
    }
    let mut objects = Objects::among(manifests);
    for manifest in manifests {
        let translated = match manifest.role() {
            Role::Policy if !bound.contains(manifest.name()) => match policies.get(manifest.name())
            {
                Some((_, Some(spec))) => translate::policy((manifest, spec), None, &mut objects),
                _ => continue,
            },
            Role::Binding => {
                let Some(binding) = all.keep(manifest.spec::<Binding>()) else {
                    continue;
                };
                match policies.get(&*binding.policy_name) {
                    Some((policy, Some(spec))) => {
                        translate::policy((policy, spec), Some((manifest, &binding)), &mut objects)
                    }
                    Some((_, None)) => continue,
                    None => {
                        let message =
                            format!("the files hold no policy named {:?}", binding.policy_name);
                        let list = if partial {
                            &mut all.notes
                        } else {
                            &mut all.problems
                        };
                        list.push(manifest.problem("spec.policyName", message));
                        continue;
                    }
                }
            }
            Role::Kyverno => match all.keep(manifest.spec::<Kyverno>()) {
                Some(spec) => translate::kyverno(manifest, spec),
                None => continue,
            },
            Role::Policy | Role::Unsupported(_) | Role::Other => continue,
        };
        match translated {
            Ok(translated) => all.policies.push(translated),
            Err(problem) => all.problems.push(problem),
        }
    }
    for manifest in manifests.iter().filter(|one| !objects.was_selected(one)) {
        match manifest.role() {
            Role::Unsupported(why) => all.problems.push(manifest.problem("kind", why)),
            Role::Other => all.unused.push(manifest.clone()),
            _ => {}
        }
    }
    all
}

impl Translation {
    fn keep<T>(&mut self, decoded: Result<T, Vec<Problem>>) -> Option<T> {
        decoded
            .map_err(|problems| self.problems.extend(problems))
            .ok()
    }
}
