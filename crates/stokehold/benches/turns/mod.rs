//! Measuring in turns. `tests/benchmarks --beside` runs two builds' benchmarks at once and lets only one go on at a
//! time, so that a machine's changes of speed fall on both alike. A benchmark that runs alone never waits.

use std::time::{Duration, Instant};

/// Lets the other build take its turn. Returns how long that took.
pub fn give_way() -> Duration {
    let began = Instant::now();
    if std::env::var_os("BENCH_IN_TURNS").is_some() {
        println!("your turn");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }
    began.elapsed()
}

/// The median of `turns` figures, each measured in a turn of its own.
pub fn in_turns(turns: usize, mut measure: impl FnMut() -> f64) -> f64 {
    median((0..turns).map(|_| {
        give_way();
        measure()
    }))
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn milliseconds(action: impl FnOnce()) -> f64 {
    let began = Instant::now();
    action();
    began.elapsed().as_secs_f64() * 1000.0
}
