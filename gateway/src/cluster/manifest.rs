//! A plan as the objects that the API server takes.

use std::collections::HashSet;

use admission_gateway_config::{
    Config, Match, MatchCondition, MatchPolicy, Operation, Operator, Registration,
    ReinvocationPolicy, Requirement, Rule, Service, SideEffects, split_resource,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::engine::plan::{Entry, Plan};
use crate::engine::routing::rule;
use crate::engine::routing::rule::coverage::NAME_LABEL;
use crate::engine::routing::selector::shared;
use crate::engine::{teams, timeouts, workloads};
use crate::record::Phase;

/// The name of [`own_entry`].
pub(crate) const OWN_ENTRY: &str = "configuration.admission-gateway.internal";
/// Where [`own_entry`] sends its reviews.
pub(crate) const OWN_PATH: &str = "/configuration";
/// Marks a dry run that only asks whether the API server reaches the gateway.
pub(crate) const PROBE_ANNOTATION: &str = "admission-gateway.internal/reachability-probe";
/// The reason with which the gateway refuses such a dry run, which is the proof.
pub(crate) const PROBE_ANSWER: &str = "AdmissionGatewayReached";
/// Without this annotation, AKS adds a selector by which a namespace labelled `control-plane=true` skips every entry.
pub(crate) const NO_ENFORCER: &str = "admissions.enforcer/disabled";
/// The key of the configuration in the gateway's ConfigMaps.
pub(crate) const CONFIG_KEY: &str = "gateway.yaml";

/// etcd takes 1.5 MiB, in which each entry's CAs and managed fields need room too.
const MAX_BYTES: usize = 640 << 10;

/// Where the API server finds the gateway.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Target {
    Url(String),
    Service(Service),
}

impl Target {
    pub(crate) fn of(registration: &Registration) -> Option<Self> {
        let service = registration.service.clone().map(Self::Service);
        service.or_else(|| registration.url.clone().map(Self::Url))
    }

    fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Url(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
            Self::Service(Service {
                namespace,
                name,
                port,
            }) => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
        }
    }
}

/// The webhook configuration of one phase, or `None` if no route needs one.
pub(crate) fn manifest(
    config: &Config,
    plan: &Plan,
    phase: Phase,
    target: &Target,
    ca_pem: Option<&[u8]>,
) -> Option<Value> {
    let mut names = HashSet::new();
    let is_stand_in = |entry: &Entry| entry.team.iter().any(|team| team.unloaded.is_some());
    let entries = plan.entries.iter().filter(|entry| entry.phase == phase);
    let entries: Vec<_> = entries.filter(|entry| !is_stand_in(entry)).collect();
    let webhooks: Vec<_> = (fitted(config, &entries).into_iter().zip(entries))
        .enumerate()
        .map(|(number, (mut webhook, entry))| {
            let mut label = label(config, entry);
            while !names.insert(label.clone()) {
                label = format!("{label}-{number}");
            }
            webhook["name"] = format!("{label}.admission-gateway.internal").into();
            webhook["clientConfig"] = target.client_config(&entry.path);
            if let Some(pem) = ca_pem {
                webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(pem).into();
            }
            webhook
        })
        .collect();
    (!webhooks.is_empty()).then(|| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": match phase {
                Phase::Mutate => "MutatingWebhookConfiguration",
                Phase::Validate => "ValidatingWebhookConfiguration",
            },
            "metadata": {"name": config.registration.name, "annotations": {NO_ENFORCER: "true"}},
            "webhooks": webhooks,
        })
    })
}

/// The entry through which the gateway judges its own ConfigMap, and learns that it can be reached.
/// It fails open, so that a gateway that is down never stands in the way of mending its file.
pub(crate) fn own_entry(target: &Target, namespace: &str, config_map: &str) -> Value {
    let is_reachability_check = format!(
        "has(object.metadata.annotations) && '{PROBE_ANNOTATION}' in object.metadata.annotations"
    );
    json!({
        "name": OWN_ENTRY,
        "clientConfig": target.client_config(OWN_PATH),
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Ignore",
        "sideEffects": SideEffects::None,
        "timeoutSeconds": 5,
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]}],
        "namespaceSelector": {"matchLabels": {NAME_LABEL: namespace}},
        "matchConditions": [{
            "name": "admission-gateway.internal/own-configuration",
            "expression": format!("request.name == {} || {is_reachability_check}", json!(config_map)),
        }],
    })
}

