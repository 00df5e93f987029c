fn main() -> std::process::ExitCode {
    admitlint::cli::main()
}
