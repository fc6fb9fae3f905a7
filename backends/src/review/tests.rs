use serde_json::json;

use super::*;

fn body(changes: Value) -> Value {
    let mut request = json!({
        "uid": "u1",
        "kind": {"group": "", "version": "v1", "kind": "Secret"},
        "resource": {"group": "", "version": "v1", "resource": "secrets"},
        "operation": "CREATE",
    });
    for (key, value) in changes.as_object().unwrap() {
        request[key] = value.clone();
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn parse(body: impl ToString) -> Result<Review, ReviewError> {
    Review::parse(body.to_string().into())
}

#[test]
fn a_malformed_review_is_refused_by_cause_without_quoting_it() {
    let valid = body(json!({})).to_string();
    for (text, cause) in [
        (String::new(), "EOF"),
        (format!("[{valid}]"), "expected an object"),
        (format!("{valid} x"), "trailing"),
        (valid.replace("k8s.io/v1", "k8s.io/v2"), "`apiVersion`"),
        (
            valid.replace("\"request\"", "\"Request\""),
            "`request` is missing",
        ),
        (
            valid.replace("\"u1\"", "\"u1\",\"uid\":\"u2\""),
            "uid: appears twice",
        ),
        (body(json!({"uid": null})).to_string(), "`request.uid`"),
        (
            body(json!({"resource": {}})).to_string(),
            "`request.resource`",
        ),
        (
            body(json!({"operation": "*"})).to_string(),
            "`request.operation`",
        ),
        (
            body(json!({"object": "hunter2"})).to_string(),
            "object: expected an object",
        ),
        (
            body(json!({"userInfo": {"extra": {"k": "hunter2"}}})).to_string(),
            "userInfo: extra: k: expected a list",
        ),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{cause}: {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_dry_run_copy_changes_nothing_else() {
    let fields = json!({"options": {"a": 1}, "future": [null, u64::MAX]});
    let copy = parse(body(fields)).unwrap().as_dry_run().unwrap();
    let wanted =
        json!({"options": {"a": 1, "dryRun": ["All"]}, "future": [null, u64::MAX], "dryRun": true});
    assert_eq!(json::parse(copy.body()).unwrap(), body(wanted));
    assert_eq!(
        copy.unknown_fields(),
        r#"{"future":[null,18446744073709551615]}"#
    );
}

#[test]
fn owner_references_are_the_objects_own_before_and_after_a_patch() {
    let owned = |name: &str| json!({"metadata": {"ownerReferences": [{"name": name}]}});
    let text = |name: &str| Some(Bytes::from(json!([{"name": name}]).to_string()));
    let update = json!({"object": owned("new"), "oldObject": owned("stored")});
    let review = parse(body(update)).unwrap();
    assert_eq!(review.owner_references(), [text("new"), text("stored")]);

    let nested = json!({"metadata": {"annotations": owned("a")["metadata"]}, "spec": owned("b")});
    for (object, wanted) in [
        (owned("a longer name"), text("a longer name")),
        (nested, None),
        (json!({"metadata": "text"}), None),
        (Value::Null, None),
    ] {
        let parsed = review.with_object(&object);
        let spliced = review.with_raw_object(object.to_string().as_bytes(), &[]);
        for patched in [parsed, spliced] {
            let found = patched.unwrap().owner_references();
            assert_eq!(found, [wanted.clone(), text("stored")], "{object}");
        }
    }
}

#[test]
fn the_uid_is_found_in_a_relabelled_body() {
    let (relabelled, uid) = parse(body(json!({})))
        .unwrap()
        .body_in(ReviewVersion::V1beta1);
    assert_eq!(&relabelled[uid], b"\"u1\"");
    assert_eq!(
        Review::parse(relabelled).unwrap().version,
        ReviewVersion::V1beta1
    );
}

#[test]
fn redaction_keeps_keys_and_drops_every_copy_of_a_value() {
    let secret = json!({
        "metadata": {"annotations": {"copy": "{\"data\":{\"k\":\"hunter2\"}}", "team": "shop"}},
        "data": {"k": "hunter2"},
        "stringData": "hunter2",
    });
    let user = json!({"extra": {"token": ["hunter2"]}});
    let review = parse(body(
        json!({"object": secret, "oldObject": secret, "userInfo": user}),
    ));
    let redacted = review.unwrap().without_secret_values().unwrap().unwrap();
    let redacted = redacted.without_user_extra().unwrap().unwrap();
    let text = String::from_utf8_lossy(redacted.body());
    assert!(!text.contains("hunter2"), "{text}");
    assert!(
        text.contains(r#""data":{"k":""}"#) && text.contains("shop"),
        "{text}"
    );
}
