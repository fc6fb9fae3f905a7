//! Adds the policies in included manifests to a configuration.

use std::sync::Arc;

use crate::manifests::{self, Manifest, Translated};
use crate::source::Item;
use crate::{Config, Fault, Problem, Source};

/// Returns what can't be run.
pub(super) fn add(
    objects: &[Arc<Manifest>],
    is_partial: bool,
    config: &mut Config,
    source: &mut Source,
) -> Vec<Problem> {
    let mut all = manifests::translate(objects, is_partial);
    for policy in all.policies {
        add_one(policy, config, source);
    }
    source.notes.append(&mut all.notes);
    // Manifests among which there is no policy at all were most likely included by mistake.
    let may_be_meant = is_partial || objects.iter().any(|one| one.is_about_policy());
    for object in all.unused {
        let refusal = match object.kind() {
            "" => "this has no `kind`; a file holds either manifests or backends and routes",
            _ if object.has_sections() => {
                "a file with backends, routes or exceptions has no `kind`; remove it"
            }
            "Secret" => "included files are copied into a ConfigMap, so they can't hold a Secret",
            kind if kind.ends_with("WebhookConfiguration") => {
                "`import` converts webhook configurations"
            }
            _ if !may_be_meant => "this is no policy, and no included file holds one",
            "CustomResourceDefinition" | "Kustomization" => continue,
            _ => {
                let message = "it is no policy, and no policy's parameter, so it is left out";
                source.notes.push(object.problem("", message));
                continue;
            }
        };
        all.problems.push(object.problem("", refusal));
    }
    all.problems
}

fn add_one(policy: Translated, config: &mut Config, source: &mut Source) {
    let index = config.backends.len();
    for Fault { place, message } in policy.hazards {
        let hazard = Fault::new(format!("backends[{index}].{place}"), message);
        source.without_effect.push(hazard);
    }
    let mut record = |list| {
        let origin = Item::Translated(policy.origin.clone());
        source.items.entry(list).or_default().push(origin);
    };
    record("backends");
    config.backends.push(policy.backend);
    if let Some(route) = policy.route {
        record("routes");
        config.routes.push(route);
    }
}
