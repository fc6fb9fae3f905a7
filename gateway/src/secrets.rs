//! Takes a request's secrets out of text about it. A backend's message, warning or audit
//! annotation may quote anything that the backend was sent.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use admission_gateway_backends::{Review, json};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::decision::Decision;

pub(crate) const REDACTED: &str = "[redacted]";
/// Anything shorter turns up inside ordinary words, so it only counts as a word of its own.
const DISTINCTIVE_BYTES: usize = 6;
/// Past this many values times bytes, a text is withheld instead of searched.
const MAX_SEARCH: usize = 16 << 20;

/// The Secret values and `userInfo.extra` values of one request.
///
/// Making one costs nothing. Objects are parsed only if they are Secrets, at the first text.
pub(crate) struct Secrets<'a> {
    review: &'a Review,
    mutated: Option<&'a Review>,
    /// `None` if a Secret could not be read, so that no text can be trusted.
    spellings: OnceLock<Option<Vec<String>>>,
}

impl<'a> Secrets<'a> {
    pub(crate) fn of(review: &'a Review) -> Self {
        Self::of_both(review, None)
    }

    pub(crate) fn of_decision(decision: &'a Decision) -> Self {
        Self::of_both(&decision.review, decision.mutated.as_deref())
    }

    /// Also knows the values that mutators put in.
    pub(crate) fn of_both(review: &'a Review, mutated: Option<&'a Review>) -> Self {
        Self {
            review,
            mutated,
            spellings: OnceLock::new(),
        }
    }

    /// The text with `[redacted]` for each secret. Scrub first, and shorten afterwards.
    pub(crate) fn scrub<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if text.is_empty() {
            return text.into();
        }
        let Some(spellings) = self.spellings.get_or_init(|| self.read_objects()) else {
            return REDACTED.into();
        };
        let extra = self.review.user.extra.values().flatten();
        let secrets = spellings.iter().chain(extra).filter(|s| !s.is_empty());
        if secrets.clone().count().saturating_mul(text.len()) > MAX_SEARCH {
            return REDACTED.into();
        }
        let mut found: Vec<_> = secrets.flat_map(|secret| places(text, secret)).collect();
        if found.is_empty() {
            return text.into();
        }
        found.sort_unstable_by_key(|place| place.start);
        let (mut clean, mut done) = (String::new(), 0);
        for place in found {
            if place.start >= done {
                clean.push_str(&text[done..place.start]);
                clean.push_str(REDACTED);
            }
            done = done.max(place.end);
        }
        (clean + &text[done..]).into()
    }

    fn read_objects(&self) -> Option<Vec<String>> {
        let mut spellings = Vec::new();
        for review in [self.review].into_iter().chain(self.mutated) {
            let Some(blank) = review.without_secret_values().ok()? else {
                continue;
            };
            for object in [Review::object, Review::old_object] {
                if let Some((whole, blank)) = object(review).zip(object(&blank)) {
                    let (whole, blank) = (json::parse(&whole).ok()?, json::parse(&blank).ok()?);
                    withheld(&whole, &blank, &mut spellings);
                }
            }
        }
        spellings.sort_unstable();
        spellings.dedup();
        Some(spellings)
    }
}

/// Collects what `whole` has and `blank` lacks, so that "secret" is defined in one place.
fn withheld(whole: &Value, blank: &Value, spellings: &mut Vec<String>) {
    match whole {
        _ if whole == blank => {}
        Value::Object(members) => {
            for (key, member) in members {
                withheld(member, &blank[key], spellings);
            }
        }
        Value::Array(items) => {
            for item in items {
                withheld(item, &Value::Null, spellings);
            }
        }
        Value::String(text) => {
            spell(text, spellings);
            if let Ok(decoded) = BASE64_STANDARD.decode(text) {
                spell(&String::from_utf8_lossy(&decoded), spellings);
            }
            // The last-applied annotation is a copy of the Secret, perhaps with other values.
            if let Ok(copy) = serde_json::from_str::<Value>(text) {
                withheld(&copy["data"], &Value::Null, spellings);
                withheld(&copy["stringData"], &Value::Null, spellings);
            }
        }
        other => spell(&other.to_string(), spellings),
    }
}

