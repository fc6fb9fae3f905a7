//! Withholds what a backend said about a Secret whose values it knows.
//!
//! A backend can quote a value in any encoding or in part, so its text is never searched for one.
//! The types here have private fields, so whatever a record holds has been through a [`Filter`], or
//! was read from a record.

use std::fmt;
use std::ops::Deref;

use admission_gateway_backends::{Cause, Failure, Review, json};
use admission_gateway_config::{Backend, View};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::text::clip;

/// Stands for the paths of a patch. Older decision logs have it inside texts too.
const REDACTED: &str = "[redacted]";
const ABOUT_SECRET: &str = "[withheld: it may quote a Secret]";
const ABOUT_USER_EXTRA: &str = "[withheld: it may quote userInfo.extra]";
const CUT: char = '…';
/// A shorter value of `userInfo.extra` is no credential, and turns up inside ordinary words.
const MIN_EXTRA_BYTES: usize = 6;
/// With more values than this, every text is withheld instead of searched.
const MAX_EXTRA_VALUES: usize = 256;

/// A backend's words, or a fixed sentence in their place.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Text(String);

/// A JSON Patch, or only the kind of each operation.
#[derive(Clone)]
pub struct RecordedPatch(Bytes);

/// An AdmissionReview on one line, without secret values.
#[derive(Clone, Serialize, Deserialize)]
pub struct RecordedReview(Box<RawValue>);

/// What the recorded review lacks.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Redaction {
    SecretValues,
    UserExtra,
    /// All of it: it was too large, or could not be redacted.
    #[serde(other)]
    Review,
}

/// Decides what is kept of one author's words about one request.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    review: Option<&'a Review>,
    withholds_all: bool,
}

/// Whether the backend's view lets any value of a Secret through. In doubt, it does.
pub fn is_sent_values(backend: &Backend) -> bool {
    // The built-in check quotes nothing but names.
    backend.ownership.is_none() && backend.view.shows_secrets(&View::SECRET_PLACES)
}

impl<'a> Filter<'a> {
    /// For the client, who wrote the object, and for a command's user who has asked to see everything.
    pub const NONE: Self = Self {
        review: None,
        withholds_all: false,
    };

    /// For an author who may know the request's secret values. `shows_secrets` is the flag of that name.
    pub fn new(review: &'a Review, shows_secrets: bool) -> Self {
        match shows_secrets {
            true => Self::NONE,
            false => Self {
                review: Some(review),
                withholds_all: review.holds_secrets(),
            },
        }
    }

    /// The same, for an author who knows the values only if `knows_values` says so.
    pub fn for_author(self, knows_values: impl FnOnce() -> bool) -> Self {
        Self {
            withholds_all: self.withholds_all && knows_values(),
            ..self
        }
    }

    /// The words, or a fixed sentence in their place.
    pub fn text(&self, words: &str) -> Text {
        self.introduced("", words)
    }

    /// The same, after some of the gateway's own.
    pub fn introduced(&self, introduction: &str, words: &str) -> Text {
        let kept = match self.withholds_all {
            true => ABOUT_SECRET,
            false if self.quotes_user_extra(words) => ABOUT_USER_EXTRA,
            false => words,
        };
        Text([introduction, kept].concat())
    }

    /// Why a call failed.
    pub fn failure(&self, failure: &Failure) -> Text {
        use Cause::*;
        match failure.cause {
            // The gateway words these itself, and quotes neither the reply nor the object.
            Connection | Timeout | Deadline | Status | Version | Condition | Labels | Overload
            | Breaker => Text(failure.detail.clone()),
            Reply | Patch | Request => self.text(&failure.detail),
        }
    }

    /// The patch, or only the kind of each operation: a path can quote a value too.
    pub fn patch(&self, patch: &Bytes) -> RecordedPatch {
        // Without escapes, a value is in the patch only if it is in its text.
        let is_plainly_harmless =
            |text: &str| !text.contains('\\') && !self.quotes_user_extra(text);
        if !self.withholds_all
            && (self.extra().next().is_none()
                || str::from_utf8(patch).is_ok_and(is_plainly_harmless))
        {
            return RecordedPatch(patch.clone());
        }
        let Ok(Value::Array(operations)) = json::parse(patch) else {
            return RecordedPatch::EMPTY;
        };
        if !self.withholds_all && !operations.iter().any(|one| self.holds_user_extra(one)) {
            return RecordedPatch(patch.clone());
        }
        let kinds = operations.iter();
        let kinds = kinds.map(|operation| json!({"op": operation["op"], "path": REDACTED}));
        RecordedPatch(Value::from_iter(kinds).to_string().into())
    }

