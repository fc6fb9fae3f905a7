//! The record of decisions, as JSON Lines.
//!
//! A request only copies its decision into a bounded queue. One thread, which no request wakes,
//! redacts and writes.

mod pending;
pub(crate) mod reader;
pub(crate) mod record;
mod sink;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::Handle;

use self::pending::Pending;
use self::sink::Sink;
use crate::decision::Decision;
use crate::logging::Throttle;
use crate::registration::Selection;
use crate::snapshot::Snapshots;
use crate::telemetry::metrics;

const QUEUE: &str = "decision_log";
const MAX_ITEMS: usize = 16_384;
const MAX_BYTES: usize = 32 << 20;
/// How long the writer rests when it has nothing to write, and when there is no log at all.
const REST: Duration = Duration::from_millis(20);
const LONG_REST: Duration = Duration::from_millis(250);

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

impl DecisionLog {
    /// Fails if the log can't be opened. After a reload, that only drops records.
    pub(crate) fn start(snapshots: Snapshots) -> anyhow::Result<Self> {
        let mut sink = Sink::default();
        if let Some(path) = &snapshots.borrow().config.decision_log.path {
            sink.check(path)
                .with_context(|| format!("can't open decisionLog.path {}", path.display()))?;
        }
        let (queue, queued) = mpsc::channel();
        let backlog = Arc::<Backlog>::default();
        let writer = Writer {
            sink,
            snapshots,
            backlog: backlog.clone(),
            runtime: Handle::current(),
        };
        std::thread::Builder::new()
            .name("decision-log".into())
            // Room for objects nested to the limit.
            .stack_size(8 << 20)
            .spawn(move || writer.run(&queued))?;
        Ok(Self { queue, backlog })
    }

    pub(crate) fn observe(&self, decision: &Decision) {
        let is_own_probe = decision.selection == Selection::Nothing;
        if decision.snapshot.config.decision_log.path.is_none() || is_own_probe {
            return;
        }
        let size = Pending::size_of(decision);
        if !self.backlog.reserve(size) {
            metrics::dropped(QUEUE, "full");
        } else if self.queue.send(Pending::new(decision, size)).is_err() {
            self.backlog.release(size);
            metrics::dropped(QUEUE, "failed");
        }
    }

    pub(crate) async fn flush(&self) {
        while self.backlog.items.load(Relaxed) > 0 {
            tokio::time::sleep(REST / 4).await;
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

struct Writer {
    sink: Sink,
    snapshots: Snapshots,
    backlog: Arc<Backlog>,
    runtime: Handle,
}

impl Writer {
    fn run(mut self, queued: &mpsc::Receiver<Pending>) {
        loop {
            match queued.try_recv() {
                Ok(pending) => {
                    metrics::queue_depth(QUEUE, self.backlog.items.load(Relaxed));
                    let size = pending.size;
                    if let Err(error) = self.write(pending) {
                        report(&error);
                    }
                    self.backlog.release(size);
                }
                Err(mpsc::TryRecvError::Empty) => self.rest(),
                Err(mpsc::TryRecvError::Disconnected) => return,
            }
        }
    }

    fn write(&mut self, pending: Pending) -> anyhow::Result<()> {
        let snapshot = pending.snapshot.clone();
        let settings = &snapshot.config.decision_log;
        let path = settings.path.as_deref().context("there is no path")?;
        let line = self.runtime.block_on(pending.into_line())?;
        let written = self.sink.append(path, settings.max_bytes.0, &line);
        written.with_context(|| format!("can't write to {}", path.display()))
    }

    fn rest(&mut self) {
        metrics::queue_depth(QUEUE, 0);
        let path = self.snapshots.borrow().config.decision_log.path.clone();
        self.sink.let_go_unless_at(path.as_deref());
        std::thread::sleep(if path.is_some() { REST } else { LONG_REST });
    }
}

fn report(error: &anyhow::Error) {
    static FAILURES: Throttle = Throttle::new();
    metrics::dropped(QUEUE, "failed");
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
