//! The `admission-gateway` command.

mod count_heap;

#[cfg(not(feature = "count-heap"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    if cfg!(feature = "count-heap") {
        count_heap::serve();
    }
    admission_gateway::run()
}
