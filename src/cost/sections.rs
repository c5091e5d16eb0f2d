//! Declares the sections of a cost file.

use serde::{Deserialize, Deserializer};

pub const MAX_WEIGHT: f64 = 1e6;

/// Declares a section of weights, each a number from zero to `MAX_WEIGHT`.
macro_rules! weights {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(deserialize_with = "crate::cost::sections::weight")] pub $field: f32,)*
        }
    };
}

/// Declares a section of whole numbers, each with its range.
macro_rules! limits {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $range:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: u32,)*
        }

        impl $name {
            /// The first key that is out of its range, and the range.
            pub(in crate::cost) fn fault(&self) -> Option<(&str, std::ops::RangeInclusive<u32>)> {
                let all = [$((stringify!($field), $range, self.$field),)*];
                all.into_iter().find(|it| !it.1.contains(&it.2)).map(|it| (it.0, it.1))
            }
        }
    };
}

pub(super) use {limits, weights};

pub(super) fn weight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    match f64::deserialize(deserializer)? {
        weight if (0.0..=MAX_WEIGHT).contains(&weight) => Ok(weight as f32),
        weight => {
            Err(serde::de::Error::custom(format!("{weight} is not between 0 and {MAX_WEIGHT}")))
        }
    }
}
