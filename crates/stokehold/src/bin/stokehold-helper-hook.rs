//! The hooks of the helper's snap, and what starts its service.

fn main() -> std::process::ExitCode {
    hooks::classic::main()
}