fn label(config: &Config, entry: &Entry) -> String {
    let role = match entry.phase {
        Phase::Validate if !entry.fails_closed => "advise",
        phase => phase.as_str(),
    };
    if let Some(team) = &entry.team {
        return format!("{role}-team-{}", team.name);
    }
    let Some(backend) = entry.dedicated else {
        return role.to_owned();
    };
    let name = config.backends[backend]
        .name
        .to_lowercase()
        .replace(['.', '_'], "-");
    format!(
        "{role}-{}",
        name[..name.len().min(40)].trim_end_matches('-')
    )
}

/// A webhook for each entry. While they are too large for one object, the largest of the teams' asks
/// for all writes in its namespaces instead. The gateway then picks out those that its routes take.
fn fitted(config: &Config, entries: &[&Entry]) -> Vec<Value> {
    let mut webhooks: Vec<_> = entries
        .iter()
        .map(|entry| exact_webhook(config, entry))
        .collect();
    let size = |webhook: &Value| webhook.to_string().len();
    let mut sizes: Vec<_> = webhooks.iter().map(size).zip(0..).collect();
    let mut total: usize = sizes.iter().map(|(bytes, _)| bytes).sum();
    sizes.sort_unstable();
    while total > MAX_BYTES
        && let Some((before, index)) = sizes.pop()
    {
        let entry = entries[index];
        let Some(team) = &entry.team else { continue };
        let operations = [
            Operation::Create,
            Operation::Update,
            Operation::Delete,
            Operation::Connect,
        ];
        let operations = operations.into_iter().filter(|&one| {
            entry
                .rules(config)
                .any(|rule| rule::lists_operation(rule, one))
        });
        let everything = Match {
            rules: vec![Rule::namespaced_wildcard(operations.collect())],
            namespace_selector: team.namespace_selector.clone(),
            ..Match::default()
        };
        let wide = webhook(config, entry, &[&everything]);
        if size(&wide) < before {
            total -= before - size(&wide);
            webhooks[index] = wide;
        }
    }
    webhooks
}

fn exact_webhook(config: &Config, entry: &Entry) -> Value {
    let probe = entry.covers_probe.then(|| Match {
        rules: config.events.probe_rules().to_vec(),
        ..Match::default()
    });
    let routes = entry.matchers(config).map(|(_, matcher)| matcher);
    webhook(config, entry, &Vec::from_iter(routes.chain(&probe)))
}

