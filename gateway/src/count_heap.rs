//! Counts the bytes that are allocated and not yet freed, for the test that looks for leaks.
//!
//! Resident memory can't show a small leak, because the allocator keeps freed pages as it sees fit.
//! Counting costs every allocation an atomic operation, so the usual build leaves it out.

use std::io::Write;
use std::os::unix::net::UnixListener;

use cap::Cap;
use mimalloc::MiMalloc;

#[cfg_attr(feature = "count-heap", global_allocator)]
static ALLOCATOR: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

/// Tells the count to whoever connects to the socket that `HEAP_SOCKET` names.
pub(crate) fn serve() {
    if let Some(Ok(listener)) = std::env::var_os("HEAP_SOCKET").map(UnixListener::bind) {
        std::thread::spawn(move || {
            for mut asker in listener.incoming().flatten() {
                write!(asker, "{}", ALLOCATOR.allocated()).ok();
            }
        });
    }
}
