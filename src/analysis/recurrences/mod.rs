//! Scalar evolution: how the values of a loop change from trip to trip, and how many trips it makes.
//!
//! ```text
//! loop: %i = phi i32 [3, %entry], [%next, %loop]     %i is 3 + 2k on trip k
//!       %next = add nuw i32 %i, 2                    %next is 5 + 2k
//!       %more = icmp ult i32 %next, %n
//!       br i1 %more, label %loop, label %done        stays 5 < %n ? (%n - 6) / 2 + 1 : 0 times
//! ```

mod bit_counts;
mod builder;
mod evolution;
mod sum;
#[cfg(test)]
mod tests;
mod trips;

pub use bit_counts::{BitCount, BitStep};
pub use builder::Builder;
pub use evolution::{Evolution, Recurrence, Recurrences};
pub use sum::Sum;
pub use trips::{End, TripCount};