fn webhook(config: &Config, entry: &Entry, matchers: &[&Match]) -> Value {
    let backends: Vec<_> = entry
        .backends
        .iter()
        .map(|&b| &config.backends[b])
        .collect();

    // Appended, never merged: a merged rule would cover more, and the API server refuses overlaps.
    let mut seen = HashSet::new();
    let rules = matchers.iter().flat_map(|matcher| &matcher.rules);
    // A webhook's rules have no names, so the gateway picks those out itself.
    let rules = rules.map(|rule| Rule {
        resource_names: Vec::new(),
        ..rule.clone()
    });
    let rules: Vec<_> = rules.filter(|rule| seen.insert(rule.clone())).collect();

    let mut namespace_selector = shared(matchers, |matcher| &matcher.namespace_selector);
    let teams_own = entry.team.iter().flat_map(|team| team.namespaces.clone());
    for (operator, values) in [
        (Operator::In, teams_own.collect()),
        (Operator::NotIn, config.registration.exempt_namespaces()),
    ] {
        let key = NAME_LABEL.into();
        let term = Requirement {
            key,
            operator,
            values,
        };
        (namespace_selector.match_expressions).extend((!term.values.is_empty()).then_some(term));
    }
    let left_to_api_server = backends
        .iter()
        .flat_map(|b| b.api_server_conditions.clone());
    let conditions: Vec<_> = exemption(config, &rules)
        .into_iter()
        .chain(left_to_api_server)
        .chain(without_intermediates(config, entry))
        .chain(without_sensitive(entry, &rules))
        .collect();
    let exact = matchers
        .iter()
        .all(|matcher| matcher.match_policy == MatchPolicy::Exact);
    let pure =
        backends.iter().all(|b| b.side_effects == SideEffects::None) && !config.events.enabled;

    let mut webhook = json!({
        "admissionReviewVersions": ["v1", "v1beta1"],
        "failurePolicy": if entry.fails_closed { "Fail" } else { "Ignore" },
        "matchPolicy": if exact { MatchPolicy::Exact } else { MatchPolicy::Equivalent },
        "sideEffects": if pure { SideEffects::None } else { SideEffects::NoneOnDryRun },
        "timeoutSeconds": timeouts::registered(entry.time_needed).as_secs(),
        "rules": rules,
        "namespaceSelector": namespace_selector,
        "objectSelector": shared(matchers, |matcher| &matcher.object_selector),
    });
    if !conditions.is_empty() {
        webhook["matchConditions"] = json!(conditions);
    }
    if entry.phase == Phase::Mutate {
        // A review does not say which pass it is, so a repeat of the entry repeats all its backends.
        let mut policies = backends.iter().map(|backend| backend.reinvocation_policy);
        let repeatable = policies.all(|policy| policy == ReinvocationPolicy::IfNeeded);
        webhook["reinvocationPolicy"] = if repeatable { "IfNeeded" } else { "Never" }.into();
    }
    webhook
}

/// Keeps the ReplicaSets and Jobs of Kubernetes' own controllers away, unless something else wants them.
fn without_intermediates(config: &Config, entry: &Entry) -> Option<MatchCondition> {
    let routes = entry.routes.iter().map(|&route| &config.routes[route]);
    let mut others = routes
        .flat_map(|route| &route.matcher.rules)
        .chain(entry.probe_rules(config));
    // The condition would keep their deletes and subresources away too.
    let wants_them = |rule| reaches(rule, "apps", "replicasets") || reaches(rule, "batch", "jobs");
    let are_judged = entry.team.is_none() && config.distrusts_mutators();
    (!entry.templates.is_empty() && !are_judged && !others.any(wants_them)).then(|| {
        MatchCondition {
            name: "admission-gateway.internal/not-intermediate".into(),
            expression: workloads::not_intermediate(),
        }
    })
}

/// Keeps away what a team's wildcards take but the team may not see, so that no outage blocks it.
fn without_sensitive(entry: &Entry, rules: &[Rule]) -> Option<MatchCondition> {
    let mut resources = rules.iter().flat_map(|rule| &rule.resources);
    let is_barred = entry.team.as_ref().is_some_and(|team| !team.allow.secrets);
    (is_barred && resources.any(|written| written.contains('*'))).then(|| MatchCondition {
        name: "admission-gateway.internal/not-sensitive".into(),
        expression: teams::NOT_SENSITIVE.into(),
    })
}

/// Whether the rule takes any operation on the resource, or on a subresource of it.
fn reaches(rule: &Rule, group: &str, resource: &str) -> bool {
    let mut names = rule.resources.iter().map(|text| split_resource(text).0);
    // A rule on one of the two groups of Events is sent the other's too.
    (resource == "events" || rule::lists(&rule.api_groups, group))
        && names.any(|name| name == resource || name == "*")
}

/// Left out where no rule reaches an exempt resource, since the API server pays for it on each write.
fn exemption(config: &Config, rules: &[Rule]) -> Option<MatchCondition> {
    let reached =
        |&(group, resource): &(&str, &str)| rules.iter().any(|rule| reaches(rule, group, resource));
    let exempt = config.registration.exempt.group_resources().filter(reached);
    let exempt: Vec<_> = exempt
        .map(|(group, name)| format!("'{group}/{name}'"))
        .collect();
    (!exempt.is_empty()).then(|| MatchCondition {
        name: "admission-gateway.internal/not-exempt".into(),
        expression: format!(
            "!(request.resource.group + '/' + request.resource.resource in [{}])",
            exempt.join(", ")
        ),
    })
}
