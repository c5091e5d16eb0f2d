//! Turns LLVM's types and constants into plain data, and back.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::Module;
use super::ffi::*;
use crate::ir::{
    Aggregate, Constant, ConstantId, Extent, FloatKind, GepId, GepShape, GepStep, Op, PureId,
    PureOp, Scalar, Tables, Type, VariableAddress, eval,
};

/// Larger constant arrays are opaque, since nothing gains from looking inside them.
const MAX_ELEMENTS: u64 = 1024;

/// How to make an instruction of an `Op::Pure`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PureMaker {
    Binary(Op),
    /// An intrinsic that is overloaded on its result's type alone.
    Overloaded(u32),
    /// One that is overloaded on its result's type and then on its operand's.
    Conversion(u32),
    /// One that is overloaded on its operand's type alone.
    Reduction(u32),
    Callee(LLVMValueRef),
}

/// The LLVM object behind each entry of a function's [`Tables`].
#[derive(Default)]
pub(super) struct Handles {
    pub context: LLVMContextRef,
    pub aggregates: Vec<LLVMTypeRef>,
    pub opaque_types: Vec<LLVMTypeRef>,
    pub constants: IndexVec<ConstantId, LLVMValueRef>,
    pub gep_types: IndexVec<GepId, LLVMTypeRef>,
    /// With the `!fpmath` node, or null.
    pub pure_ops: IndexVec<PureId, (PureMaker, LLVMValueRef)>,
}

/// The width of each address space's pointers, and which are more than an address.
pub(super) struct Pointers {
    pub layout: LLVMTargetDataRef,
    unusual_spaces: Vec<u32>,
}

impl Pointers {
    pub fn of(module: &Module) -> Self {
        let mut unusual_spaces = Vec::new();
        for item in module.data_layout().split('-') {
            let parts: Vec<&str> = item.split(':').collect();
            if parts[0] == "ni" {
                unusual_spaces
                    .extend(parts[1..].iter().filter_map(|space| space.parse::<u32>().ok()));
            } else if let Some(space) = parts[0].strip_prefix('p') {
                let number = space.trim_start_matches(char::is_alphabetic);
                if number != space || parts.get(4).is_some_and(|index_bits| *index_bits != parts[1])
                {
                    unusual_spaces.push(number.parse().unwrap_or(0));
                }
            }
        }
        // SAFETY: the module is live and owns its layout.
        Self { layout: unsafe { LLVMGetModuleDataLayout(module.raw) }, unusual_spaces }
    }

    /// The type of the pointers of an address space, if they are no more than an address.
    pub fn plain(&self, space: u32) -> Option<Scalar> {
        // SAFETY: the layout is live.
        let bits = 8 * unsafe { LLVMPointerSizeForAS(self.layout, space) };
        (bits <= 64 && !self.unusual_spaces.contains(&space)).then_some(())?;
        Some(Scalar::Ptr { space: space.try_into().ok()?, bits: bits as u8 })
    }

    /// In bytes, with its padding. `None` if it is not known before run time.
    pub fn size_of(&self, ty: LLVMTypeRef) -> Option<u64> {
        // SAFETY: only a type of a fixed size is asked for it.
        unsafe {
            (LLVMTypeIsSized(ty) != 0 && !is_scalable(ty))
                .then(|| LLVMABISizeOfType(self.layout, ty))
        }
    }
}

/// Whether a type's size is unknown until run time; asking for it would abort.
pub(super) unsafe fn is_scalable(ty: LLVMTypeRef) -> bool {
    use LLVMTypeKind::*;
    // SAFETY: each getter is called on the kind of type that it is for.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMScalableVectorTypeKind | LLVMTargetExtTypeKind => true,
            LLVMArrayTypeKind => is_scalable(LLVMGetElementType(ty)),
            // The fields of a scalable struct are all alike.
            LLVMStructTypeKind => {
                LLVMCountStructElementTypes(ty) > 0 && is_scalable(LLVMStructGetTypeAtIndex(ty, 0))
            }
            _ => false,
        }
    }
}

pub(super) struct Interner<'a> {
    pub tables: Tables,
    pub handles: Handles,
    pub pointers: &'a Pointers,
    types: FxHashMap<LLVMTypeRef, Type>,
    constants: FxHashMap<LLVMValueRef, Op>,
    geps: FxHashMap<(LLVMTypeRef, GepShape), GepId>,
}

