//! Single values, and the enumerations that have Slurm's names.

use model::*;
use prost::encoding::{decode_varint, encode_varint};

use crate::{Convert, DecodeError, schema};

macro_rules! wrapped {
    ($($name:ident),*) => {$(
        impl Convert for $name {
            type Encoded = schema::$name;

            #[inline]
            fn to_encoded(&self) -> Self::Encoded {
                schema::$name { value: self.0.to_encoded() }
            }

            #[inline]
            fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
                Ok(Self(encoded.value))
            }
        }
    )*};
}

wrapped!(JobId, StepId, Uid, Gid, Megabytes, Time, Money, Signal, Text, BlobId);

macro_rules! coded {
    ($($name:ident),*) => {$(
        impl Convert for $name {
            type Encoded = schema::$name;

            fn to_encoded(&self) -> Self::Encoded {
                schema::$name { code: *self as u32 }
            }

            fn from_encoded(schema::$name { code }: Self::Encoded) -> Result<Self, DecodeError> {
                Self::from_code(code).ok_or(DecodeError::UnknownCode { enumeration: stringify!($name), code: code.into() })
            }
        }
    )*};
}

coded!(JobState, JobKind, Reason, Hold, Condition, GresScope, Distribution, SignalScope, RefusalKind);
coded!(Urgency, RebootStage, NextState, PrivateData);
coded!(MarkKind, NodeState, PowerState, PartitionState, PreemptMode, ReservationFlag, Backfill);
coded!(LimitKind, AdminLevel, QosFlag, CpuDistribution, GresBinding, AuditKind, AuditAction, RotationStage);

impl Convert for TresWeights {
    type Encoded = String;

    fn to_encoded(&self) -> String {
        self.to_string()
    }

    fn from_encoded(text: String) -> Result<Self, DecodeError> {
        Self::signed(&text).map_err(|_| DecodeError::Invalid("a list of weights cannot be read"))
    }
}

impl Convert for TimeLimit {
    type Encoded = schema::TimeLimit;

    fn to_encoded(&self) -> Self::Encoded {
        schema::TimeLimit { value: self.seconds().unwrap_or(0) }
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(Self::from_seconds(encoded.value))
    }
}

impl Convert for Token {
    type Encoded = schema::Token;

    fn to_encoded(&self) -> Self::Encoded {
        schema::Token { high: self.0, low: self.1 }
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(Self(encoded.high, encoded.low))
    }
}

impl Convert for IndexSet {
    type Encoded = schema::IndexSet;

    fn to_encoded(&self) -> Self::Encoded {
        let mut runs = Vec::with_capacity(3 * self.runs().len());
        for run in self.runs() {
            for number in run {
                encode_varint(number.into(), &mut runs);
            }
        }
        schema::IndexSet { runs }
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        let mut set = Self::default();
        let mut rest = encoded.runs.as_slice();
        while !rest.is_empty() {
            let run = [take_number(&mut rest)?, take_number(&mut rest)?, take_number(&mut rest)?];
            if !set.push_run(run) {
                return Err(DecodeError::Invalid("the runs of an index set do not ascend"));
            }
        }
        // Its members will be walked.
        if set.len() > limits::ARRAY_TASKS {
            return Err(DecodeError::Invalid("an index set is past the limit for an array's tasks"));
        }
        Ok(set)
    }
}

impl crate::Message for IndexSet {}

fn take_number(bytes: &mut &[u8]) -> Result<u32, DecodeError> {
    decode_varint(bytes)?.try_into().map_err(|_| DecodeError::Invalid("a number in an index set is too large"))
}

impl Convert for () {
    type Encoded = schema::Nothing;

    fn to_encoded(&self) -> Self::Encoded {
        schema::Nothing {}
    }

    fn from_encoded(_: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(())
    }
}

/// It takes no bytes.
impl crate::Message for () {}