/// The ways in which a program quotes a value.
fn spell(value: &str, spellings: &mut Vec<String>) {
    let quoted = Value::from(value.trim()).to_string();
    let lines = value.split(char::is_control).map(str::trim);
    let lines = lines.filter(|line| line.len() >= DISTINCTIVE_BYTES);
    spellings.extend(lines.map(str::to_owned));
    spellings.extend([
        value.trim().to_owned(),
        value.trim().replace(char::is_control, " "),
        quoted[1..quoted.len() - 1].to_owned(),
        BASE64_STANDARD.encode(value),
    ]);
}

fn places<'t>(text: &'t str, secret: &'t str) -> impl Iterator<Item = Range<usize>> + 't {
    let stands_alone = move |place: &Range<usize>| {
        !text[..place.start].ends_with(char::is_alphanumeric)
            && !text[place.end..].starts_with(char::is_alphanumeric)
    };
    // `contains` is much the faster way to find nothing.
    let whole = text.contains(secret).then(|| text.match_indices(secret));
    let whole = whole
        .into_iter()
        .flatten()
        .map(|(at, _)| at..at + secret.len())
        .filter(move |place| secret.len() >= DISTINCTIVE_BYTES || stands_alone(place));
    whole.chain(cut_short(text, secret))
}

/// A text that was shortened may end in the middle of a secret.
fn cut_short(text: &str, secret: &str) -> Option<Range<usize>> {
    let start = secret.as_bytes().get(..2 * DISTINCTIVE_BYTES)?;
    let from = text.len().saturating_sub(secret.len());
    memchr::memchr_iter(start[0], &text.as_bytes()[from..])
        .map(|at| from + at)
        .find(|&at| text.len() - at >= start.len() && secret.starts_with(&text[at..]))
        .map(|at| at..text.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn review(resource: &str, object: &Value, old: &Value) -> Review {
        let request = json!({
            "uid": "1",
            "kind": {"group": "", "version": "v1", "kind": "Thing"},
            "resource": {"group": "", "version": "v1", "resource": resource},
            "operation": "UPDATE",
            "userInfo": {"username": "ana", "extra": {"token": ["session-4711"]}},
            "object": object,
            "oldObject": old,
        });
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        Review::parse(body.to_string().into()).unwrap()
    }

    #[test]
    fn every_spelling_of_a_secret_is_taken_out() {
        let applied = json!({"stringData": {"a": "applied-before"}}).to_string();
        let object = json!({
            "metadata": {"name": "db", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}},
            "data": {"a": BASE64_STANDARD.encode("hunter2\n"), "pin": BASE64_STANDARD.encode("42")},
            "stringData": {"key": "first \"line\"\nsecond line of the key"},
        });
        let old = json!({"data": {"a": BASE64_STANDARD.encode("old-password")}});
        let review = review("secrets", &object, &old);
        let secrets = Secrets::of(&review);
        for (text, clean) in [
            ("db has hunter2!", "db has [redacted]!"),
            ("db has aHVudGVyMgo=", "db has [redacted]"),
            ("old-password, applied-before", "[redacted], [redacted]"),
            ("pin 42 of 1420", "pin [redacted] of 1420"),
            (
                r#"'first \"line\"\nsecond line of the key'"#,
                "'[redacted]'",
            ),
            ("cut: second line of t", "cut: [redacted]"),
            ("by session-4711", "by [redacted]"),
        ] {
            assert_eq!(secrets.scrub(text), clean);
        }
    }

    #[test]
    fn other_objects_keep_their_data() {
        let review = review(
            "configmaps",
            &json!({"data": {"a": "hunter2"}}),
            &json!(null),
        );
        let scrubbed = Secrets::of(&review).scrub("hunter2 by session-4711");
        assert_eq!(scrubbed, "hunter2 by [redacted]");
    }
}
