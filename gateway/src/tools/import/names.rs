//! A webhook's name is unique only within its configuration, and a backend's must be so in the file.

use std::collections::{HashMap, HashSet};

use admission_gateway_config::Config;

use super::{Notes, Origin};

/// Leaves room for a suffix within the 253 characters of a name.
const MAX_STEM: usize = 230;

/// Validators get the names without a suffix, since people read them in denials.
pub(super) fn make_unique(config: &mut Config, origins: &[Origin<'_>], notes: &mut Notes) {
    let mut taken: HashSet<_> = config.backends.iter().map(|b| b.name.clone()).collect();
    // For each name, whether a mutator has it, and the last suffix given to a duplicate.
    let mut holders = HashMap::new();
    let mut in_turn: Vec<_> = config.backends.iter_mut().enumerate().collect();
    in_turn.sort_by_key(|(_, backend)| backend.mutating);
    for (index, backend) in in_turn {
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
            backend.name, origins[index].configuration
        ));
        config.routes[index].name.clone_from(&name);
        config.routes[index].backends = vec![name.clone()];
        backend.name = name;
    }
}
