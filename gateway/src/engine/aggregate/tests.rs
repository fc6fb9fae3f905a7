use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Cause, Denial, Failure, Verdict};
use admission_gateway_config::{Action, Backend, Route};

use super::*;
use crate::record::CacheUse;

fn call(name: &str, result: Result<Verdict, Failure>) -> Call {
    Call {
        backend: name.into(),
        position: 0,
        routes: Vec::new(),
        action: Action::Deny,
        waiver: None,
        check_exceptions: Vec::new(),
        about_template: false,
        settings: Arc::default(),
        result: result.map(Arc::new),
        changes_object: false,
        is_existing: None,
        identity: None,
        ended: None,
        refuses_pods: false,
        cache: CacheUse::Off,
        started: Duration::ZERO,
        elapsed: Duration::ZERO,
    }
}

fn denying(name: &str, code: i32, message: &str) -> Call {
    let denial = Some(Denial {
        code,
        message: message.into(),
        ..Denial::default()
    });
    call(
        name,
        Ok(Verdict {
            denial,
            ..Verdict::default()
        }),
    )
}

fn warning(name: &str, warnings: Vec<String>) -> Call {
    call(
        name,
        Ok(Verdict {
            warnings,
            ..Verdict::default()
        }),
    )
}

#[test]
fn only_the_first_backends_own_words_may_look_immutable_to_flux() {
    let failure = Cause::Status.because("spec is immutable");
    let calls = [
        denying("a", 403, "spec is immutable"),
        denying("immutable-tags", 422, "an immutable\tfield is\nimmutable"),
        call("c", Err(failure.clone())),
    ];
    let denial = answer(&calls, None, &[]).denial.unwrap();
    assert_eq!(denial.code, 403);
    assert_eq!(
        denial.message,
        "a: spec is immutable; immutable-tags: an unchangeable\tfield is\nunchangeable; \
         c: call failed: spec is unchangeable"
    );
    let own = answer(&[call("c", Err(failure))], None, &[])
        .denial
        .unwrap();
    assert_eq!((own.code, &*own.reason), (500, "InternalError"));
    assert!(!own.message.contains("immutable"));
}

#[test]
fn codes_are_kept_within_http_errors_and_a_denial_drops_the_patch() {
    for (given, sent) in [(0, 400), (200, 400), (409, 409), (1000, 500)] {
        let answer = answer(&[denying("a", given, "")], Some(b"[]".to_vec()), &[]);
        assert_eq!((answer.denial.unwrap().code, answer.patch), (sent, None));
    }
}

#[test]
fn warnings_stay_within_the_budget_and_no_backend_is_crowded_out() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let calls: Vec<_> = (0..random.usize(1..8))
            .map(|backend| {
                let (count, longest) = (random.usize(1..20), random.usize(1..1500));
                let text = |n| format!("{backend}:{n}:{}", "é".repeat(random.usize(..longest)));
                warning("w", (0..count).map(text).collect())
            })
            .collect();
        let given: Vec<_> = calls
            .iter()
            .flat_map(|call| call.warnings(crate::record::Filter::NONE))
            .map(|text| text.to_string())
            .collect();
        let sent = answer(&calls, None, &[]).warnings;
        if warnings::length(&given) <= warnings::BUDGET {
            assert_eq!(sent, given);
            continue;
        }
        assert!(warnings::length(&sent) <= warnings::BUDGET);
        let lost = given.iter().filter(|text| !sent.contains(text)).count();
        assert!(sent.last().unwrap().starts_with(&format!("{lost} more")));
        for backend in 0..calls.len() {
            assert!(
                sent.iter()
                    .any(|text| text.starts_with(&format!("{backend}:0:")))
            );
        }
    }
}

#[test]
fn long_audit_keys_stay_valid_and_distinct() {
    let keys = [
        "a".repeat(63),
        format!("b{}", "a".repeat(62)),
        "no/slash".into(),
    ];
    let audit_annotations = keys.map(|key| (key, String::new())).into();
    let verdict = Verdict {
        audit_annotations,
        ..Verdict::default()
    };
    let sent = answer(&[call(&"n".repeat(200), Ok(verdict))], None, &[]).audit_annotations;
    assert_eq!(sent.len(), 2);
    assert!(sent.keys().all(|key| key.len() <= 63));
}

#[test]
fn each_denial_ends_with_its_backends_owner_or_else_its_routes() {
    let routes = [("other", "nobody"), ("pods", "#platform")].map(|(name, owner)| Route {
        name: name.into(),
        owner: Some(owner.into()),
        ..Route::default()
    });
    let mut calls = ["a", "b", "c"].map(|name| denying(name, 403, "no"));
    calls[0].settings = Arc::new(Backend {
        owner: Some("security".into()),
        ..Backend::default()
    });
    calls[0].routes = vec!["pods".into()];
    calls[1].routes = vec!["unowned".into(), "pods".into()];
    assert_eq!(
        answer(&calls, None, &routes).denial.unwrap().message,
        "a: no (owner: security); b: no (owner: #platform); c: no"
    );
}
