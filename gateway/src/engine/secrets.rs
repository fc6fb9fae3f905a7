//! Withholds what a backend said about a Secret whose values it knows.
//!
//! A backend can quote a value in any encoding or in part, so its text is never searched for one.

use std::borrow::Cow;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Denial, Failure, Review, Verdict, json};
use admission_gateway_config::{Backend, BackendKind, Pointer, View};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::engine::decision::Call;

/// Stands for the paths of a patch. Older decision logs have it inside texts too.
const REDACTED: &str = "[redacted]";
const ABOUT_SECRET: &str = "[withheld: it may quote a Secret]";
const ABOUT_USER_EXTRA: &str = "[withheld: it may quote userInfo.extra]";
/// A shorter value of `userInfo.extra` is no credential, and turns up inside ordinary words.
const MIN_EXTRA_BYTES: usize = 6;
/// With more values than this, every text is withheld instead of searched.
const MAX_EXTRA_VALUES: usize = 256;

/// Whether a recorded text or patch has lost something to this module.
pub(crate) fn is_withheld(text: &str) -> bool {
    let marks = [REDACTED, ABOUT_SECRET, ABOUT_USER_EXTRA];
    marks.iter().any(|mark| text.contains(mark))
}

/// The call as it may be logged, recorded or shown.
pub(crate) fn withhold<'a>(call: &'a Call, review: &Review) -> Cow<'a, Call> {
    if !review.holds_secrets() && review.user.extra.is_empty() {
        return Cow::Borrowed(call);
    }
    // A backend that patches a Secret may have written a value itself.
    let knows_values = call
        .result
        .as_ref()
        .is_ok_and(|verdict| !verdict.patch.is_empty())
        || is_sent_values(&call.settings);
    let filter = Filter::new(review, knows_values);
    let result = match &call.result {
        Ok(verdict) => Ok(Arc::new(filter.verdict(verdict))),
        Err(failure) => Err(filter.failure(failure)),
    };
    Cow::Owned(Call {
        result,
        ..call.clone()
    })
}

/// Whether the backend's view lets any value of a Secret through. In doubt, it does.
pub(crate) fn is_sent_values(backend: &Backend) -> bool {
    // The built-in check quotes nothing but names.
    !matches!(backend.kind(), Some(BackendKind::Ownership(_))) && shows_values(&backend.view)
}

fn shows_values(view: &View) -> bool {
    // Any annotation may hold a copy of the Secret.
    const PLACES: [&[&str]; 5] = [
        &["data"],
        &["stringData"],
        &["metadata", "annotations"],
        &["spec", "token"],
        &["status", "token"],
    ];
    let shows = |root: &str, place: &[&str]| {
        let overlaps = |pointer: &Pointer| {
            let mut steps = pointer.0.iter().zip([&root].into_iter().chain(place));
            steps.all(|(step, key)| step == "*" || step == key)
        };
        let covers = |pointer: &Pointer| overlaps(pointer) && pointer.0.len() <= 1 + place.len();
        match &view.only {
            Some(only) => only.iter().any(overlaps),
            None => !view.omit.iter().any(covers),
        }
    };
    let is_shown = |place: &&[&str]| shows("object", place) || shows("oldObject", place);
    !view.redacts_secrets() && PLACES.iter().any(is_shown)
}

/// Decides what is kept of one author's words about one request.
pub(crate) struct Filter<'a> {
    review: &'a Review,
    withholds_all: bool,
}

impl<'a> Filter<'a> {
    /// `knows_values` says whether the author would know the values, were this a Secret.
    pub(crate) fn new(review: &'a Review, knows_values: bool) -> Self {
        Self {
            review,
            withholds_all: knows_values && review.holds_secrets(),
        }
    }

    /// The text, or a fixed sentence in its place.
    pub(crate) fn text<'t>(&self, text: &'t str) -> &'t str {
        if self.withholds_all {
            ABOUT_SECRET
        } else if self.quotes_user_extra(text) {
            ABOUT_USER_EXTRA
        } else {
            text
        }
    }

    pub(crate) fn failure(&self, failure: &Failure) -> Failure {
        use Cause::*;
        match failure.cause {
            // The gateway words these itself, and quotes neither the reply nor the object.
            Connection | Timeout | Deadline | Status | Version | Condition | Labels | Overload
            | Breaker => failure.clone(),
            cause => cause.because(self.text(&failure.detail)),
        }
    }

    /// The patch, or only the kind of each operation: a path can quote a value too.
    pub(crate) fn patch(&self, patch: Bytes) -> Bytes {
        if patch.is_empty() || !self.withholds_all && self.review.user.extra.is_empty() {
            return patch;
        }
        let Ok(Value::Array(operations)) = json::parse(&patch) else {
            return Bytes::new();
        };
        if !self.withholds_all && !operations.iter().any(|one| self.holds_user_extra(one)) {
            return patch;
        }
        let kinds = operations.iter();
        let kinds = kinds.map(|operation| json!({"op": operation["op"], "path": REDACTED}));
        Value::from_iter(kinds).to_string().into()
    }

    fn verdict(&self, verdict: &Verdict) -> Verdict {
        let keep = |text: &str| self.text(text).to_owned();
        let annotations = verdict.audit_annotations.iter();
        Verdict {
            denial: verdict.denial.as_ref().map(|denial| Denial {
                code: denial.code,
                message: keep(denial.explanation()),
                ..Denial::default()
            }),
            warnings: verdict.warnings.iter().map(|text| keep(text)).collect(),
            audit_annotations: annotations.map(|(k, v)| (keep(k), keep(v))).collect(),
            patch: self.patch(verdict.patch.clone()),
        }
    }

    /// Nearly every request has `userInfo.extra`, so being sent it can't be the test.
    fn quotes_user_extra(&self, text: &str) -> bool {
        let values = self.review.user.extra.values().flatten();
        values.enumerate().any(|(number, value)| {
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
            let shown = shows_values(&serde_json::from_value(view.clone()).unwrap());
            assert_eq!(shown, expected, "{view}");
        }
    }
}
