//! The record of decisions, as JSON Lines.
//!
//! A request only puts its record into a bounded queue. One thread completes the records and makes
//! lines of them, and another writes these, so a stuck disk holds only text, and no old configuration.

mod sink;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use admission_gateway_config as config;
use admission_gateway_record::{Record, Redaction};
use anyhow::Context;
use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use self::sink::Sink;
use crate::throttle::Throttle;
use crate::{background, counters};

const QUEUE: &str = "decision_log";
const MAX_ITEMS: usize = 16_384;
const MAX_BYTES: usize = 32 << 20;
/// How often an idle writer looks whether its file is still the one to keep open.
const IDLE: Duration = Duration::from_millis(250);

/// The way to the writer.
pub struct DecisionLog {
    queue: mpsc::Sender<Queued<BoxFuture<'static, Record>>>,
    settings: Arc<ArcSwap<config::DecisionLog>>,
    backlog: Arc<Backlog>,
}

/// What has been queued and is not yet written.
#[derive(Default)]
struct Backlog {
    items: AtomicUsize,
    bytes: AtomicUsize,
}

/// Fails if the log can't be opened.
pub fn check(settings: &config::DecisionLog) -> anyhow::Result<()> {
    let Some(path) = &settings.path else {
        return Ok(());
    };
    sink::check(path).with_context(|| format!("can't open decisionLog.path {}", path.display()))
}

impl DecisionLog {
    pub(crate) fn start(settings: config::DecisionLog) -> anyhow::Result<Self> {
        counters::queue_depth(QUEUE, 0);
        let backlog = Arc::<Backlog>::default();
        let settings = Arc::new(ArcSwap::from_pointee(settings));
        let (queue, records) = mpsc::channel::<Queued<BoxFuture<_>>>();
        let (to_writer, lines) = mpsc::channel();
        let runtime = Handle::current();
        background::spawn_thread("decision records", move || {
            for Queued {
                content,
                settings,
                size,
            } in records
            {
                let content = line(runtime.block_on(content), settings.max_bytes.0);
                to_writer
                    .send(Queued {
                        content,
                        settings,
                        size,
                    })
                    .ok();
            }
        })?;
        let writer = Writer {
            sink: Sink::default(),
            settings: settings.clone(),
            backlog: backlog.clone(),
        };
        background::spawn_thread("decision log", move || writer.run(&lines))?;
        Ok(Self {
            queue,
            settings,
            backlog,
        })
    }

    pub(crate) fn reconfigure(&self, settings: config::DecisionLog) {
        self.settings.store(settings.into());
    }

    /// Queues a record under the `settings` of its review. `record` is called only if there is room
    /// for `size` bytes, and what it returns is awaited off the request path.
    pub fn write(
        &self,
        settings: &config::DecisionLog,
        size: usize,
        record: impl FnOnce() -> BoxFuture<'static, Record>,
    ) {
        if !self.backlog.reserve(size) {
            counters::dropped(QUEUE, "full");
        } else if self
            .queue
            .send(Queued {
                content: record(),
                settings: settings.clone(),
                size,
            })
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

/// A record or its line, and what the writer needs of the configuration under which it was made.
struct Queued<T> {
    content: T,
    settings: config::DecisionLog,
    /// What it counts for in the backlog.
    size: usize,
}

type Line = serde_json::Result<Vec<u8>>;

fn line(mut record: Record, max_bytes: usize) -> Line {
    record
        .calls
        .iter_mut()
        .for_each(|call| call.objects_to = None);
    let mut line = serde_json::to_vec(&record)?;
    if record.review.is_some() && line.len() >= max_bytes {
        (record.review, record.redacted) = (None, vec![Redaction::Review]);
        line = serde_json::to_vec(&record)?;
    }
    line.push(b'\n');
    Ok(line)
}

struct Writer {
    sink: Sink,
    settings: Arc<ArcSwap<config::DecisionLog>>,
    backlog: Arc<Backlog>,
}

impl Writer {
    fn run(mut self, lines: &mpsc::Receiver<Queued<Line>>) {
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
                    self.sink
                        .close_unless_at(self.settings.load().path.as_deref());
                    counters::queue_depth(QUEUE, self.backlog.items.load(Relaxed));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write(
        &mut self,
        Queued {
            content, settings, ..
        }: Queued<Line>,
    ) -> anyhow::Result<()> {
        let path = settings.path.as_deref().context("there is no path")?;
        let written = self.sink.append(path, settings.max_bytes.0, &content?);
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
