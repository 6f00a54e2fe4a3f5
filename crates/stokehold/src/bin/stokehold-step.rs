//! Runs one step's tasks on one node. Only the helper starts it.

fn main() -> std::process::ExitCode {
    step::main()
}