impl<'a> Interner<'a> {
    pub fn new(context: LLVMContextRef, pointers: &'a Pointers) -> Self {
        let (tables, types, constants, geps) = Default::default();
        let handles = Handles { context, ..Handles::default() };
        let mut interner = Self { tables, handles, pointers, types, constants, geps };
        // SAFETY: the context is live.
        let byte = unsafe { LLVMIntTypeInContext(context, 8) };
        assert_eq!(interner.gep(byte, vec![GepStep::Index { stride: 1 }]), GepId::BYTES);
        for (index, name) in PureId::KNOWN.iter().enumerate() {
            let name = format!("llvm.{name}");
            // SAFETY: the pointer and the length are of one string.
            let id = unsafe { LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()) };
            let maker = match PureId::new(index) {
                PureId::FABS | PureId::COPYSIGN => PureMaker::Overloaded(id),
                known if known.is_arithmetic() => PureMaker::Overloaded(id),
                PureId::FPTOUI_SAT | PureId::FPTOSI_SAT => PureMaker::Conversion(id),
                _ => PureMaker::Reduction(id),
            };
            interner.handles.pure_ops.push((maker, std::ptr::null_mut()));
            let lanewise = matches!(maker, PureMaker::Overloaded(_));
            interner.tables.pure_ops.push(PureOp { name, lanewise, accuracy: None });
        }
        interner
    }

    pub fn gep(&mut self, source: LLVMTypeRef, steps: Vec<GepStep>) -> GepId {
        *self.geps.entry((source, GepShape { steps })).or_insert_with_key(|(_, shape)| {
            self.handles.gep_types.push(source);
            self.tables.geps.push(shape.clone())
        })
    }

    pub fn type_of(&mut self, value: LLVMValueRef) -> Type {
        // SAFETY: the value is live.
        self.ty(unsafe { LLVMTypeOf(value) })
    }

    fn ty(&mut self, raw: LLVMTypeRef) -> Type {
        if let Some(&ty) = self.types.get(&raw) {
            return ty;
        }
        let ty = self.understood_type(raw).unwrap_or_else(|| {
            self.tables.opaque_types.push(type_text(raw));
            self.handles.opaque_types.push(raw);
            Type::of(Scalar::Opaque(self.handles.opaque_types.len() as u32 - 1))
        });
        self.types.insert(raw, ty);
        ty
    }

    fn understood_type(&mut self, raw: LLVMTypeRef) -> Option<Type> {
        use LLVMTypeKind::*;
        // SAFETY: each getter is called on the kind of type that it is for.
        let scalar = unsafe {
            match LLVMGetTypeKind(raw) {
                LLVMVoidTypeKind => Scalar::Void,
                LLVMHalfTypeKind => Scalar::Float(FloatKind::Half),
                LLVMBFloatTypeKind => Scalar::Float(FloatKind::BFloat),
                LLVMFloatTypeKind => Scalar::Float(FloatKind::Single),
                LLVMDoubleTypeKind => Scalar::Float(FloatKind::Double),
                LLVMIntegerTypeKind => {
                    let bits = LLVMGetIntTypeWidth(raw);
                    return (bits <= Type::MAX_INT_BITS).then(|| Type::int(bits));
                }
                LLVMPointerTypeKind => self.pointers.plain(LLVMGetPointerAddressSpace(raw))?,
                LLVMVectorTypeKind => {
                    let lane = self.ty(LLVMGetElementType(raw));
                    let lanes = LLVMGetVectorSize(raw);
                    return (!lane.is_opaque() && u64::from(lanes) <= MAX_ELEMENTS)
                        .then(|| lane.with_lanes(lanes as u16));
                }
                LLVMArrayTypeKind => {
                    let element = self.ty(LLVMGetElementType(raw));
                    self.aggregate(raw, Aggregate::Array(element, LLVMGetArrayLength2(raw)))
                }
                LLVMStructTypeKind if LLVMIsOpaqueStruct(raw) == 0 => {
                    let count = LLVMCountStructElementTypes(raw);
                    let fields: Vec<Type> = (0..count)
                        .map(|index| self.ty(LLVMStructGetTypeAtIndex(raw, index)))
                        .collect();
                    let plain = LLVMIsLiteralStruct(raw) != 0 && LLVMIsPackedStruct(raw) == 0;
                    match fields[..] {
                        [Type { scalar: Scalar::Int(bits), lanes: 0 }, Type::BOOL] if plain => {
                            Scalar::Checked(bits)
                        }
                        _ => self.aggregate(raw, Aggregate::Struct(fields)),
                    }
                }
                _ => return None,
            }
        };
        Some(Type::of(scalar))
    }

    fn aggregate(&mut self, raw: LLVMTypeRef, aggregate: Aggregate) -> Scalar {
        self.tables.aggregates.push(aggregate);
        self.handles.aggregates.push(raw);
        Scalar::Aggregate(self.handles.aggregates.len() as u32 - 1)
    }

    /// The op of an operand that is neither an instruction nor a parameter.
    pub fn constant(&mut self, raw: LLVMValueRef) -> Op {
        if let Some(&op) = self.constants.get(&raw) {
            return op;
        }
        let op = self.simple_constant(raw).unwrap_or_else(|constant| {
            self.tables.constants.push(constant);
            Op::Constant(self.handles.constants.push(raw))
        });
        self.constants.insert(raw, op);
        if let Op::Constant(id) = op
            && let Some(address) = self.variable_address(raw, id)
        {
            self.tables.variables.insert(id, address);
        }
        op
    }

    /// Takes note of the bytes of the variable that a constant points into, if they are certain.
    pub fn read_contents(&mut self, pointer: Op, big_endian: bool) -> Option<()> {
        let Op::Constant(id) = pointer else { return None };
        let address = *self.tables.variables.get(&id)?;
        let is_small = (1..=MAX_ELEMENTS).contains(&address.extent.size);
        (address.is_constant && is_small && !self.tables.contents.contains_key(&address.variable))
            .then_some(())?;
        let variable = self.handles.constants[address.variable];
        // SAFETY: it is a variable, and only an array is asked for its elements.
        unsafe {
            let array = Some(LLVMGetInitializer(variable)).filter(|it| !it.is_null())?;
            let is_plain = type_kind(array) == LLVMTypeKind::LLVMArrayTypeKind;
            (is_final(variable) && is_plain && LLVMIsExternallyInitialized(variable) == 0)
                .then_some(())?;
            let (count, mut bytes) = (LLVMGetArrayLength2(LLVMTypeOf(array)), Vec::new());
            for index in 0..count as u32 {
                let element = LLVMGetAggregateElement(array, index);
                (!element.is_null() && type_kind(element) == LLVMTypeKind::LLVMIntegerTypeKind)
                    .then_some(())?;
                let size = Some(LLVMGetIntTypeWidth(LLVMTypeOf(element)))
                    .filter(|it| [8, 16, 32, 64].contains(it))?
                    / 8;
                let is_poison = LLVMGetValueKind(element) == LLVMValueKind::LLVMPoisonValueKind;
                let number = if is_poison { None } else { Some(int_value(element)?) };
                let place = |at: u32| if big_endian { size - 1 - at } else { at };
                bytes.extend((0..size).map(|at| Some((number? >> (8 * place(at))) as u8)));
            }
            (bytes.len() as u64 == address.extent.size)
                .then(|| _ = self.tables.contents.insert(address.variable, bytes))
        }
    }

    /// For a variable, or a constant number of bytes from one.
    fn variable_address(&mut self, raw: LLVMValueRef, id: ConstantId) -> Option<VariableAddress> {
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            if !LLVMIsAGlobalVariable(raw).is_null() {
                let may_be_missing = LLVMGetLinkage(raw) == LLVMLinkage::LLVMExternalWeakLinkage;
                let size =
                    self.pointers.size_of(LLVMGlobalGetValueType(raw)).filter(|_| !may_be_missing);
                let extent =
                    Extent { size: size.unwrap_or(0), align: LLVMGetAlignment(raw).into() };
                let is_constant = LLVMIsGlobalConstant(raw) != 0;
                return Some(VariableAddress { variable: id, offset: 0, extent, is_constant });
            }
            // Of the constant expressions, only a `getelementptr` makes a pointer of two operands.
            let is_pointer_expression = LLVMGetValueKind(raw)
                == LLVMValueKind::LLVMConstantExprValueKind
                && type_kind(raw) == LLVMTypeKind::LLVMPointerTypeKind;
            let [base, index] =
                operands(is_pointer_expression.then_some(raw)?).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            (!LLVMIsAGlobalVariable(base).is_null()).then_some(())?;
            let stride = self.pointers.size_of(LLVMGetGEPSourceElementType(raw))?;
            let index = eval::signed(int_value(index)?, LLVMGetIntTypeWidth(LLVMTypeOf(index)));
            let Op::Constant(base) = self.constant(base) else { return None };
            let offset = index.checked_mul(stride.into())?.try_into().ok()?;
            Some(VariableAddress { offset, ..*self.tables.variables.get(&base)? })
        }
    }

    /// The op of a constant that needs no table entry, or else that entry.
    fn simple_constant(&mut self, raw: LLVMValueRef) -> Result<Op, Constant> {
        use LLVMValueKind::*;
        let ty = self.type_of(raw);
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            match LLVMGetValueKind(raw) {
                LLVMPoisonValueKind => Ok(Op::Poison),
                LLVMUndefValueValueKind => Ok(Op::Undef),
                _ if ty.is_opaque() => Err(Constant::Opaque),
                LLVMConstantIntValueKind | LLVMConstantFPValueKind if ty.is_vector() => {
                    Ok(self.constant(LLVMGetAggregateElement(raw, 0)))
                }
                LLVMConstantIntValueKind => int_value(raw).map(Op::int).ok_or(Constant::Opaque),
                LLVMConstantFPValueKind => {
                    let bits = LLVMConstBitCast(raw, self.handles.ty(Type::int(ty.lane_bits())));
                    Ok(Op::Float(LLVMConstIntGetZExtValue(bits)))
                }
                LLVMConstantPointerNullValueKind | LLVMConstantAggregateZeroValueKind => {
                    Ok(Tables::zero(ty))
                }
                LLVMConstantVectorValueKind
                | LLVMConstantDataVectorValueKind
                | LLVMConstantStructValueKind
                | LLVMConstantArrayValueKind
                | LLVMConstantDataArrayValueKind => {
                    let count = self.tables.field_count(ty).max(ty.lanes.into());
                    if count > MAX_ELEMENTS {
                        return Err(Constant::Opaque);
                    }
                    let element = |index| self.constant(LLVMGetAggregateElement(raw, index as u32));
                    let elements: Vec<Op> = (0..count).map(element).collect();
                    let is_number = |lane: &Op| lane.is_open() || lane.bits().is_some();
                    match ty.is_vector() && !ty.is_ptr() && elements.iter().all(is_number) {
                        true => Ok(Op::of_lanes(&elements)),
                        false => Err(Constant::Elements(elements)),
                    }
                }
                LLVMFunctionValueKind | LLVMGlobalVariableValueKind => {
                    Err(Constant::Global(name_of(raw)))
                }
                _ => Err(Constant::Opaque),
            }
        }
    }
}

