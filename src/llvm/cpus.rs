//! Which CPUs LLVM knows.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};

use super::Llvm;
use super::machine::{Machine, back_ends, or_host};

/// The second is Hexagon's.
const COMPLAINTS: [&str; 2] = ["is not a recognized processor for this target", "invalid CPU"];

impl Llvm {
    /// The C API has no list, and only prints a complaint when it meets an unknown CPU.
    pub fn knows_cpu(&self, triple: &str, cpu: &str) -> io::Result<bool> {
        static KNOWN: Mutex<BTreeMap<[String; 2], bool>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let key = [triple, cpu].map(String::from);
        if !known.contains_key(&key) && cpu != "help" {
            let (exists, said) = overhear(|| self.show_cpu(&or_host(triple), cpu).is_some())?;
            let (complaints, others): (Vec<&str>, _) = said
                .split_inclusive('\n')
                .partition(|line| COMPLAINTS.iter().any(|it| line.contains(it)));
            io::stderr().write_all(others.concat().as_bytes())?;
            known.insert(key.clone(), exists && complaints.is_empty());
        }
        Ok(known.get(&key) == Some(&true))
    }

    /// By way of a disassembler, since making a machine for an unknown CPU may crash.
    fn show_cpu(&self, triple: &str, cpu: &str) -> Option<()> {
        type Create =
            unsafe extern "C" fn(*const c_char, *const c_char, usize, c_int, usize, usize) -> usize;
        Machine::new(self, triple, "").ok()?;
        let (triple, cpu) = (CString::new(triple).ok()?, CString::new(cpu).ok()?);
        // SAFETY: these are the C API's signatures, with numbers for pointers that are null or opaque.
        unsafe {
            let create = self.function::<Create>("LLVMCreateDisasmCPU")?;
            let dispose = self.function::<unsafe extern "C" fn(usize)>("LLVMDisasmDispose")?;
            dispose(create(triple.as_ptr(), cpu.as_ptr(), 0, 0, 0, 0));
        }
        Some(())
    }

    pub fn knows_cpu_anywhere(&self, cpu: &str) -> io::Result<bool> {
        let triples = back_ends().map(|entry| entry.1).filter(|triple| !triple.is_empty());
        let mut answers = triples.map(|triple| self.knows_cpu(triple, cpu));
        answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false))
    }
}

/// Also returns what the whole process has written to standard error meanwhile.
fn overhear<T>(action: impl FnOnce() -> T) -> io::Result<(T, String)> {
    let (mut record, stderr) = (tempfile::tempfile()?, io::stderr().lock());
    let original = stderr.as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stderr(&record)?;
    let result = action();
    rustix::stdio::dup2_stderr(original)?;
    let mut said = Vec::new();
    record.rewind().and_then(|()| record.read_to_end(&mut said))?;
    Ok((result, String::from_utf8_lossy(&said).into_owned()))
}
