//! The list of passes. A target adds its own before and after the rounds.

use crate::passes::synthesize::SYNTHESIZE;
use crate::passes::{Pass, cfg, freeze, loops, memory, motion, phi};
use crate::rules::{Builtin, RuleId};
use crate::target::{self, Step, Use};

/// What runs before the plain rounds or, if the effort is thorough, in turn with them.
pub const REASONING: &[&dyn Pass] = &[
    &cfg::constraint_elimination::ConstraintElimination,
    &loops::exit_values::ExitValues,
    &loops::counters::Counters,
    &loops::sink_to_exit::SinkToExit,
];

/// The first step of a round: it builds the e-graph, applies the rules and extracts.
pub const SATURATE: &str = "saturate";

/// Edits of branches that stay only if the rounds after each make it pay.
pub const GAMBLES: &str = "gambles";

/// Looks for cheaper equals in what the rounds have left, in turn with further rounds.
pub const SYNTHESIS: &str = "synthesis";

/// The rest of a round.
pub const ROUND: &[&dyn Pass] = &[
    // These rest on the facts from the start of the round, so they come before any that drops flags.
    &freeze::thaw::ThawConditions,
    &freeze::push::PushFreezes,
    &freeze::share::ShareFreezes,
    &freeze::unguard::DropGuards,
    &phi::resolve_arms::ResolveArms,
    &phi::webs::PhiWebs,
    &phi::simplify_cycles::SimplifyCycles,
    &phi::widen::WidenPhis,
    &motion::gvn::Gvn,
    &memory::load_elimination::LoadElimination,
    &memory::dead_stores::DeadStores,
    &memory::promotion::Promotion,
    &motion::hoist::Hoist,
    &motion::sink::Sink,
    &cfg::constant_tables::ConstantTables,
    &cfg::jump_threading::JumpThreading,
    &cfg::if_conversion::IfConversion,
    &cfg::simplify_cfg::SimplifyCfg,
    &cfg::lower_switch::LowerSwitch,
    &cfg::switches::SimplifySwitches,
    &cfg::select_to_branch::SelectToBranch,
];

/// What follows all rounds, since it hides from them what each path knows.
pub const AFTER_ROUNDS: &[&dyn Pass] = &[&cfg::regions::MergeRegions];

/// What runs once a function is known to change.
pub const LAST: &[&dyn Pass] = &[&cfg::merge_blocks::MergeBlocks];

pub struct Listed {
    pub name: &'static str,
    pub when: String,
    pub rules: Vec<RuleId>,
}

/// Every pass of every target, in the order in which they run.
pub fn list() -> Vec<Listed> {
    let listed = |pass: &dyn Pass, when: &str| {
        let (name, rules) = pass.name_and_rules();
        Listed { name, when: when.into(), rules: rules.into() }
    };
    let (mut before, mut after, mut last) = (Vec::new(), Vec::new(), Vec::new());
    for target in target::ALL {
        let (name, recipe) = (target.name(), &target.recipes()[0]);
        let step = |Step { pass, usage }: &Step| match usage {
            Use::Never => listed(&**pass, &format!("{name}, with --measure")),
            _ => listed(&**pass, name),
        };
        before.extend(recipe.before.iter().map(step));
        after.extend(target.loop_passes().iter().map(|&pass| listed(pass, name)));
        after.extend(recipe.after.iter().map(step));
        last.extend(target.safeguards().iter().map(|&pass| listed(pass, &format!("{name}, last"))));
    }
    before.extend(REASONING.iter().map(|&pass| listed(pass, "between rounds")));
    let rules = Builtin::ALL.iter().map(|rule| rule.id()).collect();
    before.push(Listed { name: SATURATE, when: "each round".into(), rules });
    before.extend(ROUND.iter().map(|&pass| listed(pass, "each round")));
    let rules = cfg::gambles::RULES.into();
    before.push(Listed { name: GAMBLES, when: "between series of rounds".into(), rules });
    let (when, rules) = ("at high effort, or with --synthesize".into(), vec![SYNTHESIZE]);
    before.push(Listed { name: SYNTHESIS, when, rules });
    before.extend(AFTER_ROUNDS.iter().map(|&pass| listed(pass, "after the rounds")));
    after.extend(LAST.iter().map(|&pass| listed(pass, "last")));
    [before, after, last].into_iter().flatten().collect()
}

/// Every rule that is code.
pub fn rules() -> Vec<RuleId> {
    let mut rules: Vec<RuleId> = list().into_iter().flat_map(|pass| pass.rules).collect();
    rules.push(target::STEER);
    rules.sort_by_key(|rule| (rule.family, rule.name));
    rules.dedup();
    rules
}