impl Handles {
    pub fn ty(&self, ty: Type) -> LLVMTypeRef {
        let context = self.context;
        // SAFETY: the context is live, and every `Type` came from a valid type or width.
        unsafe {
            let scalar = match ty.scalar {
                Scalar::Void => LLVMVoidTypeInContext(context),
                Scalar::Int(bits) => LLVMIntTypeInContext(context, bits.into()),
                Scalar::Float(FloatKind::Half) => LLVMHalfTypeInContext(context),
                Scalar::Float(FloatKind::BFloat) => LLVMBFloatTypeInContext(context),
                Scalar::Float(FloatKind::Single) => LLVMFloatTypeInContext(context),
                Scalar::Float(FloatKind::Double) => LLVMDoubleTypeInContext(context),
                Scalar::Ptr { space, .. } => LLVMPointerTypeInContext(context, space.into()),
                Scalar::Checked(bits) => {
                    let mut fields = [self.ty(Type::int(bits.into())), self.ty(Type::BOOL)];
                    LLVMStructTypeInContext(context, fields.as_mut_ptr(), 2, 0)
                }
                Scalar::Aggregate(index) => self.aggregates[index as usize],
                Scalar::Opaque(index) => self.opaque_types[index as usize],
            };
            if ty.is_vector() { LLVMVectorType(scalar, ty.lanes.into()) } else { scalar }
        }
    }

