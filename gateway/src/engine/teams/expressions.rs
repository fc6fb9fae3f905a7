//! Bounds what compiling a team's expressions takes. A few bytes of a regular expression can come to megabytes.

use std::collections::HashMap;

use admission_gateway_config::{Config, Fault, Team};

use crate::engine::cel::{Expression, Pattern};

/// The parser takes about 3 KiB for each.
const MAX_EXPRESSION_CHARS: usize = 8000;
const MAX_PATTERNS: usize = 50;
const MAX_PATTERN_BYTES: usize = 1000;
/// Together they then take a few megabytes.
const MAX_EXPANDED_SIZE: usize = 50_000;

/// For each team that passes a limit, the backend or route at which it does.
pub(crate) fn excess(config: &Config) -> Vec<Fault> {
    let mut tally = Tally::default();
    for (index, backend) in config.backends.iter().enumerate() {
        let Some((team, cel)) = backend.team.as_ref().zip(backend.cel.as_ref()) else {
            continue;
        };
        let sources = cel.expressions().map(|(_, source)| source);
        tally.add(team, format!("backends[{index}].cel"), sources);
    }
    for (index, route) in config.routes.iter().enumerate() {
        let Some(team) = &route.team else { continue };
        let conditions = route
            .matcher
            .match_conditions
            .iter()
            .map(|one| &*one.expression);
        tally.add(
            team,
            format!("routes[{index}].match.matchConditions"),
            conditions,
        );
    }
    tally.faults.into_values().collect()
}

#[derive(Default)]
struct Tally<'a> {
    /// The number and the expanded size of each team's patterns so far.
    totals: HashMap<&'a str, (usize, usize)>,
    faults: HashMap<&'a str, Fault>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, team: &'a Team, place: String, sources: impl Iterator<Item = &'a str>) {
        let sources: Vec<_> = sources.collect();
        if sources
            .iter()
            .any(|source| source.chars().count() > MAX_EXPRESSION_CHARS)
        {
            let message = format!("a team's expression may have {MAX_EXPRESSION_CHARS} characters");
            self.faults
                .entry(&team.name)
                .or_insert(Fault::new(place, message));
            return;
        }
        let (count, size) = self.totals.entry(&team.name).or_default();
        let mut patterns = sources.into_iter().flat_map(Expression::patterns_in);
        let is_excess = |pattern: String| {
            *count += 1;
            if *count > MAX_PATTERNS || pattern.len() > MAX_PATTERN_BYTES {
                return true;
            }
            *size = size.saturating_add(Pattern::expanded_size(&pattern));
            *size > MAX_EXPANDED_SIZE
        };
        if patterns.any(is_excess) {
            let message = format!(
                "a team may have {MAX_PATTERNS} regular expressions of up to {MAX_PATTERN_BYTES} bytes, \
                 with {MAX_EXPANDED_SIZE} characters and ranges in all once repetitions are written out"
            );
            self.faults
                .entry(&team.name)
                .or_insert(Fault::new(place, message));
        }
    }
}
