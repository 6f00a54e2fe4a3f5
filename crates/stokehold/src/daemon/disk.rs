//! Notices a disk that is filling, while there is still time to do something about it.

use std::path::Path;

use model::Megabytes;

const FULL_PERCENT: u128 = 90;
/// With this much left, even a large disk that is nearly full gives time enough.
const AMPLE_BYTES: u64 = 20 << 30;

/// What is wrong with the disk that has `folder`, if anything. `what` is kept there.
pub fn fault(folder: &Path, what: &str) -> Option<String> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    describe(bytes(disk.f_blocks.saturating_sub(disk.f_bfree)), bytes(disk.f_bavail), what)
}

/// The percentage is that of `df`.
fn describe(used: u64, available: u64, what: &str) -> Option<String> {
    let size = u128::from(used) + u128::from(available);
    let percent = (u128::from(used) * 100).checked_div(size)?;
    let size = Megabytes((size >> 20) as u64);
    (percent >= FULL_PERCENT && available < AMPLE_BYTES)
        .then(|| format!("the disk of {what} is {percent}% full, of {size}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_filling_once_a_tenth_or_less_is_left_and_that_is_not_much() {
        const GIB: u64 = 1 << 30;
        assert_eq!(describe(91 * GIB, 9 * GIB, "its state").unwrap(), "the disk of its state is 91% full, of 100G");
        assert_eq!(describe(89 * GIB, 11 * GIB, "its state"), None);
        assert_eq!(describe(9500 * GIB, 500 * GIB, "its state"), None);
        assert_eq!(describe(0, 0, "its state"), None);
    }
}
