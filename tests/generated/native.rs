//! Runs functions on the host, through `lli`.

use std::fmt::Write;
use std::process::Command;

use smallvec::smallvec;

use super::model::{Byte, Function, Input, Outcome, Possible, SHARED_BYTES, Type, WORLD};

/// As in `driver.ll`. The shared bytes follow them.
const RECORD_LANES: usize = 58;
/// A miscompiled loop may never end.
const PATIENCE_SECONDS: &str = "120";

/// Versions of one function, and the inputs to run each on.
#[derive(Clone)]
pub struct Job<'a> {
    pub signature: &'a Function,
    pub versions: [&'a str; 2],
    pub inputs: Vec<&'a Input>,
}

/// An outcome for each job, each input and each version, in that order; or why `lli` failed.
pub fn run(jobs: &[Job]) -> Result<Vec<Outcome>, String> {
    let world: String =
        WORLD.split_inclusive('\n').filter(|it| !it.starts_with("declare")).collect();
    let (mut module, mut rows, mut records) =
        (world + include_str!("driver.ll"), Vec::new(), Vec::new());
    for (number, job) in jobs.iter().enumerate() {
        module += &caller(number, job.signature);
        for input in &job.inputs {
            for row in [rows.len(), rows.len() + 1] {
                let lanes = input.args.iter().flatten().map(|lane| lane.unwrap_or(0));
                let record = std::iter::once(row as u128).chain(lanes).chain(std::iter::repeat(0));
                records.extend(record.take(RECORD_LANES).flat_map(u128::to_le_bytes));
                records.extend(input.memory.iter().map(|byte| byte.bits));
            }
        }
        for version in job.versions {
            module += &super::renamed(version, &format!("run{}", rows.len()));
            rows.push(format!("[2 x ptr] [ptr @call{number}, ptr @run{}]", rows.len()));
        }
    }
    writeln!(module, "@table = constant [{} x [2 x ptr]] [{}]", rows.len(), rows.join(", "))
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [program, input] = ["program.ll", "input"].map(|name| folder.path().join(name));
    // With `nnan`, LLVM 22 selects x86's minimum and maximum even where the sign of zero matters.
    std::fs::write(&program, module.replace(" nnan ", " ")).unwrap();
    std::fs::write(&input, records).unwrap();
    // A wrong rewrite may make a loop endless.
    let output = Command::new("timeout")
        .args([PATIENCE_SECONDS, "lli-22", "-O0", "--jit-kind=mcjit", "--fast-isel=false"])
        .arg(program)
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .stdin(std::fs::File::open(input).unwrap())
        .output()
        .expect("lli-22 is installed (Debian's llvm-22-runtime)");
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("lli: {}: {}", output.status, complaint.lines().next().unwrap_or("")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(outcome).collect())
}

fn outcome(line: &str) -> Outcome {
    let words: Vec<u64> =
        line.split_whitespace().map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
    let (values, memory) = words.split_at(words.len() - SHARED_BYTES / 8);
    Outcome {
        values: values.iter().map(|&word| Possible::only(smallvec![Some(word.into())])).collect(),
        memory: memory.iter().flat_map(|word| word.to_le_bytes()).map(Byte::of).collect(),
        ..Outcome::default()
    }
}

/// A function that builds arguments from the record, calls with them, and widens the result.
fn caller(number: usize, function: &Function) -> String {
    let mut text = Caller { body: String::new(), values: 0, lane: 0 };
    let args: Vec<String> = function.params.iter().map(|(ty, _)| text.load(ty)).collect();
    let result = &function.result;
    let mut value = text.define(result, format!("call {result} %function({})", args.join(", ")));
    if result.width() < 64 {
        value = text.define(&Type::Int(64), format!("zext {value} to i64"));
    }
    format!("define i64 @call{number}(ptr %function) {{\n{}  ret {value}\n}}\n", text.body)
}

struct Caller {
    body: String,
    values: usize,
    lane: usize,
}

impl Caller {
    fn define(&mut self, ty: &Type, inst: String) -> String {
        self.values += 1;
        writeln!(self.body, "  %v{} = {inst}", self.values).unwrap();
        format!("{ty} %v{}", self.values)
    }

    fn load(&mut self, ty: &Type) -> String {
        let mut whole = format!("{ty} poison");
        for (index, part) in ty.parts().iter().enumerate() {
            let inst = match (ty, self.load(part)) {
                (Type::Vector(..), lane) => format!("insertelement {whole}, {lane}, i32 {index}"),
                (_, field) => format!("insertvalue {whole}, {field}, {index}"),
            };
            whole = self.define(ty, inst);
        }
        if !ty.parts().is_empty() {
            return whole;
        }
        self.lane += 1;
        let place = format!("ptr getelementptr (i128, ptr @record, i64 {})", self.lane);
        match ty {
            Type::Ptr => self.define(ty, format!("call ptr @shared({place})")),
            Type::Int(..64) => {
                let word = self.define(&Type::Int(64), format!("load i64, {place}"));
                self.define(ty, format!("trunc {word} to {ty}"))
            }
            _ => self.define(ty, format!("load {ty}, {place}")),
        }
    }
}
