//! The `machineid` program.

fn main() -> std::process::ExitCode {
    machineid::cli::main()
}
