//! What a policy's expressions say of one request, and the verdict that this comes to.

use std::collections::HashMap;

use admission_gateway_backends::{Cause, Denial, Failure, Verdict, Violation};

use super::{CelPolicy, Validation, denial};
use crate::engine::cel::{Evaluation, EvaluationError, to_bool, to_text, to_text_or_null};
use crate::text::clip;

/// The API server's limits on what a `messageExpression` and a `valueExpression` give.
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

#[derive(Default)]
pub(super) struct Findings {
    denial: Option<Denial>,
    /// The message of each false validation.
    messages: Vec<String>,
    errors: Vec<Failure>,
    /// Each key with each of its values, once.
    annotations: Vec<(String, String)>,
}

impl Findings {
    /// Evaluates the policy for one value of `params`.
    pub(super) fn add(&mut self, policy: &CelPolicy, evaluation: Evaluation<'_>) {
        let earlier = self.errors.len();
        for (number, condition) in policy.conditions.iter().enumerate() {
            match evaluation.of(condition, to_bool) {
                Ok(true) => {}
                // A false condition outranks another's error.
                Ok(false) => return self.errors.truncate(earlier),
                Err(error) => self.add_error("matchConditions", number, &error),
            }
        }
        if self.errors.len() > earlier {
            return;
        }
        for (number, validation) in policy.validations.iter().enumerate() {
            match evaluation.of(&validation.expression, to_bool) {
                Ok(true) => {}
                Ok(false) => self.add_violation(validation, evaluation),
                Err(error) => self.add_error("validations", number, &error),
            }
        }
        for (number, (key, expression)) in policy.annotations.iter().enumerate() {
            let value = evaluation.of(expression, |value| {
                let text = to_text_or_null(value)?.unwrap_or_default().trim();
                Ok((key.clone(), clip(text, MAX_ANNOTATION_BYTES).to_owned()))
            });
            match value {
                Ok(pair) if pair.1.is_empty() || self.annotations.contains(&pair) => {}
                Ok(pair) => self.annotations.push(pair),
                Err(error) => self.add_error("auditAnnotations", number, &error),
            }
        }
    }

    fn add_error(&mut self, list: &str, number: usize, error: &EvaluationError) {
        let words = format_args!("{list}[{number}] could not be evaluated: {error}");
        self.errors.push(error.cause().because(words));
    }

    fn add_violation(&mut self, validation: &Validation, evaluation: Evaluation<'_>) {
        let computed = validation
            .message_expression
            .as_ref()
            .and_then(|expression| {
                let text = evaluation.of(expression, |value| {
                    Ok(to_text(value).map(|text| text.trim().to_owned()))
                });
                text.ok()?.filter(|text| {
                    (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n')
                })
            });
        let message = computed.unwrap_or_else(|| validation.message.clone());
        self.denial
            .get_or_insert_with(|| denial(validation.reason, String::new()));
        self.messages.push(message);
    }

    /// A validation that is false outranks another's error, so `Ignore` can't excuse it.
    pub(super) fn into_verdict(self) -> Result<Verdict, Failure> {
        let mut verdict = Verdict::default();
        if let Some(mut denial) = self.denial {
            // Exceptions and existing violations go by the message, so it must hide nothing.
            let mut messages = self.messages;
            messages.extend(self.errors.into_iter().map(|error| error.detail));
            denial.message = messages.join("; ");
            denial.violations = violations(messages);
            verdict.denial = Some(denial);
        } else if let Some(worst) = self
            .errors
            .into_iter()
            .min_by_key(|one| one.cause == Cause::Condition)
        {
            // An error that `Ignore` does not excuse is the one to report.
            return Err(worst);
        }
        for (key, value) in self.annotations {
            let joined = verdict.audit_annotations.entry(key).or_default();
            *joined += if joined.is_empty() { "" } else { ", " };
            *joined += &value;
        }
        Ok(verdict)
    }
}

/// A repeated message is numbered, or a second violation would pass for the first.
fn violations(messages: Vec<String>) -> Vec<Violation> {
    let mut counts = HashMap::new();
    let numbered = messages.iter().map(|message| {
        let text = match counts.entry(message).and_modify(|n| *n += 1).or_insert(1) {
            1 => message.clone(),
            number => format!("{message} ({number})"),
        };
        Violation {
            check: None,
            text,
            extent: String::new(),
        }
    });
    numbered.collect()
}
