//! The `admission-gateway` command.

fn main() -> std::process::ExitCode {
    admission_gateway::run()
}
