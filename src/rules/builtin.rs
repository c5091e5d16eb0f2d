//! The rules that are code, because no single pattern states them.

/// Declares each with its name, its family and what it does.
macro_rules! builtins {
    ($($variant:ident $name:literal $family:literal $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Builtin {
            $(#[doc = $summary] $variant,)*
        }

        impl Builtin {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }

            pub fn family(self) -> &'static str {
                [$($family,)*][self as usize]
            }
        }
    };
}

builtins! {
    KnownValue "known-value" "algebra" "A value whose facts leave one possibility is that constant.",
    DropAttributes "drop-attributes" "algebra" "A call may lose the attributes that make poison.",
    DropFlags "drop-flags" "algebra" "An op may be its twin without flags.",
    Address "address-offsets" "algebra" "Constant offsets of an address add up.",
    DemandedBits "demanded-bits" "bits" "What computes only bits that its user ignores is left out.",
    DecidedCompare "decided-compare" "compare" "A compare of values whose order is known is a constant.",
    RangeLogic "range-logic" "compare" "Two tests of one value against constants are one range test.",
    Specialize "specialize-arms" "conditions" "Each arm of a select is simplified under its condition.",
    Context "specialize-block" "conditions" "Code is simplified under the branches and assumes above it.",
    OneSide "read-on-one-side" "select" "A select that matters on one side of its condition is that arm.",
    IntoSelect "into-select" "select" "An op of a select is a select of ops.",
    OutOfSelect "out-of-select" "select" "A select of like ops is an op of selects.",
    SelectTree "select-tree" "select" "Selects on logic over a few tests are a tree on those tests.",
    IntoPhi "into-phi" "phi" "An op of a phi is a phi of ops.",
    OutOfPhi "out-of-phi" "phi" "A phi of like ops is an op of phis.",
    TrivialPhi "trivial-phi" "phi" "A phi of one value is that value.",
    TwinPhi "twin-phi" "phi" "Phis that start alike and step alike are one.",
    PhiToSelect "phi-to-select" "phi" "A phi that one branch decides is a select.",
    SelectToPhi "select-to-phi" "phi" "A select that the edges into a join decide is a phi.",
    Aggregate "aggregate" "extractvalue" "A field that was just set is that value; a rebuilt aggregate is the original.",
    PhiWeb "phi-web" "extractvalue" "A web of phis of one field is that field of a web of phis.",
    PushFreeze "push-freeze" "freeze" "A freeze moves onto the operands that may be poison.",
    AddFreeze "add-freeze" "freeze" "A value that may be undef is frozen, so that a rewrite may read it twice.",
    ShareFreeze "share-freeze" "freeze" "What follows a freeze reads it in place of its operand.",
    Thaw "thaw-condition" "freeze" "A select needs no freeze of a compare of its own arms, unless one may be undef.",
    Reuse "reuse" "placement" "A value that is computed already is used again.",
    Hoist "hoist" "placement" "Like ops in several blocks are computed once above them.",
    Sink "sink" "placement" "An op moves down to its users, or is computed again at each.",
    FoldBranch "fold-branch" "control" "A branch or switch whose outcome is known is a jump.",
    Flatten "flatten" "control" "A diamond of cheap arms is selects.",
    SwitchToBranch "switch-to-branch" "control" "A switch on what a few tests decide is branches on them.",
    SelectToBranch "select-to-branch" "control" "Selects on one condition are a branch.",
    SplitLanes "split-lanes" "gpu" "Vector phis and ops are one scalar for each lane that is read.",
    HighHalf "high-half" "gpu" "A 64-bit compare or sum that the low half cannot affect is a 32-bit one.",
    Narrow "narrow-wide" "gpu" "64-bit ops whose values fit in 32 bits are 32-bit ops.",
    Regroup "regroup-uniform" "gpu" "The uniform operands of an associative op combine first.",
    Anchor "anchor" "gpu" "Ops that end more live ranges than they start are kept above a join.",
    Recompute "recompute" "gpu" "A cheap value that would live across the peak is computed again after it.",
    Reorder "reorder" "gpu" "The ops of a block are put in an order that keeps few values live.",
    FlowEdge "flow-edge" "gpu" "An arm's free phi inputs are hoisted onto the edge to a flow block.",
}

/// The built-in rules that are switched off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disabled(u64);

impl Disabled {
    pub fn insert(&mut self, rule: Builtin) {
        self.0 |= 1 << rule as u32;
    }

    pub fn allows(self, rule: Builtin) -> bool {
        self.0 & 1 << rule as u32 == 0
    }
}
