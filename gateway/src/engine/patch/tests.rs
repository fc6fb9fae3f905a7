use admission_gateway_config::Pointer;
use serde_json::json;

use super::{error::Fault, *};

fn document() -> Value {
    json!({"data": {"n": 1, "a/b~": "hunter2"}, "list": [1, 2, 3]})
}

fn apply(operations: &Value, document: &Value) -> Result<Value, PatchError> {
    Patch::decode(operations.to_string().as_bytes())?.apply(document)
}

fn fault(outcome: Result<Value, PatchError>) -> Option<Fault> {
    match outcome {
        Err(PatchError::Operation { fault, .. }) => Some(fault),
        _ => None,
    }
}

fn nested(levels: usize, leaf: u8) -> Value {
    let text = format!("{}{leaf}{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    json::parse(text.as_bytes()).unwrap()
}

fn pointers(allowed: &[&str]) -> Vec<Pointer> {
    let split = |pointer: &&str| pointer.split('/').skip(1).map(String::from).collect();
    allowed.iter().map(split).map(Pointer).collect()
}

#[test]
fn an_empty_patch_changes_nothing_even_with_no_object() {
    for text in ["", "null", "[]"] {
        let patch = Patch::decode(text.as_bytes()).unwrap();
        assert!(patch.is_empty());
        assert_eq!(patch.apply(&Value::Null), Ok(Value::Null));
    }
    let test = json!([{"op": "test", "path": "/a"}]);
    assert_eq!(apply(&test, &Value::Null), Err(PatchError::NoObject));
}

#[test]
fn a_test_without_a_value_fails_even_on_null() {
    for path in ["/list/0", "/null", "/missing"] {
        let patch = json!([{"op": "test", "path": path}]);
        let outcome = apply(&patch, &json!({"list": [null], "null": null}));
        assert_eq!(fault(outcome), Some(Fault::MissingValue), "{path}");
    }
}

#[test]
fn only_a_list_of_objects_decodes() {
    for text in ["[", "{}", "1", "[1]", "[[]]", "[] x"] {
        assert!(Patch::decode(text.as_bytes()).is_err(), "{text}");
    }
    assert!(Patch::decode(br#"[null, {"op": 1}]"#).is_ok());
}

#[test]
fn what_the_api_server_tolerates_is_tolerated() {
    let cases = json!([
        [{"op": "replace", "path": "/data/new", "value": 2}, "/data/new", 2],
        [{"op": "add", "path": "/list/-1", "value": 4}, "/list", [1, 2, 3, 4]],
        [{"op": "add", "path": "/list/-4", "value": 0}, "/list", [0, 1, 2, 3]],
        [{"op": "remove", "path": "/list/-1"}, "/list", [1, 2]],
        [{"op": "replace", "path": "/list/-1", "value": 9}, "/list", [1, 2, 9]],
        [{"op": "remove", "path": "/list/01"}, "/list", [1, 3]],
        [{"op": "add", "path": "/data/n"}, "/data/n", null],
        [{"op": "copy", "from": "/data/none", "path": "/data/n"}, "/data/n", null],
        [{"op": "test", "path": "/data/none", "value": null}, "/data/n", 1],
        [{"op": "replace", "path": "", "value": {"a": 1}}, "", {"a": 1}],
        [{"op": "replace", "path": "x/data/n", "value": 2}, "/data/n", 2],
        [{"op": "remove", "path": "/data/a~1b~0"}, "/data", {"n": 1}],
        [{"op": "move", "from": "/list/0", "path": "/list/-"}, "/list", [2, 3, 1]],
    ]);
    for case in cases.as_array().unwrap() {
        let patched = apply(&json!([case[0]]), &document()).unwrap();
        assert_eq!(
            patched.pointer(case[1].as_str().unwrap()),
            Some(&case[2]),
            "{case}"
        );
    }
}

#[test]
fn what_the_api_server_refuses_is_refused() {
    use Fault::*;
    for (operation, expected) in [
        (json!({"op": "remove", "path": "/data/none"}), MissingKey),
        (
            json!({"op": "move", "from": "/none", "path": "/a"}),
            MissingSource,
        ),
        (
            json!({"op": "move", "from": "/data", "path": "/data/a"}),
            MissingParent,
        ),
        (
            json!({"op": "copy", "from": "/list/3", "path": "/a"}),
            MissingSource,
        ),
        (
            json!({"op": "add", "path": "/none/a", "value": 1}),
            MissingParent,
        ),
        (
            json!({"op": "add", "path": "/data/n/a", "value": 1}),
            MissingParent,
        ),
        (json!({"op": "add", "path": "", "value": {}}), MissingParent),
        (
            json!({"op": "add", "path": "/list/4", "value": 1}),
            BadIndex,
        ),
        (
            json!({"op": "add", "path": "/list/-5", "value": 1}),
            BadIndex,
        ),
        (
            json!({"op": "replace", "path": "/list/-", "value": 1}),
            BadIndex,
        ),
        (
            json!({"op": "replace", "path": "", "value": 1}),
            ScalarDocument,
        ),
        (
            json!({"op": "test", "path": "/data/n", "value": 2}),
            TestFailed,
        ),
        (
            json!({"op": "test", "path": "/data/n", "value": 1.0}),
            TestFailed,
        ),
        (json!({"op": "Add", "path": "/a"}), UnknownOp),
        (json!({"op": "add"}), MissingField("path")),
    ] {
        assert_eq!(
            fault(apply(&json!([operation]), &document())),
            Some(expected),
            "{operation}"
        );
    }
    let to_list = json!([{"op": "replace", "path": "", "value": []}]);
    assert_eq!(apply(&to_list, &document()), Err(PatchError::NotAnObject));
}

#[test]
fn an_error_names_the_operation_and_no_value() {
    let patch = json!([
        {"op": "remove", "path": "/list"},
        {"op": "test", "path": "/data/a~1b~0", "value": "hunter3"},
    ]);
    assert_eq!(
        apply(&patch, &document()).unwrap_err().to_string(),
        r#"patch operation 1 (test "/data/a~1b~0") does not apply: the value there is different"#
    );
}

#[test]
fn copies_may_add_three_mebibytes() {
    let large = json!({"a": "x".repeat(1024 * 1024 - 2)});
    let copies = |count| {
        json!(vec![
            json!({"op": "copy", "from": "/a", "path": "/b"});
            count
        ])
    };
    assert!(apply(&copies(3), &large).is_ok());
    assert_eq!(fault(apply(&copies(4), &large)), Some(Fault::CopiedTooMuch));
}

#[test]
fn endless_shuffling_is_cut_short() {
    let large = json!({"a": vec![0; 200_000], "b": {}});
    let down = json!({"op": "move", "from": "/a", "path": "/b/a"});
    let up = json!({"op": "move", "from": "/b/a", "path": "/a"});
    let patch = Value::from_iter([down, up].into_iter().cycle().take(10_000));
    assert_eq!(fault(apply(&patch, &large)), Some(Fault::TooMuchWork));
}

#[test]
fn no_operation_nests_past_the_limit() {
    let mut deep = nested(json::MAX_DEPTH, 1);
    deep["b"] = json!({});
    let bottom = "/a".repeat(json::MAX_DEPTH);
    for operation in [
        json!({"op": "add", "path": bottom, "value": []}),
        json!({"op": "replace", "path": bottom, "value": {}}),
        json!({"op": "copy", "from": "/a", "path": "/b/a"}),
        json!({"op": "move", "from": "/a", "path": "/b/a"}),
    ] {
        assert_eq!(
            fault(apply(&json!([operation]), &deep)),
            Some(Fault::TooDeep)
        );
    }
}

#[test]
fn the_deepest_documents_fit_a_workers_stack() {
    let work = || {
        let (before, after) = (nested(json::MAX_DEPTH, 1), nested(json::MAX_DEPTH, 2));
        let patch = Patch::decode(&diff(&before, &after).unwrap()).unwrap();
        assert!(patch.apply(&before).unwrap() == after);
        assert!(diff(&json!({}), &after).is_some());
        assert!(confine(&before, &after, &pointers(&[&"/*".repeat(json::MAX_DEPTH)])).is_ok());
        assert!(confine(&before, &after, &[]).is_err());
    };
    let worker = std::thread::Builder::new().stack_size(2 * 1024 * 1024);
    worker.spawn(work).unwrap().join().unwrap();
}

#[test]
fn confinement_judges_the_effect() {
    let before = json!({"meta": {"name": "a"}, "pods": [{"image": "x", "n": 1}, {"image": "y", "n": 2}], "tags": [1]});
    let allowed = pointers(&["/meta/labels/team", "/pods/*/image", "/tags/-"]);
    let cases = json!([
        [{"op": "add", "path": "/meta/labels", "value": {"team": {"any": 1}}}, null],
        [{"op": "add", "path": "/meta/labels", "value": {}}, null],
        [{"op": "replace", "path": "/pods/-1/image", "value": "z"}, null],
        [{"op": "replace", "path": "/meta/name", "value": "a"}, null],
        [{"op": "add", "path": "/tags/1", "value": 2}, null],
        [{"op": "add", "path": "/tags/0", "value": 2}, "/tags/0"],
        [{"op": "add", "path": "/meta/labels", "value": {"team": "a", "x/y": "b"}}, "/meta/labels/x~1y"],
        [{"op": "add", "path": "/meta/labels", "value": "team"}, "/meta/labels"],
        [{"op": "add", "path": "/meta/other", "value": {}}, "/meta/other"],
        [{"op": "add", "path": "/meta/other"}, "/meta/other"],
        [{"op": "move", "from": "/meta/name", "path": "/pods/0/image"}, "/meta/name"],
        [{"op": "remove", "path": "/pods/-1"}, "/pods/1/n"],
        [{"op": "replace", "path": "/pods", "value": {"0": {"image": "x"}}}, "/pods"],
        [{"op": "replace", "path": "", "value": {}}, "/meta/name"],
    ]);
    for case in cases.as_array().unwrap() {
        let after = apply(&json!([case[0]]), &before).unwrap();
        let expected = case[1].as_str().map(PatchError::not_allowed);
        assert_eq!(confine(&before, &after, &allowed).err(), expected, "{case}");
    }
}

const KEYS: [&str; 7] = ["a", "b", "", "x/y", "~1", "0", "-"];

fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => Value::Null,
        1 => json!(random.i8(-2..3)),
        2 => json!(random.choice(KEYS)),
        3 | 4 => (0..random.u8(..5))
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => {
            let keys = 0..random.u8(..5);
            keys.map(|_| {
                (
                    random.choice(KEYS).unwrap(),
                    random_value(random, depth - 1),
                )
            })
            .collect()
        }
    }
}

fn random_path(random: &mut fastrand::Rng, mut value: &Value) -> String {
    let mut path = String::new();
    loop {
        let key = match value {
            Value::Array(_) => random.i8(-2..4).to_string(),
            _ => pointer::escape(random.choice(KEYS).unwrap()),
        };
        let step = format!("/{key}");
        path += &step;
        match value.pointer(&step) {
            Some(child @ (Value::Array(_) | Value::Object(_))) if random.u8(..4) > 0 => {
                value = child
            }
            _ => return path,
        }
    }
}

#[test]
fn the_combined_patch_equals_the_patches_in_turn() {
    let mut changed = 0;
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let original: Value = KEYS
            .map(|key| (key, random_value(random, 3)))
            .into_iter()
            .collect();
        let mut current = original.clone();
        for _ in 0..random.u8(..12) {
            let operations = (0..random.u8(1..4)).map(|_| {
                json!({
                    "op": random.choice(["add", "remove", "replace", "move", "copy"]),
                    "path": random_path(random, &current),
                    "from": random_path(random, &current),
                    "value": random_value(random, 2),
                })
            });
            current = apply(&operations.collect(), &current).unwrap_or(current);
        }
        let Some(combined) = diff(&original, &current) else {
            assert_eq!(original, current, "seed {seed}");
            continue;
        };
        changed += 1;
        let lenient = Patch::decode(&combined).unwrap();
        assert!(
            lenient
                .0
                .iter()
                .all(|each| matches!(each.text("op"), Some("add" | "remove" | "replace")))
        );
        assert_eq!(lenient.apply(&original).unwrap(), current, "seed {seed}");
        let strict: json_patch::Patch = serde_json::from_slice(&combined).unwrap();
        let mut patched = original.clone();
        json_patch::patch(&mut patched, &strict).unwrap();
        assert_eq!(patched, current, "seed {seed}");
    }
    assert!(changed > 300);
}

