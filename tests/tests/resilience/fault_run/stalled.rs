//! A replica's log and decision log, as pipes that are read only between the parts of the run.

use std::time::Duration;

use admission_gateway_tests::{Gateway, Scrape, eventually};
use tokio::net::unix::pipe::{OpenOptions, Receiver};
use tokio::time::timeout;

use super::policies::DECISION_LOG;

const LOG: &str = "log";
/// A pipe that stays empty for this long has probably been read to its end.
const QUIET: Duration = Duration::from_millis(200);

pub struct StalledLogs([Receiver; 2]);

impl StalledLogs {
    /// The shell commands that make the pipes.
    pub fn commands() -> String {
        format!("rm -f {LOG} {DECISION_LOG}; mkfifo {LOG} {DECISION_LOG}; exec 2<>{LOG}")
    }

    /// A restart makes new pipes, so this must come after the last one.
    pub fn of(replica: &Gateway) -> Self {
        let open = |name| OpenOptions::new().open_receiver(replica.path(name));
        Self([LOG, DECISION_LOG].map(|name| open(name).unwrap()))
    }

    /// Reads until the replica has nothing queued, so that the queues can't hide a leak. Returns the log's text.
    pub async fn drain(&self, replica: &Gateway) -> String {
        let queued = async || {
            Scrape::of(replica)
                .await
                .sum("queue_items", &["decision_log"])
        };
        assert!(queued().await > 0.0, "the decision log did not stall");
        let mut text = Vec::new();
        let read = async |pipe: &Receiver, text: &mut Vec<u8>| {
            let mut buffer = vec![0; 1 << 16];
            while timeout(QUIET, pipe.readable()).await.is_ok() {
                match pipe.try_read(&mut buffer) {
                    Ok(0) => break,
                    Ok(length) => text.extend(&buffer[..length]),
                    Err(_would_block) => {}
                }
            }
        };
        eventually("the queues to be empty", async || {
            read(&self.0[0], &mut text).await;
            read(&self.0[1], &mut Vec::new()).await;
            queued().await == 0.0
        })
        .await;
        String::from_utf8_lossy(&text).into_owned()
    }
}
