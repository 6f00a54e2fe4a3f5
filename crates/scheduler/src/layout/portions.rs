//! Shares a count out among takers that each have a cap.

/// The highest number up to `high` that passes, given that `low` does and that those which pass come first.
pub fn highest(mut low: u32, mut high: u32, passes: impl Fn(u32) -> bool) -> u32 {
    while low < high {
        let middle = high - (high - low) / 2;
        if passes(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

/// Shares `total` out so that each gets at least `least` and at most its cap.
pub fn portions(total: u32, least: u32, caps: &[u32], even: bool) -> Vec<u32> {
    let sum_at = |level: u32| caps.iter().map(|&cap| u64::from(cap.min(level))).sum::<u64>();
    let level = if even { highest(least, total, |level| sum_at(level) <= total.into()) } else { least };
    let mut rest = u64::from(total).saturating_sub(sum_at(level)) as u32;
    let portions = caps.iter().map(|&cap| {
        let base = cap.min(level);
        let more = rest.min(cap - base).min(if even { 1 } else { u32::MAX });
        rest -= more;
        base + more
    });
    portions.collect()
}

/// As [`portions`], dealt out in turns of `size`.
pub fn planes(total: u32, least: u32, caps: &[u32], size: u32) -> Vec<u32> {
    let after = |rounds: u32, cap: u32| rounds.saturating_mul(size).max(least).min(cap);
    let sum_after = |rounds: u32| caps.iter().map(|&cap| u64::from(after(rounds, cap))).sum::<u64>();
    let rounds = highest(0, total, |rounds| sum_after(rounds) <= total.into());
    let mut rest = u64::from(total).saturating_sub(sum_after(rounds)) as u32;
    let portions = caps.iter().map(|&cap| {
        let more = rest.min(after(rounds.saturating_add(1), cap) - after(rounds, cap));
        rest -= more;
        after(rounds, cap) + more
    });
    portions.collect()
}
