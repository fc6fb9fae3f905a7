//! What webhooks answer, well formed or not.

use std::sync::atomic::{AtomicUsize, Ordering};

use admission_gateway_tests::{Call, Reply};
use serde_json::json;

use super::case::Facet::{Calls, Outcome, Warnings};
use super::case::{Case, Hook, allowing, case, mutator, rule, validator};
use super::requests::{self, CONFIG_MAPS, EXEC, STORED_CONFIG_MAP};

pub fn verdicts() -> Vec<Case> {
    let details =
        json!({"name": "n", "causes": [{"field": "f", "message": "m"}], "retryAfterSeconds": 3});
    let mut cases = Vec::new();
    for (code, status) in [
        (400, json!({})),
        (400, json!({"code": 200})),
        (403, json!({"code": 403, "reason": "Forbidden"})),
        (
            422,
            json!({"code": 422, "reason": "Invalid", "message": "spec.a is immutable"}),
        ),
        (429, json!({"code": 429, "details": details})),
        (503, json!({"code": 503})),
        (400, json!({"message": null, "reason": "OnlyAReason"})),
        (400, json!({"message": "two\nlines, \"quoted\" <é>"})),
        (400, json!(null)),
    ] {
        let name = format!("a denial with status {status}");
        let script = move |_: &Call| Reply::deny("no").with(json!({"status": status}));
        cases.push(case(&name, code, [validator(script.clone())]));
        cases.push(case(
            format!("{name} from a mutator"),
            code,
            [mutator(script), allowing()],
        ));
    }
    let warning =
        |texts: Vec<String>| validator(move |_| Reply::allow().with(json!({"warnings": texts})));
    let warn = |text: &str| warning(vec![text.into()]);
    let deny = || validator(|_| Reply::deny("no"));
    let annotate = |_: &Call| {
        Reply::allow()
            .annotate("seen", "yes")
            .annotate("bad/key", "x")
    };
    let mut for_real = requests::create(CONFIG_MAPS, json!({"metadata": {"name": "real"}}));
    for_real.path = CONFIG_MAPS.into();
    let many: Vec<_> = (0..30).map(|n| format!("{n:0300}")).collect();
    cases.extend([
        case("an allowed write that is no dry run", 201, [allowing()]).sending(for_real),
        case(
            "side effects on a dry run",
            201,
            [allowing().with(json!({"sideEffects": "NoneOnDryRun"}))],
        ),
        case(
            "a status beside an allow",
            201,
            [validator(|_| {
                Reply::deny("no").with(json!({"allowed": true}))
            })],
        ),
        case("a denial under Ignore", 400, [deny().ignoring_failure()]),
        case(
            "a denial among allows",
            400,
            [allowing(), deny(), warn("w")],
        ),
        case("a denied DELETE", 400, [deny()]).sending(requests::delete(STORED_CONFIG_MAP)),
        case(
            "a denied CONNECT",
            400,
            [deny().on(rule("", "v1", "CONNECT", "pods/exec"))],
        )
        .sending(requests::connect(EXEC)),
        case("two denials", 400, [deny(), deny()]).differs("all-denials", &[Outcome], 400),
        case(
            "warnings",
            201,
            [warn("one"), warn("\"two\" é \\"), warn("one"), warn("")],
        ),
        case(
            "a warning on a denial",
            400,
            [validator(|_| Reply::deny("no").warn("w"))],
        ),
        case(
            "warnings of both phases",
            201,
            [mutator(|_| Reply::allow().warn("m")), warn("v")],
        ),
        case(
            "a warning that fills the budget",
            201,
            [warn(&"w".repeat(4096))],
        ),
        case("a warning of two lines", 201, [warn("a\nb")]).differs(
            "warning-text",
            &[Warnings],
            201,
        ),
        case("warnings over the budget", 201, [warning(many)]).differs(
            "warning-budget",
            &[Warnings],
            201,
        ),
        case(
            "audit annotations",
            201,
            [mutator(annotate), validator(annotate)],
        ),
        case(
            "audit annotations on a denial",
            400,
            [validator(|_| Reply::deny("no").annotate("why", "x"))],
        ),
        case("a v1beta1 denial", 400, [deny().v1beta1()]),
        case(
            "an unknown review version first",
            201,
            [allowing().with(json!({"admissionReviewVersions": ["v9", "v1beta1"]}))],
        ),
    ]);
    cases
}

