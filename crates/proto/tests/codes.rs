//! A code or a kind that this release does not know is an error, wherever it stands.
#![cfg(test)]

use model::{Fact, Invocation, Job, OutputStage, OutputTransfer, StepEnd, Transfer};
use prost::Message as _;
use stokehold_proto::{DecodeError, Message, schema};

/// Reads a message that has only this number, under this tag.
fn read<M: Message>(tag: u8, code: u8) -> Result<M, DecodeError> {
    M::decode(&[tag << 3, code])
}

#[test]
fn an_unknown_code_is_refused_and_named() {
    let with_state = |code| schema::StepEnd { state: schema::JobState { code }, ..Default::default() }.encode_to_vec();
    assert_eq!(StepEnd::decode(&with_state(4)).unwrap().state, model::JobState::Cancelled);
    assert_eq!(StepEnd::decode(&with_state(0)).unwrap().state, model::JobState::Pending);
    let error = StepEnd::decode(&with_state(99)).unwrap_err();
    assert!(error.is_from_later_release() && error.to_string().contains("code 99 for JobState"), "{error}");
}

#[test]
fn an_unknown_value_of_a_generated_enumeration_is_refused() {
    assert_eq!(read::<OutputTransfer>(1, 2).unwrap().stage, OutputStage::Delivered);
    let errors = [read::<OutputTransfer>(1, 99).err(), read::<Transfer>(1, 99).err(), read::<Invocation>(15, 99).err()];
    assert!(errors.iter().all(|error| error.as_ref().is_some_and(DecodeError::is_from_later_release)), "{errors:?}");
}

#[test]
fn a_record_with_an_unknown_code_deep_inside_is_refused_whole() {
    let outputs = Some(schema::OutputTransfer { stage: 99, ..Default::default() });
    let job = schema::Job { run: Some(schema::Run::default()), outputs, ..Default::default() };
    assert!(Job::decode(&job.encode_to_vec()).is_err_and(|error| error.is_from_later_release()));
}

#[test]
fn a_fact_of_an_unknown_kind_is_refused() {
    let mut fact = Vec::new();
    prost::encoding::uint32::encode(99, &1, &mut fact);
    assert_eq!(Fact::decode(&fact), Err(DecodeError::UnknownKind("Event")));
}
