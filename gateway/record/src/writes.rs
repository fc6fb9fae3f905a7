//! Joins the records that one request to the API server left.
//!
//! The API server gives each webhook call a new uid, so records are joined by what they are about.
//! Alike requests, such as the Pods of one rollout, may be joined crosswise, which changes no count.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::Phase;

/// The API server gives a whole request a minute.
const WINDOW: SignedDuration = SignedDuration::from_secs(60);
const MAX_OPEN: usize = 8192;
const MAX_OPEN_BYTES: usize = 64 << 20;
const MAX_CANDIDATES: usize = 1024;

/// A record, with whatever else its reader knows of the review.
pub trait Part {
    /// Its phase, and when it arrived.
    fn place(&self) -> (Phase, Timestamp);
    /// Equal for all parts of a write.
    fn subject(&self) -> String;
    /// Whether two parts with one subject can be of one write.
    fn is_same_write(&self, other: &Self) -> bool;
    /// Roughly the memory that it takes.
    fn size(&self) -> usize;
}

/// Takes parts roughly in the order of time, and gives writes. Each has a part, and mutations come first.
pub struct Joiner<P> {
    /// Each with its subject.
    open: VecDeque<(String, Vec<P>)>,
    /// The number of writes taken so far. A write's number minus this is its index in `open`.
    taken: usize,
    /// The numbers of the open writes about each subject.
    by_subject: HashMap<String, VecDeque<usize>>,
    bytes: usize,
    now: Timestamp,
}

impl<P> Default for Joiner<P> {
    fn default() -> Self {
        Self {
            open: VecDeque::new(),
            taken: 0,
            by_subject: HashMap::new(),
            bytes: 0,
            now: Timestamp::MIN,
        }
    }
}

impl<P: Part> Joiner<P> {
    /// Adds the part to the latest write that it fits, or begins another.
    pub fn add(&mut self, part: P) {
        (_, self.now) = part.place();
        self.bytes += part.size();
        let subject = part.subject();
        let candidates = self.by_subject.entry(subject.clone()).or_default();
        let mut latest_first = candidates.iter().rev().take(MAX_CANDIDATES);
        let fits = |number: &&usize| {
            let (_, others) = &self.open[**number - self.taken];
            others.iter().all(|other| part.is_same_write(other))
        };
        if let Some(number) = latest_first.find(fits) {
            let (_, parts) = &mut self.open[number - self.taken];
            parts.push(part);
            parts.sort_by_key(Part::place);
        } else {
            candidates.push_back(self.taken + self.open.len());
            self.open.push_back((subject, vec![part]));
        }
    }

    /// The oldest write, if no more of it can come or there is no room to wait.
    pub fn take_finished(&mut self) -> Option<Vec<P>> {
        let (_, latest) = self.open.front()?.1.last()?.place();
        let finished = self.now.duration_since(latest) > WINDOW
            || self.open.len() > MAX_OPEN
            || self.bytes > MAX_OPEN_BYTES;
        finished.then(|| self.take_oldest())?
    }

    /// The oldest write, for when no more parts will come.
    pub fn take_oldest(&mut self) -> Option<Vec<P>> {
        let (subject, parts) = self.open.pop_front()?;
        self.taken += 1;
        self.bytes -= parts.iter().map(Part::size).sum::<usize>();
        let candidates = self.by_subject.get_mut(&subject)?;
        candidates.pop_front();
        if candidates.is_empty() {
            self.by_subject.remove(&subject);
        }
        Some(parts)
    }
}
