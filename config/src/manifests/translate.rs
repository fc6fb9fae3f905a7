//! One policy, with its binding if it has one, as a backend and a route.

use std::sync::Arc;

use serde_json::Value;

use super::params::Objects;
use super::written::{self, Binding, Kyverno, Policy, Resources};
use super::{Manifest, Origin, Translated, matching};
use crate::builtin::{NAME_LABEL, POD_CONTROLLERS};
use crate::{
    Action, AnyValue, AuditAnnotation, Backend, Cel, CelVariable, DenialReason, FailurePolicy,
    Fault, MatchCondition, NotFoundAction, Operation, Problem, Route, Rule, Scope, Span,
    Validation,
};

/// A policy without a binding gets no route.
pub(super) fn policy(
    (manifest, policy): (&Arc<Manifest>, &Policy),
    binding: Option<(&Arc<Manifest>, &Binding)>,
    objects: &mut Objects<'_>,
) -> Result<Translated, Problem> {
    let mut conditions = policy.match_conditions.iter();
    if let Some(index) = conditions.position(|one| one.expression.contains("namespaceObject")) {
        let place = format!("spec.matchConditions[{index}].expression");
        return Err(manifest.problem(
            &place,
            "`namespaceObject` is never set in a condition; use namespaceSelector",
        ));
    }
    let mut cel = cel(policy, |written| written.unwrap_or(DenialReason::Invalid));
    let mut hazards = Vec::new();
    let reference = binding.and_then(|(manifest, spec)| Some((manifest, spec.param_ref.as_ref()?)));
    match (&policy.param_kind, reference) {
        (None, _) => {}
        (Some(_), None) => {
            cel.params = Some(AnyValue(Value::Null));
            let mut sources = cel.expressions().map(|(_, source)| source);
            if !sources.any(|source| source.contains("params") && source.contains("null")) {
                let message = "it has no `paramRef`, so `params` is null, and what reads it fails";
                hazards.push(Fault::new("binding.spec", message));
            }
        }
        (Some(kind), Some((binding, reference))) => {
            let mut found = objects.select(kind, reference, binding)?;
            if found.items.is_empty() {
                let result = match (found.parameter_not_found_action, policy.failure_policy) {
                    (NotFoundAction::Allow, _) | (_, Some(FailurePolicy::Ignore)) => {
                        "enforces nothing"
                    }
                    _ => "objects to every request, whatever its validations say",
                };
                let message = format!(
                    "the files hold no such {}, and the cluster's are not read, so it {result}; add the object",
                    kind.kind
                );
                hazards.push(Fault::new("binding.spec.paramRef", message));
            }
            match found.items.len() == 1 && !found.per_namespace {
                true => cel.params = found.items.pop(),
                false => cel.param_objects = Some(found),
            }
        }
    }
    let Some((binding, spec)) = binding else {
        let mut unbound = assemble(
            [manifest, manifest],
            policy,
            &Resources::default(),
            cel,
            Action::Deny,
        )?;
        unbound.route = None;
        return Ok(unbound);
    };
    let action = spec.validation_actions.iter().max();
    let action = action
        .ok_or_else(|| binding.problem("spec.validationActions", "needs Deny, Warn or Audit"))?;
    let mut translated = assemble(
        [manifest, binding],
        policy,
        &spec.match_resources,
        cel,
        *action,
    )?;
    translated.hazards.append(&mut hazards);
    Ok(translated)
}

pub(super) fn kyverno(manifest: &Arc<Manifest>, written: Kyverno) -> Result<Translated, Problem> {
    if written
        .evaluation
        .mode
        .is_some_and(|mode| mode != "Kubernetes")
    {
        return Err(manifest.problem(
            "spec.evaluation.mode",
            "only a policy on Kubernetes' objects can be run",
        ));
    }
    let mut policy = Policy {
        param_kind: None,
        match_constraints: written.match_constraints,
        match_conditions: written.match_conditions,
        variables: written.variables,
        validations: written.validations,
        audit_annotations: written.audit_annotations,
        failure_policy: written.failure_policy,
    };
    let generates = is_for_autogen(&policy.match_constraints);
    let mut within = Resources::default();
    if manifest.kind() == "NamespacedValidatingPolicy" {
        let namespace = manifest
            .namespace()
            .ok_or_else(|| manifest.problem("metadata", "needs its `namespace`"))?;
        within
            .namespace_selector
            .match_labels
            .insert(NAME_LABEL.into(), namespace.into());
        let rules = &mut policy.match_constraints.resource_rules;
        rules
            .iter_mut()
            .for_each(|rule| rule.scope = Scope::Namespaced);
    }
    let action = match written.evaluation.admission.enabled {
        Some(false) => Action::Audit,
        _ => written
            .validation_actions
            .into_iter()
            .max()
            .unwrap_or_default(),
    };
    // Kyverno never answers with `Invalid`, on which Flux would delete the live object.
    let cel = cel(&policy, |_| DenialReason::Forbidden);
    let mut translated = assemble([manifest, manifest], &policy, &within, cel, action)?;
    let backend = &mut translated.backend;
    backend.scan = written.evaluation.background.enabled != Some(false);
    if let Some(seconds) = written.webhook_configuration.timeout_seconds {
        backend.timeout = Span::seconds(seconds.into());
    }
    let description =
        manifest.text(&["metadata", "annotations", "policies.kyverno.io/description"]);
    backend.description = description.map(|text| one_line(text).chars().take(1000).collect());
    if let Some(route) = translated
        .route
        .as_mut()
        .filter(|route| route.workloads.is_some())
    {
        let is_controller =
            |name: &String| POD_CONTROLLERS.iter().any(|(_, _, known, _)| known == name);
        route.workloads = match written.autogen.pod_controllers.controllers {
            Some(listed) if listed.is_empty() || listed == ["none"] => None,
            listed if generates && listed.iter().all(|listed| listed.iter().any(is_controller)) => {
                Some(Action::Deny)
            }
            _ => route.workloads,
        };
    }
    Ok(translated)
}

