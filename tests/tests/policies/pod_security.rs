//! Exceptions for single checks of a `podSecurity` backend.

use admission_gateway_tests::{Gateway, Workdir, fixture};
use serde_json::{Value, json};

use super::*;

fn config(level: &str, waived: &[&[&str]]) -> Value {
    let exceptions = waived.iter().enumerate().map(|(number, checks)| {
        json!({"name": format!("e{number}"), "backends": ["pss"], "namespaces": ["shop"], "checks": checks, "reason": "r"})
    });
    json!({
        "backends": [{"name": "pss", "podSecurity": {"level": level}}],
        "routes": [{"name": "pods", "backends": ["pss"], "match": {"rules": [rule("", "pods")]}, "workloads": "Deny"}],
        "exceptions": Vec::from_iter(exceptions),
    })
}

/// It meets `restricted` but for its volume and its network.
fn agent() -> Value {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    json!({
        "hostNetwork": true,
        "volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}],
        "containers": [{"name": "agent", "image": "agent:1", "securityContext": context}],
    })
}

#[tokio::test]
async fn an_exception_waives_its_checks_and_no_others() {
    let network = "host namespaces (hostNetwork=true) [hostNamespaces]";
    let restricted =
        "restricted volume types (volume \"logs\" uses restricted volume type \"hostPath\")";
    let both = format!("{network}, {restricted} [hostPathVolumes, restrictedVolumes]");
    let volumes = ["hostPathVolumes", "restrictedVolumes"];
    for (waived, action, said) in [
        (&[][..], "Deny", both.clone()),
        (&[&["privileged"][..]], "Deny", both.clone()),
        (&[&volumes], "Deny", network.into()),
        (
            &[&["hostNamespaces", "hostPathVolumes"]],
            "Deny",
            format!("{restricted} [restrictedVolumes]"),
        ),
        (
            &[&["hostNamespaces", "restrictedVolumes"]],
            "Deny",
            "hostPath volumes (volume \"logs\") [hostPathVolumes]".into(),
        ),
        (&[&volumes, &["hostNamespaces"]], "Warn", both.clone()),
    ] {
        let directory = Workdir::new(config("restricted", waived));
        let expected = [format!(
            "{action} pss: violates PodSecurity \"restricted:v1.34\": {said}"
        )];
        assert_eq!(calls(&directory, &[pod(agent())]).await, expected);
        assert_eq!(calls(&directory, &[deployment(agent())]).await, expected);
    }
}

#[tokio::test]
async fn every_exception_that_takes_part_is_recorded_and_ends_on_time() {
    let mut config = config("baseline", &[&["hostPathVolumes"], &["hostNamespaces"]]);
    config["exceptions"][1]["until"] = "2027-01-24".into();
    let case =
        |now, expect| json!({"name": now, "now": now, "object": pod(agent()), "expect": expect});
    let cases = [
        case(
            "2027-01-24",
            json!({"verdict": "allowed", "exceptions": ["e0", "e1"], "warnings": ["exception e1, until 2027-01-24"]}),
        ),
        case(
            "2027-01-25",
            json!({"verdict": "denied", "exceptions": ["e0"], "message": r": host namespaces \S+ \[hostNamespaces\]$"}),
        ),
    ];
    let directory = Workdir::new(config).with("a.test.yaml", json!({"cases": cases}).to_string());
    directory.run("test a.test.yaml").await.success();
}

#[tokio::test]
async fn an_existing_violation_is_tolerated_beside_a_waived_check_and_a_new_one_is_not() {
    let mut config = config("baseline", &[&["hostPathVolumes"]]);
    config["routes"][0]["existingViolations"] = "Warn".into();
    let case = |name, changes, verdict| json!({"name": name, "oldObject": deployment(agent()), "object": deployment(merged(agent(), changes)), "expect": {"verdict": verdict}});
    let cases = [
        case("restarted", json!({"hostname": "a"}), "allowed"),
        case("worse", json!({"hostPID": true}), "denied"),
    ];
    let directory = Workdir::new(config).with("a.test.yaml", json!({"cases": cases}).to_string());
    directory.run("test a.test.yaml").await.success();
}

#[tokio::test]
async fn a_pod_that_cannot_be_read_passes_no_waiver_of_checks() {
    let mut config = config("baseline", &[&["hostPathVolumes"]]);
    config["backends"][0]["failurePolicy"] = "Ignore".into();
    let mut review = fixture("pod-create");
    (review["request"]["namespace"], review["request"]["object"]) = ("shop".into(), Value::Null);
    let verdict = Gateway::start(config).await.validate(&review).await;
    assert!(
        verdict.message().contains("can't read the Pod"),
        "{verdict:?}"
    );
}

#[tokio::test]
async fn slips_are_errors() {
    for (pointer, value, said) in [
        (
            "/backends/0",
            json!({"name": "pss", "podSecurity": {"level": "baseline"}, "view": {"omit": ["/object/spec"]}}),
            "would let a Pod pass",
        ),
        (
            "/exceptions/0/checks",
            json!(["hostPathVolume"]),
            "did you mean `hostPathVolumes`?",
        ),
        (
            "/exceptions/0/checks",
            Value::Null,
            "is empty, so the exception would cover nothing",
        ),
        (
            "/backends/0",
            json!({"name": "pss", "ownership": {}}),
            "it is no `podSecurity` backend",
        ),
        (
            "/backends/0/podSecurity",
            Value::Null,
            "`level` is required",
        ),
        (
            "/backends/0/podSecurity",
            json!({"level": "privileged"}),
            "expected baseline, restricted",
        ),
        (
            "/backends/0/podSecurity",
            json!({"level": "baseline", "version": 1.30}),
            "is not a version from v1.19",
        ),
    ] {
        let mut config = config("baseline", &[&["privileged"]]);
        *config.pointer_mut(pointer).unwrap() = value;
        let checked = Workdir::new(config).run("check").await;
        assert!(
            checked.status == 1 && checked.stdout.contains(said),
            "{checked:#?}"
        );
    }
}
