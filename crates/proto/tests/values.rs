//! Single values come back as they were, and no bytes can make one that is malformed.
#![cfg(test)]

use model::{IndexSet, StepSpec, Text, seeded};
use proptest::prelude::*;
use stokehold_proto::Message;

fn decoded(numbers: &[u32]) -> Option<IndexSet> {
    let mut bytes = Vec::new();
    prost::encoding::uint32::encode_packed(1, numbers, &mut bytes);
    IndexSet::decode(&bytes).ok()
}

#[test]
fn runs_that_do_not_ascend_are_refused() {
    for numbers in [&[5, 1, 1][..], &[1, 5, 0], &[1, 5], &[1, 5, 1, 5, 9, 1], &[7, 7, 1, 3, 3, 1]] {
        assert_eq!(decoded(numbers), None, "{numbers:?}");
    }
}

#[test]
fn a_set_from_a_socket_cannot_be_larger_than_an_array() {
    assert_eq!(decoded(&[1, 4_000_000, 1]).map(|set| set.len()), Some(4_000_000));
    assert_eq!(decoded(&[0, u32::MAX, 1]), None);
}

proptest! {
    #![proptest_config(seeded!(256))]

    #[test]
    fn a_set_reads_back(members in prop::collection::btree_set(prop_oneof![0..60_u32, any::<u32>()], 0..40)) {
        let set = IndexSet::from_iter(members);
        prop_assert_eq!(IndexSet::decode(&set.encode_to_vec()), Ok(set));
    }

    #[test]
    fn text_keeps_its_bytes(bytes: Vec<u8>) {
        let spec = StepSpec { name: Text(bytes), ..StepSpec::default() };
        prop_assert_eq!(StepSpec::decode(&spec.encode_to_vec()), Ok(spec));
    }
}
