//! One line on a terminal that shows how far a long command has come.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use super::output::inert;

const INTERVAL: Duration = Duration::from_millis(100);
const ERASE: &str = "\r\x1b[K";

pub(super) struct Progress {
    /// Absent if standard error is not a terminal.
    drawn: Option<Instant>,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self {
            drawn: std::io::stderr().is_terminal().then(Instant::now),
        }
    }

    pub(super) fn show(&mut self, state: impl Display) {
        if let Some(drawn) = self.drawn.as_mut().filter(|at| at.elapsed() >= INTERVAL) {
            *drawn = Instant::now();
            // The cursor goes back, so that a line of the log takes this one's place.
            write!(std::io::stderr(), "{ERASE}{}\r", inert(state)).ok();
        }
    }

    pub(super) fn clear(&self) {
        if self.drawn.is_some() {
            write!(std::io::stderr(), "{ERASE}").ok();
        }
    }
}
