//! Reports a backend's token file that has gone bad. Calls go on with the last token until it
//! expires, so nothing else would tell.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::yaml;
use http::HeaderValue;

use crate::background;
use crate::engine::snapshot::Snapshots;
use crate::files::read_file;
use crate::serve::health::Health;

const CHECK_EVERY: Duration = Duration::from_secs(2);

pub(super) fn follow(health: Arc<Health>) -> std::io::Result<()> {
    background::spawn_thread("token files", move || check_forever(&health))
}

fn check_forever(health: &Health) {
    let mut reported = None;
    loop {
        std::thread::sleep(CHECK_EVERY);
        let bad = files(&health.snapshots)
            .into_iter()
            .find(|file| !holds_token(file));
        if bad != reported {
            let cause = |file: &PathBuf| format!("{} holds no token", file.display());
            health.reloaded("token", bad.iter().map(cause).collect());
            if let Some(file) = bad.as_deref().map(Path::display) {
                tracing::error!(%file, "can't read a token from the file; the last good one stays");
            }
            reported = bad;
        }
    }
}

fn files(snapshots: &Snapshots) -> Vec<PathBuf> {
    let snapshot = snapshots.borrow();
    let backends = snapshot.config.backends.iter();
    let files = backends.filter_map(|backend| backend.connection()?.1.token_file.clone());
    files.collect()
}

fn holds_token(file: &Path) -> bool {
    let text = yaml::text(&read_file(file).unwrap_or_default()).unwrap_or_default();
    HeaderValue::try_from(text.trim()).is_ok_and(|token| !token.is_empty())
}
