//! The `status` of a reply.
//!
//! Its `details` are passed on, where one wrong type would make the API server refuse the gateway's
//! own reply. So only known members of the right type are kept.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Denial;
use crate::json::{Cursor, JsonError};

/// A list of empty objects takes many times its text in memory.
const MAX_CAUSES: usize = 1024;

pub(super) fn merge(status: &mut Denial, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
    if cursor.null() {
        *status = Denial::default();
        return Ok(());
    }
    cursor.object(|key, value| match key {
        "code" => value.assign(&mut status.code),
        "message" => value.assign_text(&mut status.message),
        "reason" => value.assign_text(&mut status.reason),
        "details" if value.null() => {
            status.details = None;
            Ok(())
        }
        "details" => merge_details(status.details.get_or_insert_with(|| json!({})), value),
        "status" | "kind" | "apiVersion" => value.assign_text(&mut String::new()),
        "metadata" if !value.null() => value.object(|key, value| match key {
            "continue" | "resourceVersion" | "selfLink" => value.assign_text(&mut String::new()),
            "remainingItemCount" => value.assign(&mut 0_i64),
            _ => Ok(()),
        }),
        _ => Ok(()),
    })
}

fn merge_details(details: &mut Value, cursor: &mut Cursor<'_>) -> Result<(), JsonError> {
    cursor.object(|key, value| match key {
        "name" | "group" | "kind" | "uid" => keep::<String>(details, key, value),
        "retryAfterSeconds" => keep::<i32>(details, key, value),
        "causes" => {
            let causes: Option<Vec<&RawValue>> = value.decode()?;
            let causes = causes.into_iter().flatten().take(MAX_CAUSES);
            details[key] = causes.map(cause).collect::<Result<_, _>>()?;
            Ok(())
        }
        _ => Ok(()),
    })
}

fn cause(raw: &RawValue) -> Result<Value, JsonError> {
    let (mut cause, mut cursor) = (json!({}), Cursor::new(raw.get()));
    if !cursor.null() {
        cursor.object(|key, value| match key {
            "reason" | "message" | "field" => keep::<String>(&mut cause, key, value),
            _ => Ok(()),
        })?;
    }
    Ok(cause)
}

fn keep<T: DeserializeOwned + Into<Value>>(
    object: &mut Value,
    key: &str,
    cursor: &mut Cursor<'_>,
) -> Result<(), JsonError> {
    if let Some(value) = cursor.decode::<Option<T>>()? {
        object[key] = value.into();
    }
    Ok(())
}
