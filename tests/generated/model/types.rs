//! Types, and values as flat lists of lanes.

use std::fmt;

/// The bits of a scalar. `None` is poison.
pub type Lane = Option<u128>;
/// The scalars of a value, with vectors and aggregates flattened.
pub type Lanes = smallvec::SmallVec<[Lane; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    Void,
    Int(u32),
    Float,
    Ptr,
    Vector(usize, Box<Type>),
    Array(usize, Box<Type>),
    Struct(Vec<Type>),
}

pub fn mask(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

pub fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}

/// The same bits in lanes of another width, little end first.
pub fn recut(lanes: &Lanes, from: u32, to: u32) -> Lanes {
    let step = if from.is_multiple_of(8) && to.is_multiple_of(8) { 8 } else { 1 };
    let piece = |at: u32| Some(lanes[(at / from) as usize]? >> (at % from) & mask(step));
    let lane =
        |start: u32| (0..to).step_by(step as usize).map(|at| Some(piece(start + at)? << at)).sum();
    (0..lanes.len() as u32 * from).step_by(to as usize).map(lane).collect()
}

impl Type {
    pub const BOOL: Self = Self::Int(1);

    pub fn vector(count: usize, lane: Self) -> Self {
        Self::Vector(count, lane.into())
    }

    /// The lanes of a vector or the fields of an aggregate.
    pub fn parts(&self) -> Vec<Self> {
        match self {
            Self::Vector(count, part) | Self::Array(count, part) => vec![*part.clone(); *count],
            Self::Struct(fields) => fields.clone(),
            _ => Vec::new(),
        }
    }

    pub fn lane(&self) -> &Self {
        if let Self::Vector(_, lane) = self { lane } else { self }
    }

    /// The same shape with other lanes.
    pub fn with_lane(&self, lane: Self) -> Self {
        if let Self::Vector(count, _) = self { Self::vector(*count, lane) } else { lane }
    }

    pub fn is_int(&self) -> bool {
        matches!(self.lane(), Self::Int(_))
    }

    pub fn lane_count(&self) -> usize {
        match self {
            Self::Void => 0,
            Self::Vector(count, part) | Self::Array(count, part) => count * part.lane_count(),
            Self::Struct(fields) => fields.iter().map(Self::lane_count).sum(),
            _ => 1,
        }
    }

    /// The bits in one lane; of an aggregate, in its widest.
    pub fn width(&self) -> u32 {
        match self {
            Self::Void => 0,
            Self::Int(width) => *width,
            Self::Float => 32,
            Self::Ptr => 64,
            Self::Vector(_, part) | Self::Array(_, part) => part.width(),
            Self::Struct(fields) => fields.iter().map(Self::width).max().unwrap_or(0),
        }
    }

    /// The type of each lane.
    pub fn scalars(&self) -> Vec<Self> {
        match self.parts() {
            parts if parts.is_empty() => vec![self.clone()],
            parts => parts.iter().flat_map(Self::scalars).collect(),
        }
    }

    /// The size of a scalar or a vector.
    pub fn bits(&self) -> u32 {
        self.width() * self.lane_count() as u32
    }

    /// A scalar constant as LLVM writes it.
    pub fn literal(&self, lane: Lane) -> String {
        match (self, lane) {
            (_, None) => "poison".into(),
            (Self::Float, Some(bits)) => {
                format!("0x{:016X}", f64::from(f32::from_bits(bits as u32)).to_bits())
            }
            (Self::Int(1), Some(bits)) => (bits & 1 == 1).to_string(),
            (_, Some(bits)) => signed(bits, self.width()).to_string(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Void => write!(out, "void"),
            Self::Int(width) => write!(out, "i{width}"),
            Self::Float => write!(out, "float"),
            Self::Ptr => write!(out, "ptr"),
            Self::Vector(count, lane) => write!(out, "<{count} x {lane}>"),
            Self::Array(count, part) => write!(out, "[{count} x {part}]"),
            Self::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(Self::to_string).collect();
                write!(out, "{{ {} }}", fields.join(", "))
            }
        }
    }
}
