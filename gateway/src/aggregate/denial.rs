//! All denials in one status.

use admission_gateway_backends::{Cause, Denial};

use crate::call::Call;
use crate::text::shortened;

const MAX_MESSAGE_CHARS: usize = 32 << 10;

/// Code, reason and details are the first denial's, as one webhook's would be without the gateway.
pub(super) fn of(calls: &[Call]) -> Option<Denial> {
    let mut refusing = calls.iter().filter(|call| call.effect().refuses());
    let mut combined = one(refusing.next()?);
    for later in refusing {
        combined.message += "; ";
        combined.message += &defused(&one(later).message);
    }
    Some(combined)
}

fn one(call: &Call) -> Denial {
    let name = &call.backend;
    let own = |code, reason: &str, message: String| Denial {
        code,
        reason: reason.into(),
        message: defused(&message),
        details: None,
    };
    match &call.result {
        Err(failure) if failure.cause == Cause::Condition => {
            own(403, "Forbidden", format!("{name}: {failure}"))
        }
        Err(failure) => own(
            500,
            "InternalError",
            format!("{name}: call failed: {failure}"),
        ),
        Ok(verdict) => {
            let denial = verdict.denial.clone().unwrap_or_default();
            Denial {
                code: match denial.code {
                    ..400 => 400,
                    // The API server drops its client's connection on a code that HTTP lacks.
                    600.. => 500,
                    code => code,
                },
                message: format!(
                    "{name}: {}",
                    shortened(denial.explanation(), MAX_MESSAGE_CHARS)
                ),
                ..denial
            }
        }
    }
}

/// With `force`, Flux deletes the live object when an error says "is immutable" or "immutable
/// field". Only the first backend's own words may do that, as they would without the gateway.
fn defused(message: &str) -> String {
    let mut safe = String::with_capacity(message.len());
    let mut rest = message;
    while let Some((before, after)) = rest.split_once("immutable") {
        safe += before;
        let triggers = safe.trim_end().ends_with("is") || after.trim_start().starts_with("field");
        safe += if triggers {
            "unchangeable"
        } else {
            "immutable"
        };
        rest = after;
    }
    safe + rest
}
