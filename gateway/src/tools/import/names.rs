//! A webhook's name is unique only within its configuration, and a backend's must be so in the file.

use std::collections::{HashMap, HashSet};

use super::{Notes, Translated};

/// Leaves room for a suffix within the 253 characters of a name.
const MAX_STEM: usize = 230;

/// Validators get the names without a suffix, since people read them in denials.
pub(super) fn make_unique(webhooks: &mut [Translated<'_>], notes: &mut Notes) {
    let mut taken: HashSet<_> = webhooks.iter().map(|w| w.backend.name.clone()).collect();
    // For each name, whether a mutator has it, and the last suffix given to a duplicate.
    let mut holders = HashMap::new();
    let mut in_turn: Vec<_> = webhooks.iter_mut().collect();
    in_turn.sort_by_key(|webhook| webhook.backend.mutating);
    for Translated {
        origin,
        backend,
        route,
    } in in_turn
    {
        let Some((holder_mutates, number)) = holders.get_mut(&backend.name) else {
            holders.insert(backend.name.clone(), (backend.mutating, 1));
            continue;
        };
        let stem: String = backend.name.chars().take(MAX_STEM).collect();
        let mut name = (backend.mutating && !*holder_mutates).then(|| format!("{stem}-mutating"));
        let name = loop {
            if let Some(free) = name.filter(|name| taken.insert(name.clone())) {
                break free;
            }
            *number += 1;
            name = Some(format!("{stem}-{number}"));
        };
        notes.add(format_args!(
            "{} of {}: named {name}, since another webhook has its name",
            backend.name, origin.configuration
        ));
        route.name.clone_from(&name);
        route.backends = vec![name.clone()];
        backend.name = name;
    }
}
