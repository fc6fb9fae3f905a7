//! All denials in one status.

use admission_gateway_backends::{Cause, Denial};
use admission_gateway_config::Route;
use serde_json::{Value, json};

use crate::engine::decision::Call;
use crate::text::shortened;

const MAX_MESSAGE_CHARS: usize = 32 << 10;

/// Code, reason and details are the first denial's, as one webhook's would be without the gateway.
pub(super) fn of(calls: &[Call], routes: &[Route]) -> Option<Denial> {
    let signed = |call: &Call| {
        let mut denial = one(call);
        if let Some(ended) = &call.ended {
            denial.message += &without_flux_trigger(&format!(" ({ended})"));
        }
        if let Some(owner) = call.owner(routes) {
            denial.message += &without_flux_trigger(&format!(" (owner: {owner})"));
        }
        denial
    };
    let mut refusing = calls.iter().filter(|call| call.effect().refuses());
    let first = refusing.next()?;
    let mut combined = signed(first);
    let own_cause = cause(first, &combined.message);
    let mut later_causes = Vec::new();
    for later in refusing {
        let message = signed(later).message;
        later_causes.push(cause(later, &message));
        combined.message += "; ";
        combined.message += &without_flux_trigger(&message);
    }
    let owner = first.owner(routes);
    // Of an invalid object's status, kubectl prints the details in place of the message.
    if (combined.code == 422 || combined.reason == "Invalid")
        && (owner.is_some() || !later_causes.is_empty())
        && let Some(Value::Object(details)) = &mut combined.details
    {
        let mut causes = match details.remove("causes") {
            Some(Value::Array(mut causes)) if !causes.is_empty() => {
                let named = owner.map(without_flux_trigger);
                causes.extend(named.map(|owner| json!({"field": "owner", "message": owner})));
                causes
            }
            _ => vec![own_cause],
        };
        causes.extend(later_causes);
        details.insert("causes".into(), causes.into());
    }
    Some(combined)
}

/// kubectl prints a cause as `FIELD: MESSAGE`, so the backend's name takes the field's place.
fn cause(call: &Call, message: &str) -> Value {
    let (_, words) = message.split_once(": ").unwrap_or(("", message));
    json!({"field": &*call.backend, "message": without_flux_trigger(words)})
}

fn one(call: &Call) -> Denial {
    let subject = if call.about_template {
        ": Pod template"
    } else {
        ""
    };
    let name = format!("{}{subject}", call.backend);
    let own = |code, reason: &str, message: String| Denial {
        code,
        reason: reason.into(),
        message: without_flux_trigger(&message),
        ..Denial::default()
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
        // The backend's status is about a Pod. Flux would take "Invalid" for a reason to recreate the workload.
        Ok(verdict) if call.about_template => {
            let words = verdict.denial.as_ref().map_or("", Denial::explanation);
            own(
                403,
                "Forbidden",
                format!("{name}: {}", shortened(words, MAX_MESSAGE_CHARS)),
            )
        }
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
fn without_flux_trigger(message: &str) -> String {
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
