//! What the library offers beside optimizing: the jobs of `verify`, `compare` and `cost`.

use std::cmp::Ordering;

use super::error::failed;
use super::{Error, Optimizer, Validation, Verify, Versions, predict, validate_modules};
use crate::cost::Cost;
use crate::measure::Counts;

/// The machine code of one function in two modules. See [`Optimizer::compare`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Its name in the assembly.
    pub name: String,
    /// In the first module.
    pub before: Counts,
    /// In the second.
    pub after: Counts,
    /// `Less` if the second is better by the objective.
    pub order: Ordering,
}

impl Optimizer {
    /// Whether each function of `after` may replace its namesake in `before`. Each module comes with the name
    /// that stands for it in messages. Anything else in which they differ is listed as unknown.
    /// The solver and its time are those of [`Options::verify`](crate::Options::verify), or its defaults.
    ///
    /// ```
    /// use eggopt::{Optimizer, Options, Validation};
    ///
    /// let before = b"define i8 @f(i8 %x) { %r = mul i8 %x, 2  ret i8 %r }";
    /// let right = b"define i8 @f(i8 %x) { %r = shl i8 %x, 1  ret i8 %r }";
    /// let wrong = b"define i8 @f(i8 %x) { %r = shl i8 %x, 2  ret i8 %r }";
    /// let optimizer = Optimizer::new(Options::default())?;
    /// let verdicts = optimizer.verify(("before.ll", before), ("right.ll", right))?;
    /// assert_eq!(verdicts, [("f".into(), Validation::Proved)]);
    /// let verdicts = optimizer.verify(("before.ll", before), ("wrong.ll", wrong))?;
    /// assert!(matches!(verdicts[0].1, Validation::Refuted(_)));
    /// # Ok::<(), eggopt::Error>(())
    /// ```
    pub fn verify(
        &self,
        before: (&str, &[u8]),
        after: (&str, &[u8]),
    ) -> Result<Vec<(String, Validation)>, Error> {
        let options = &self.driver.options;
        let verify = Verify { z3: options.solver(), ..options.verify.clone().unwrap_or_default() };
        let validator = verify.start(options.strict_undef).map_err(failed)?;
        let read = |(name, bytes)| self.driver.source(name, bytes).read().map_err(failed);
        let (before, after) = (read(before)?, read(after)?);
        let sources = before.lift_described();
        let wants = self.wanted(sources.iter().map(|it| it.function.name.as_str()));
        let wanted: Vec<_> = sources.iter().filter(|it| wants(&it.function.name)).collect();
        let wanted = (&wanted[..], options.function.is_none());
        let verdicts = validate_modules(&validator, [&before, &after], wanted, &|| {});
        let plain = |(name, verdict): (String, _)| {
            (name.strip_prefix('@').unwrap_or(&name).into(), Validation::of(verdict))
        };
        Ok(verdicts.map_err(failed)?.into_iter().map(plain).collect())
    }

    /// Compiles two versions of a module, and compares each function whose code can be counted. LLVM's back
    /// end may abort, so it runs in a child process: [`Options::executable`](crate::Options::executable).
    ///
    /// ```
    /// use eggopt::{Format, Optimizer, Options};
    ///
    /// let input = br#"
    ///     target triple = "aarch64-unknown-linux-gnu"
    ///     define i32 @f(i1 %c, i32 %n) {
    ///       %more = add nuw i32 %n, 1
    ///       %size = select i1 %c, i32 %more, i32 0
    ///       %last = call i32 @llvm.usub.sat.i32(i32 %size, i32 1)
    ///       ret i32 %last
    ///     }"#;
    /// let mut options = Options::default();
    /// # options.executable = Some(concat!(env!("OUT_DIR"), "/../../../eggopt").into());
    /// let optimizer = Optimizer::new(options)?;
    /// let output = optimizer.optimize("in.ll", input, Format::Bitcode)?.bytes;
    /// let f = &optimizer.compare(("in.ll", input), ("out.bc", &output))?[0];
    /// assert!(f.order.is_lt() && f.after.instructions < f.before.instructions);
    /// # Ok::<(), eggopt::Error>(())
    /// ```
    pub fn compare(
        &self,
        before: (&str, &[u8]),
        after: (&str, &[u8]),
    ) -> Result<Vec<Comparison>, Error> {
        let versions = Versions::compile(&self.driver, [before, after], false).map_err(failed)?;
        let wants = self.wanted(versions.functions().map(|it| it.0.as_str()));
        let wanted = versions.functions().filter(|it| wants(it.0));
        let compared = wanted.filter_map(|(name, _, delta)| {
            let (order, delta) = (delta.as_ref()?.direction(), delta?);
            Some(Comparison { name: name.clone(), before: delta.before, after: delta.after, order })
        });
        Ok(compared.collect())
    }

    /// What the cost model predicts of each function as it is, by its name.
    ///
    /// ```
    /// let input = b"define i32 @f(i1 %c, i32 %x, i32 %y) { %r = select i1 %c, i32 %x, i32 %y  ret i32 %r }";
    /// let costs = eggopt::Optimizer::new(eggopt::Options::default())?.cost("in.ll", input)?;
    /// assert_eq!((costs[0].0.as_str(), costs[0].1.selects), ("f", 1));
    /// # Ok::<(), eggopt::Error>(())
    /// ```
    pub fn cost(&self, name: &str, input: &[u8]) -> Result<Vec<(String, Cost)>, Error> {
        let module = self.driver.source(name, input).read().map_err(failed)?;
        let bound = self.driver.bind(&module, name.into(), input.into()).map_err(failed)?;
        let predictions = predict(&self.driver, &bound, &self.wanted(bound.unit.names()), false);
        Ok(predictions.map_err(failed)?.into_iter().map(|it| (it.name, it.cost)).collect())
    }
}
