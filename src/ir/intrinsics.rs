//! The intrinsics without effects whose meaning is known, but which are no variants of `Op`.

use super::index_type;

index_type!(PureId);

impl PureId {
    /// Every function's table starts with these.
    pub const KNOWN: [&str; 25] = [
        "fabs",
        "copysign",
        "fptoui.sat",
        "fptosi.sat",
        "floor",
        "ceil",
        "trunc",
        "round",
        "roundeven",
        "rint",
        "nearbyint",
        "sqrt",
        "minnum",
        "maxnum",
        "minimum",
        "maximum",
        "vector.reduce.add",
        "vector.reduce.mul",
        "vector.reduce.and",
        "vector.reduce.or",
        "vector.reduce.xor",
        "vector.reduce.umin",
        "vector.reduce.umax",
        "vector.reduce.smin",
        "vector.reduce.smax",
    ];
    pub const FABS: Self = Self(0);
    pub const COPYSIGN: Self = Self(1);
    pub const FPTOUI_SAT: Self = Self(2);
    pub const FPTOSI_SAT: Self = Self(3);
    pub const FLOOR: Self = Self(4);
    pub const TRUNC: Self = Self(6);
    pub const SQRT: Self = Self(11);
    pub const MINNUM: Self = Self(12);
    pub(super) const FIRST_REDUCTION: usize = 16;

    /// Whether it computes a float as `fadd` does, so that it may give any NaN and flush a denormal.
    pub fn is_arithmetic(self) -> bool {
        (Self::FLOOR.index()..Self::FIRST_REDUCTION).contains(&self.index())
    }

    /// How it rounds to a whole number. Outside `strictfp`, `rint` and `nearbyint` round to even.
    pub fn rounding(self) -> Option<Rounding> {
        use Rounding::*;
        let all = [Down, Up, TowardZero, TiesAway, TiesToEven, TiesToEven, TiesToEven];
        all.get(self.index().checked_sub(Self::FLOOR.index())?).copied()
    }

    pub fn extremum(self) -> Option<Extremum> {
        let place = self.index().checked_sub(Self::MINNUM.index()).filter(|&it| it < 4)?;
        Some(Extremum { is_maximum: place % 2 == 1, ignores_nan: place < 2 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Down,
    Up,
    TowardZero,
    TiesAway,
    TiesToEven,
}

/// The lesser or the greater of two floats, where -0 is less than +0.
#[derive(Clone, Copy)]
pub struct Extremum {
    pub is_maximum: bool,
    /// As `minnum` and `maxnum` do. Those may still give a NaN for one that signals, and back ends
    /// differ in which of two zeros they give.
    pub ignores_nan: bool,
}
