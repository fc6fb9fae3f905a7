//! Finds out what the schemas don't tell: which zero values are sent, and what is sent for an absent
//! field. A mutating webhook sees an object before it is validated, so any will do.

use std::collections::BTreeMap;

use admission_gateway_tests::{Backend, Ca, Call, Cluster, Reply};
use serde_json::{Value, json};

use super::Types;

/// Their defaults are not constant. `engine/api_server/defaults.rs` has those of the kinds that it covers.
const CONDITIONAL: [&str; 14] = [
    "apps.v1.DaemonSetUpdateStrategy.rollingUpdate",
    "apps.v1.DeploymentStrategy.rollingUpdate",
    "apps.v1.StatefulSetUpdateStrategy.rollingUpdate",
    "autoscaling.v2.HPAScalingRules.stabilizationWindowSeconds",
    "autoscaling.v2.HorizontalPodAutoscalerBehavior.scaleDown",
    "autoscaling.v2.HorizontalPodAutoscalerBehavior.scaleUp",
    "core.v1.Container.imagePullPolicy",
    "core.v1.EphemeralContainer.imagePullPolicy",
    "core.v1.ServiceSpec.internalTrafficPolicy",
    "core.v1.Volume.emptyDir",
    "flowcontrol.v1.PriorityLevelConfigurationSpec.exempt",
    "resource.v1.DeviceSubRequest.count",
    "resource.v1.DeviceTaint.timeAdded",
    "resource.v1.ExactDeviceRequest.count",
];

/// For each type that a webhook can be sent, the marks of its fields.
pub async fn observe(cluster: &Cluster, types: &Types) -> BTreeMap<String, Vec<String>> {
    let builder = Backend::builder().tls(&Ca::generate());
    let recorder = builder.start(|_: &Call| Reply::deny("seen")).await;
    let collections = collections(cluster).await;
    cluster.send_dry_runs(&recorder, "Mutating").await;
    let sent = async |collection: &str, path: &[&str], value: Value| {
        let object = path.iter().rev().fold(value, |inner, &step| match step {
            "0" => json!([inner]),
            key => json!({key: inner}),
        });
        cluster
            .api()
            .post(&format!("{collection}?dryRun=All"), &object)
            .await;
        let pointer = String::from_iter(path.iter().map(|step| format!("/{step}")));
        recorder
            .take_calls()
            .pop()?
            .object()
            .pointer(&pointer)
            .cloned()
    };

    // A template is met before a Pod, and a CronJob before a Job, which get more defaults than those.
    let mut marks = BTreeMap::new();
    for (kind, collection) in &collections {
        let mut waiting = vec![(&**kind, Vec::new())];
        while let Some((name, path)) = waiting.pop() {
            let Some(fields) = types.get(name).filter(|_| !marks.contains_key(name)) else {
                continue;
            };
            let zeros = fields
                .iter()
                .filter_map(|(field, of)| Some((field, zero(of)?)));
            let (Some(absent), Some(zeros)) = (
                sent(collection, &path, json!({})).await,
                sent(collection, &path, Value::from_iter(zeros)).await,
            ) else {
                continue;
            };
            let mark = |(field, of): &(String, String)| {
                let star = if zero(of).is_some_and(|zero| zeros[field] == zero) {
                    "*"
                } else {
                    ""
                };
                match absent.get(field) {
                    _ if CONDITIONAL.contains(&&*format!("{name}.{field}")) => star.into(),
                    Some(Value::Object(_)) if types.contains_key(of) => "={}".into(),
                    None | Some(Value::Array(_) | Value::Object(_)) => star.into(),
                    Some(default) => format!("{star}={default}"),
                }
            };
            marks.insert(name.to_owned(), fields.iter().map(mark).collect());
            // The server has a hand in the metadata at the top, and none in a template's.
            for (field, of) in fields
                .iter()
                .filter(|(f, _)| !path.is_empty() || f != "metadata")
            {
                let inner = of.trim_start_matches(['[', '{']);
                let holders = of[..of.len() - inner.len()].chars();
                let steps = holders.map(|holder| if holder == '[' { "0" } else { "key" });
                waiting.push((
                    inner,
                    path.iter()
                        .copied()
                        .chain([&**field])
                        .chain(steps)
                        .collect(),
                ));
            }
        }
    }
    marks
}

fn zero(of: &str) -> Option<Value> {
    Some(match of {
        "string" | "bytes" => json!(""),
        "integer" | "number" => json!(0),
        "boolean" => json!(false),
        _ if of.starts_with('[') => json!([]),
        _ if of.starts_with('{') => json!({}),
        _ => return None,
    })
}

/// Where objects of each type are created.
async fn collections(cluster: &Cluster) -> BTreeMap<String, String> {
    let groups = cluster.api().get("/apis").await.success();
    let groups = groups["groups"].as_array().unwrap().iter();
    let versions = groups.flat_map(|group| group["versions"].as_array().unwrap());
    let roots = versions.map(|one| format!("/apis/{}", one["groupVersion"].as_str().unwrap()));
    let mut found = BTreeMap::new();
    for root in roots.chain(["/api/v1".into()]) {
        let (group, version) = root.rsplit_once('/').unwrap();
        let package = group.split(['/', '.']).nth(2).unwrap_or("core");
        let listed = cluster.api().get(&root).await.json();
        for resource in listed["resources"].as_array().into_iter().flatten() {
            let [name, kind] = ["name", "kind"].map(|key| resource[key].as_str().unwrap());
            let place = if resource["namespaced"] == true {
                "/namespaces/default"
            } else {
                ""
            };
            if !name.contains('/') {
                found.insert(
                    format!("{package}.{version}.{kind}"),
                    format!("{root}{place}/{name}"),
                );
            }
        }
    }
    found
}