#[test]
fn patches_do_to_excerpts_what_they_do_to_the_whole_object() {
    let (mut applied, mut refused) = (0, 0);
    for seed in 0..1000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let original = Value::from_iter(KEYS.map(|key| (key, random_value(random, 3))));
        let first = format!("{original:#}").into_bytes();
        let (mut whole, mut text, mut changed) = (original.clone(), first.clone(), Places::NONE);
        for _ in 0..8 {
            let operations = Value::from_iter((0..random.u8(1..4)).map(|_| {
                let op = random.choice(["add", "add", "remove", "replace", "move", "copy", "test"]);
                let [path, from] = [(); 2].map(|()| match random.u8(..30) {
                    0 => String::new(),
                    _ => random_path(random, &whole),
                });
                match op {
                    Some("move" | "copy") => json!({"op": op, "path": path, "from": from}),
                    _ => json!({"op": op, "path": path, "value": random_value(random, 2)}),
                }
            }));
            let patch = Patch::decode(operations.to_string().as_bytes()).unwrap();
            let (excerpt, rest) = patch.places().excerpt(&text.clone().into()).unwrap();
            let (wanted, patched) = (patch.apply(&whole), patch.apply(&excerpt));
            let (Ok(wanted), Ok(patched)) = (&wanted, &patched) else {
                assert_eq!(patched, wanted, "seed {seed}");
                refused += 1;
                continue;
            };
            let allowed = pointers(&["/a", "/*/b", "/b/-"]);
            assert_eq!(
                confine(&excerpt, patched, &allowed),
                confine(&whole, wanted, &allowed),
                "seed {seed}"
            );
            text.clear();
            rest.write_with(patched, &mut text, &mut Vec::new())
                .unwrap();
            whole = json::parse(&text).unwrap();
            assert_eq!(whole, *wanted, "seed {seed}");
            changed.merge(patch.places());
            applied += 1;
        }
        let [before, after] = [first, text].map(|text| changed.excerpt(&text.into()).unwrap().0);
        assert_eq!(
            diff(&before, &after),
            diff(&original, &whole),
            "seed {seed}"
        );
    }
    assert!(applied > 1500 && refused > 1500, "{applied}, {refused}");
}

