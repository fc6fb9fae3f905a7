//! Copies of a review without what must stay secret.

use admission_gateway_config::View;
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
    for place in View::SECRET_PLACES {
        let found = place
            .iter()
            .try_fold(&mut *object, |value, key| value.get_mut(key));
        match (found, place) {
            (Some(Value::Object(annotations)), [.., "annotations"]) => {
                let copies = annotations
                    .iter_mut()
                    .filter(|(key, value)| is_copy(key, value));
                copies.for_each(|(_, value)| *value = "".into());
            }
            (_, [.., "annotations"]) => {}
            (values, [_]) => blank_members(values, &"".into()),
            (Some(value), _) => *value = "".into(),
            (None, _) => {}
        }
    }
}

/// kubectl, kapp and others keep a copy of the whole Secret in an annotation.
fn is_copy(key: &str, value: &Value) -> bool {
    let known = [
        "last-applied",
        "token-secret.value",
        "objectset.rio.cattle.io/applied",
    ];
    let has_data = |text: &str| text.contains("\"data\"") || text.contains("\"stringData\"");
    known.iter().any(|name| key.contains(name)) || value.as_str().is_none_or(has_data)
}

fn blank_members(map: Option<&mut Value>, blank: &Value) {
    match map {
        Some(Value::Object(members)) => members.values_mut().for_each(|v| *v = blank.clone()),
        Some(other) => *other = Value::Null,
        None => {}
    }
}
