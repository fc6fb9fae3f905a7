//! Finds the served kinds that routes take, and the workloads that own them.

use std::collections::BTreeMap;
use std::sync::Arc;

use admission_gateway_backends::Resource;
use admission_gateway_config::{Config, Operation, Route, Rule, Scope, builtin};
use anyhow::Context;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};

use super::findings::Findings;
use super::scope::{NotScannable, Part};
use super::{Scan, api};
use crate::engine::routing::rule::{lists, lists_operation, lists_resource};
use crate::engine::workloads::{self, WorkloadKind};
use crate::tools::{exempts_resource, qualified};

/// A kind, in one version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ServedKind {
    pub(crate) name: String,
    pub(super) group: String,
    pub(super) version: String,
    pub(super) resource: String,
    pub(super) is_namespaced: bool,
}

impl ServedKind {
    pub(crate) fn api_version(&self) -> String {
        match &*self.group {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The path of its objects in one namespace, or with an empty name in all.
    pub(super) fn path(&self, namespace: &str) -> String {
        api::collection(&self.group, &self.version, &self.resource, namespace)
    }

    pub(super) fn is_built_in(&self, names: &[&str]) -> bool {
        names.contains(&&*self.name) && builtin::is_group(&self.group)
    }

    pub(super) fn is_pod(&self) -> bool {
        self.is_built_in(&["Pod"])
    }

    /// Whether Kubernetes' controllers make such workloads for others.
    pub(super) fn is_intermediate(&self) -> bool {
        self.is_built_in(&["ReplicaSet", "Job"])
    }
}

/// One collection to read.
pub(super) struct Listing {
    /// The kind in its preferred version, by which findings are told apart.
    pub(super) kind: Arc<ServedKind>,
    /// The kind in the version to read.
    pub(super) listed: ServedKind,
    pub(super) is_routed: bool,
    pub(super) workload: Option<WorkloadKind>,
    pub(super) holds_owners: bool,
}

impl Listing {
    /// Notes that some of it could not be read. A workload's findings come from its Pods' routes too.
    pub(super) fn failed(&self, scan: &Scan, findings: &mut Findings, error: &anyhow::Error) {
        let (group, resource) = (&self.kind.group, &self.kind.resource);
        let takes = |rule: &Rule| {
            lists(&rule.api_groups, group) && lists_resource(rule, resource, "")
                || self.holds_owners
        };
        let what = format!("can't read {}", qualified(resource, group));
        findings.add_unread(scan, takes, what, format!("{error:#}"));
    }
}

/// Pods come first, and an owner's kind before the kinds that it owns.
pub(super) async fn discover(scan: &Scan, findings: &mut Findings) -> anyhow::Result<Vec<Listing>> {
    let config = &scan.snapshot.config;
    let validates =
        |name: &String| (config.backends.iter()).any(|b| b.name == *name && !b.mutating);
    let mut routes = Vec::from_iter(&config.routes);
    routes.retain(|route| route.backends.iter().any(validates));
    let served = served_kinds(scan, &routes, findings).await?;

    findings.not_scannable.clone_from(&scan.scope.left_out);
    let mut chosen = BTreeMap::new();
    for route in routes {
        let taken = served.iter().filter_map(|versions| {
            let listed = versions.iter().find(|kind| takes(route, kind))?;
            Some((listed, &versions[0]))
        });
        let (secrets, taken): (Vec<_>, Vec<_>) =
            taken.partition(|(kind, _)| kind.is_built_in(&["Secret"]) && !scan.scope.reads_secrets);
        let reason = match (&secrets[..], &taken[..]) {
            ([], []) => Some("it takes no kind that is stored here"),
            ([], _) => None,
            _ => Some("its Secrets are read only with --secrets"),
        };
        if let Some(reason) = reason {
            let part = Part::Route(route.name.clone());
            findings.not_scannable.push(NotScannable { part, reason });
        }
        if !taken.is_empty() {
            let asked = route.backends.iter().filter(|name| validates(name));
            findings.asked.extend(asked.cloned());
        }
        for (kind, preferred) in taken {
            chosen.insert(kind, (preferred, true));
        }
    }
    if chosen.is_empty() && !scan.publishes {
        let why = "no route takes the CREATE of a kind that can be scanned";
        findings.gaps.add("nothing was scanned".into(), why.into());
    }
    let needs_owners = chosen.keys().any(|k| k.is_pod() || k.is_intermediate());
    let preferred = served.iter().map(|versions| &versions[0]);
    for kind in preferred.filter(|kind| needs_owners && workload(config, kind).is_some()) {
        chosen.entry(kind).or_insert((kind, false));
    }

    let listing = |(listed, (preferred, is_routed)): (&ServedKind, (&ServedKind, bool))| {
        let workload = workload(config, listed);
        Listing {
            kind: Arc::new(preferred.clone()),
            listed: listed.clone(),
            is_routed,
            holds_owners: needs_owners && workload.is_some() && listed == preferred,
            workload,
        }
    };
    let mut listings: Vec<_> = chosen.into_iter().map(listing).collect();
    listings.sort_by_key(|Listing { kind, .. }| {
        let is_built_in = builtin::is_group(&kind.group);
        (!kind.is_pod(), is_built_in, kind.is_intermediate())
    });
    Ok(listings)
}

fn workload(config: &Config, kind: &ServedKind) -> Option<WorkloadKind> {
    let resource = Resource {
        group: kind.group.clone(),
        version: kind.version.clone(),
        resource: kind.resource.clone(),
    };
    WorkloadKind::of(config, &resource)
}

fn takes(route: &Route, kind: &ServedKind) -> bool {
    let other_scope = match kind.is_namespaced {
        true => Scope::Cluster,
        false => Scope::Namespaced,
    };
    route.matcher.rules.iter().any(|rule| {
        lists(&rule.api_groups, &kind.group)
            && lists(&rule.api_versions, &kind.version)
            && lists_resource(rule, &kind.resource, "")
            && lists_operation(rule, Operation::Create)
            && rule.scope != other_scope
    })
}

/// Each kind that a scan may read, in all its versions, the preferred one first.
async fn served_kinds(
    scan: &Scan,
    routes: &[&Route],
    findings: &mut Findings,
) -> anyhow::Result<Vec<Vec<ServedKind>>> {
    let config = &scan.snapshot.config;
    let groups = api::get::<APIGroupList>(&scan.client, "/apis").await;
    let groups = groups.context("can't reach the cluster")?.groups;
    let versions = groups
        .iter()
        .flat_map(|group| (group.versions.iter()).map(|version| (&*group.name, &*version.version)));
    let is_wanted = |&(group, _): &(&str, &str)| {
        let mut rules = routes.iter().flat_map(|route| &route.matcher.rules);
        ["", "apps", "batch"].contains(&group)
            || config.pod_templates.iter().any(|kind| kind.group == group)
            || rules.any(|rule| lists(&rule.api_groups, group))
    };
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (group, version) in [("", "v1")].into_iter().chain(versions).filter(is_wanted) {
        let path = api::root(group, version);
        let listed = api::get::<APIResourceList>(&scan.client, &path).await;
        let listed = listed.unwrap_or_else(|error| {
            let holds_workloads = workloads::resources(config).any(|(other, _)| other == group);
            let takes = |rule: &Rule| holds_workloads || lists(&rule.api_groups, group);
            let what = format!("can't read {path}");
            findings.add_unread(scan, takes, what, format!("{error:#}"));
            APIResourceList::default()
        });
        for resource in listed.resources {
            let allows = |verb| resource.verbs.iter().any(|allowed| allowed == verb);
            let is_stored = allows("list") && allows("create") && !resource.name.contains('/');
            let kind = ServedKind {
                name: resource.kind,
                group: group.into(),
                version: version.into(),
                resource: resource.name,
                is_namespaced: resource.namespaced,
            };
            let is_in_scope = kind.is_namespaced || scan.scope.includes_namespace("");
            if is_stored && is_in_scope && !is_exempt(config, &kind) {
                let key = (group, kind.resource.clone());
                kinds.entry(key).or_default().push(kind);
            }
        }
    }
    Ok(kinds.into_values().collect())
}

/// The API server sends no webhook its own admission settings, and Reports about Reports would never end.
fn is_exempt(config: &Config, kind: &ServedKind) -> bool {
    ["admissionregistration.k8s.io", builtin::REPORTS_GROUP].contains(&&*kind.group)
        || exempts_resource(config, &kind.group, &kind.resource)
}
