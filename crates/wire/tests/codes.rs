//! A code that this release does not know is an error, wherever it stands.

use model::{Job, JobState, Shipment, Transfer};
use prost::Message;
use stokehold_wire::{Await, Consignment, Invocation};

/// Gives a message that has only this number, under this tag.
fn read<M: Message + Default>(tag: u8, code: u8) -> Result<M, prost::DecodeError> {
    M::decode(&[tag << 3, code][..])
}

#[test]
fn an_unknown_code_is_refused_and_named() {
    assert_eq!(read(1, 4), Ok(JobState::Cancelled));
    assert_eq!(read(1, 0), Ok(JobState::Pending));
    let error = read::<JobState>(1, 99).unwrap_err();
    assert!(model::is_unknown_code(&error) && error.to_string().contains("code 99 for JobState"), "{error}");
}

#[test]
fn an_unknown_value_of_a_generated_enumeration_is_refused() {
    assert_eq!(read::<Shipment>(1, 2).unwrap().stage(), model::shipment::Stage::Delivered);
    let errors = [
        read::<Shipment>(1, 99).err(),
        read::<Transfer>(1, 99).err(),
        read::<Await>(2, 99).err(),
        read::<Consignment>(1, 99).err(),
        read::<Invocation>(15, 99).err(),
    ];
    assert!(errors.iter().all(|error| error.as_ref().is_some_and(model::is_unknown_code)), "{errors:?}");
}

#[test]
fn a_record_with_an_unknown_code_deep_inside_is_refused_whole() {
    let shipment = Shipment { stage: 99, ..Shipment::default() };
    let job = Job { shipment: Some(shipment.into()), ..Job::default() };
    assert!(Job::decode(&job.encode_to_vec()[..]).is_err_and(|error| model::is_unknown_code(&error)));
}
