//! The binary that `./run serve` builds without the `all-commands` feature. Its name keeps it from replacing `veilray`.

fn main() -> std::process::ExitCode {
    veilray_cli::run_command_line()
}
