//! Ties a plain type to its part of the schema. A field or variant that is missing on either side does not compile.

/// For a struct and the message of the same name.
///
/// ```text
/// message!(License { name, count });
/// ```
///
/// After a semicolon comes a field that is a struct in Rust, and whose own fields lie directly in the message:
///
/// ```text
/// message!(RunView { partition, holding; clock: RunClock { started, suspended } });
/// ```
///
/// `..Default::default()` after the braces is for a message with fields that only matter to the encoding.
#[macro_export]
macro_rules! message {
    ($name:ident { $($field:ident),* $(; $part:ident: $kind:ident { $($inner:ident),* })? } $(, ..$rest:expr)?) => {
        #[doc(hidden)]
        impl $crate::Convert for $name {
            type Encoded = $crate::schema::$name;

            fn to_encoded(&self) -> Self::Encoded {
                $crate::schema::$name {
                    $($field: $crate::Convert::to_encoded(&self.$field),)*
                    $($($inner: $crate::Convert::to_encoded(&self.$part.$inner),)*)?
                    $(..$rest)?
                }
            }

            fn from_encoded(encoded: Self::Encoded) -> Result<Self, $crate::DecodeError> {
                Ok(Self {
                    $($field: $crate::Convert::from_encoded(encoded.$field)?,)*
                    $($part: $kind { $($inner: $crate::Convert::from_encoded(encoded.$inner)?,)* },)?
                })
            }
        }

        impl $crate::Message for $name {}
    };
}

/// For an enum with data and a `oneof`. The variants with no data come after a semicolon.
///
/// ```text
/// oneof!(Event = schema::fact::Event { Configured, Submitted });          // a field of a struct
/// oneof!(Request in kind = schema::request::Kind { Submit; Statistics }); // a message with nothing else
/// oneof!(optional Item = schema::packet::Item { Credit; Bye });           // a field that is an `Option`
/// ```
///
/// A variant that this release does not know is an error, but for the last form, where it is `None`.
#[macro_export]
macro_rules! oneof {
    (optional $name:ident = $kind:ty { $($variants:tt)* }) => {
        #[doc(hidden)]
        impl $crate::Convert for $name {
            type Encoded = $kind;

            fn to_encoded(&self) -> Self::Encoded {
                $crate::oneof!(@encode self, $kind { $($variants)* })
            }

            fn from_encoded(encoded: Self::Encoded) -> Result<Self, $crate::DecodeError> {
                $crate::oneof!(@decode $name, Some(encoded), $kind { $($variants)* })
            }
        }
    };
    ($name:ident = $kind:ty { $($variants:tt)* }) => {
        #[doc(hidden)]
        impl $crate::Convert for $name {
            type Encoded = Option<$kind>;

            fn to_encoded(&self) -> Self::Encoded {
                Some($crate::oneof!(@encode self, $kind { $($variants)* }))
            }

            fn from_encoded(encoded: Self::Encoded) -> Result<Self, $crate::DecodeError> {
                $crate::oneof!(@decode $name, encoded, $kind { $($variants)* })
            }
        }
    };
    ($name:ident in $field:ident = $kind:ty { $($variants:tt)* }) => {
        #[doc(hidden)]
        impl $crate::Convert for $name {
            type Encoded = $crate::schema::$name;

            fn to_encoded(&self) -> Self::Encoded {
                $crate::schema::$name { $field: Some($crate::oneof!(@encode self, $kind { $($variants)* })) }
            }

            fn from_encoded(encoded: Self::Encoded) -> Result<Self, $crate::DecodeError> {
                $crate::oneof!(@decode $name, encoded.$field, $kind { $($variants)* })
            }
        }

        impl $crate::Message for $name {}
    };
    (@encode $value:expr, $kind:ty { $($variant:ident),* $(; $($unit:ident),*)? }) => {{
        type Kind = $kind;
        match $value {
            $(Self::$variant(data) => Kind::$variant($crate::Convert::to_encoded(data)),)*
            $($(Self::$unit => Kind::$unit(Default::default()),)*)?
        }
    }};
    (@decode $name:ident, $encoded:expr, $kind:ty { $($variant:ident),* $(; $($unit:ident),*)? }) => {{
        type Kind = $kind;
        match $encoded {
            $(Some(Kind::$variant(data)) => Ok(Self::$variant($crate::Convert::from_encoded(data)?)),)*
            $($(Some(Kind::$unit(_)) => Ok(Self::$unit),)*)?
            None => Err($crate::DecodeError::UnknownKind(stringify!($name))),
        }
    }};
}

/// For an enum without data and an `enum` of the schema. A code that this release does not know is an error.
#[macro_export]
macro_rules! enumeration {
    ($name:ident = $codes:ty { $($variant:ident),* }) => {
        #[doc(hidden)]
        impl $crate::Convert for $name {
            type Encoded = i32;

            fn to_encoded(&self) -> i32 {
                match self {
                    $(Self::$variant => <$codes>::$variant.into(),)*
                }
            }

            fn from_encoded(code: i32) -> Result<Self, $crate::DecodeError> {
                match <$codes>::try_from(code) {
                    $(Ok(<$codes>::$variant) => Ok(Self::$variant),)*
                    Err(_) => Err($crate::DecodeError::UnknownCode { enumeration: stringify!($name), code: code.into() }),
                }
            }
        }
    };
}
