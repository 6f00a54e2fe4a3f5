use proptest::prelude::*;
use stokehold_model::{Megabytes, limits, seeded};

use crate::{limit, reads, refuses};

#[test]
fn sizes_round_up_to_a_megabyte_and_are_written_in_the_largest_whole_unit() {
    reads::<Megabytes>(&[("0", "0"), ("0G", "0"), ("1k", "1M"), ("1025K", "2M"), ("1024", "1G"), ("2048M", "2G")]);
    reads::<Megabytes>(&[("1g", "1G"), ("3000MB", "3000M"), ("1T", "1T")]);
}

#[test]
fn we_also_take_fractions_and_binary_suffixes() {
    reads::<Megabytes>(&[("1.5G", "1536M"), ("0.1G", "103M"), ("2GiB", "2G"), ("2 Gi", "2G"), ("1P", "1P")]);
}

#[test]
fn what_is_no_size_or_too_great_a_one_is_refused() {
    refuses::<Megabytes>(&["", "G", "1B", "-5", "1e3", "1.5", "1GG", ".G", "1Ké", "inf"]);
    for text in ["1025P", "99999999999999999999999"] {
        assert_eq!(limit(text.parse::<Megabytes>()), limits::MEGABYTES);
    }
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn a_size_reads_back(number in 0..=limits::MEGABYTES, shift in 0..40) {
        let size = Megabytes(number >> shift << shift);
        prop_assert_eq!(size.to_string().parse(), Ok(size));
    }
}
