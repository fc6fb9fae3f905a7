//! What a case expects, and where a result differs from that.

use std::collections::BTreeSet;
use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::record::{CallRecord, Outcome};
use crate::tools::review::Reviewed;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Expect {
    pub(super) verdict: ExpectedVerdict,
    /// Exactly the backends that deny.
    pub(super) by: Option<Vec<String>>,
    /// Exactly the backends whose denial is only warned of or recorded.
    pub(super) would_deny: Option<Vec<String>>,
    /// Exactly the exceptions that waive something.
    pub(super) exceptions: Option<Vec<String>>,
    pub(super) routes: Option<Vec<String>>,
    pub(super) message: Option<Pattern>,
    pub(super) warnings: Option<Vec<Pattern>>,
    /// The file that holds the object as the mutators leave it.
    pub(super) patched: Option<String>,
}

impl Expect {
    pub(super) const OPTIONAL: [&str; 7] = [
        "by",
        "wouldDeny",
        "exceptions",
        "routes",
        "message",
        "warnings",
        "patched",
    ];
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ExpectedVerdict {
    Allowed,
    Denied,
}

/// A regular expression, which may match anywhere in a text.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(Regex);

/// An expectation that does not hold.
#[derive(Serialize)]
pub(crate) struct Mismatch {
    /// The key under `expect`.
    pub(crate) field: &'static str,
    /// Lines that start with `-` were expected, and those with `+` were found.
    pub(crate) diff: String,
}

/// `show` withholds what a backend says about a Secret.
pub(super) fn compare(
    expect: &Expect,
    reviewed: &Reviewed,
    show: impl Fn(&str) -> String,
) -> Vec<Mismatch> {
    let calls = || reviewed.calls.iter();
    let with = |effect| calls().filter(move |call| call.effect == effect);
    let denials: Vec<_> = with(Outcome::Denied).collect();
    let quote = |call: &&CallRecord| format!("{}: {}", call.backend, show(&call.describe()));
    let mut mismatches = Vec::new();

    match (expect.verdict, reviewed.allowed) {
        (ExpectedVerdict::Allowed, false) => {
            let found = denials.iter().map(|c| format!("denied by {}", quote(c)));
            mismatches.extend(mismatch("verdict", ["allowed"], found));
        }
        (ExpectedVerdict::Denied, true) => {
            let found = match &reviewed.exempt {
                Some(why) => format!("allowed, since {why}"),
                None if reviewed.is_unrouted() => "allowed, since no route matches".into(),
                None => "allowed".into(),
            };
            mismatches.extend(mismatch("verdict", ["denied"], [found]));
        }
        _ => {}
    }
    // After a wrong verdict, `by` and `message` would only say the same again.
    if mismatches.is_empty() {
        let by = denials.iter().map(|call| &call.backend);
        mismatches.extend(names("by", &expect.by, by));
        if let Some(Pattern(pattern)) = &expect.message
            && !denials.iter().any(|call| {
                let as_client_sees_it = format!("{}: {}", call.backend, call.describe());
                pattern.is_match(&call.message) || pattern.is_match(&as_client_sees_it)
            })
        {
            let found = denials.iter().map(quote);
            mismatches.extend(mismatch("message", [pattern], found));
        }
    }
    let would_deny = with(Outcome::WouldDeny).map(|call| &call.backend);
    mismatches.extend(names("wouldDeny", &expect.would_deny, would_deny));
    // The names in brackets are not those of exceptions.
    let waivers = calls().flat_map(CallRecord::waivers);
    let exceptions = waivers.filter(|name| !name.starts_with('('));
    mismatches.extend(names("exceptions", &expect.exceptions, exceptions));
    let routes = calls().flat_map(|call| &call.routes);
    mismatches.extend(names("routes", &expect.routes, routes));
    if let Some(patterns) = &expect.warnings {
        let patterns = || patterns.iter().map(|Pattern(pattern)| pattern);
        let warnings = || calls().flat_map(|call| &call.warnings);
        let missing = patterns().filter(|pattern| !warnings().any(|w| pattern.is_match(w)));
        let unexpected = warnings().filter(|warning| !patterns().any(|p| p.is_match(warning)));
        let unexpected = unexpected.map(|warning| show(warning));
        mismatches.extend(mismatch("warnings", missing, unexpected));
    }
    mismatches
}

/// Why a case that passes may show less than its writer thinks.
pub(super) fn unexplained(expect: &Expect, reviewed: &Reviewed) -> Option<String> {
    let objects =
        |call: &&CallRecord| call.effect == Outcome::WouldDeny && call.waivers().next().is_none();
    let is_foreseen = expect.would_deny.is_some() || expect.warnings.is_some();
    let unrouted = reviewed.is_unrouted().then_some("no route matches");
    match (
        reviewed.exempt.as_deref().or(unrouted),
        reviewed.calls.iter().find(objects),
    ) {
        (Some(why), _) if expect.routes.is_none() => Some(format!(
            "{why}, so no backend was asked; if that is meant, expect `routes: []`"
        )),
        (_, Some(call)) if reviewed.allowed && !is_foreseen => Some(format!(
            "{0} will deny this once it is enforced; if that is meant, expect `wouldDeny: [{0}]`",
            call.backend
        )),
        _ => None,
    }
}

fn names<'a>(
    field: &'static str,
    expected: &'a Option<Vec<String>>,
    found: impl Iterator<Item = &'a Arc<str>>,
) -> Option<Mismatch> {
    let expected: BTreeSet<_> = expected.as_ref()?.iter().map(String::as_str).collect();
    let found: BTreeSet<_> = found.map(|name| &**name).collect();
    mismatch(field, &expected - &found, &found - &expected)
}

/// `None` if nothing is missing and nothing is unexpected.
fn mismatch(
    field: &'static str,
    missing: impl IntoIterator<Item: ToString>,
    unexpected: impl IntoIterator<Item: ToString>,
) -> Option<Mismatch> {
    // A line break in a message must not start a line of the diff.
    let line = |sign, text: String| format!("{sign} {}\n", text.replace('\n', "\\n"));
    let missing = missing.into_iter().map(|text| line('-', text.to_string()));
    let unexpected = unexpected.into_iter().map(|t| line('+', t.to_string()));
    let diff: String = missing.chain(unexpected).collect();
    (!diff.is_empty()).then_some(Mismatch { field, diff })
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let invalid = |_| {
            format!(
                "{written:?} is not a regular expression; to match one of ()[]{{}}*+? put \\ before it"
            )
        };
        // A block scalar ends with a line break that its writer did not mean.
        let written = written.trim_end_matches('\n');
        if written.is_empty() {
            return Err("an empty pattern matches anything".into());
        }
        Regex::new(written).map(Self).map_err(invalid)
    }
}
