//! `check` finds the fields that no routed kind has.

use admission_gateway_tests::Workdir;
use serde_json::json;

use super::rule;

/// Each line has a group, a resource, an expression, and the hazard or nothing.
const CASES: &str = r#"
 | pods | !has(object.spec.hostNetwrk) | "hostNetwrk" is no field of PodSpec, so it is never set; did you mean `hostNetwork`?
 | pods | !oldObject.?spec.?hostPid.orValue(false) | did you mean `hostPID`?
 | pods | object['spec']['nodename'] == '' | did you mean `nodeName`?
 | pods | variables.all.all(c, !has(c.securityContext.privilged)) | no field of SecurityContext
 | pods | variables.all.filter(c, true).map(c, c.?resources.orValue({})).all(r, has(r.limit)) | did you mean `limits`?
 | pods | variables.all.all(i, c, c.imag != '') | did you mean `image`?
 | pods | cel.bind(s, object.spec, has(s.volume)) | did you mean `volumes`?
 | pods | (true ? object.spec : oldObject.spec).containers[0].env.all(e, has(e.valu)) | did you mean `value`?
 | pods | 'hostNetwrk' in object.spec | did you mean `hostNetwork`?
 | pods | [variables.?all.value()].flatten().sortBy(c, c.name).all(c, has(c.imag)) | did you mean `image`?
 | pods | 'a' in object.metadata.labels && 'a' in object.metadata.finalizers && 'a' in ['b'] |
 | pods | has(object.spec.containers.image) | "image" is no field of a list
 | pods | has(object.spec.template) | "template" is no field of PodSpec
 | pods | has(namespaceObject.metadata.label) | did you mean `labels`?
 | pods/exec | has(object.comand) | did you mean `command`?
* | pods | has(object.spec.hostNetwrk) | did you mean `hostNetwork`?
apps | deployments/scale | has(object.spec.template) | no field of ScaleSpec
example.com | widgets | has(object.metadata.lables) | did you mean `labels`?
* | * | has(object.metadata.lables) | did you mean `labels`?
 | pods | object.metadata.labels.anything == object.spec.nodeSelector['a'] |
 | pods | variables.all.all(c, c.resources.limits.memory != '' && c.ports.all(p, p.hostPort == 0)) |
 | pods | [{'own': 1}].all(object, object.own == 1) && params.any.thing |
 | pods | object.spec.containers.sortBy(c, c.name).first().value().image != '' |
 | pods | object.spec.volumes.all(v, v.all(key, key.size() > 0)) |
 | pods/* | has(object.command) && has(object.spec.hostPID) && has(object.deleteOptions) |
apps | * | has(object.spec.template.spec.hostPID) && has(object.spec.serviceName) |
autoscaling | horizontalpodautoscalers | has(object.spec.metrics) && has(object.spec.targetCPUUtilizationPercentage) |
apiextensions.k8s.io | customresourcedefinitions | object.spec.versions[0].schema.openAPIV3Schema.properties.a.default.b |
example.com | services | has(object.spec.anything.at.all) |
* | * | has(object.spec.anything) |
"#;

#[tokio::test]
async fn a_field_that_no_routed_kind_has_is_a_hazard_with_the_nearest_name() {
    let cases = Vec::from_iter(
        CASES
            .lines()
            .skip(1)
            .map(|line| Vec::from_iter(line.split('|').map(str::trim))),
    );
    let all = "object.spec.containers + object.spec.?initContainers.orValue([])";
    let backends = cases.iter().enumerate().map(|(number, case)| {
        let variables = Vec::from_iter(case[2].contains("variables").then(|| json!({"name": "all", "expression": all})));
        json!({"name": format!("b{number}"), "cel": {"params": {}, "variables": variables, "validations": [{"expression": case[2]}]}})
    });
    let routes = cases.iter().enumerate().map(|(number, case)| {
        let mut rule = rule(case[0], case[1]);
        rule["operations"] = json!(["*"]);
        json!({"name": format!("r{number}"), "backends": [format!("b{number}")], "action": "Warn", "match": {"rules": [rule]}})
    });
    let mut config =
        json!({"backends": Vec::from_iter(backends), "routes": Vec::from_iter(routes)});
    config["routes"][0]["match"]["matchConditions"] =
        json!([{"name": "c", "expression": "has(object.spec.nodName)"}]);
    let checked = Workdir::new(config).run("check --strict -o json").await;
    let report = checked.json();
    assert_eq!(
        (checked.status, &report["valid"]),
        (1, &json!(true)),
        "{report:#}"
    );
    let at = |place: &str| {
        let hazards = report["hazards"].as_array().unwrap().iter();
        let own = hazards.filter(|one| {
            one["name"] == "NoEffect" && one["place"].as_str().unwrap().starts_with(place)
        });
        Vec::from_iter(own.map(|one| one["message"].as_str().unwrap()))
    };
    for (number, case) in cases.iter().enumerate() {
        let found = at(&format!("backends[{number}]."));
        assert_eq!(
            found.len(),
            usize::from(!case[3].is_empty()),
            "{case:?}: {found:?}"
        );
        assert!(
            found.iter().all(|message| message.contains(case[3])),
            "{case:?}: {found:?}"
        );
    }
    assert!(at("routes[0].match.matchConditions[0]")[0].ends_with("did you mean `nodeName`?"));
}
