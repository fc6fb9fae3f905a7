//! Checks of views. A pointer that matches nothing would hide the fields that a policy checks.

use std::collections::{BTreeSet, HashMap};

use super::Checker;
use crate::{Config, Pointer, Rule, View, did_you_mean};

const MAX_POINTERS: usize = 256;

#[rustfmt::skip]
const METADATA: [&str; 15] = [
    "annotations", "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers",
    "generateName", "generation", "labels", "managedFields", "name", "namespace", "ownerReferences",
    "resourceVersion", "selfLink", "uid",
];
const USER_INFO: [&str; 4] = ["username", "uid", "groups", "extra"];
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
/// Only well-known names count, since a custom resource may keep its containers in a map.
#[rustfmt::skip]
const CONTAINER: [&str; 11] = [
    "args", "command", "env", "envFrom", "image", "imagePullPolicy", "name", "ports", "resources",
    "securityContext", "volumeMounts",
];

const POD: &[&str] = &["object", "spec"];
const TEMPLATE: &[&str] = &["object", "spec", "template", "spec"];
const JOB_TEMPLATE: &[&str] = &["object", "spec", "jobTemplate", "spec", "template", "spec"];

/// The group and name of a resource that runs containers, and where its Pod spec lies.
type Workload = (&'static str, &'static str, &'static [&'static str]);

const WORKLOADS: [Workload; 8] = [
    ("", "pods", POD),
    ("", "replicationcontrollers", TEMPLATE),
    ("apps", "daemonsets", TEMPLATE),
    ("apps", "deployments", TEMPLATE),
    ("apps", "replicasets", TEMPLATE),
    ("apps", "statefulsets", TEMPLATE),
    ("batch", "cronjobs", JOB_TEMPLATE),
    ("batch", "jobs", TEMPLATE),
];

pub(super) fn check(view: &View, mut at: Checker<'_>) {
    let only = view.only.as_deref().unwrap_or_default();
    at.require(
        view.only.is_none() || view.omit.is_empty(),
        "takes `only` or `omit`, not both",
    );
    at.require(
        only.len() + view.omit.len() <= MAX_POINTERS,
        format!("takes at most {MAX_POINTERS} pointers"),
    );
    at.each("only", only, |pointer, mut at| spelling(pointer, &mut at));
    at.each("omit", &view.omit, |pointer, mut at| {
        spelling(pointer, &mut at);
        let field = pointer.0[0].as_str();
        at.require(
            !View::ALWAYS_SENT.contains(&field),
            format!("`{field}` is always sent"),
        );
    });
}

fn spelling(pointer: &Pointer, at: &mut Checker<'_>) {
    let steps = steps(pointer);
    if let Some(glob) = steps
        .iter()
        .find(|step| **step != "*" && step.contains('*'))
    {
        at.fault(format!("{glob:?}: `*` stands for one whole step"));
    } else if let Some(fault) = (0..steps.len()).find_map(|index| step_fault(&steps, index)) {
        at.fault(fault);
    }
}

/// Judges only the parts of a request whose shape is known without a schema.
fn step_fault(steps: &[&str], index: usize) -> Option<String> {
    let (before, step, after) = (&steps[..index], steps[index], &steps[index + 1..]);
    let meant = |instead: &[&str]| pointer(&[before, instead, after].concat());
    let one_of = |owner: &str, known: &[&str]| {
        let fault = format!("{owner} has no field {step:?}");
        (!known.contains(&step)).then(|| match did_you_mean(step, known.iter().copied()) {
            Some(field) => format!("{fault}; did you mean {}?", meant(&[field])),
            None if before.is_empty() => {
                format!("{fault}; did you mean /object{}?", pointer(steps))
            }
            None => format!("{fault}; it has {}", known.join(", ")),
        })
    };
    match before {
        [.., "metadata", "labels" | "annotations"] if !after.is_empty() => Some(format!(
            "`/` in a key is written ~1; did you mean {}?",
            pointer(&[before, &[&steps[index..].join("/")]].concat())
        )),
        _ if step == "*" => None,
        [.., "spec", list] if CONTAINER_LISTS.contains(list) && CONTAINER.contains(&step) => Some(
            format!("{list} is a list; did you mean {}?", meant(&["*", step])),
        ),
        [] if step == "request" => Some(format!(
            "pointers start inside the request; did you mean {}?",
            meant(&[])
        )),
        [] => one_of(
            "a request",
            &[&View::ALWAYS_SENT[..], &View::OPTIONAL].concat(),
        ),
        ["userInfo"] => one_of("userInfo", &USER_INFO),
        ["object" | "oldObject", "metadata"] => one_of("metadata", &METADATA),
        ["object" | "oldObject"] => {
            let mut parts: Vec<_> = step.split('.').collect();
            parts[0] = ["metadata", "spec", "status", "data"]
                .into_iter()
                .find(|field| field.eq_ignore_ascii_case(parts[0]))?;
            (parts != [step]).then(|| {
                format!(
                    "an object has no field {step:?}; did you mean {}?",
                    meant(&parts)
                )
            })
        }
        _ => None,
    }
}

/// Finds views that were written for the containers of one workload, on a route for another.
pub(super) fn check_against_routes(config: &Config, mut at: Checker<'_>) {
    let mut routed: HashMap<&str, BTreeSet<&Workload>> = HashMap::new();
    for route in &config.routes {
        let rules = &route.matcher.rules;
        let named: Vec<_> = (WORKLOADS.iter())
            .filter(|(group, name, _)| rules.iter().any(|rule| names(rule, group, name)))
            .collect();
        for backend in &route.backends {
            routed.entry(backend).or_default().extend(&named);
        }
    }
    for (index, backend) in config.backends.iter().enumerate() {
        let (Some(only), Some(workloads)) = (&backend.view.only, routed.get(backend.name.as_str()))
        else {
            continue;
        };
        let fault = workloads.iter().find_map(|(_, name, pod_spec)| {
            let missing = missing_containers(only, pod_spec)?;
            Some(format!(
                "a route sends {name}, whose containers this view hides; add {missing}"
            ))
        });
        if let Some(fault) = fault {
            at.item(index).at("view.only").fault(fault);
        }
    }
}

fn names(rule: &Rule, group: &str, resource: &str) -> bool {
    rule.takes_group(group) && rule.resources.iter().any(|one| one == resource)
}

/// The pointer to add, if all that the view takes of `spec` is containers that lie elsewhere.
fn missing_containers(only: &[Pointer], pod_spec: &[&str]) -> Option<Pointer> {
    let mut missing = None;
    for steps in only.iter().map(steps) {
        if !(steps.iter().zip(POD)).all(|(step, field)| step == field || *step == "*") {
            continue;
        }
        let list = steps
            .iter()
            .position(|step| CONTAINER_LISTS.contains(step))?;
        let (place, rest) = steps.split_at(list);
        if place == pod_spec || ![POD, TEMPLATE, JOB_TEMPLATE].contains(&place) {
            return None;
        }
        missing.get_or_insert_with(|| pointer(&[pod_spec, rest].concat()));
    }
    missing
}

fn steps(pointer: &Pointer) -> Vec<&str> {
    pointer.0.iter().map(String::as_str).collect()
}

fn pointer(steps: &[&str]) -> Pointer {
    Pointer(steps.iter().copied().map(String::from).collect())
}
