//! What the fuzz targets in `fuzz/` do with their bytes. Each panics on a broken invariant.
//!
//! It is compiled only for `cargo fuzz` and for tests, which run every target on its seeds.
#![allow(clippy::unwrap_used, unreachable_pub)]

use std::io::Write;
use std::sync::{Arc, LazyLock};

use admission_gateway_backends::{Review, decode_reply, json};
use admission_gateway_config::{self as config, ReviewVersion};
use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::engine::caller::view::View;
use crate::engine::cel::{Declaration, EXPRESSION_COST, Expression, Shape, Variable, to_bool};
use crate::engine::patch::{self, Patch};
use crate::record::Logs;

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

/// The first line, and the rest.
fn two_parts(input: &[u8]) -> (&[u8], &[u8]) {
    input.split_at(memchr::memchr(b'\n', input).unwrap_or(0))
}

/// Whatever parses is JSON, means the same to serde_json, and survives being rewritten.
pub fn envelope(input: &[u8]) {
    let Ok(review) = Review::parse(Bytes::copy_from_slice(input)) else {
        return;
    };
    assert!(is_json(input));
    if let Ok(tree) = json::parse(input) {
        let request = &tree["request"];
        assert_eq!(request["uid"], review.uid);
        assert_eq!(request["operation"], review.operation.as_str());
        let object = review.object().map(|raw| json::parse(&raw).unwrap());
        assert_eq!(request["object"], object.unwrap_or_default());
        assert!(review.as_dry_run().is_ok_and(|copy| copy.dry_run));
    }
    for object in [r#"{"metadata":{"name":"n","labels":{"a":"b"}}}"#, "{}"] {
        let Ok(copy) = review.with_raw_object(object.as_bytes(), &[]) else {
            continue;
        };
        let parsed = Review::parse(copy.body().clone()).unwrap();
        assert_eq!(copy.object().unwrap(), object);
        assert_eq!(copy.old_object(), parsed.old_object());
        assert_eq!(copy.for_conditions(), parsed.for_conditions());
        assert_eq!(copy.metadata(), parsed.metadata());
        assert_eq!(copy.old_metadata().ok(), parsed.old_metadata().ok());
    }
    review.object_name();
    review.for_conditions().ok();
    review.without_secret_values().ok();
    review.without_user_extra().ok();
}

/// A JSON reply allows only if it is valid and has the word in it.
pub fn reply(input: &[u8]) {
    for (version, mutating) in [(ReviewVersion::V1, true), (ReviewVersion::V1beta1, false)] {
        let Ok(verdict) = decode_reply(input, "u", version, mutating) else {
            continue;
        };
        assert!(mutating || verdict.patch.is_empty());
        let text = String::from_utf8_lossy(input);
        if text.trim_start().starts_with('{') {
            assert!(is_json(text.as_bytes()));
            assert!(verdict.denial.is_some() || text.contains("true"));
        }
    }
}

/// Pointers on the first line, then a review. A view of a review is a review of the same request.
pub fn view(input: &[u8]) {
    let (pointers, body) = two_parts(input);
    let Ok(review) = Review::parse(Bytes::copy_from_slice(body)).map(Arc::new) else {
        return;
    };
    let pointers = String::from_utf8_lossy(pointers);
    let pointers = pointers
        .split(' ')
        .take(6)
        .filter_map(|text| text.parse().ok());
    let omit: Vec<config::Pointer> = pointers.collect();
    let only = config::View {
        only: Some(omit.clone()),
        ..config::View::default()
    };
    for settings in [
        only,
        config::View {
            omit,
            ..config::View::default()
        },
    ] {
        // A key that no string can hold fails the call, wherever a view looks at it.
        let Ok(shown) = View::new(&settings).of(&review) else {
            assert!(json::parse(body).is_err());
            continue;
        };
        assert_eq!(
            (&shown.uid, &shown.resource),
            (&review.uid, &review.resource)
        );
        assert_eq!(
            (shown.operation, shown.dry_run),
            (review.operation, review.dry_run)
        );
    }
}

