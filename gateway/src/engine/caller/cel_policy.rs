//! The `cel` backend: validations with the meaning that they have in a ValidatingAdmissionPolicy.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Denial, Failure, Review, Verdict};
use admission_gateway_config::{self as config, DenialReason, Fault};
use tokio::time::Instant;

use crate::engine::cel::{
    Computed, Declaration, EXPRESSION_COST, EvaluationError, Expression, INLINE_COST, POLICY_COST,
    REQUEST, Shape, Variable, computed_name, run_inline, run_queued, to_bool, to_text,
};
use crate::engine::memory::ReviewMemory;

/// The API server's limit on what a `messageExpression` gives.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

pub(crate) struct CelPolicy {
    variables: Vec<(String, Arc<Expression>)>,
    validations: Vec<Validation>,
}

struct Validation {
    expression: Arc<Expression>,
    message: String,
    message_expression: Option<Arc<Expression>>,
    reason: DenialReason,
}

/// One evaluation of the policy.
struct Evaluation<'a> {
    input: &'a [Variable],
    /// What all expressions together may still cost.
    budget: usize,
}

/// An error comes with the number of the validation that met it.
type Validated = Result<Option<Denial>, (usize, EvaluationError)>;

impl CelPolicy {
    /// Fails with every expression that does not compile. A fault's place is relative to the backend.
    pub(crate) fn compile(settings: &config::Cel) -> Result<Self, Vec<Fault>> {
        let names: Vec<_> = settings
            .variables
            .iter()
            .map(|one| computed_name(&one.name))
            .collect();
        let mut faults = Vec::new();
        let mut compile = |place: String, source: &str, known: &[String], shape| {
            let lacking = |instead| Declaration::ApiServerOnly(instead);
            let mut declared = vec![
                ("object", Declaration::Given(Shape::Unknown)),
                ("oldObject", Declaration::Given(Shape::Unknown)),
                ("request", Declaration::Given(REQUEST)),
                (
                    "authorizer",
                    lacking("`authorizer` needs a ValidatingAdmissionPolicy"),
                ),
                (
                    "params",
                    lacking("`params` needs a ValidatingAdmissionPolicy"),
                ),
                (
                    "namespaceObject",
                    lacking(
                        "`namespaceObject` needs a ValidatingAdmissionPolicy; a route has `namespaceSelector`",
                    ),
                ),
            ];
            declared.extend(
                known
                    .iter()
                    .map(|name| (&**name, Declaration::Given(Shape::Unknown))),
            );
            let compiled = Expression::compile(source, &declared, shape);
            compiled
                .map_err(|error| faults.push(Fault::new(place, error)))
                .ok()
        };
        let mut variables = Vec::new();
        for (number, variable) in settings.variables.iter().enumerate() {
            let place = format!("cel.variables[{number}].expression");
            let compiled = compile(
                place,
                &variable.expression,
                &names[..number],
                Shape::Unknown,
            );
            variables.extend(compiled.map(|compiled| (names[number].clone(), compiled)));
        }
        let mut validations = Vec::new();
        for (number, written) in settings.validations.iter().enumerate() {
            let place = |key| format!("cel.validations[{number}].{key}");
            let expression = compile(
                place("expression"),
                &written.expression,
                &names,
                Shape::Bool,
            );
            let message_expression = (written.message_expression.as_ref()).and_then(|source| {
                compile(place("messageExpression"), source, &names, Shape::Text)
            });
            validations.extend(expression.map(|expression| Validation {
                expression,
                message_expression,
                message: match &written.message {
                    Some(message) => message.trim().to_owned(),
                    None => format!("failed expression: {}", written.expression.trim()),
                },
                reason: written.reason,
            }));
        }
        if faults.is_empty() {
            Ok(Self {
                variables,
                validations,
            })
        } else {
            Err(faults)
        }
    }

