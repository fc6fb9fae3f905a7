//! Shares what was compiled from the same text, for as long as anything still uses it.
//!
//! A reload then compiles only what changed, and a call that outlives one keeps little alive.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

/// What is in use, by the hash of its text.
#[derive(Default)]
pub struct Reused<T>(LazyLock<Mutex<HashMap<blake3::Hash, Weak<T>>>>);

impl<T> Reused<T> {
    /// For a static.
    pub const fn new() -> Self {
        Self(LazyLock::new(Mutex::default))
    }

    /// `text` must hold all that the result depends on.
    pub fn get_or_compile<E>(
        &self,
        text: &str,
        compile: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let key = blake3::hash(text.as_bytes());
        if let Some(known) = self.0.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let compiled = Arc::new(compile()?);
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, one| one.strong_count() > 0);
        }
        all.insert(key, Arc::downgrade(&compiled));
        Ok(compiled)
    }
}