/// In a body, `$HEAD` stands for the v1 `apiVersion` and `kind`, and `$UID` for the request's uid.
fn raw(status: u16, body: &'static str) -> impl Fn(&Call) -> Reply + Clone {
    move |call| {
        let head = r#""apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview""#;
        let uid = format!(r#""uid":{}"#, call.request()["uid"]);
        Reply::raw(status, body.replace("$HEAD", head).replace("$UID", &uid))
    }
}

const ALLOW: &str = r#"{$HEAD,"response":{$UID,"allowed":true}}"#;
const DENY: &str = r#"{$HEAD,"response":{$UID,"allowed":false}}"#;

/// The codes when a v1 validator, a v1 mutator and a v1beta1 mutator send each body.
#[rustfmt::skip]
const BODIES: &[([u16; 3], &str)] = &[
    ([201, 201, 500], ALLOW),
    ([500, 500, 500], ""),
    ([500, 500, 500], "{}"),
    ([500, 500, 500], "null"),
    ([500, 500, 500], "[]"),
    ([500, 500, 500], "<html>Bad Gateway</html>"),
    ([500, 500, 500], r#"{$HEAD}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true}} x"#),
    ([500, 500, 201], r#"{"response":{"allowed":true}}"#),
    ([500, 500, 201], r#"{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","response":{$UID,"allowed":true}}"#),
    ([500, 500, 201], r#"{"kind":"AdmissionReview","response":{$UID,"allowed":true}}"#),
    ([500, 500, 201], r#"{"apiVersion":"admission.k8s.io/v1beta1","response":{$UID,"allowed":true}}"#),
    ([500, 500, 500], r#"{"apiVersion":"admission.k8s.io/v1","response":{$UID,"allowed":true}}"#),
    ([500, 500, 500], r#"{"apiVersion":"v1","kind":"Status","response":{$UID,"allowed":true}}"#),
    ([500, 500, 201], r#"{"response":{"allowed":true,"patch":"W3sib3AiOiJhZGQiLCJwYXRoIjoiL2RhdGEvYiIsInZhbHVlIjoiMiJ9XQ=="}}"#),
    ([500, 500, 201], r#"{"response":{"allowed":true,"patchType":"Other","patch":"W3sib3AiOiJhZGQiLCJwYXRoIjoiL2RhdGEvYiIsInZhbHVlIjoiMiJ9XQ=="}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{"uid":"other","allowed":true}}"#),
    ([400, 400, 500], r#"{$HEAD,"response":{$UID,"Allowed":true}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":"true"}}"#),
    ([400, 400, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"allowed":false}}"#),
    ([201, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"allowed":null,"extra":[1]}}"#),
    ([201, 201, 500], r#"{$HEAD,"response":{$UID},"response":{"allowed":true}}"#),
    ([201, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"status":null,"patch":null,"warnings":[null,"w"],"auditAnnotations":{"k":null}}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"warnings":"w"}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"auditAnnotations":{"k":1}}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"status":{"code":"200"}}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"status":{"code":200.5}}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"status":{"metadata":{"continue":1}}}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"status":{"details":["a","b","c","d",[],1]}}}"#),
    ([500, 500, 500], r#"{$HEAD,"request":{"name":1},"response":{$UID,"allowed":true}}"#),
    ([400, 400, 500], r#"{$HEAD,"response":{$UID,"allowed":false,"status":{"message":"half \ud83d"}}}"#),
    ([201, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"warnings":["half \ud83d"]}}"#),
    ([201, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patch":""}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"JSONPatch"}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patch":"W10="}}"#),
    ([500, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"JSONPatch","patch":"W1\n0="}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"JSONPatch","patch":"W10"}}"#),
    ([500, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"JSONPatch","patch":[91,93]}}"#),
    ([500, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"Other","patch":"W10="}}"#),
    ([500, 201, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"Other","patch":"WyBd"}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"patchType":"JSONPatch","patch":"e30="}}"#),
    ([500, 400, 500], r#"{$HEAD,"response":{$UID,"allowed":false,"patchType":"JSONPatch","patch":"e30="}}"#),
    ([500, 500, 500], r#"{$HEAD,"response":{$UID,"allowed":true,"warnings":["w"],"auditAnnotations":{"k":"v"},"patchType":"JSONPatch"}}"#),
    ([201, 201, 500], "apiVersion: admission.k8s.io/v1\nkind: AdmissionReview\nresponse: {$UID, allowed: true}\n"),
];

pub fn malformed() -> Vec<Case> {
    let mut cases = Vec::new();
    for &([of_validator, of_mutator, of_v1beta1], body) in BODIES {
        cases.extend([
            case(
                format!("a validator's {body}"),
                of_validator,
                [validator(raw(200, body))],
            ),
            case(
                format!("a mutator's {body}"),
                of_mutator,
                [mutator(raw(200, body))],
            ),
        ]);
        // The rest are labelled v1, which is all that would be wrong with them.
        if body == ALLOW || !body.contains("$HEAD") {
            cases.push(case(
                format!("a v1beta1 {body}"),
                of_v1beta1,
                [mutator(raw(200, body)).v1beta1()],
            ));
        }
    }
    for (status, code) in [(201, 400), (206, 400), (207, 500), (403, 500), (503, 500)] {
        cases.push(case(
            format!("a denial in HTTP {status}"),
            code,
            [validator(raw(status, DENY))],
        ));
    }
    for (media_type, code) in [
        ("text/html; charset=utf-8", 201),
        ("application/yaml", 201),
        ("json", 201),
        ("a/b; c", 500),
    ] {
        let hook = validator(move |call| raw(200, ALLOW)(call).header("content-type", media_type));
        cases.push(case(format!("Content-Type: {media_type}"), code, [hook]));
    }
    let hang = || validator(|_| Reply::hang()).with(json!({"timeoutSeconds": 3}));
    let huge = validator(|_| Reply::allow().with(json!({"padding": "x".repeat(9 << 20)})));
    cases.extend([
        case(
            "a denial in HTTP 403 under Ignore",
            201,
            [validator(raw(403, DENY)).ignoring_failure()],
        ),
        case(
            "a failure among allows",
            500,
            [allowing(), validator(raw(500, ""))],
        ),
        case("a timeout", 500, [hang()]),
        case("a timeout under Ignore", 201, [hang().ignoring_failure()]),
        case("a reply of 9 MiB", 201, [huge]).differs("reply-size", &[Outcome], 500),
        case("a redirect that keeps the POST", 400, [redirecting(307)]),
        case("a redirect to a GET", 500, [redirecting(302)]),
        case("Retry-After", 201, [busy_at_first()]).differs("retries", &[Outcome, Calls], 500),
    ]);
    cases
}

fn redirecting(status: u16) -> Hook {
    validator(move |call| {
        if call.path.ends_with("/moved") {
            return Reply::deny("moved");
        }
        Reply::raw(status, "").header("location", &format!("{}/moved", call.path))
    })
}

/// Of the calls that it gets, it answers only the second.
fn busy_at_first() -> Hook {
    let calls = AtomicUsize::new(0);
    validator(move |_| match calls.fetch_add(1, Ordering::SeqCst) {
        1 => Reply::allow(),
        _ => Reply::raw(429, "").header("retry-after", "0"),
    })
}
