//! The attributes and metadata that eggopt knows. Whatever is not listed stops a rewrite, and a proof.

use crate::ir::{Support, Type};

/// What a call of an intrinsic may say of itself, its result or its arguments, and still be moved,
/// merged or made anew without it. A front end puts the quoted ones on every call.
pub const DROPPABLE_ATTRIBUTES: &str = "alwaysinline builtin cold hot inlinehint memory minsize \
    mustprogress nobuiltin nocallback nocreateundeforpoison nofree noinline norecurse nosync \
    nounwind optsize speculatable strictfp willreturn \
    immarg inreg nofpclass noundef range signext zeroext \
    \"no-builtin* \"trap-func-name* \"uniform-work-group-size*";
/// The metadata that is lifted with an op, or that says nothing of one that touches no memory.
pub const DROPPABLE_METADATA: &str = "alias.scope annotation dbg fpmath llvm.access.group noalias \
    nosanitize noundef prof range srcloc tbaa unpredictable";

/// What a new load or store takes from its origin, wherever it runs and whatever it accesses.
pub const INHERITED_METADATA: &str = "DIAssignID annotation nontemporal nosanitize";
/// What a load or a store may lose when it is made anew.
pub const DROPPABLE_ACCESS_METADATA: &str = "amdgpu.noclobber dbg tbaa.struct";
/// What a new one takes too if it has kept its origin's type and attributes.
pub const UB_IMPLYING_METADATA: &str = "alias.scope align dereferenceable dereferenceable_or_null \
    invariant.load llvm.access.group noalias nonnull noundef range tbaa";

/// Attributes of functions and calls, by how well the validator understands them.
pub const FUNCTION_ATTRIBUTES: [(Support, &str); 3] = [
    (
        Support::Exact,
        "alwaysinline cold hot inlinehint jumptable minsize mustprogress nobuiltin nocallback \
         nocf_check nodivergencesource noduplicate nofree noimplicitfloat noinline nomerge \
         nonlazybind noprofile norecurse noredzone noreturn nosync nounwind null_pointer_is_valid \
         optdebug optforfuzzing optnone optsize skipprofile ssp sspreq sspstrong uwtable willreturn \
         alignstack fn_ret_thunk_extern safestack shadowcallstack vscale_range \
         denormal-fp-math denormal-fp-math-f32 denormal_fpenv \
         frame-pointer function-inline-cost-multiplier \
         min-legal-vector-width no-builtins no-jump-tables no-trapping-math prefer-vector-width \
         probe-stack stack-protector-buffer-size target-cpu target-features tune-cpu \
         branch-target-enforcement sign-return-address sign-return-address-key \
         disable-tail-calls guarded-control-stack no-builtin-* patchable-function-entry amdgpu-no-* \
         amdgpu-agpr-alloc amdgpu-flat-work-group-size amdgpu-sched-strategy amdgpu-waves-per-eu \
         uniform-work-group-size",
    ),
    (
        Support::Partial,
        "allockind allocsize builtin convergent nocreateundeforpoison speculatable strictfp \
         alloc-family alloc-variant-zeroed no-infs-fp-math no-nans-fp-math no-signed-zeros-fp-math",
    ),
    (
        Support::Footprint,
        "memory sanitize_address sanitize_hwaddress sanitize_memory sanitize_memtag \
         sanitize_thread sanitize_type speculative_load_hardening",
    ),
];

/// The bounded search knows what breaks each of these, so a function or a call may gain or lose them.
pub const MODELLED_PROMISES: &str = "memory nofree noreturn nosync nounwind willreturn";

/// Attributes of parameters and results, beside those that `ValueAttributes` models.
pub const VALUE_ATTRIBUTES: [(Support, &str); 2] = [
    (
        Support::Partial,
        "allocalign allocptr byval captures dead_on_return dead_on_unwind dereferenceable_or_null \
         elementtype nest nofpclass nofree returned sret swiftasync swiftself writable",
    ),
    (Support::Footprint, "byref noalias readnone readonly writeonly"),
];

/// These say how a value is passed, and nothing of the value.
pub const ABI_ATTRIBUTES: &str = "immarg inreg noext signext zeroext";
/// Beside these, `align` says where the argument lies.
pub const PASSED_IN_MEMORY: &str = "byref byval inalloca preallocated sret";

/// No behaviour depends on these kinds of metadata.
pub const ADVISORY_METADATA: &str = "DIAssignID annotation callsite dbg heapallocsite irr_loop \
    llvm.commandline llvm.dbg.cu llvm.ident memprof nontemporal nosanitize prof section_prefix \
    srcloc unpredictable";
/// These speak only of the memory that an instruction accesses, if any.
pub const ACCESS_METADATA: &str =
    "alias.scope amdgpu.noclobber llvm.access.group noalias tbaa tbaa.struct";

/// The hints to the vectorizer that force it are missing, since they let it reorder float ops.
pub const ADVISORY_LOOP_PROPERTIES: &str = "disable_nonforced distribute.enable \
    estimated_trip_count interleave.count isvectorized licm_versioning.disable peeled.count \
    pipeline.disable pipeline.initiationinterval unroll.count unroll.disable unroll.enable \
    unroll.full unroll.runtime.disable unroll_and_jam.count unroll_and_jam.disable \
    unroll_and_jam.enable unswitch.injection.disable unswitch.nontrivial.disable \
    unswitch.partial.disable";

/// A listed name that ends in `*` stands for all that start so.
pub fn is_among(name: &str, list: &str) -> bool {
    let fits = |listed: &str| {
        listed.strip_suffix('*').map_or(listed == name, |start| name.starts_with(start))
    };
    list.split_ascii_whitespace().any(fits)
}

pub fn support_of(name: &str, lists: &[(Support, &str)]) -> Support {
    lists.iter().find(|list| is_among(name, list.1)).map_or(Support::Unknown, |list| list.0)
}

/// Whether `ValueAttributes` models a kind of metadata on an instruction with a result of type `ty`.
/// The verifier lets some stand on other instructions than loads, where they mean nothing.
pub fn is_modelled_metadata(kind: &str, is_load: bool, ty: Type) -> bool {
    match kind {
        "noundef" => is_load,
        "nonnull" | "align" => is_load && ty.is_ptr(),
        _ => kind == "range" && ty.is_int(),
    }
}
