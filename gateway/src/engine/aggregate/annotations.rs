//! Audit annotations, each under the name of its backend.

use std::collections::BTreeMap;

use crate::engine::decision::Call;
use crate::record::Outcome;

const MAX_KEY_LENGTH: usize = 63;
const HASH_LENGTH: usize = 8;

pub(super) fn of(calls: &[Call]) -> BTreeMap<String, String> {
    let mut annotations = BTreeMap::new();
    for call in calls {
        // As in the API server, the first value stays. So a backend can't overwrite the gateway's.
        let mut add = |key: &str, value: &str| {
            let key = qualified(&call.backend, key);
            annotations.entry(key).or_insert_with(|| value.to_owned());
        };
        match (call.effect(), &call.result) {
            (Outcome::FailedOpen, Err(failure)) => add("failed-open", &failure.detail),
            (Outcome::Patched, _) => add("mutated", "true"),
            (Outcome::WouldPatch, _) => add("would-mutate", "true"),
            (Outcome::WouldDeny, _) => add("would-deny", "true"),
            _ => {}
        }
        if let Some(waiver) = &call.waiver {
            add("exception", waiver.name());
        }
        let own = call
            .result
            .iter()
            .flat_map(|verdict| &verdict.audit_annotations);
        own.filter(|(key, _)| is_valid(key))
            .for_each(|(key, value)| add(key, value));
    }
    annotations
}

/// The API server would skip any other key.
fn is_valid(key: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    key.len() <= MAX_KEY_LENGTH
        && key.starts_with(alphanumeric)
        && key.ends_with(alphanumeric)
        && key.chars().all(|c| alphanumeric(c) || "._-".contains(c))
}

/// Both parts are ASCII. A long key keeps both its ends, which tell the backend and the meaning.
fn qualified(backend: &str, key: &str) -> String {
    let whole = format!("{backend}.{key}");
    if whole.len() <= MAX_KEY_LENGTH {
        return whole;
    }
    let hash = blake3::hash(whole.as_bytes()).to_hex();
    let end = (MAX_KEY_LENGTH - HASH_LENGTH - 2) / 2;
    let (head, tail) = (&whole[..end], &whole[whole.len() - end..]);
    format!("{head}-{}-{tail}", &hash[..HASH_LENGTH])
}
