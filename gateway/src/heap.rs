//! The allocator, which counts what each thread holds. The memory limit on CEL rests on that count.

use alloc_metrics::MetricAlloc;
use mimalloc::MiMalloc;

#[cfg(not(feature = "count-heap"))]
#[global_allocator]
static ALLOCATOR: MetricAlloc<MiMalloc> = MetricAlloc::new(MiMalloc);

/// This one counts for the whole process too, which costs every allocation an atomic operation.
#[cfg(feature = "count-heap")]
#[global_allocator]
static ALLOCATOR: cap::Cap<MetricAlloc<MiMalloc>> =
    cap::Cap::new(MetricAlloc::new(MiMalloc), usize::MAX);

/// Tells the bytes in use to whoever connects to the socket that `HEAP_SOCKET` names. Resident memory
/// can't show a test a small leak, because the allocator keeps freed pages as it sees fit.
#[cfg(feature = "count-heap")]
pub fn serve_heap_count() {
    use std::io::Write;
    use std::os::unix::net::UnixListener;

    if let Some(Ok(listener)) = std::env::var_os("HEAP_SOCKET").map(UnixListener::bind) {
        std::thread::spawn(move || {
            for mut asker in listener.incoming().flatten() {
                write!(asker, "{}", ALLOCATOR.allocated()).ok();
            }
        });
    }
}
