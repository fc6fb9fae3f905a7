//! One webhook as a backend and a route, with the API server's defaults written out.

use admission_gateway_config::{
    Backend, MatchCondition, Problem, ReinvocationPolicy, ReviewVersion, Route, SideEffects, Span,
};

use super::manifests::{FILLED_IN_LATER, Origin};
use super::{Notes, connection};
use crate::cluster::webhook::{self, Webhook};
use crate::engine::conditions::Condition;

/// `None` for a webhook that is left out, with a note that says why.
pub(super) fn webhook(
    origin: Origin<'_>,
    notes: &mut Notes,
) -> Result<Option<(Backend, Route)>, Vec<Problem>> {
    let written = origin.decode(notes)?;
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
    if written.is_gateways() {
        notes.push("left out, since it is a gateway's own registration".into());
        return Ok(None);
    }
    let mut matcher = written.matcher(notes);
    if matcher.rules.is_empty() {
        notes.push(format!(
            "left out, since it has no rules that can match; {FILLED_IN_LATER}"
        ));
        return Ok(None);
    }
    let (mutating, v1beta1) = (origin.configuration.mutating, origin.configuration.v1beta1);
    let (api_server_conditions, mut match_conditions) =
        split_conditions(origin, matcher.match_conditions, notes)?;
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
    let review_version = review_version(written.admission_review_versions.clone(), v1beta1)
        .ok_or_else(|| origin.problem("admissionReviewVersions", "must list v1 or v1beta1"))?;
    let backend = Backend {
        name: written.name.clone(),
        http: Some(connection::of(origin, &written.client_config, notes)?),
        timeout: Span::seconds(written.timeout_seconds().into()),
        failure_policy: written.failure_policy(),
        side_effects,
        review_version,
        mutating,
        reinvocation_policy: (written.reinvocation_policy.filter(|_| mutating))
            .unwrap_or(ReinvocationPolicy::Never),
        dedicated: !api_server_conditions.is_empty(),
        api_server_conditions,
        ..Backend::default()
    };
    matcher.match_conditions = match_conditions;
    let route = Route {
        name: written.name.clone(),
        matcher,
        backends: vec![written.name],
        ..Route::default()
    };
    Ok(Some((backend, route)))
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
