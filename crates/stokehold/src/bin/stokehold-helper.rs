fn main() -> std::process::ExitCode {
    helper::main()
}
