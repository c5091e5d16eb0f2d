//! Types. They are small values, so a rewrite can make a new one without a table.

/// The floating-point formats whose constants are understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FloatKind {
    Half,
    BFloat,
    Single,
    Double,
}

impl FloatKind {
    pub fn bits(self) -> u32 {
        match self {
            Self::Half | Self::BFloat => 16,
            Self::Single => 32,
            Self::Double => 64,
        }
    }

    pub fn fraction_bits(self) -> u32 {
        match self {
            Self::Half => 10,
            Self::BFloat => 7,
            Self::Single => 23,
            Self::Double => 52,
        }
    }
}

/// A type that is not a vector, or the type of a vector's lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Void,
    /// From 1 to [`Type::MAX_INT_BITS`] bits.
    Int(u8),
    Float(FloatKind),
    /// An integral pointer whose index is as wide as itself.
    Ptr {
        space: u8,
        bits: u8,
    },
    /// The literal struct `{ iN, i1 }` that the overflow intrinsics return.
    Checked(u8),
    /// Any other struct or array: an index into `Tables::aggregates`.
    Aggregate(u32),
    /// Tokens, scalable vectors, wide integers and the like: an index into `Tables::opaque_types`.
    Opaque(u32),
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type {
    pub scalar: Scalar,
    /// Zero for anything but a fixed vector.
    pub lanes: u16,
}

impl Type {
    pub const MAX_INT_BITS: u32 = 128;
    pub const VOID: Self = Self::of(Scalar::Void);
    pub const BOOL: Self = Self::int(1);

    pub const fn of(scalar: Scalar) -> Self {
        Self { scalar, lanes: 0 }
    }

    pub const fn int(bits: u32) -> Self {
        Self::of(Scalar::Int(bits as u8))
    }

    pub fn with_lanes(self, lanes: u16) -> Self {
        Self { lanes, ..self }
    }

    /// The integer type of this shape with another width.
    pub fn with_width(self, bits: u32) -> Self {
        Self::int(bits).with_lanes(self.lanes)
    }

    pub fn lane(self) -> Self {
        Self::of(self.scalar)
    }

    pub fn is_vector(self) -> bool {
        self.lanes != 0
    }

    /// The width of an integer, or of the lanes of an integer vector.
    pub fn int_width(self) -> Option<u32> {
        match self.scalar {
            Scalar::Int(bits) => Some(bits.into()),
            _ => None,
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self.scalar, Scalar::Int(_))
    }

    pub fn is_bool(self) -> bool {
        self.scalar == Scalar::Int(1)
    }

    pub fn is_float(self) -> bool {
        matches!(self.scalar, Scalar::Float(_))
    }

    pub fn is_ptr(self) -> bool {
        matches!(self.scalar, Scalar::Ptr { .. })
    }

    pub fn is_aggregate(self) -> bool {
        matches!(self.scalar, Scalar::Aggregate(_) | Scalar::Checked(_))
    }

    pub fn is_opaque(self) -> bool {
        matches!(self.scalar, Scalar::Opaque(_))
    }

    /// The width of one lane; zero for aggregates and opaque types.
    pub fn lane_bits(self) -> u32 {
        match self.scalar {
            Scalar::Int(bits) | Scalar::Ptr { bits, .. } => bits.into(),
            Scalar::Float(kind) => kind.bits(),
            _ => 0,
        }
    }

    /// Whether these bits, as a lane of this type, are a denormal float.
    pub fn is_denormal(self, bits: u64) -> bool {
        let Scalar::Float(kind) = self.scalar else { return false };
        let magnitude = bits & (u64::MAX >> (65 - kind.bits()));
        magnitude != 0 && magnitude >> kind.fraction_bits() == 0
    }

    /// One for a scalar.
    pub fn lane_count(self) -> u32 {
        self.lanes.max(1).into()
    }

    pub fn total_bits(self) -> u32 {
        self.lane_bits() * self.lane_count()
    }
}

/// As LLVM spells it, but for aggregates and opaque types, whose parts only a function's tables know.
impl std::fmt::Display for Type {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.scalar {
            _ if self.is_vector() => write!(out, "<{} x {}>", self.lanes, self.lane()),
            Scalar::Void => write!(out, "void"),
            Scalar::Int(bits) => write!(out, "i{bits}"),
            Scalar::Float(FloatKind::Single) => write!(out, "float"),
            Scalar::Float(kind) => write!(out, "{}", format!("{kind:?}").to_lowercase()),
            Scalar::Ptr { .. } => write!(out, "ptr"),
            Scalar::Checked(bits) => write!(out, "{{i{bits}, i1}}"),
            Scalar::Aggregate(_) => write!(out, "aggregate"),
            Scalar::Opaque(_) => write!(out, "opaque"),
        }
    }
}
