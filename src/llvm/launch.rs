//! Reads how GPU kernels are launched, and writes the attributes that steer their back end.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Module;
use super::attributes::AttributeSet;
use super::ffi::*;
use super::interner::Pointers;
use crate::ir::{Launch, STEERING_ATTRIBUTES, Steering};

const LOCAL_SPACE: u32 = 3;

/// All but the local memory.
pub(super) fn launch_of(attributes: &AttributeSet) -> Launch {
    let text = |name: &str| attributes.get(&format!("\"{name}\""));
    let has_feature =
        |name| text("target-features").is_some_and(|all| all.split(',').any(|it| it == name));
    let sizes = |text: &str| {
        let (least, most) = text.split_once(',')?;
        Some([least.trim().parse().ok()?, most.trim().parse().ok()?])
    };
    let steering = |name| Some((name, text(name)?.into()));
    Launch {
        local_bytes: 0,
        group_size: text("amdgpu-flat-work-group-size").and_then(sizes),
        has_wide_waves: has_feature("+wavefrontsize64"),
        stays_on_one_unit: has_feature("+cumode"),
        steering: STEERING_ATTRIBUTES.into_iter().filter_map(steering).collect(),
    }
}

impl Module {
    /// The bytes of local memory that each function names, itself or through those that it names.
    pub(super) fn local_bytes(&self, pointers: &Pointers) -> FxHashMap<LLVMValueRef, u64> {
        let mut bytes = FxHashMap::<_, u64>::default();
        // SAFETY: each getter is called on the kind of value that it is for.
        unsafe {
            let is_local = |&it: &_| LLVMGetPointerAddressSpace(LLVMTypeOf(it)) == LOCAL_SPACE;
            for variable in self.variables().filter(is_local) {
                let size = pointers.size_of(LLVMGlobalGetValueType(variable)).unwrap_or(0);
                let (mut seen, mut work) = (FxHashSet::default(), vec![variable]);
                while let Some(value) = work.pop() {
                    for mut user in users(value) {
                        if !LLVMIsAInstruction(user).is_null() {
                            user = LLVMGetBasicBlockParent(LLVMGetInstructionParent(user));
                        }
                        work.extend(seen.insert(user).then_some(user));
                    }
                }
                for function in seen.into_iter().filter(|&it| !LLVMIsAFunction(it).is_null()) {
                    let sum = bytes.entry(function).or_default();
                    *sum = sum.saturating_add(size);
                }
            }
        }
        bytes
    }
}

/// # Safety
/// The function is live, and in this context.
pub(super) unsafe fn steer(
    context: LLVMContextRef,
    function: LLVMValueRef,
    (name, value): &Steering,
) {
    let [name, value] = [*name, value.as_str()].map(|it| (it.as_ptr().cast(), it.len() as u32));
    // SAFETY: the caller's promise, and LLVM copies both texts.
    unsafe {
        let attribute = LLVMCreateStringAttribute(context, name.0, name.1, value.0, value.1);
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute);
    }
}
