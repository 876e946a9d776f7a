//! The `veilray` command.

fn main() -> std::process::ExitCode {
    veilray_cli::run_command_line()
}
