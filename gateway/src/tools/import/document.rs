//! The result as YAML for people: keys in a telling order, and most defaults left out.

use admission_gateway_config::{
    Action, Backend, Cel, Config, FailurePolicy, LabelSelector, MatchCondition, MatchPolicy,
    Operation, ReinvocationPolicy, Requirement, ReviewVersion, Route, Rule, Scope, SideEffects,
    Span,
};
use serde::Serialize;
use serde_saphyr::{FlowMap, FlowSeq};

/// `sources` tells where each backend is from.
pub(super) fn write(
    config: &Config,
    sources: impl Iterator<Item = String>,
) -> anyhow::Result<String> {
    if config.backends.is_empty() {
        return Ok("backends: []\nroutes: []\n".into());
    }
    let mut text = String::from("backends:\n");
    for (backend, source) in config.backends.iter().zip(sources) {
        text += &format!("  # From {}\n", source.escape_default());
        text += &item(&WrittenBackend::of(backend), backend.cel.is_some())?;
    }
    text += if config.routes.is_empty() {
        "\nroutes: []\n"
    } else {
        "\nroutes:\n"
    };
    for route in &config.routes {
        text += &item(&WrittenRoute::of(route), false)?;
    }
    Ok(text)
}

/// Blocks suit expressions, but would spread a CA over many lines.
fn item(value: &impl Serialize, in_blocks: bool) -> anyhow::Result<String> {
    let options =
        serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: in_blocks };
    let yaml = serde_saphyr::to_string_with_options(&[value], options)?;
    Ok(yaml.lines().map(|line| format!("  {line}\n")).collect())
}

fn unless<T: PartialEq>(usual: T, value: T) -> Option<T> {
    (value != usual).then_some(value)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenBackend<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scan: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mutating: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reinvocation_policy: Option<ReinvocationPolicy>,
    timeout: Span,
    failure_policy: FailurePolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    side_effects: Option<SideEffects>,
    #[serde(skip_serializing_if = "Option::is_none")]
    review_version: Option<ReviewVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dedicated: Option<bool>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    api_server_conditions: &'a [MatchCondition],
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<WrittenConnection<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cel: Option<&'a Cel>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenConnection<'a> {
    url: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ca_bundle: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ca_bundle_from: Option<&'a str>,
}

impl<'a> WrittenBackend<'a> {
    fn of(backend: &'a Backend) -> Self {
        Self {
            name: &backend.name,
            description: backend.description.as_deref(),
            scan: unless(true, backend.scan),
            cel: backend.cel.as_ref(),
            mutating: unless(false, backend.mutating),
            reinvocation_policy: unless(ReinvocationPolicy::Never, backend.reinvocation_policy),
            timeout: backend.timeout,
            failure_policy: backend.failure_policy,
            side_effects: unless(SideEffects::None, backend.side_effects),
            review_version: unless(ReviewVersion::V1, backend.review_version),
            dedicated: unless(false, backend.dedicated),
            api_server_conditions: &backend.api_server_conditions,
            http: backend.http.as_ref().map(|connection| WrittenConnection {
                url: connection.url.as_deref(),
                ca_bundle: connection.ca_bundle.as_deref(),
                ca_bundle_from: connection.ca_bundle_from.as_deref(),
            }),
        }
    }
}

/// `action` is always written, since a migration is made by editing it.
#[derive(Serialize)]
struct WrittenRoute<'a> {
    name: &'a str,
    backends: FlowSeq<&'a [String]>,
    action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    workloads: Option<Action>,
    #[serde(rename = "match")]
    matcher: WrittenMatch<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenMatch<'a> {
    rules: Vec<WrittenRule<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude_rules: Vec<WrittenRule<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    match_policy: Option<MatchPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_selector: Option<WrittenSelector<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object_selector: Option<WrittenSelector<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    match_conditions: &'a [MatchCondition],
}

impl<'a> WrittenRoute<'a> {
    fn of(route: &'a Route) -> Self {
        let matcher = &route.matcher;
        Self {
            name: &route.name,
            backends: FlowSeq(&route.backends),
            action: route.action,
            workloads: route.workloads,
            matcher: WrittenMatch {
                rules: matcher.rules.iter().map(WrittenRule::of).collect(),
                exclude_rules: matcher.exclude_rules.iter().map(WrittenRule::of).collect(),
                match_policy: unless(MatchPolicy::Equivalent, matcher.match_policy),
                namespace_selector: WrittenSelector::of(&matcher.namespace_selector),
                object_selector: WrittenSelector::of(&matcher.object_selector),
                match_conditions: &matcher.match_conditions,
            },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenRule<'a> {
    api_groups: FlowSeq<&'a [String]>,
    api_versions: FlowSeq<&'a [String]>,
    operations: FlowSeq<&'a [Operation]>,
    resources: FlowSeq<&'a [String]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    resource_names: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<Scope>,
}

impl<'a> WrittenRule<'a> {
    fn of(rule: &'a Rule) -> Self {
        Self {
            api_groups: FlowSeq(&rule.api_groups),
            api_versions: FlowSeq(&rule.api_versions),
            operations: FlowSeq(&rule.operations),
            resources: FlowSeq(&rule.resources),
            resource_names: &rule.resource_names,
            scope: unless(Scope::Any, rule.scope),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenSelector<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    match_labels: Option<&'a std::collections::BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<FlowMap<&'a Requirement>>,
}

impl<'a> WrittenSelector<'a> {
    fn of(selector: &'a LabelSelector) -> Option<Self> {
        (!selector.is_empty()).then(|| Self {
            match_labels: Some(&selector.match_labels).filter(|labels| !labels.is_empty()),
            match_expressions: selector.match_expressions.iter().map(FlowMap).collect(),
        })
    }
}
