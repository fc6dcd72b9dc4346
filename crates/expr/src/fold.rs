//! Computing the constant parts of an expression ahead of its rows.

use coppice_types::Value;

use crate::function::Stability;
use crate::tree::Note;
use crate::{Context, Expr, Op, Settings};

impl Expr {
    /// Replaces all that `context` decides with literals: parameters, NOW(), and what is computed from them. A part
    /// that fails is left in place, to fail only if a row reaches it. The result holds for this statement alone.
    pub fn fold(&self, context: &Context<'_>) -> Self {
        let node = self.with_args(self.args().iter().map(|arg| arg.fold(context)).collect());
        if node.stability() <= Stability::Statement
            && let Some(literal) = node.computed(context)
        {
            return literal;
        }
        let args = node.args();
        match *node.op() {
            Op::And => Self::and(args.iter().cloned()),
            Op::Or => Self::or(args.iter().cloned()),
            Op::Compare(comparison) => Self::compare_alike(comparison, args[0].clone(), args[1].clone()),
            Op::InList => Self::in_list_alike(args.to_vec()),
            _ => node,
        }
    }

    /// A literal in place of a pure node over literals. What succeeds in strict mode is the same in any mode.
    pub(crate) fn precomputed(self) -> Self {
        if self.stability() == Stability::Pure && self.note != Note::HidesDigits {
            let context = Context::new(Settings { strict: true, ..Settings::default() }, &[]);
            return self.computed(&context).unwrap_or(self);
        }
        self
    }

    /// The value, if no statement or row could change it.
    pub(crate) fn fixed_value(&self) -> Option<Value> {
        let is_fixed = !self.any(&mut |node| node.stability() != Stability::Pure);
        is_fixed.then(|| self.eval(&[], &Context::default()).ok())?
    }

    fn computed(&self, context: &Context<'_>) -> Option<Self> {
        if !self.args().iter().all(|arg| arg.as_literal().is_some()) {
            return None;
        }
        if matches!(self.op(), Op::Parameter(index) if *index >= context.parameters.len()) {
            return None;
        }
        Some(Self::typed_literal(self.eval(&[], context).ok()?, self.ty().clone()))
    }
}
