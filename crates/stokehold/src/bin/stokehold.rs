//! Every command, by the name that it is called as.

fn main() -> std::process::ExitCode {
    cli::main(scheduler::simulator::replay)
}
