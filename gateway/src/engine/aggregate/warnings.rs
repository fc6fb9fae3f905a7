//! All warnings, within what the API server passes on.

use std::collections::HashSet;

use admission_gateway_config::Action;

use crate::engine::decision::Call;
use crate::record::Filter;
use crate::text::shortened;

/// In code points. Past this the API server cuts every warning to 256 and drops the later ones.
pub(super) const BUDGET: usize = 4096;
/// For the line that counts what was left out.
const RESERVE: usize = 64;
/// A warning cut shorter than this tells nothing.
const SHORTEST_CUT: usize = 32;

pub(super) fn of(calls: &[Call]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut by_call: Vec<Vec<String>> = calls
        .iter()
        .filter(|call| call.action != Action::Audit)
        .map(|call| {
            call.warnings(Filter::NONE)
                .map(|text| text.to_string())
                .filter(|text| seen.insert(text.clone()))
                .collect()
        })
        .filter(|texts: &Vec<_>| !texts.is_empty())
        .collect();
    if by_call.iter().map(|texts| length(texts)).sum::<usize>() <= BUDGET {
        return by_call.concat();
    }
    // Backends with little to say go first, so that the rest of their share passes to the others.
    let mut by_need: Vec<_> = by_call.iter_mut().collect();
    by_need.sort_by_cached_key(|texts| length(texts));
    let (mut room, mut lost) = (BUDGET - RESERVE, 0);
    for (waiting, texts) in (1..=by_need.len()).rev().zip(by_need) {
        lost += keep_within(texts, room / waiting);
        room -= length(texts);
    }
    let mut kept = by_call.concat();
    kept.push(format!("{lost} more warnings were cut or left out"));
    kept
}

/// Returns how many did not survive whole.
fn keep_within(texts: &mut Vec<String>, mut share: usize) -> usize {
    let fits = |text: &&String| {
        let left = share.checked_sub(text.chars().count());
        left.map(|left| share = left).is_some()
    };
    let whole = texts.iter().take_while(fits).count();
    let lost = texts.split_off(whole);
    let partial = lost.first().filter(|_| share >= SHORTEST_CUT);
    texts.extend(partial.map(|text| shortened(text, share)));
    lost.len()
}

pub(super) fn length(texts: &[String]) -> usize {
    texts.iter().map(|text| text.chars().count()).sum()
}
