//! The four daemons, and dev mode.

fn main() -> std::process::ExitCode {
    stokehold::main()
}
