//! Finds the resource of a manifest's kind, as a cluster's discovery API would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::{Kind, Resource};
use admission_gateway_config::{Config, Rule, Scope, builtin, did_you_mean, split_resource};
use serde_json::Value;

use super::documents::Document;
use super::object_type::{CustomVersion, ObjectType};
use crate::engine::json::{items, text};
use crate::engine::routing::rule;

/// Kinds that are still served in an alpha or a beta version, beside the group `resource.k8s.io`.
const PRERELEASE_KINDS: [&str; 8] = [
    "ClusterTrustBundle",
    "IPAddress",
    "LeaseCandidate",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "PodCertificateRequest",
    "ServiceCIDR",
    "VolumeAttributesClass",
];

#[derive(Default)]
pub(super) struct Discovery {
    /// The input's CustomResourceDefinitions, by group and then kind.
    defined: BTreeMap<String, BTreeMap<String, Definition>>,
    /// The resources that rules name, by group.
    routed: BTreeMap<String, BTreeSet<String>>,
    /// The rules that take only one scope, which tell that of the resources they name.
    scoped: Vec<Rule>,
    /// One note for each kind whose resource had to be guessed.
    pub(super) notes: BTreeSet<String>,
}

struct Definition {
    plural: String,
    namespaced: bool,
    /// Those that are served.
    versions: BTreeMap<String, Arc<CustomVersion>>,
}

pub(super) fn kind_of(object: &Value) -> Result<Kind, String> {
    let field = |name| {
        let missing = || format!("not a Kubernetes object: `{name}` is missing");
        let written = Some(text(&object[name])).filter(|text| !text.is_empty());
        written.ok_or_else(missing)
    };
    let (api_version, kind) = (field("apiVersion")?, field("kind")?);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    Ok(Kind {
        group: group.into(),
        version: version.into(),
        kind: kind.into(),
    })
}

