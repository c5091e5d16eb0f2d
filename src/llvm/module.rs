//! Reads, verifies and prints modules.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use super::Llvm;
use super::ffi::*;
use super::machine::Machine;

/// The form in which a module is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// LLVM assembly, as in a `.ll` file.
    Text,
    /// Bitcode, as in a `.bc` file.
    Bitcode,
}

impl Format {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let bitcode = bytes.starts_with(b"BC\xC0\xDE") || bytes.starts_with(b"\xDE\xC0\x17\x0B");
        if bitcode { Self::Bitcode } else { Self::Text }
    }
}

/// The input is no valid module. The message names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(String);

/// A module in a context of its own.
pub struct Module {
    pub(super) llvm: &'static Llvm,
    pub(super) context: LLVMContextRef,
    pub(super) raw: LLVMModuleRef,
    /// What LLVM has reported as errors. Boxed, since the context keeps its address.
    pub(super) errors: Box<RefCell<Vec<String>>>,
}

impl Module {
    /// Parses and verifies text or bitcode. `triple` replaces the module's own.
    pub fn read(
        llvm: &'static Llvm,
        name: &str,
        bytes: &[u8],
        triple: Option<&str>,
    ) -> Result<Self, ReadError> {
        let module = Self::read_again(llvm, name, bytes, triple)?;
        module.verify().map_err(|why| ReadError(format!("{name}: error: invalid IR {why}")))?;
        Ok(module)
    }

    /// The same without verifying, for bytes that [`Self::read`] has accepted.
    pub fn read_again(
        llvm: &'static Llvm,
        name: &str,
        bytes: &[u8],
        triple: Option<&str>,
    ) -> Result<Self, ReadError> {
        if bytes.is_empty() && name.ends_with(".bc") {
            return Err(ReadError(bitcode_error(llvm, name, 0, "the file is empty")));
        }
        let is_text = Format::of(bytes) == Format::Text;
        let decoded =
            if is_text { crate::text::decode_assembly(bytes).into() } else { Cow::from(bytes) };
        let mut module = Self::parse(llvm, name, &decoded)?;
        let target = triple.map_or_else(|| module.triple(), str::to_owned);
        // As `opt` and `llc` do: without the target's layout, sizes and alignments would be wrong.
        if module.data_layout().is_empty()
            && !target.is_empty()
            && let Ok(machine) = Machine::new(llvm, &target, "")
        {
            let layout = machine.data_layout();
            if is_text {
                let header = format!("target datalayout = \"{layout}\" ");
                module = Self::parse(llvm, name, &[header.as_bytes(), &decoded].concat())?;
            }
            // SAFETY: the module is live and LLVM copies the string.
            unsafe { LLVMSetDataLayout(module.raw, c_string(&layout).as_ptr()) };
        }
        if let Some(triple) = triple {
            // SAFETY: as above.
            unsafe { LLVMSetTarget(module.raw, c_string(triple).as_ptr()) };
        }
        Ok(module)
    }

