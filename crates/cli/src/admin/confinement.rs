//! The strict snap's copy of the commands cannot reach the user's files.

/// Whether this is the strict snap's copy, started through `snap run`.
pub fn is_confined() -> bool {
    std::env::var_os("SNAP").is_some_and(|snap| std::env::current_exe().is_ok_and(|path| path.starts_with(snap)))
}
