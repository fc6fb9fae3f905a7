//! Runs a regular expression a byte at a time, so that the meter can stop it in the middle of a text.

use std::ops::Range;

use parking_lot::Mutex;
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::hybrid::regex::{Cache, Regex};
use regex_automata::hybrid::{BuildError, LazyStateID};
use regex_automata::nfa::thompson;
use regex_automata::{Anchored, Input};

use crate::meter::checkpoint;

const MAX_COMPILED_BYTES: usize = 10 << 20;
/// Between searches a cache belongs to no review's memory, so only a small one is kept.
const MAX_KEPT_BYTES: usize = 16 << 10;
const BYTES_PER_CHECKPOINT: usize = 64;

#[derive(Debug)]
pub(super) struct Searcher {
    regex: Regex,
    spare: Mutex<Option<Cache>>,
}

/// The automaton gave up, which its settings rule out.
pub(super) struct GaveUp;

pub(super) struct Search<'a> {
    searcher: &'a Searcher,
    cache: Cache,
    text: &'a str,
}

impl Searcher {
    pub(super) fn new(pattern: &str) -> Result<Self, Box<BuildError>> {
        let regex = Regex::builder()
            .dfa(DFA::config().skip_cache_capacity_check(true))
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES)))
            .build(pattern)?;
        let spare = Mutex::default();
        Ok(Self { regex, spare })
    }

    pub(super) fn search<'a, T>(
        &'a self,
        text: &'a str,
        work: impl FnOnce(&mut Search<'a>) -> T,
    ) -> T {
        let spare = self.spare.lock().take();
        let mut search = Search {
            searcher: self,
            cache: spare.unwrap_or_else(|| self.regex.create_cache()),
            text,
        };
        let result = work(&mut search);
        let (forward, reverse) = search.cache.as_parts();
        let never_filled = forward.clear_count() + reverse.clear_count() == 0;
        if never_filled && search.cache.memory_usage() <= MAX_KEPT_BYTES {
            *self.spare.lock() = Some(search.cache);
        }
        result
    }
}

impl<'a> Search<'a> {
    pub(super) fn is_match(&mut self) -> Result<bool, GaveUp> {
        Ok(self.end_of_match(0, true)?.is_some())
    }

    /// Tells `found` of each match in turn, until it returns false.
    pub(super) fn each(&mut self, mut found: impl FnMut(&'a str) -> bool) -> Result<(), GaveUp> {
        let (mut from, mut last_end) = (0, None);
        while from <= self.text.len()
            && let Some(Range { start, end }) = self.first_match(from)?
        {
            from = end + usize::from(start == end);
            // As in Go, an empty match counts neither inside a character nor right after a match.
            if let Some(text) = self.text.get(start..end)
                && (start < end || last_end != Some(end))
                && !found(text)
            {
                break;
            }
            last_end = Some(end);
        }
        Ok(())
    }

    fn end_of_match(&mut self, from: usize, is_any_enough: bool) -> Result<Option<usize>, GaveUp> {
        let (dfa, cache) = (self.searcher.regex.forward(), self.cache.as_parts_mut().0);
        let (input, bytes) = (Input::new(self.text).range(from..), self.text.as_bytes());
        let start = dfa.start_state_forward(cache, &input).map_err(|_| GaveUp)?;
        let steps = (from..=bytes.len()).map(|at| (at, bytes.get(at)));
        run(dfa, cache, start, steps, is_any_enough)
    }

    fn first_match(&mut self, from: usize) -> Result<Option<Range<usize>>, GaveUp> {
        let Some(end) = self.end_of_match(from, false)? else {
            return Ok(None);
        };
        let (dfa, cache) = (self.searcher.regex.reverse(), self.cache.as_parts_mut().1);
        let input = Input::new(self.text)
            .range(from..end)
            .anchored(Anchored::Yes);
        let start = dfa.start_state_reverse(cache, &input).map_err(|_| GaveUp)?;
        let steps = (from..=end)
            .rev()
            .map(|at| (at, self.text.as_bytes()[..at].last()));
        Ok(Some(
            run(dfa, cache, start, steps, false)?.ok_or(GaveUp)?..end,
        ))
    }
}

/// The last position at which the automaton matched. It tells of one on reading the byte beyond it.
fn run<'a>(
    dfa: &DFA,
    cache: &mut dfa::Cache,
    mut state: LazyStateID,
    steps: impl Iterator<Item = (usize, Option<&'a u8>)>,
    is_any_enough: bool,
) -> Result<Option<usize>, GaveUp> {
    let mut matched = None;
    for (count, (position, beyond)) in steps.enumerate() {
        if count % BYTES_PER_CHECKPOINT == 0 {
            checkpoint();
        }
        let next = match beyond {
            Some(&byte) => dfa.next_state(cache, state, byte),
            None => dfa.next_eoi_state(cache, state),
        };
        state = next.map_err(|_| GaveUp)?;
        if state.is_match() {
            matched = Some(position);
        }
        if state.is_dead() || is_any_enough && matched.is_some() {
            break;
        }
    }
    Ok(matched)
}

#[cfg(test)]
mod tests {
    use super::Searcher;

    #[test]
    fn it_finds_what_the_regex_crate_finds() {
        const PIECES: [&str; 14] = [
            "a",
            "b*",
            "é",
            ".",
            "(a|ab)",
            "b+?",
            "^",
            "$",
            "[^a]",
            "(?-u:\\b)",
            "(?m:^)",
            "a?",
            "|",
            "\n",
        ];
        let random = &mut fastrand::Rng::with_seed(22);
        for _ in 0..400 {
            let pattern: String = (0..random.u8(..5))
                .filter_map(|_| random.choice(PIECES))
                .collect();
            let (ours, theirs) = (
                Searcher::new(&pattern).unwrap(),
                regex::Regex::new(&pattern).unwrap(),
            );
            for _ in 0..10 {
                let text: String = (0..random.u8(..8))
                    .filter_map(|_| random.choice(['a', 'b', 'é', ' ', '\n']))
                    .collect();
                let mut found = Vec::new();
                let matches = ours.search(&text, |search| {
                    let collect = |one| {
                        found.push(one);
                        true
                    };
                    search.each(collect).and_then(|()| search.is_match()).ok()
                });
                let expected: Vec<_> = theirs.find_iter(&text).map(|one| one.as_str()).collect();
                assert_eq!(
                    (matches, found),
                    (Some(theirs.is_match(&text)), expected),
                    "{pattern:?} in {text:?}"
                );
            }
        }
    }
}