    /// A brief policy is evaluated in place. Any other waits for a thread until `deadline`.
    pub(super) async fn review(
        self: &Arc<Self>,
        review: &Review,
        memory: &ReviewMemory,
        deadline: Instant,
    ) -> Result<Verdict, Failure> {
        let permit = memory.reserve_for_cel(review, deadline).await?;
        let reads_request = self.expressions().any(|one| one.reads("request"));
        let input = Variable::of(review, reads_request).map_err(|e| Cause::Request.because(e))?;
        let mut outcome = None;
        if self.expressions().all(|one| one.can_run_inline(&input)) {
            let mut evaluation = Evaluation {
                input: &input,
                budget: INLINE_COST,
            };
            outcome = run_inline(memory, || self.evaluate(&mut evaluation, 0, None))
                .filter(|_| evaluation.budget > 0);
        }
        let outcome = match outcome {
            Some(outcome) => outcome,
            None => {
                let policy = self.clone();
                let queued = run_queued(memory, permit.bytes(), deadline, move || {
                    let _permit = permit;
                    let mut evaluation = Evaluation {
                        input: &input,
                        budget: POLICY_COST,
                    };
                    policy.evaluate(&mut evaluation, 0, None)
                });
                queued.await.map_err(|error| {
                    error
                        .cause()
                        .because(format_args!("the policy has no verdict: {error}"))
                })?
            }
        };
        let denial = outcome
            .map_err(|(number, error)| error.cause().because(unevaluated(number, &error)))?;
        Ok(Verdict {
            denial,
            ..Verdict::default()
        })
    }

    fn expressions(&self) -> impl Iterator<Item = &Arc<Expression>> {
        let validations = self.validations.iter();
        let validations = validations
            .flat_map(|one| [&one.expression].into_iter().chain(&one.message_expression));
        self.variables
            .iter()
            .map(|(_, expression)| expression)
            .chain(validations)
    }

    /// Computes the variables from this one on, and then validates. Values borrow from earlier ones,
    /// so each stays on the stack.
    fn evaluate(
        &self,
        evaluation: &mut Evaluation,
        variable: usize,
        earlier: Option<&Computed>,
    ) -> Validated {
        let Some((name, expression)) = self.variables.get(variable) else {
            return self.validate(evaluation, earlier);
        };
        let Evaluation { input, budget } = *evaluation;
        expression.with_value(
            input,
            earlier,
            budget.min(EXPRESSION_COST),
            |value, cost| {
                evaluation.budget = budget.saturating_sub(cost);
                self.evaluate(
                    evaluation,
                    variable + 1,
                    Some(&Computed {
                        name,
                        value,
                        earlier,
                    }),
                )
            },
        )
    }

    /// A validation that is false outranks another's error, so `Ignore` can't excuse it.
    fn validate(&self, evaluation: &mut Evaluation, variables: Option<&Computed>) -> Validated {
        let (mut denial, mut errors) = (None::<Denial>, Vec::new());
        for (number, validation) in self.validations.iter().enumerate() {
            match evaluation.of(&validation.expression, variables, to_bool) {
                Ok(true) => {}
                Ok(false) => {
                    let computed = validation
                        .message_expression
                        .as_ref()
                        .and_then(|expression| {
                            let text = evaluation.of(expression, variables, |value| {
                                Ok(to_text(value).map(|text| text.trim().to_owned()))
                            });
                            text.ok()?.filter(|text| {
                                (1..=MAX_MESSAGE_BYTES).contains(&text.len())
                                    && !text.contains('\n')
                            })
                        });
                    let message = computed.unwrap_or_else(|| validation.message.clone());
                    match &mut denial {
                        Some(denial) => denial.message += &format!("; {message}"),
                        None => {
                            denial = Some(Denial {
                                code: validation.reason as i32,
                                reason: format!("{:?}", validation.reason),
                                message,
                                ..Denial::default()
                            })
                        }
                    }
                }
                Err(cause) => errors.push((number, cause)),
            }
        }
        let Some(mut denial) = denial else {
            // An error that `Ignore` does not excuse is the one to report.
            let worst = errors
                .into_iter()
                .min_by_key(|(_, error)| error.cause() == Cause::Condition);
            return worst.map_or(Ok(None), Err);
        };
        // Exceptions and existing violations go by the message, so it must hide nothing.
        for (number, error) in errors {
            denial.message += &format!("; {}", unevaluated(number, &error));
        }
        Ok(Some(denial))
    }
}

fn unevaluated(validation: usize, error: &EvaluationError) -> String {
    format!("validations[{validation}] could not be evaluated: {error}")
}

impl Evaluation<'_> {
    fn of<T>(
        &mut self,
        expression: &Expression,
        variables: Option<&Computed>,
        convert: impl FnOnce(&dyn crate::engine::cel::Val) -> Result<T, EvaluationError>,
    ) -> Result<T, EvaluationError> {
        let limit = self.budget.min(EXPRESSION_COST);
        expression.with_value(self.input, variables, limit, |value, cost| {
            self.budget = self.budget.saturating_sub(cost);
            value.and_then(convert)
        })
    }
}
