//! A Pod's requests and limits as a whole.

use std::collections::BTreeSet;

use admission_gateway_cel::Quantity;
use serde_json::Value;

use super::decode::quantity;
use super::pod::MAX_CONTAINERS;
use crate::engine::json::{at, items, members, set_default};

const COMPUTE: [&str; 2] = ["cpu", "memory"];
/// No node has more sizes of huge pages.
const MAX_PAGE_SIZES: usize = 8;

fn containers<'a>(spec: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    items(&spec[key]).take(MAX_CONTAINERS)
}

fn all_containers(spec: &Value) -> impl Iterator<Item = &Value> {
    containers(spec, "containers").chain(containers(spec, "initContainers"))
}

/// Completes `spec.resources` from the containers, and its requests from its limits.
pub(super) fn pod_level_defaults(spec: &mut Value) {
    if members(&spec["resources"]).next().is_none() {
        return;
    }
    let limits = all_containers(spec)
        .chain([&*spec])
        .flat_map(|one| members(&one["resources"]["limits"]));
    let pages = limits
        .map(|(name, _)| name)
        .filter(|name| name.starts_with("hugepages-"));
    let pages = Vec::from_iter(
        BTreeSet::from_iter(pages)
            .into_iter()
            .take(MAX_PAGE_SIZES)
            .cloned(),
    );
    for name in &pages {
        if spec["resources"]["requests"][name].is_null()
            && let Some(total) = total(spec, "limits", name)
        {
            set_default(at(spec, &["resources", "limits"]), name, total);
        }
    }
    if spec["resources"]["limits"].is_null() {
        return;
    }
    for name in COMPUTE.into_iter().chain(pages.iter().map(String::as_str)) {
        let total = total(spec, "requests", name).filter(|_| COMPUTE.contains(&name));
        if let Some(request) = total.or_else(|| spec["resources"]["limits"].get(name).cloned()) {
            set_default(at(spec, &["resources", "requests"]), name, request);
        }
    }
}

/// The most that the containers need at one time. Sidecars go on running, and other init containers end.
fn total(spec: &Value, side: &str, name: &str) -> Option<Value> {
    let amount = |container: &Value| quantity(&container["resources"][side][name]);
    let add =
        |a: Option<Quantity>, b: Option<Quantity>| a.into_iter().chain(b).reduce(|a, b| a.plus(&b));
    let larger = |a, b| if b > a { b } else { a };
    let mut running = containers(spec, "containers").map(amount).fold(None, add);
    let (mut sidecars, mut starting) = (None, None);
    for container in containers(spec, "initContainers") {
        if container["restartPolicy"] == "Always" {
            running = add(running, amount(container));
            sidecars = add(sidecars, amount(container));
        } else {
            starting = larger(starting, add(amount(container), sidecars.clone()));
        }
    }
    Some(larger(running, starting)?.to_string().into())
}

pub(super) fn quality_of_service(spec: &Value) -> &'static str {
    let holders = match spec["resources"].is_object() {
        true => vec![spec],
        false => all_containers(spec).collect(),
    };
    let amounts = holders.into_iter().flat_map(|holder| {
        let amount = |side: &str, name: &str| {
            quantity(&holder["resources"][side][name]).filter(|one| one.sign() > 0)
        };
        COMPUTE.map(|name| (amount("requests", name), amount("limits", name)))
    });
    let amounts = Vec::from_iter(amounts);
    if amounts.iter().all(|both| *both == (None, None)) {
        "BestEffort"
    } else if amounts
        .iter()
        .all(|(request, limit)| limit.is_some() && request == limit)
    {
        "Guaranteed"
    } else {
        "Burstable"
    }
}