/// An object on the first line, then a patch. The combined patch has the effect of the given one,
/// and an excerpt fares as the whole object does.
pub fn patch(input: &[u8]) {
    let (object, written) = two_parts(input);
    let (Ok(before @ Value::Object(_)), Ok(written)) =
        (json::parse(object), Patch::decode(written))
    else {
        return;
    };
    let places = written.places();
    let (excerpt, rest) = places.excerpt(&object.to_vec().into()).unwrap();
    let (after, patched) = match (written.apply(&before), written.apply(&excerpt)) {
        (Ok(after), Ok(patched)) => (after, patched),
        (whole, part) => return assert_eq!(whole, part),
    };
    let mut text = Vec::new();
    let mut large = Vec::new();
    rest.write_with(&patched, &mut text, &mut large).unwrap();
    assert!(large.into_iter().all(|span| is_json(&text[span])));
    assert_eq!(json::parse(&text).unwrap(), after);
    let combined = patch::diff(&before, &after).unwrap_or_default();
    assert_eq!(
        patch::diff(&excerpt, &patched).unwrap_or_default(),
        combined
    );
    assert_eq!(
        Patch::decode(&combined).unwrap().apply(&before).unwrap(),
        after
    );
    assert_eq!(
        patch::confine(&before, &after, &[]).is_ok(),
        before == after
    );
}

/// A document that CEL reads piece by piece equals the one that it is given as a tree.
pub fn variable(input: &[u8]) {
    static SAME: LazyLock<std::sync::Arc<Expression>> = LazyLock::new(|| {
        let declared = ["text", "tree"].map(|name| (name, Declaration::Given(Shape::Unknown)));
        Expression::compile("text == tree && tree == text", &declared, Shape::Bool).unwrap()
    });
    let tree = json::parse(input);
    let variables = [
        Variable::unparsed("text", Some(input.to_vec().into())),
        Variable::parsed("tree", tree.clone().unwrap_or_default()),
    ];
    let (same, _) = SAME.evaluate(&variables, EXPRESSION_COST, to_bool);
    assert!(tree.is_err() || same == Ok(true));
    assert!(is_json(input) || same.is_err());
}

/// No line counts twice, and whatever is read can be written again.
pub fn decision_log(input: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let Ok(mut logs) = Logs::open(&[file.path()]) else {
        return;
    };
    let records = std::iter::from_fn(|| logs.next_record().ok()?);
    let written = records.map(|record| serde_json::to_vec(&record).unwrap());
    let count = written.inspect(|line| assert!(is_json(line))).count();
    assert!(count + logs.damage.unreadable_lines <= input.split(|byte| *byte == b'\n').count());
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use fastrand::Rng;

    fn random_json(random: &mut Rng, depth: u8) -> String {
        let scalars = [
            "null",
            "true",
            "-0",
            "7",
            "1e2",
            "9223372036854775808",
            r#""\u00e9\"""#,
        ];
        let (kind, count) = (random.u8(..if depth == 0 { 1 } else { 5 }), random.u8(..4));
        let mut joined = |with_keys: bool| {
            let entries = (0..count).map(|_| {
                let key = random.choice([r#""a":"#, r#""\u0061" : "#, r#""":"#, r#""b":"#]);
                key.filter(|_| with_keys).unwrap_or(" ").to_owned()
                    + &random_json(random, depth - 1)
            });
            Vec::from_iter(entries).join(",")
        };
        match kind {
            0 => random.choice(scalars).unwrap().to_owned(),
            1 | 2 => format!("[{}]", joined(false)),
            _ => format!("{{{}}}", joined(true)),
        }
    }

    #[test]
    fn a_document_read_piece_by_piece_equals_its_tree() {
        let random = &mut Rng::with_seed(18);
        for _ in 0..500 {
            super::variable(random_json(random, 12).as_bytes());
        }
    }

    /// The seeds include every input that ever made a target fail.
    #[test]
    fn every_target_holds_on_its_seeds() {
        let targets = [
            ("envelope", super::envelope as fn(&[u8])),
            ("reply", super::reply),
            ("view", super::view),
            ("patch", super::patch),
            ("variable", super::variable),
            ("decision_log", super::decision_log),
        ];
        for (name, target) in targets {
            let seeds = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("../fuzz/seeds")
                .join(name);
            let seeds: Vec<_> = seeds.read_dir().unwrap().collect();
            assert!(!seeds.is_empty(), "{name}");
            for seed in seeds {
                target(&std::fs::read(seed.unwrap().path()).unwrap());
            }
        }
    }
}
