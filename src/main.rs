//! The `allot` command.

fn main() -> std::process::ExitCode {
    allotment::cli::run(std::env::args_os().collect())
}
