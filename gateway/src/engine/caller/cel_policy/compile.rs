//! From a `cel` backend's settings to its policy.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Verdict};
use admission_gateway_config::{
    Backend, Cel, Config, DenialReason, FailurePolicy, Fault, NotFoundAction,
};
use serde_json::Value;

use super::{CelPolicy, Validation, denial};
use crate::engine::cel::{
    Computed, Declaration, Expression, REQUEST, Shape, Variable, computed_name,
};

/// The policy of each backend that has one. It fails with every expression that does not compile.
pub(crate) fn compile_all(config: &Config) -> Result<Vec<CelPolicy>, Vec<Fault>> {
    let (mut policies, mut all) = (Vec::new(), Vec::new());
    for (number, backend) in config.backends.iter().enumerate() {
        let located =
            |fault: Fault| Fault::new(format!("backends[{number}].{}", fault.place), fault.message);
        match backend
            .cel
            .as_ref()
            .map(|cel| CelPolicy::compile(backend, cel))
        {
            Some(Ok(policy)) => policies.push(policy),
            Some(Err(faults)) => all.extend(faults.into_iter().map(located)),
            None => {}
        }
    }
    if all.is_empty() {
        Ok(policies)
    } else {
        Err(all)
    }
}

impl CelPolicy {
    /// Fails with every expression that does not compile. A fault's place is relative to the backend.
    pub(crate) fn compile(backend: &Backend, settings: &Cel) -> Result<Self, Vec<Fault>> {
        let expressions = expressions(settings)?;
        let mut in_order = expressions.iter().cloned();
        let mut variables = Computed::default();
        for (variable, expression) in settings.variables.iter().zip(&mut in_order) {
            variables.push(computed_name(&variable.name), expression);
        }
        let conditions = in_order
            .by_ref()
            .take(settings.match_conditions.len())
            .collect();
        let validations = settings.validations.iter().filter_map(|written| {
            Some(Validation {
                expression: in_order.next()?,
                message_expression: written
                    .message_expression
                    .as_ref()
                    .and_then(|_| in_order.next()),
                message: match &written.message {
                    Some(message) => message.trim().to_owned(),
                    None => format!("failed expression: {}", written.expression.trim()),
                },
                reason: written.reason,
            })
        });
        let validations = validations.collect();
        let keys = settings.audit_annotations.iter().map(|one| one.key.clone());
        Ok(Self {
            annotations: keys.zip(in_order).collect(),
            params: params(settings),
            per_namespace: settings.param_objects.iter().any(|all| all.per_namespace),
            without_params: without_params(settings, backend.failure_policy),
            namespace_need: settings.namespace_need(),
            is_shallow: expressions.iter().all(|one| one.is_shallow(&variables)),
            variables,
            conditions,
            validations,
            expressions,
        })
    }
}

fn expressions(settings: &Cel) -> Result<Vec<Arc<Expression>>, Vec<Fault>> {
    let given = || Declaration::Given(Shape::Unknown);
    let params = match settings.params.is_some() || settings.param_objects.is_some() {
        true => given(),
        false => Declaration::ApiServerOnly(
            "`params` needs a value, from `cel.params` or a policy's `paramKind`",
        ),
    };
    let authorizer = Declaration::ApiServerOnly("only the API server can evaluate `authorizer`");
    let mut declared = vec![
        ("object", given()),
        ("oldObject", given()),
        ("request", Declaration::Given(REQUEST)),
        ("namespaceObject", given()),
        ("params", params),
        ("authorizer", authorizer),
    ];
    let names = Vec::from_iter(
        settings
            .variables
            .iter()
            .map(|one| computed_name(&one.name)),
    );
    let (mut compiled, mut faults) = (Vec::new(), Vec::new());
    for (number, (place, source)) in settings.expressions().enumerate() {
        let shape = match place.rsplit('.').next() {
            Some("messageExpression") => Shape::Text,
            Some("expression") if number >= names.len() => Shape::Bool,
            _ => Shape::Unknown,
        };
        match Expression::compile(source, &declared, shape) {
            Ok(expression) => compiled.push(expression),
            Err(error) => faults.push(Fault::new(place, error)),
        }
        declared.extend(names.get(number).map(|name| (&**name, given())));
    }
    if faults.is_empty() {
        Ok(compiled)
    } else {
        Err(faults)
    }
}

fn params(settings: &Cel) -> HashMap<String, Vec<Variable>> {
    let mut by_namespace = HashMap::<_, Vec<_>>::new();
    let mut add = |namespace: Option<&str>, value: &Value| {
        let values = by_namespace
            .entry(namespace.unwrap_or_default().to_owned())
            .or_default();
        values.push(Variable::parsed("params", value.clone()));
    };
    match &settings.param_objects {
        Some(all) => all.items.iter().for_each(|item| {
            add(
                item.0["metadata"]["namespace"]
                    .as_str()
                    .filter(|_| all.per_namespace),
                &item.0,
            );
        }),
        None => add(
            None,
            settings.params.as_ref().map_or(&Value::Null, |one| &one.0),
        ),
    }
    by_namespace
}

/// The denial is meant, so scans, tests and exceptions are to take it for a verdict.
fn without_params(settings: &Cel, policy: FailurePolicy) -> Result<Verdict, Failure> {
    const WORDS: &str = "no params found for policy binding with `Deny` parameterNotFoundAction";
    let action = settings
        .param_objects
        .as_ref()
        .map(|all| all.parameter_not_found_action);
    match (action, policy) {
        (Some(NotFoundAction::Deny), FailurePolicy::Ignore) => Err(Cause::Condition.because(WORDS)),
        (Some(NotFoundAction::Deny), FailurePolicy::Fail) => Ok(Verdict {
            denial: Some(denial(DenialReason::Forbidden, WORDS.into())),
            ..Verdict::default()
        }),
        _ => Ok(Verdict::default()),
    }
}
