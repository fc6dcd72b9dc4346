//! A thread's few most recent compiled patterns, so that a pattern is compiled once and not once for each row.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::Result;

const ENTRIES_MAX: usize = 32;

/// Keyed by a pattern's text and a byte of options.
pub(super) struct Memo<T>(RefCell<VecDeque<(String, u8, Rc<T>)>>);

impl<T> Memo<T> {
    pub const fn new() -> Self {
        Self(RefCell::new(VecDeque::new()))
    }

    pub fn get(&self, text: &str, options: u8, compile: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        let mut entries = self.0.borrow_mut();
        if let Some((.., compiled)) = entries.iter().find(|entry| entry.0 == text && entry.1 == options) {
            return Ok(compiled.clone());
        }
        let compiled = Rc::new(compile()?);
        entries.truncate(ENTRIES_MAX - 1);
        entries.push_front((text.to_owned(), options, compiled.clone()));
        Ok(compiled)
    }
}
