use proptest::prelude::*;
use stokehold_model::grammar::gres::list;
use stokehold_model::{Gres, License, seeded};

use crate::{reads, refuses};

#[test]
fn a_resource_has_a_name_perhaps_a_kind_and_a_count() {
    reads::<Gres>(&[
        ("gpu", "gpu:1"),
        ("gpu:0", "gpu:0"),
        ("gres:gpu:2", "gpu:2"),
        ("gpu:a100", "gpu:a100:1"),
        ("gpu:2080ti:2", "gpu:2080ti:2"),
    ]);
    refuses::<Gres>(&["", "gpu:", ":2", "gpu:-1", "gpu:a:b", "gpu:a:1:2", "gpu:4294967296", "gpu:4194304k", "a b"]);
}

#[test]
fn a_license_has_a_name_and_a_count() {
    reads::<License>(&[("matlab", "matlab:1"), ("matlab:2", "matlab:2"), ("a@db:0", "a@db:0")]);
    refuses::<License>(&["", "matlab:", "matlab:x", "matlab:1:2"]);
}

#[test]
fn a_list_takes_commas_semicolons_or_the_word_none() {
    assert_eq!(["a,b:2;c", "", "NONE"].map(|text| list::<License>(text).unwrap().len()), [3, 0, 0]);
}

proptest! {
    #![proptest_config(seeded!(256))]

    #[test]
    fn resources_and_licenses_read_back(name in "[a-f][a-z0-9_]{0,6}", kind in prop::option::of("[0-9a-zA-Z][a-z0-9_.]{0,6}"), count in any::<u32>()) {
        let gres = Gres { name: name.clone(), kind, count };
        let license = License { name, count };
        prop_assert_eq!(gres.to_string().parse(), Ok(gres));
        prop_assert_eq!(license.to_string().parse(), Ok(license));
    }
}
