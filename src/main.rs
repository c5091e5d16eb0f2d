fn main() -> std::process::ExitCode {
    eggopt::run_command_line()
}