    pub fn constant(&self, op: Op, ty: Type) -> LLVMValueRef {
        // SAFETY: the types are live, and each array has the length that is passed with it.
        unsafe {
            let lane = match op {
                Op::Int(value) => {
                    let words = [value.get() as u64, (value.get() >> 64) as u64];
                    LLVMConstIntOfArbitraryPrecision(self.ty(ty.lane()), 2, words.as_ptr())
                }
                Op::Float(bits) => {
                    let bits = self.constant(Op::int(bits.into()), Type::int(ty.lane_bits()));
                    LLVMConstBitCast(bits, self.ty(ty.lane()))
                }
                Op::Vector(lanes) => {
                    let mut lanes: Vec<_> =
                        lanes.iter().map(|&lane| self.constant(lane, ty.lane())).collect();
                    return LLVMConstVector(lanes.as_mut_ptr(), ty.lanes.into());
                }
                Op::Constant(id) => return self.constants[id],
                Op::Null => return LLVMConstNull(self.ty(ty)),
                Op::Undef => return LLVMGetUndef(self.ty(ty)),
                _ => return LLVMGetPoison(self.ty(ty)),
            };
            let mut lanes = vec![lane; ty.lanes.into()];
            if ty.is_vector() { LLVMConstVector(lanes.as_mut_ptr(), ty.lanes.into()) } else { lane }
        }
    }
}

/// Whether no other module's definition may take the place of this global's.
pub(super) unsafe fn is_final(global: LLVMValueRef) -> bool {
    use LLVMLinkage::*;
    const FLAG: &str = "SemanticInterposition";
    // SAFETY: the caller gives a variable or a function.
    unsafe {
        match LLVMGetLinkage(global) {
            LLVMInternalLinkage
            | LLVMPrivateLinkage
            | LLVMLinkOnceODRLinkage
            | LLVMWeakODRLinkage => true,
            LLVMExternalLinkage => {
                LLVMGetModuleFlag(LLVMGetGlobalParent(global), FLAG.as_ptr().cast(), FLAG.len())
                    .is_null()
            }
            _ => false,
        }
    }
}