    fn parse(llvm: &'static Llvm, name: &str, bytes: &[u8]) -> Result<Self, ReadError> {
        // SAFETY: LLVM copies the bytes; parsing frees the buffer, and dropping the context.
        unsafe {
            let context = LLVMContextCreate();
            let mut module = Self { llvm, context, raw: null_mut(), errors: Box::default() };
            module.collect_errors();
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                bytes.as_ptr().cast(),
                bytes.len(),
                c_string(name).as_ptr(),
            );
            let mut message = null_mut();
            let failed = LLVMParseIRInContext(context, buffer, &mut module.raw, &mut message) != 0;
            if !failed {
                return Ok(module);
            }
            let message = take_text(message);
            Err(ReadError(match Format::of(bytes) {
                Format::Text => shorten_lines(&message),
                Format::Bitcode => bitcode_error(llvm, name, bytes.len(), &message),
            }))
        }
    }

    /// Has LLVM add its errors to `errors`.
    pub(super) fn collect_errors(&self) {
        let errors: *const RefCell<Vec<String>> = &*self.errors;
        // SAFETY: the box lives as long as the context.
        unsafe {
            LLVMContextSetDiagnosticHandler(
                self.context,
                Some(collect_error),
                errors.cast_mut().cast(),
            )
        };
    }

    /// Says where and how the module is invalid, if it is.
    pub fn verify(&self) -> Result<(), String> {
        let action = || LLVMVerifierFailureAction::LLVMReturnStatusAction;
        let mut message = null_mut();
        // SAFETY: the module and its functions are live.
        unsafe {
            let broken = LLVMVerifyModule(self.raw, action(), &mut message) != 0;
            let message = take_text(message);
            if !broken {
                return Ok(());
            }
            let culprit = self.definitions().find(|&it| LLVMVerifyFunction(it, action()) != 0);
            let place = culprit
                .map_or("at module level".into(), |function| format!("in @{}", name_of(function)));
            Err(format!("{place}: {}", shorten_lines(&message)))
        }
    }

    pub fn triple(&self) -> String {
        // SAFETY: the module is live and owns the string.
        unsafe { CStr::from_ptr(LLVMGetTarget(self.raw)) }.to_string_lossy().into_owned()
    }

    pub(super) fn data_layout(&self) -> String {
        // SAFETY: the module is live and owns the string.
        unsafe { CStr::from_ptr(LLVMGetDataLayoutStr(self.raw)) }.to_string_lossy().into_owned()
    }

    pub(super) fn is_big_endian(&self) -> bool {
        self.data_layout().split('-').any(|item| item == "E")
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = LLVMValueRef> {
        // SAFETY: the module is live, and its list of functions does not change during the walk.
        unsafe { chain(LLVMGetFirstFunction(self.raw), |function| LLVMGetNextFunction(function)) }
    }

    /// The functions that have a body.
    pub(super) fn definitions(&self) -> impl Iterator<Item = LLVMValueRef> {
        self.functions().filter(|&function| blocks(function).next().is_some())
    }

    /// Each definition without a name, and what it is called in its stead.
    pub(super) fn stand_in_names(&self) -> impl Iterator<Item = (LLVMValueRef, String)> {
        let unnamed = self.definitions().filter(|&function| name_of(function).is_empty());
        unnamed.zip((0..).map(|place| format!("<unnamed {place}>")))
    }

    /// The name and the text of each function that has a body, in order.
    pub fn bodies(&self) -> Vec<(String, String)> {
        let (mut texts, mut is_inside) = (Vec::<String>::new(), false);
        for line in String::from_utf8_lossy(&self.write(Format::Text)).split_inclusive('\n') {
            if !is_inside && line.starts_with("define ") {
                texts.push(String::new());
                is_inside = true;
            }
            texts.last_mut().filter(|_| is_inside).into_iter().for_each(|text| *text += line);
            is_inside &= line != "}\n";
        }
        self.definitions().map(name_of).zip(texts).collect()
    }

    pub fn write(&self, format: Format) -> Vec<u8> {
        // SAFETY: the module is live, and each result is copied before it is freed.
        unsafe {
            match format {
                Format::Text => take_message(LLVMPrintModuleToString(self.raw)),
                Format::Bitcode => take_buffer(LLVMWriteBitcodeToMemoryBuffer(self.raw)),
            }
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: this is the context's only owner, and the context owns the module.
        unsafe { LLVMContextDispose(self.context) }
    }
}

/// Without a handler, LLVM ends the process on an error.
extern "C" fn collect_error(info: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: `errors` is the box of the `Module` that owns the calling context.
    unsafe {
        if LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
            let errors = &*errors.cast::<RefCell<Vec<String>>>();
            errors.borrow_mut().push(take_text(LLVMGetDiagInfoDescription(info)));
        }
    }
}

fn bitcode_error(llvm: &Llvm, name: &str, size: usize, message: &str) -> String {
    let cause = message.rsplit_once("error: ").map_or(message, |split| split.1);
    let producer = cause.split_once("Producer: 'LLVM").map(|split| split.1);
    let major =
        |version: &str| version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let newer =
        producer.and_then(major) > major(&llvm.version()) || cause.contains("Incompatible epoch");
    let advice = if newer {
        format!(
            "it comes from a newer LLVM than {}; write it as text with that LLVM's llvm-dis",
            llvm.version()
        )
    } else {
        format!("it ends at byte {size}, and is cut short, damaged or from a newer LLVM")
    };
    format!("{name}: error: cannot read the bitcode: {cause}\n  {advice}")
}

/// Keeps a message readable when it quotes a binary file or lists thousands of faults.
fn shorten_lines(message: &str) -> String {
    const MAX_LINES: usize = 12;
    const MAX_COLUMNS: usize = 400;
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let lines = message.lines().take(MAX_LINES);
    lines
        .map(|line| line.chars().take(MAX_COLUMNS).map(printable).collect())
        .collect::<Vec<String>>()
        .join("\n")
}