impl Discovery {
    pub(super) fn new<'a>(
        config: &Config,
        documents: impl IntoIterator<Item = &'a Document>,
    ) -> Self {
        let mut kinds = Self::default();
        for rule in config.routes.iter().flat_map(|route| &route.matcher.rules) {
            if rule.scope != Scope::Any {
                kinds.scoped.push(rule.clone());
            }
            for group in &rule.api_groups {
                let names = resource_names(rule).map(String::from);
                kinds.routed.entry(group.clone()).or_default().extend(names);
            }
        }
        let objects = documents.into_iter().map(|document| &document.value);
        let definitions = objects.filter(|object| object["kind"] == "CustomResourceDefinition");
        definitions.for_each(|definition| kinds.define(&definition["spec"]));
        kinds
    }

    /// Takes the `spec` of a CustomResourceDefinition.
    pub(super) fn define(&mut self, spec: &Value) {
        let served = items(&spec["versions"]).filter(|version| version["served"] != false);
        let versions = served.map(|one| (text(&one["name"]).into(), CustomVersion::of(one).into()));
        let definition = Definition {
            plural: text(&spec["names"]["plural"]).into(),
            namespaced: spec["scope"] != "Cluster",
            versions: versions.collect(),
        };
        let group = self.defined.entry(text(&spec["group"]).into());
        (group.or_default()).insert(text(&spec["names"]["kind"]).into(), definition);
    }

    fn definition(&self, kind: &Kind) -> Option<&Definition> {
        self.defined.get(&kind.group)?.get(&kind.kind)
    }

    pub(super) fn knows(&self, kind: &Kind) -> bool {
        builtin::is_group(&kind.group) || self.definition(kind).is_some()
    }

    pub(super) fn type_of(&self, kind: &Kind) -> ObjectType {
        let custom = self
            .definition(kind)
            .and_then(|one| one.versions.get(&kind.version));
        match builtin::schema::of_kind(&kind.group, &kind.version, &kind.kind) {
            Some(name) => ObjectType::BuiltIn(name),
            None => ObjectType::Custom(custom.cloned().unwrap_or_default()),
        }
    }

    /// The resource, and whether its objects live in a namespace. A kind that no cluster serves is
    /// an error, because no route would match it and it would count as allowed.
    pub(super) fn resolve(
        &mut self,
        kind: &Kind,
        has_namespace: bool,
    ) -> Result<(Resource, bool), String> {
        let mut known = builtin::all().iter();
        let (resource, namespaced) =
            if let Some(known) = known.find(|r| r.group == kind.group && r.kind == kind.kind) {
                check_version(known, &kind.version)?;
                (known.name.to_owned(), known.namespaced)
            } else if let Some(defined) = self.definition(kind) {
                if !defined.versions.is_empty() && !defined.versions.contains_key(&kind.version) {
                    return Err(format!(
                        "the definition of {} serves no version {:?}, only {}",
                        kind.kind,
                        kind.version,
                        Vec::from_iter(defined.versions.keys().cloned()).join(", ")
                    ));
                }
                (defined.plural.clone(), defined.namespaced)
            } else {
                self.refuse_typo(kind)?;
                self.guess(kind, has_namespace)
            };
        let resource = Resource {
            group: kind.group.clone(),
            version: kind.version.clone(),
            resource,
        };
        Ok((resource, namespaced))
    }

    fn refuse_typo(&self, written: &Kind) -> Result<(), String> {
        let (group, version, kind) = (&written.group, &written.version, &written.kind);
        let unknown = format!(
            "there is no kind {kind:?} in {:?}",
            api_version(group, version)
        );
        // Only Kubernetes' own groups may lack a dot.
        let impossible = !group.contains('.')
            || !is_plain(group)
            || !is_plain(version)
            || version.is_empty()
            || !kind.starts_with(|c: char| c.is_ascii_uppercase())
            || !kind.chars().all(|c| c.is_ascii_alphanumeric());
        let near = builtin::all().iter().filter(|known| {
            let near_group = did_you_mean(group, [known.group]).is_some();
            (known.kind == kind && (impossible || near_group || builtin::is_group(group)))
                || ((known.group == group || impossible)
                    && did_you_mean(kind, [known.kind]).is_some())
        });
        match near.min_by_key(|k| (strsim::osa_distance(kind, k.kind), k.group != group)) {
            Some(known) => {
                let (kind, meant) = (known.kind, api_version(known.group, served(known)[0]));
                Err(format!("{unknown}; did you mean {kind} in {meant}?"))
            }
            None if impossible => Err(unknown),
            None => Ok(()),
        }
    }

    /// Whether the rules that name the resource take it to be namespaced, if they say and agree.
    fn scope_in_rules(&self, group: &str, resource: &str) -> Option<bool> {
        let naming = self.scoped.iter().filter(|scoped| {
            rule::lists(&scoped.api_groups, group)
                && resource_names(scoped).any(|name| name == resource)
        });
        let mut scopes = naming.map(|rule| rule.scope == Scope::Namespaced);
        let first = scopes.next()?;
        scopes.all(|other| other == first).then_some(first)
    }

    fn guess(&mut self, written: &Kind, has_namespace: bool) -> (String, bool) {
        let Kind { group, kind, .. } = written;
        let routed = [group.as_str(), "*"].map(|group| self.routed.get(group));
        let routed = || routed.into_iter().flatten().flatten().map(String::as_str);
        let singular = kind.to_lowercase();
        let usual = plural(&singular);
        let others = ["s", "es", ""].map(|ending| format!("{singular}{ending}"));
        let mut spellings = [usual.clone()].into_iter().chain(others);
        let named = spellings.find(|spelling| routed().any(|name| name == spelling));
        let resource = named.unwrap_or(usual);
        let guessed = has_namespace || !kind.starts_with("Cluster");
        let namespaced = self.scope_in_rules(group, &resource).unwrap_or(guessed);
        let scope = scope_name(namespaced);
        let near = |written, names: &mut dyn Iterator<Item = &str>| {
            let meant = did_you_mean(written, names).filter(|meant| *meant != written);
            meant.map(|meant| format!(" (the routes name {meant})"))
        };
        let hint = near(&resource, &mut routed())
            .or_else(|| near(group, &mut self.routed.keys().map(String::as_str)))
            .unwrap_or_default();
        self.notes.insert(format!(
            "took {kind} for the {scope} resource {resource}.{group}{hint}, with no defaults; \
             to be sure, add its CustomResourceDefinition to the input"
        ));
        (resource, namespaced)
    }
}

pub(crate) fn scope_name(is_namespaced: bool) -> &'static str {
    match is_namespaced {
        true => "namespaced",
        false => "cluster-scoped",
    }
}

/// Whether the name has only the characters that a DNS name may have.
pub(super) fn is_plain(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    name.chars().all(plain)
}

fn resource_names(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.resources.iter().map(|r| split_resource(r).0)
}

fn api_version(group: &str, version: &str) -> String {
    format!("{group}/{version}").trim_start_matches('/').into()
}

fn served(known: &builtin::Resource) -> &'static [&'static str] {
    match known.group {
        "autoscaling" => &["v2", "v1"],
        _ => &["v1"],
    }
}

fn check_version(known: &builtin::Resource, version: &str) -> Result<(), String> {
    let is_prerelease = version.starts_with("v1alpha") || version.starts_with("v1beta");
    let has_prereleases =
        known.group == "resource.k8s.io" || PRERELEASE_KINDS.contains(&known.kind);
    if served(known).contains(&version) || (is_prerelease && has_prereleases) {
        return Ok(());
    }
    Err(format!(
        "Kubernetes does not serve {} in {:?}; did you mean {}?",
        known.kind,
        api_version(known.group, version),
        api_version(known.group, served(known)[0])
    ))
}

fn plural(singular: &str) -> String {
    let ends_in = |end| singular.ends_with(end);
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].into_iter().any(ends_in) => {
            format!("{singular}es")
        }
        _ => format!("{singular}s"),
    }
}
