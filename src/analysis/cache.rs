//! The analyses of one version of a function. Each is computed when it is first asked for.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use index_vec::IndexVec;

use super::facts::{self, Facts, UndefPolicy};
use crate::ir::{Editor, Value};

/// Whoever asks must pass the version that the cache was made for. A transaction makes a new cache
/// when it needs one after an edit, and takes the old one back with an undo.
#[derive(Clone, Default)]
pub struct Analyses {
    facts: [OnceCell<Rc<IndexVec<Value, Facts>>>; 2],
    others: RefCell<Vec<Rc<dyn Any>>>,
}

impl Analyses {
    pub fn facts(&self, editor: &Editor, policy: UndefPolicy) -> Rc<IndexVec<Value, Facts>> {
        let analyze = || Rc::new(facts::analyze(editor, editor.cfg(), policy));
        self.facts[policy as usize].get_or_init(analyze).clone()
    }

    /// Any other analysis, by its type.
    pub fn get<T: Any>(&self, compute: impl FnOnce() -> T) -> Rc<T> {
        let known = self.others.borrow().iter().find_map(|it| it.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let result = Rc::new(compute());
            self.others.borrow_mut().push(result.clone());
            result
        })
    }
}