/// Whether Kyverno would apply the policy to Pod templates too.
fn is_for_autogen(resources: &Resources) -> bool {
    let is_for_pods = |rule: &Rule| {
        rule.api_groups == [""]
            && rule.api_versions == ["v1"]
            && rule.resources == ["pods"]
            && rule.resource_names.is_empty()
    };
    matches!(&*resources.resource_rules, [only] if is_for_pods(only))
        && resources.exclude_resource_rules.is_empty()
        && resources.object_selector.is_empty()
}

fn cel(policy: &Policy, reason: fn(Option<DenialReason>) -> DenialReason) -> Cel {
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let validation = |written: &written::Validation| Validation {
        expression: written.expression.trim().into(),
        message: given(&written.message).map(|text| {
            if text.contains('\n') {
                one_line(&text)
            } else {
                text
            }
        }),
        message_expression: given(&written.message_expression),
        reason: reason(written.reason),
    };
    let variables = policy.variables.iter().map(|one| CelVariable {
        name: one.name.clone(),
        expression: one.expression.trim().into(),
    });
    let conditions = policy.match_conditions.iter().map(|one| MatchCondition {
        name: one.name.clone(),
        expression: one.expression.trim().into(),
    });
    let annotations = policy.audit_annotations.iter().map(|one| AuditAnnotation {
        key: one.key.clone(),
        value_expression: one.value_expression.trim().into(),
    });
    Cel {
        match_conditions: conditions.collect(),
        variables: variables.collect(),
        validations: policy.validations.iter().map(validation).collect(),
        audit_annotations: annotations.collect(),
        ..Cel::default()
    }
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn assemble(
    [manifest, binding]: [&Arc<Manifest>; 2],
    policy: &Policy,
    narrowing: &Resources,
    mut cel: Cel,
    action: Action,
) -> Result<Translated, Problem> {
    let mut origin = Origin {
        policy: manifest.clone(),
        binding: binding.clone(),
        rules: Vec::new(),
    };
    let mut hazards = Vec::new();
    let combined = matching::combined(&policy.match_constraints, narrowing, &mut hazards);
    let (mut matcher, rules) =
        combined.map_err(|fault| origin.problem(&fault.place, fault.message))?;
    origin.rules = rules;
    // On the route they can be listed and explained. They move together, since one that is false
    // outranks another's error, and a lack of parameters outranks both.
    let needs_policy = |one: &MatchCondition| {
        ["params", "variables", "namespaceObject"]
            .iter()
            .any(|name| one.expression.contains(name))
    };
    if cel.param_objects.is_none() && !cel.match_conditions.iter().any(needs_policy) {
        matcher
            .match_conditions
            .splice(..0, cel.match_conditions.drain(..));
    }
    let name = match binding
        .namespace()
        .filter(|_| binding.kind().starts_with("Namespaced"))
    {
        Some(namespace) => format!("{}.{namespace}", binding.name()),
        None => binding.name().to_owned(),
    };
    let mut route = Route {
        name: name.clone(),
        backends: vec![name.clone()],
        matcher,
        action,
        ..Route::default()
    };
    // A policy that judges workloads itself would otherwise report them twice.
    if route.takes_pods() && !route.matcher.rules.iter().any(takes_workloads) {
        route.workloads = Some(Action::Warn);
    }
    let mut route = Some(route).filter(|route| !route.matcher.rules.is_empty());
    let shadow_of = binding
        .shadow_of
        .as_ref()
        .or(manifest.shadow_of.as_ref())
        .filter(|_| route.is_some());
    let backend = Backend {
        name,
        cel: Some(cel),
        failure_policy: policy.failure_policy.unwrap_or(FailurePolicy::Fail),
        matcher: route
            .take_if(|_| shadow_of.is_some())
            .map(|route| route.matcher),
        shadow_of: shadow_of.cloned(),
        is_from_manifest: true,
        ..Backend::default()
    };
    Ok(Translated {
        backend,
        route,
        origin: Arc::new(origin),
        hazards,
    })
}

fn takes_workloads(rule: &Rule) -> bool {
    let names = |group: &str, resource: &str| {
        let mut names = rule
            .resources
            .iter()
            .map(|written| written.strip_suffix("/*").unwrap_or(written));
        // A wildcard in the core group alone is not about workloads.
        rule.takes_group(group)
            && names.any(|name| name == resource || name == "*" && !group.is_empty())
    };
    rule.operations
        .iter()
        .any(|one| matches!(one, Operation::Create | Operation::Any))
        && POD_CONTROLLERS
            .iter()
            .any(|(_, group, resource, _)| names(group, resource))
}