#[test]
fn what_a_patch_does_not_name_keeps_its_bytes() {
    let patch = Patch::decode(br#"[{"op": "add", "path": "/m/new", "value": 1}]"#).unwrap();
    let object = br#"{"z":{"b":1.0e0, "a":"\u003c"},"m":{"old":[ 1 ]}}"#;
    let (excerpt, rest) = patch.places().excerpt(&object.to_vec().into()).unwrap();
    assert_eq!(excerpt, json!({"m": {}}));
    let mut text = Vec::new();
    rest.write_with(&patch.apply(&excerpt).unwrap(), &mut text, &mut Vec::new())
        .unwrap();
    assert_eq!(
        text,
        br#"{"z":{"b":1.0e0, "a":"\u003c"},"m":{"old":[ 1 ],"new":1}}"#
    );
}

#[test]
fn the_large_values_that_a_patch_left_alone_are_found_again() {
    let (list, map) = (json!(["l".repeat(300)]), json!({"m": "m".repeat(300)}));
    let object = json!({"a": {"list": list, "short": 1}, "z": map}).to_string();
    let patch = Patch::decode(br#"[{"op":"add","path":"/a/b","value":1}]"#).unwrap();
    let (excerpt, rest) = patch.places().excerpt(&object.into()).unwrap();
    let (mut text, mut large) = (Vec::new(), Vec::new());
    rest.write_with(&patch.apply(&excerpt).unwrap(), &mut text, &mut large)
        .unwrap();
    let found = large
        .into_iter()
        .map(|span| json::parse(&text[span]).unwrap());
    assert_eq!(Vec::from_iter(found), [map, list]);
}
