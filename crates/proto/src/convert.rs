//! From a plain type to the generated one that encodes it, and back.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::DecodeError;

pub trait Convert: Sized {
    type Encoded;

    fn to_encoded(&self) -> Self::Encoded;

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError>;
}

macro_rules! unchanged {
    ($($name:ty),*) => {$(
        impl Convert for $name {
            type Encoded = Self;

            #[inline]
            fn to_encoded(&self) -> Self {
                self.clone()
            }

            #[inline]
            fn from_encoded(encoded: Self) -> Result<Self, DecodeError> {
                Ok(encoded)
            }
        }
    )*};
}

unchanged!(bool, u32, u64, i32, i64, f64, String, Vec<u8>, BTreeMap<u32, String>);

impl<T: Convert> Convert for Option<T> {
    type Encoded = Option<T::Encoded>;

    fn to_encoded(&self) -> Self::Encoded {
        self.as_ref().map(T::to_encoded)
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        encoded.map(T::from_encoded).transpose()
    }
}

impl<T: Convert> Convert for Vec<T> {
    type Encoded = Vec<T::Encoded>;

    fn to_encoded(&self) -> Self::Encoded {
        self.iter().map(T::to_encoded).collect()
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        let mut items = Self::with_capacity(encoded.len());
        for item in encoded {
            items.push(T::from_encoded(item)?);
        }
        Ok(items)
    }
}

impl<T: Convert> Convert for Box<T> {
    type Encoded = T::Encoded;

    fn to_encoded(&self) -> Self::Encoded {
        T::to_encoded(self)
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        T::from_encoded(encoded).map(Self::new)
    }
}

impl<T: Convert> Convert for Arc<T> {
    type Encoded = T::Encoded;

    fn to_encoded(&self) -> Self::Encoded {
        T::to_encoded(self)
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        T::from_encoded(encoded).map(Self::new)
    }
}
