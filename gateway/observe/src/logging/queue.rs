//! Lines on their way to standard error. Only this module's thread waits for whoever reads them.

use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::background;
use crate::counters;

const MAX_BYTES: usize = 1 << 20;
/// How long the exit waits for the last lines to be read.
pub const LAST_LINES: Duration = Duration::from_secs(1);

/// The size of the lines that are not yet written.
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Takes each write as one line.
pub(super) struct Queue(mpsc::Sender<Vec<u8>>);

impl Queue {
    pub(super) fn start() -> io::Result<Self> {
        let (queue, lines) = mpsc::channel::<Vec<u8>>();
        background::spawn_thread("log", move || {
            for line in lines {
                if io::stderr().write_all(&line).is_err() {
                    counters::dropped("log", "failed");
                }
                BYTES.fetch_sub(line.len(), Relaxed);
            }
        })?;
        Ok(Self(queue))
    }
}

impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let fits = BYTES.fetch_add(line.len(), Relaxed) < MAX_BYTES;
        if !fits || self.0.send(line.to_vec()).is_err() {
            BYTES.fetch_sub(line.len(), Relaxed);
            counters::dropped("log", "full");
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits a moment for the queue to empty.
pub fn flush() {
    let started = Instant::now();
    while BYTES.load(Relaxed) > 0 && started.elapsed() < LAST_LINES {
        std::thread::sleep(Duration::from_millis(1));
    }
}