    fn extra(&self) -> impl Iterator<Item = &String> {
        self.review
            .iter()
            .flat_map(|review| review.user.extra.values().flatten())
    }

    /// Nearly every request has `userInfo.extra`, so being sent it can't be the test.
    fn quotes_user_extra(&self, text: &str) -> bool {
        self.extra().enumerate().any(|(number, value)| {
            number >= MAX_EXTRA_VALUES || value.len() >= MIN_EXTRA_BYTES && text.contains(value)
        })
    }

    fn holds_user_extra(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.quotes_user_extra(text),
            Value::Array(items) => items.iter().any(|item| self.holds_user_extra(item)),
            Value::Object(members) => (members.iter())
                .any(|(key, member)| self.quotes_user_extra(key) || self.holds_user_extra(member)),
            _ => false,
        }
    }
}

impl Text {
    /// Whether a filter has taken anything from it.
    pub fn is_withheld(&self) -> bool {
        [REDACTED, ABOUT_SECRET, ABOUT_USER_EXTRA]
            .iter()
            .any(|mark| self.contains(mark))
    }

    /// Whether it is all that the backend said.
    pub fn is_whole(&self) -> bool {
        !self.is_withheld() && !self.ends_with(CUT)
    }

    /// At most so many bytes of it, and a mark if there were more.
    pub fn cut(&self, bytes: usize) -> Self {
        let mut kept = clip(self, bytes).to_owned();
        kept.extend((kept.len() < self.len()).then_some(CUT));
        Self(kept)
    }

    /// The API server silently drops a warning that holds a control character.
    pub fn on_one_line(self) -> Self {
        Self(self.replace(char::is_control, " "))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl RecordedPatch {
    pub(crate) const EMPTY: Self = Self(Bytes::from_static(b"[]"));

    /// Its JSON.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its operations, however its backend laid them out.
    pub fn to_value(&self) -> Value {
        json::parse(&self.0).unwrap_or_default()
    }

    /// Whether a filter has taken its paths and values.
    pub fn is_withheld(&self) -> bool {
        String::from_utf8_lossy(&self.0).contains(REDACTED)
    }
}

impl Serialize for RecordedPatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RecordedPatch {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(source).map(|raw| Self(raw.get().to_owned().into()))
    }
}

impl RecordedReview {
    /// The review as it may be recorded, and what it lost. `None` if it could not be redacted.
    pub fn of(review: &Review) -> Option<(Self, Vec<Redaction>)> {
        let without_values = review.without_secret_values().ok()?;
        let review = without_values.as_ref().unwrap_or(review);
        let without_extra = review.without_user_extra().ok()?;
        let review = without_extra.as_ref().unwrap_or(review);
        let redacted = [
            without_values.as_ref().map(|_| Redaction::SecretValues),
            without_extra.as_ref().map(|_| Redaction::UserExtra),
        ];
        // In JSON a line break can only stand between values.
        let one_line = str::from_utf8(review.body())
            .ok()?
            .replace(['\n', '\r'], " ");
        let raw = RawValue::from_string(one_line).ok()?;
        Some((Self(raw), redacted.into_iter().flatten().collect()))
    }

    /// Its JSON.
    pub fn into_bytes(self) -> Bytes {
        String::from(Box::<str>::from(self.0)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_hides_values_only_if_it_hides_every_place_that_can_hold_one() {
        for (view, expected) in [
            (json!({}), true),
            (json!({"redactSecrets": true}), false),
            (json!({"only": ["/object/metadata/labels"]}), false),
            (json!({"only": ["/object/spec/containers/*/image"]}), false),
            (json!({"only": ["/userInfo", "/object/type"]}), false),
            (json!({"only": ["/object/metadata"]}), true),
            (json!({"only": ["/object/metadata/annotations/a"]}), true),
            (json!({"only": ["/oldObject/data/tls.crt"]}), true),
            (json!({"only": ["/object/*/password"]}), true),
            (json!({"omit": ["/object", "/oldObject"]}), false),
            (json!({"omit": ["/object"]}), true),
            (json!({"omit": ["/object/data", "/oldObject/data"]}), true),
            (json!({"omit": ["/object/*/password", "/oldObject"]}), true),
        ] {
            let shown = is_sent_values(&serde_json::from_value(json!({"view": view})).unwrap());
            assert_eq!(shown, expected, "{view}");
        }
    }
}
