//! The API server accepts rules that can never match, which a configuration refuses.

use std::collections::HashSet;

use super::{faults_of, rule};
use crate::{Operation, Rule};

impl Rule {
    /// The rule without the parts that match nothing, of each of which `note` hears. Nothing is
    /// corrected: that would send a policy requests that it has never had.
    pub fn pruned(mut self, mut note: impl FnMut(String)) -> Option<Self> {
        simplify(&mut self.api_groups, "*".into());
        simplify(&mut self.api_versions, "*".into());
        simplify(&mut self.operations, Operation::Any);
        simplify(&mut self.resources, "*/*".into());
        // One list at a time, since what is wrong with a resource depends on the groups that remain.
        loop {
            let faults = faults_of(|at| rule::check(&self, at));
            let Some(first) = faults.first() else {
                return Some(self);
            };
            let (key, values) = match first.place.split_once('[') {
                Some((key @ "apiGroups", _)) => (key, &mut self.api_groups),
                Some((key @ "apiVersions", _)) => (key, &mut self.api_versions),
                Some((key @ "resources", _)) => (key, &mut self.resources),
                _ => {
                    note(format!("is left out: `{}` {}", first.place, first.message));
                    return None;
                }
            };
            let mut dead = HashSet::new();
            for fault in faults.iter().filter(|fault| fault.place.starts_with(key)) {
                dead.insert(&fault.place);
                note(format!(
                    "loses a part that has no effect: {}",
                    fault.message
                ));
            }
            let kept = values.drain(..).enumerate();
            let kept = kept.filter(|(index, _)| !dead.contains(&format!("{key}[{index}]")));
            *values = kept.map(|(_, value)| value).collect();
            if values.is_empty() {
                return None;
            }
        }
    }
}

/// Leaves each value once, or the wildcard alone.
fn simplify<T: Clone + Eq + std::hash::Hash>(values: &mut Vec<T>, wildcard: T) {
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    if seen.contains(&wildcard) {
        *values = vec![wildcard];
    }
}
