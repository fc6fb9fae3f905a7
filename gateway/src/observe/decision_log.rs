//! The record of decisions, as JSON Lines.
//!
//! A request only copies its decision into a bounded queue. One thread makes lines of the
//! decisions and another writes them, so a stuck disk holds only text, and no old configuration.

mod pending;
pub(crate) mod reader;
pub(crate) mod record;
mod sink;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use admission_gateway_config as config;
use anyhow::Context;
use tokio::runtime::Handle;

use self::pending::Pending;
use self::sink::Sink;
use crate::background;
use crate::engine::decision::{Decision, Origin};
use crate::engine::snapshot::Snapshots;
use crate::observe::counters;
use crate::throttle::Throttle;

const QUEUE: &str = "decision_log";
const MAX_ITEMS: usize = 16_384;
const MAX_BYTES: usize = 32 << 20;
/// How often an idle writer looks whether its file is still the one to keep open.
const IDLE: Duration = Duration::from_millis(250);

pub(crate) struct DecisionLog {
    queue: mpsc::Sender<Pending>,
    backlog: Arc<Backlog>,
}

/// What has been queued and is not yet written.
#[derive(Default)]
struct Backlog {
    items: AtomicUsize,
    bytes: AtomicUsize,
}

/// Fails if the log can't be opened.
pub(crate) fn check(settings: &config::DecisionLog) -> anyhow::Result<()> {
    let Some(path) = &settings.path else {
        return Ok(());
    };
    sink::check(path).with_context(|| format!("can't open decisionLog.path {}", path.display()))
}

impl DecisionLog {
    pub(crate) fn start(snapshots: Snapshots) -> anyhow::Result<Self> {
        counters::queue_depth(QUEUE, 0);
        let backlog = Arc::<Backlog>::default();
        let (queue, decisions) = mpsc::channel();
        let (to_writer, lines) = mpsc::channel();
        let runtime = Handle::current();
        background::spawn_thread("decision records", move || {
            for pending in decisions {
                to_writer.send(runtime.block_on(Line::of(pending))).ok();
            }
        })?;
        let writer = Writer {
            sink: Sink::default(),
            snapshots,
            backlog: backlog.clone(),
        };
        background::spawn_thread("decision log", move || writer.run(&lines))?;
        Ok(Self { queue, backlog })
    }

    /// A follow-up holds only the comparisons of a decision that has been recorded.
    pub(crate) fn observe(&self, decision: &Decision, is_follow_up: bool) {
        let is_own_probe = decision.origin == Origin::Probe;
        if decision.snapshot.config.decision_log.path.is_none() || is_own_probe {
            return;
        }
        let size = Pending::size_of(decision);
        if !self.backlog.reserve(size) {
            counters::dropped(QUEUE, "full");
        } else if self
            .queue
            .send(Pending::new(decision, size, is_follow_up))
            .is_err()
        {
            self.backlog.release(size);
            counters::dropped(QUEUE, "failed");
        }
        counters::queue_depth(QUEUE, self.backlog.items.load(Relaxed));
    }

    pub(crate) async fn flush(&self) {
        while self.backlog.items.load(Relaxed) > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Backlog {
    /// An empty queue takes an item of any size.
    fn reserve(&self, size: usize) -> bool {
        let items = self.items.fetch_add(1, Relaxed);
        let bytes = self.bytes.fetch_add(size, Relaxed);
        let fits = items == 0 || (items < MAX_ITEMS && bytes + size <= MAX_BYTES);
        if !fits {
            self.release(size);
        }
        fits
    }

    fn release(&self, size: usize) {
        self.bytes.fetch_sub(size, Relaxed);
        self.items.fetch_sub(1, Relaxed);
    }
}

/// A record, and what the writer needs of the configuration under which it was made.
struct Line {
    text: anyhow::Result<Vec<u8>>,
    settings: config::DecisionLog,
    /// What it counts for in the backlog.
    size: usize,
}

impl Line {
    async fn of(pending: Pending) -> Self {
        Self {
            settings: pending.snapshot.config.decision_log.clone(),
            size: pending.size,
            text: pending.into_line().await,
        }
    }
}

struct Writer {
    sink: Sink,
    snapshots: Snapshots,
    backlog: Arc<Backlog>,
}

impl Writer {
    fn run(mut self, lines: &mpsc::Receiver<Line>) {
        loop {
            match lines.recv_timeout(IDLE) {
                Ok(line) => {
                    let size = line.size;
                    if let Err(error) = self.write(line) {
                        report(&error);
                    }
                    self.backlog.release(size);
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    let path = self.snapshots.borrow().config.decision_log.path.clone();
                    self.sink.close_unless_at(path.as_deref());
                    counters::queue_depth(QUEUE, self.backlog.items.load(Relaxed));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write(&mut self, Line { text, settings, .. }: Line) -> anyhow::Result<()> {
        let path = settings.path.as_deref().context("there is no path")?;
        let written = self.sink.append(path, settings.max_bytes.0, &text?);
        written.with_context(|| format!("can't write to {}", path.display()))
    }
}

fn report(error: &anyhow::Error) {
    static FAILURES: Throttle = Throttle::new();
    counters::dropped(QUEUE, "failed");
    if let Some(left_out) = FAILURES.admit() {
        let error = format!("{error:#}");
        tracing::warn!(error, left_out, "a decision was not recorded");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_is_bounded_in_items_and_in_bytes() {
        let backlog = Backlog::default();
        assert!(backlog.reserve(2 * MAX_BYTES));
        assert!(!backlog.reserve(1));
        backlog.release(2 * MAX_BYTES);
        let taken = (0..2 * MAX_ITEMS).filter(|_| backlog.reserve(1)).count();
        assert_eq!(taken, MAX_ITEMS);
    }
}
