//! Copies of a review without what must stay secret.

use serde_json::Value;

use super::{Review, ReviewError};
use crate::json;

impl Review {
    /// Whether the objects are Secrets, or carry a token.
    pub fn holds_secrets(&self) -> bool {
        match (
            self.resource.group.as_str(),
            self.resource.resource.as_str(),
        ) {
            ("", "secrets") | ("authentication.k8s.io", "tokenreviews") => true,
            ("", "serviceaccounts") => self.sub_resource == "token",
            (group, _) => group.is_empty() && self.kind.kind == "Secret",
        }
    }

    /// The review with each secret value made empty. Keys stay. `None` if it holds no secrets.
    pub fn without_secret_values(&self) -> Result<Option<Self>, ReviewError> {
        let mut redacted: Option<Self> = None;
        for field in ["object", "oldObject"] {
            if let Some(raw) = self.field(field).filter(|_| self.holds_secrets()) {
                let mut object = json::parse(&raw)?;
                redact(&mut object);
                redacted = Some(
                    redacted
                        .as_ref()
                        .unwrap_or(self)
                        .with_field(field, &object)?,
                );
            }
        }
        Ok(redacted)
    }

    /// The review with the values of `userInfo.extra` left out. `None` if there are none.
    pub fn without_user_extra(&self) -> Result<Option<Self>, ReviewError> {
        let Some(raw) = self
            .field("userInfo")
            .filter(|_| !self.user.extra.is_empty())
        else {
            return Ok(None);
        };
        let mut user = json::parse(&raw)?;
        blank_members(user.get_mut("extra"), &Value::Array(Vec::new()));
        self.with_field("userInfo", &user).map(Some)
    }
}

fn redact(object: &mut Value) {
    let empty = Value::from("");
    for key in ["data", "stringData"] {
        blank_members(object.get_mut(key), &empty);
    }
    for token in ["/spec/token", "/status/token"] {
        if let Some(token) = object.pointer_mut(token) {
            *token = empty.clone();
        }
    }
    // kubectl, kapp and others keep a copy of the whole Secret in an annotation.
    let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else {
        return;
    };
    for (key, value) in annotations {
        let is_copy = |text: &str| text.contains("\"data\"") || text.contains("\"stringData\"");
        let known = [
            "last-applied",
            "token-secret.value",
            "objectset.rio.cattle.io/applied",
        ];
        if known.iter().any(|name| key.contains(name)) || value.as_str().is_none_or(is_copy) {
            *value = empty.clone();
        }
    }
}

fn blank_members(map: Option<&mut Value>, blank: &Value) {
    match map {
        Some(Value::Object(members)) => members.values_mut().for_each(|v| *v = blank.clone()),
        Some(other) => *other = Value::Null,
        None => {}
    }
}
