//! The attributes and metadata that the validator understands. Whatever is not listed, it does not.

use crate::ir::Grasp;

/// Attributes of functions and calls. `describe.rs` reads those of the exact ones that are modelled.
const FUNCTION_ATTRIBUTES: [(Grasp, &str); 3] = [
    (
        Grasp::Exact,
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
         amdgpu-agpr-alloc amdgpu-flat-work-group-size amdgpu-waves-per-eu uniform-work-group-size",
    ),
    (
        Grasp::Partial,
        "allockind allocsize builtin convergent nocreateundeforpoison speculatable strictfp \
         alloc-family alloc-variant-zeroed no-infs-fp-math no-nans-fp-math no-signed-zeros-fp-math",
    ),
    (
        Grasp::Footprint,
        "memory sanitize_address sanitize_hwaddress sanitize_memory sanitize_memtag \
         sanitize_thread sanitize_type speculative_load_hardening",
    ),
];

/// Attributes of parameters and results, beside those that `promises.rs` models.
const VALUE_ATTRIBUTES: [(Grasp, &str); 2] = [
    (
        Grasp::Partial,
        "allocalign allocptr byval captures dead_on_return dead_on_unwind dereferenceable_or_null \
         elementtype nest nofpclass nofree returned sret swiftasync swiftself writable",
    ),
    (Grasp::Footprint, "byref noalias readnone readonly writeonly"),
];

/// These say how a value is passed, and nothing of the value.
pub const PASSING: &str = "immarg inreg noext signext zeroext";
/// Beside these, `align` says where the argument lies.
pub const PASSED_IN_MEMORY: &str = "byref byval inalloca preallocated sret";

/// No behaviour depends on these kinds of metadata.
pub const ADVISORY_METADATA: &str = "DIAssignID annotation callsite dbg heapallocsite irr_loop \
    llvm.commandline llvm.dbg.cu llvm.ident memprof nontemporal nosanitize prof section_prefix \
    srcloc unpredictable";
/// These speak only of the memory that an instruction accesses, if any.
pub const ACCESS_METADATA: &str = "alias.scope llvm.access.group noalias tbaa tbaa.struct";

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

/// The name of a printed attribute, without its quotes or its value.
pub fn attribute_name(text: &str) -> &str {
    let name = match text.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => text.split(['(', ' ', '=']).next(),
    };
    name.unwrap_or(text)
}

pub fn grasp_of_function_attribute(text: &str) -> Grasp {
    look_up(&FUNCTION_ATTRIBUTES, text)
}

pub fn grasp_of_value_attribute(text: &str) -> Grasp {
    look_up(&VALUE_ATTRIBUTES, text)
}

fn look_up(lists: &[(Grasp, &str)], text: &str) -> Grasp {
    let found = lists.iter().find(|list| is_among(attribute_name(text), list.1));
    found.map_or(Grasp::Unknown, |list| list.0)
}
