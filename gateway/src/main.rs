//! The `admission-gateway` command.

fn main() -> std::process::ExitCode {
    #[cfg(feature = "count-heap")]
    admission_gateway::serve_heap_count();
    admission_gateway::run()
}
