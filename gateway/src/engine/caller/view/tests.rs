use admission_gateway_config::Pointer;
use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const KEYS: [&str; 4] = ["a", "b/\"", "0", "1"];

fn request(object: &Value, view: config::View) -> Value {
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "u", "operation": "CREATE", "name": "n", "userInfo": {"username": "me"},
        "resource": {"version": "v1", "resource": "pods"}, "object": {"spec": object},
    }});
    let review = Arc::new(Review::parse(body.to_string().into()).unwrap());
    let shown = View::new(&view).of(&review).unwrap();
    serde_json::from_slice::<Value>(shown.body()).unwrap()["request"].take()
}

fn random_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => Value::Null,
        1 => random.i64(..).into(),
        2 => random.f64().into(),
        3 => "x,\n".into(),
        4 | 5 => (0..random.u8(..4))
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => (0..3)
            .map(|_| (KEYS[random.usize(..4)], random_value(random, depth - 1)))
            .collect(),
    }
}

/// The plain, slow reading of the manual.
fn model(value: &Value, pointers: &[&[String]], only: bool) -> Option<Value> {
    if pointers.iter().any(|steps| steps.is_empty()) {
        return only.then(|| value.clone());
    }
    let member = |key: &str, value| {
        let through = pointers
            .iter()
            .filter(|steps| steps[0] == key || steps[0] == "*");
        model(
            value,
            &through.map(|steps| &steps[1..]).collect::<Vec<_>>(),
            only,
        )
    };
    match value {
        _ if pointers.is_empty() => (!only).then(|| value.clone()),
        Value::Object(map) => Some(
            map.iter()
                .filter_map(|(k, v)| Some((k, member(k, v)?)))
                .collect(),
        ),
        Value::Array(items) => Some(
            items
                .iter()
                .enumerate()
                .filter_map(|(i, v)| member(&i.to_string(), v))
                .collect(),
        ),
        _ => (!only || value.is_null()).then(|| value.clone()),
    }
}

#[test]
fn random_views_agree_with_a_model_on_trees() {
    let mut random = Rng::with_seed(3);
    for _ in 0..2000 {
        let (value, only) = (random_value(&mut random, 4), random.bool());
        let mut pointer = || {
            let length = random.usize(..4);
            let steps = (0..length).map(|_| *KEYS.get(random.usize(..6)).unwrap_or(&"*"));
            Pointer(
                ["object", "spec"]
                    .into_iter()
                    .chain(steps)
                    .map(String::from)
                    .collect(),
            )
        };
        let pointers = vec![pointer(), pointer(), pointer()];
        let steps: Vec<_> = pointers.iter().map(|pointer| &pointer.0[2..]).collect();
        let wanted = model(&value, &steps, only);
        let view = config::View {
            only: only.then(|| pointers.clone()),
            omit: if only { Vec::new() } else { pointers.clone() },
            redact_secrets: None,
        };
        let shown = request(&value, view);
        assert_eq!(
            shown["object"].get("spec"),
            wanted.as_ref(),
            "{value} {pointers:?}"
        );
    }
}

#[test]
fn the_narrowest_view_is_still_a_review() {
    let view = config::View {
        only: Some(Vec::new()),
        ..config::View::default()
    };
    let wanted = json!({
        "uid": "u", "operation": "CREATE", "resource": {"version": "v1", "resource": "pods"},
        "userInfo": {}, "object": null, "oldObject": null, "options": null,
    });
    assert_eq!(request(&json!(1), view), wanted);
}
