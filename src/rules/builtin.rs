//! The rules that are code, because no single pattern states them.

/// What users call a rule that is code, in `--disable` and in reports. A pass declares its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleId {
    pub name: &'static str,
    pub family: &'static str,
}

/// Declares each that works on the e-graph, with its name, its family and what it does.
macro_rules! builtins {
    ($($variant:ident $name:literal $family:literal $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Builtin {
            $(#[doc = $summary] $variant,)*
        }

        impl Builtin {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn id(self) -> RuleId {
                const IDS: &[RuleId] = &[$(RuleId { name: $name, family: $family },)*];
                IDS[self as usize]
            }
        }
    };
}

builtins! {
    KnownValue "known-value" "algebra" "A value whose facts leave one possibility is that constant.",
    DropAttributes "drop-attributes" "algebra" "A call may lose the attributes that make poison.",
    DropFlags "drop-flags" "algebra" "An op may be its twin without flags.",
    Address "address-offsets" "algebra" "Like terms of an address, or of a difference of addresses, add up.",
    Polynomial "like-terms" "algebra" "A sum of products has a normal form, in which like terms add up.",
    Chain "like-operands" "algebra" "A chain of one bitwise op, or of minima or maxima, reads each operand once.",
    UndefOperand "undef-operand" "algebra" "An undef, or a poison lane, is whichever constant suits its user.",
    UndefinedArm "undefined-arm" "select" "A select does not choose an arm on which its user is undefined.",
    FreezeConstant "freeze-open" "freeze" "A frozen poison or undef is the constant that suits its users.",
    FloatSigns "negated-operand" "floats" "Adding a negation subtracts, and negations on both sides of a product cancel.",
    Reciprocal "reciprocal" "floats" "A division by a constant is a product, if that is exact or `arcp` allows it.",
    Threshold "threshold" "floats" "A compare of a monotone op with a constant is a compare of that op's operand.",
    Bitcast "bitcast-twice" "vectors" "Bit casts in a row are one, or none.",
    Shuffle "one-shuffle" "vectors" "Shuffles and inserts whose lanes come from two vectors are one shuffle, or none.",
    DemandedLanes "demanded-lanes" "vectors" "What computes only lanes that its user ignores is left out.",
    OutOfShuffle "out-of-shuffle" "vectors" "A shuffle of like ops is an op of shuffles, and the reverse.",
    ExtractLane "lane-of-op" "vectors" "One lane of a vector op is that op on one lane of each operand.",
    Reduce "reduce-lanes" "vectors" "One op over all lanes of a vector is a reduction. Like reductions join, and lose splats and cleared lanes.",
    MaskSelect "mask-select" "vectors" "Two values under opposite masks of whole lanes are a select or a shuffle.",
    ByteOffset "byte-offset" "pointers" "A typed `getelementptr` is one step by a number of bytes.",
    SameAddress "same-address" "loads" "Loads of the same bytes are one, however their addresses are computed.",
    LoadOfSelect "load-of-select" "loads" "A load at one of two addresses that have been loaded is a select.",
    JoinLoads "join-loads" "loads" "Adjacent loads that are put together or compared are one wider load.",
    LoadLanes "load-lanes" "loads" "Adjacent lanes of a loaded vector are a narrower load.",
    DemandedBits "demanded-bits" "bits" "What computes only bits that its user ignores is left out.",
    DecidedCompare "decided-compare" "compare" "A compare of values whose order is known is a constant.",
    RangeLogic "range-logic" "compare" "Two tests of one value against constants are one range test.",
    TruthTable "truth-table" "select" "Logic that reads a test twice is one op on its tests, if one has the same truth table.",
    Specialize "specialize-arms" "conditions" "Each arm of a select is simplified under its condition.",
    Context "specialize-block" "conditions" "Code is simplified under the branches and assumes above it.",
    IntoSelect "into-select" "select" "An op of a select is a select of ops.",
    OutOfSelect "out-of-select" "select" "A select of like ops is an op of selects.",
    SelectTree "select-tree" "select" "Selects on logic over a few tests are a tree on those tests.",
    IntoPhi "into-phi" "phi" "An op of a phi is a phi of ops.",
    OutOfPhi "out-of-phi" "phi" "A phi of like ops is an op of phis.",
    TrivialPhi "trivial-phi" "phi" "A phi of one value is that value.",
    PhiToSelect "phi-to-select" "phi" "A phi that one branch decides is a select.",
    SelectToPhi "select-to-phi" "phi" "A select that the edges into a join decide is a phi.",
    Aggregate "aggregate" "extractvalue" "A field that was just set is that value; a rebuilt aggregate is the original.",
    AddFreeze "add-freeze" "freeze" "A value that may be undef is frozen, so that a rewrite may read it twice.",
}
