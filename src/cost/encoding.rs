//! The keys of a cost model's `bytes` section that have no counterpart among instructions.

use super::sections::{limits, weights};

weights!(
    /// What depends on an instruction's operands, and what is no instruction's own.
    Encoding {
        /// The size that counts as one instruction in prices and thresholds.
        unit,
        /// An op on more than 32 bits.
        wide_operand,
        /// An access to fewer than 32 bits.
        narrow_access,
        /// A constant within an op, up to and beyond `short_immediate` of the limits.
        short_immediate,
        long_immediate,
        /// A constant that a store holds; zero if a store cannot hold one.
        stored_immediate,
        /// What a move takes more for a constant that is not short, and again if it has over 32 bits.
        long_constant,
        wide_constant,
        /// The parts of an access's address.
        short_offset,
        long_offset,
        index,
        /// The code that gets the address of a global, and that which loads from the constant pool.
        symbol,
        pool_load,
        /// The move of an argument that is no constant, and no parameter in its own place.
        argument,
        /// The prologue and epilogue of a function that makes calls other than tail calls.
        frame,
        /// The code that checks a switch's range and jumps through a table, and one of its entries.
        jump_table,
        table_entry,
    }
);

limits!(
    /// Where one encoding gives way to another.
    EncodingLimits {
        /// Constants and offsets of less than this magnitude are short.
        short_immediate: 0..=u32::MAX,
        short_offset: 0..=u32::MAX,
        /// The fewest cases for which a switch gets a table; the same in a `minsize` function.
        table_cases: 1..=1000,
        minsize_table_cases: 1..=1000,
    }
);
