fn main() -> std::process::ExitCode {
    spinney::cli::main()
}
