use admission_gateway_config::ReviewVersion::{V1, V1beta1};

use super::*;

fn v1(response: &str) -> String {
    format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"u",{response}}}}}"#
    )
}

fn allowed(body: &str, version: ReviewVersion, mutating: bool) -> Option<bool> {
    let verdict = decode(body.as_bytes(), "u", version, mutating).ok()?;
    Some(verdict.denial.is_none())
}

#[test]
fn a_validators_reply_is_read_as_go_reads_it() {
    let plain = v1(r#""allowed":true"#);
    for (body, wanted) in [
        (plain.clone(), Some(true)),
        (v1(r#""Allowed":true"#), Some(false)),
        (v1(r#""allowed":true,"allowed":false"#), Some(false)),
        (v1(r#""allowed":true,"allowed":null"#), Some(true)),
        (v1(r#""allowed":true},"response":{"warnings":[null]"#), Some(true)),
        (v1(r#""allowed":true,"patch":"","x":[1]"#), Some(true)),
        (v1(r#""allowed":"true""#), None),
        (v1(r#""allowed":true,"status":{"code":"403"}"#), None),
        (v1(r#""allowed":true,"status":{"details":{"name":1}}"#), None),
        (v1(r#""allowed":true},"request":{"dryRun":"no""#), None),
        (v1(r#""allowed":true,"patchType":"JSONPatch""#), None),
        (plain.replace("\"u\"", "\"other\""), None),
        (plain.replace("/v1", "/v1beta1"), None),
        (plain.replace("AdmissionReview", ""), None),
        (format!("{plain}x"), None),
        (format!("[{plain}]"), None),
        ("<html>allowed: true".into(), None),
        (String::new(), None),
        (
            "apiVersion: admission.k8s.io/v1\nkind: AdmissionReview\nresponse: {uid: u, allowed: true}".into(),
            Some(true),
        ),
    ] {
        assert_eq!(allowed(&body, V1, false), wanted, "{body}");
    }
}

#[test]
fn v1beta1_needs_neither_labels_nor_the_uid() {
    assert_eq!(
        allowed(r#"{"response":{"allowed":true}}"#, V1beta1, false),
        Some(true)
    );
    assert_eq!(allowed(&v1(r#""allowed":true"#), V1beta1, false), None);
    assert_eq!(allowed("{}", V1beta1, false), None);
}

#[test]
fn a_patch_is_padded_base64_or_a_list_of_bytes() {
    let patch = |written: &str| {
        let body = v1(&format!(
            r#""allowed":true,"patchType":"JSONPatch","patch":{written}"#
        ));
        decode(body.as_bytes(), "u", V1, true)
            .ok()
            .map(|verdict| verdict.patch)
    };
    for written in [r#""W10=""#, r#""W1\n0=""#, "[91,93]"] {
        assert_eq!(patch(written).unwrap(), "[]", "{written}");
    }
    for written in [r#""W10""#, r#"[{"op":"add"}]"#, "null"] {
        assert_eq!(patch(written), None, "{written}");
    }
}

#[test]
fn no_corruption_of_a_denial_makes_it_an_allow() {
    let denial = v1(r#""allowed":false,"status":{"code":403,"message":"true"}"#);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut body = denial.clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..body.len());
            body[at] = random.u8(..);
        }
        body.truncate(body.len() - random.usize(..2) * random.usize(..body.len()));
        let verdict = decode(&body, "u", V1, false);
        assert!(!verdict.is_ok_and(|verdict| verdict.denial.is_none()));
    }
}

#[test]
fn half_of_a_surrogate_pair_does_not_cost_a_denial() {
    let body = v1(r#""status":{"message":"\ud83d\ude00 \ud83d \ude00 \\ud83d \ud83d"}"#);
    let denial = decode(body.as_bytes(), "u", V1, false).unwrap().denial;
    assert_eq!(
        denial.unwrap().message,
        "😀 \u{FFFD} \u{FFFD} \\ud83d \u{FFFD}"
    );
}
