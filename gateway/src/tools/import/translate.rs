//! One webhook as a backend and a route, with the API server's defaults written out.

use admission_gateway_config::{
    Backend, FailurePolicy, Match, MatchCondition, MatchPolicy, Problem, ReinvocationPolicy,
    ReviewVersion, Route, Rule, SideEffects, Span,
};

use super::manifests::{FILLED_IN_LATER, Origin};
use super::webhook::{self, Webhook};
use super::{Notes, connection};
use crate::engine::conditions::Condition;

/// `None` for a webhook that is left out, with a note that says why.
pub(super) fn webhook(
    origin: Origin<'_>,
    notes: &mut Notes,
) -> Result<Option<(Backend, Route)>, Vec<Problem>> {
    // The API server drops an unknown key too, so released manifests have some.
    let is_harmless = |problem: &Problem| problem.message.starts_with("unknown key");
    let written = match origin.node.decode::<Webhook>("") {
        (Some(written), problems) if problems.iter().all(is_harmless) => {
            for problem in problems {
                notes.about(&written.name, format!("ignoring the {}", problem.message));
            }
            written
        }
        (_, problems) => {
            let placed = |problem: Problem| Problem {
                position: problem.position,
                ..origin.problem(&problem.place, &problem.message)
            };
            return Err(problems.into_iter().map(placed).collect());
        }
    };
    let (name, mut remarks) = (written.name.clone(), Vec::new());
    let translated = translate(origin, written, &mut remarks);
    for remark in remarks {
        notes.about(&name, remark);
    }
    translated.map_err(|problem| vec![problem])
}

fn translate(
    origin: Origin<'_>,
    written: Webhook,
    notes: &mut Vec<String>,
) -> Result<Option<(Backend, Route)>, Problem> {
    if written.name.ends_with(".admission-gateway.internal") {
        notes.push("left out, since it is a gateway's own registration".into());
        return Ok(None);
    }
    let rules = that_can_match(written.rules.unwrap_or_default(), notes);
    if rules.is_empty() {
        notes.push(format!(
            "left out, since it has no rules that can match; {FILLED_IN_LATER}"
        ));
        return Ok(None);
    }
    let (mutating, v1beta1) = (origin.configuration.mutating, origin.configuration.v1beta1);
    let (failure_policy, match_policy, timeout) = if v1beta1 {
        (FailurePolicy::Ignore, MatchPolicy::Exact, 30)
    } else {
        (FailurePolicy::Fail, MatchPolicy::Equivalent, 10)
    };
    let (api_server_conditions, mut match_conditions) =
        split_conditions(origin, written.match_conditions.unwrap_or_default(), notes)?;
    let side_effects = match written.side_effects {
        Some(webhook::SideEffects::None) => SideEffects::None,
        Some(webhook::SideEffects::NoneOnDryRun) => SideEffects::NoneOnDryRun,
        _ => {
            notes.push(
                "it does not promise that a dry run has no side effects, so dry runs skip it, \
                 where the API server refuses them; if it is safe, remove the condition `not-dry-run`"
                    .into(),
            );
            match_conditions.push(MatchCondition {
                name: "not-dry-run".into(),
                expression: "!request.?dryRun.orValue(false)".into(),
            });
            SideEffects::NoneOnDryRun
        }
    };
    let review_version = review_version(written.admission_review_versions, v1beta1)
        .ok_or_else(|| origin.problem("admissionReviewVersions", "must list v1 or v1beta1"))?;
    let backend = Backend {
        name: written.name.clone(),
        http: Some(connection::of(origin, written.client_config, notes)?),
        timeout: Span::seconds(written.timeout_seconds.unwrap_or(timeout).into()),
        failure_policy: written.failure_policy.unwrap_or(failure_policy),
        side_effects,
        review_version,
        mutating,
        reinvocation_policy: (written.reinvocation_policy.filter(|_| mutating))
            .unwrap_or(ReinvocationPolicy::Never),
        dedicated: !api_server_conditions.is_empty(),
        api_server_conditions,
        ..Backend::default()
    };
    let route = Route {
        name: written.name.clone(),
        matcher: Match {
            rules,
            exclude_rules: Vec::new(),
            namespace_selector: written.namespace_selector.unwrap_or_default(),
            object_selector: written.object_selector.unwrap_or_default(),
            match_conditions,
            match_policy: written.match_policy.unwrap_or(match_policy),
        },
        backends: vec![written.name],
        ..Route::default()
    };
    Ok(Some((backend, route)))
}

fn that_can_match(written: Vec<webhook::Rule>, notes: &mut Vec<String>) -> Vec<Rule> {
    let rules = written.into_iter().enumerate().filter_map(|(index, rule)| {
        let groups = rule.api_groups.into_iter().flatten();
        let rule = Rule {
            api_groups: groups.map(Option::unwrap_or_default).collect(),
            api_versions: rule.api_versions.unwrap_or_default(),
            operations: rule.operations.unwrap_or_default(),
            resources: rule.resources.unwrap_or_default(),
            resource_names: Vec::new(),
            scope: rule.scope.unwrap_or_default(),
        };
        rule.pruned(|what| notes.push(format!("rules[{index}] {what}")))
    });
    rules.collect()
}

/// The first listed version that the API server knows.
fn review_version(listed: Option<Vec<String>>, v1beta1: bool) -> Option<ReviewVersion> {
    match listed.filter(|listed| !listed.is_empty()) {
        None if v1beta1 => Some(ReviewVersion::V1beta1),
        None => Some(ReviewVersion::V1),
        Some(listed) => listed.iter().find_map(|version| match version.as_str() {
            "v1" => Some(ReviewVersion::V1),
            "v1beta1" => Some(ReviewVersion::V1beta1),
            _ => None,
        }),
    }
}

/// The conditions for the API server, and those that the gateway can evaluate.
///
/// If the API server must evaluate one it gets all, since a false one outweighs another's error.
fn split_conditions(
    origin: Origin<'_>,
    conditions: Vec<MatchCondition>,
    notes: &mut Vec<String>,
) -> Result<(Vec<MatchCondition>, Vec<MatchCondition>), Problem> {
    let mut ours = Vec::new();
    for (index, condition) in conditions.iter().enumerate() {
        match Condition::compile(&condition.name, &condition.expression) {
            Ok(_) => ours.push(condition.clone()),
            Err(error) if error.needs_api_server() || error.is_unknown_function() => {
                notes.push(format!(
                    "the condition {:?} is left to the API server, on a dedicated entry, so \
                     `review` and `replay` don't apply it ({error})",
                    condition.name
                ));
            }
            Err(error) => {
                return Err(origin.problem(&format!("matchConditions[{index}].expression"), error));
            }
        }
    }
    match ours.len() < conditions.len() {
        true => Ok((conditions, ours)),
        false => Ok((Vec::new(), ours)),
    }
}
