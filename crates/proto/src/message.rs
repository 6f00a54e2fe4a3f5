//! From a plain type to bytes, and back.

use prost::Message as _;

use crate::{Convert, DecodeError};

/// What can be stored or sent by itself.
pub trait Message: Convert<Encoded: prost::Message + Default> {
    fn encode_to_vec(&self) -> Vec<u8> {
        self.to_encoded().encode_to_vec()
    }

    /// Costs about as much as encoding it.
    fn encoded_len(&self) -> usize {
        self.to_encoded().encoded_len()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::from_encoded(Self::Encoded::decode(bytes)?)
    }

    /// With its length before it, for a place where other bytes may follow.
    fn encode_length_delimited_to_vec(&self) -> Vec<u8> {
        self.to_encoded().encode_length_delimited_to_vec()
    }

    /// Moves `bytes` past it.
    fn decode_length_delimited(bytes: &mut &[u8]) -> Result<Self, DecodeError> {
        Self::from_encoded(Self::Encoded::decode_length_delimited(bytes)?)
    }
}

impl<T: Message> Message for Box<T> {}
