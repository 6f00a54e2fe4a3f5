//! The four daemons, dev mode, and the strict snap's hooks.

fn main() -> std::process::ExitCode {
    stokehold::main()
}
