//! The `cel` backend: a policy with the meaning that it has as a ValidatingAdmissionPolicy.

mod compile;
mod findings;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use admission_gateway_backends::{Cause, Denial, Failure, Review, Verdict};
use admission_gateway_config::{DenialReason, NamespaceNeed};
use bytes::Bytes;
use tokio::time::Instant;

pub(crate) use self::compile::compile_all;
use self::findings::Findings;
use super::CallContext;
use crate::engine::cel::{
    Computed, Evaluation, Expression, INLINE_COST, POLICY_COST, Variable, run_inline, run_queued,
};
use crate::engine::objects::Objects;

pub(crate) struct CelPolicy {
    /// What `params` is in each evaluation, by namespace. Without `per_namespace` all are under the empty name.
    params: HashMap<String, Vec<Variable>>,
    pub(crate) per_namespace: bool,
    /// What a request without `params` gets.
    without_params: Result<Verdict, Failure>,
    pub(crate) namespace_need: NamespaceNeed,
    variables: Computed,
    conditions: Vec<Arc<Expression>>,
    validations: Vec<Validation>,
    annotations: Vec<(String, Arc<Expression>)>,
    /// In the order of the settings' own list.
    pub(crate) expressions: Vec<Arc<Expression>>,
    is_shallow: bool,
}

struct Validation {
    expression: Arc<Expression>,
    message: String,
    message_expression: Option<Arc<Expression>>,
    reason: DenialReason,
}

/// What a policy reads of the request's namespace. It is part of the cache's key.
#[derive(Clone, Default)]
pub(crate) struct NamespaceInput {
    /// Empty unless the parameters go by it.
    pub(crate) name: String,
    /// Absent for null.
    pub(crate) object: Option<Bytes>,
}

impl CelPolicy {
    /// A brief policy is evaluated in place. Any other waits for a thread until `deadline`.
    pub(super) async fn review(
        self: &Arc<Self>,
        review: &Arc<Review>,
        context: &CallContext,
        deadline: Instant,
    ) -> Result<Verdict, Failure> {
        let (memory, NamespaceInput { name, object }) =
            (&context.memory, context.namespace.clone());
        if self.per_namespace && name.is_empty() {
            return Err(Cause::Condition.because(
                "its parameters lie in the request's namespace, and this request has none",
            ));
        }
        if !self.params.contains_key(&name) {
            return self.without_params.clone();
        }
        // A view makes another review.
        let shared = context.objects.as_ref();
        let shared = shared.filter(|one| Arc::ptr_eq(&one.review, review));
        let objects = shared.cloned().unwrap_or_else(|| Objects::new(review));
        let reserved = objects.reserve(memory, context.deadline).await?;
        let namespace = [Variable::unparsed(
            "namespaceObject",
            object.map(Into::into),
        )];
        let mut large = objects
            .variables
            .iter()
            .chain(&namespace)
            .filter(|one| !one.is_small());
        let is_read =
            |variable: &Variable| self.expressions.iter().any(|one| one.reads(variable.name));
        if self.is_shallow && !large.any(is_read) {
            let tried = run_inline(memory, || {
                self.evaluate(&objects, &namespace, &name, INLINE_COST)
            });
            if let Some((findings, true)) = tried {
                return findings.into_verdict();
            }
        }
        let policy = self.clone();
        let queued = run_queued(memory, reserved, deadline, move || {
            policy.evaluate(&objects, &namespace, &name, POLICY_COST).0
        });
        let findings = queued.await.map_err(|error| {
            error
                .cause()
                .because(format_args!("the policy has no verdict: {error}"))
        });
        findings?.into_verdict()
    }

    /// Each value of `params` has the whole budget. Also tells whether that was enough for all.
    fn evaluate(
        &self,
        objects: &Objects,
        namespace: &[Variable],
        namespace_name: &str,
        budget: usize,
    ) -> (Findings, bool) {
        let (mut findings, mut was_enough) = (Findings::default(), true);
        for params in self.params.get(namespace_name).into_iter().flatten() {
            let variables = [&*objects.variables, namespace, std::slice::from_ref(params)];
            let left = AtomicUsize::new(budget);
            let evaluation = Evaluation::new(&variables, &left);
            self.variables
                .provide(evaluation, |evaluation| findings.add(self, evaluation));
            was_enough &= left.into_inner() > 0;
        }
        (findings, was_enough)
    }
}

fn denial(reason: DenialReason, message: String) -> Denial {
    Denial {
        code: reason as i32,
        reason: format!("{reason:?}"),
        message,
        ..Denial::default()
    }
}
