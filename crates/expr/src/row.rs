//! Evaluation on one row.

use std::borrow::Cow;

use coppice_types::Value;
use smallvec::SmallVec;

use crate::cast::cast;
use crate::tree::Note;
use crate::{Comparison, Context, Error, Expr, Op, Result, like};

impl Expr {
    #[inline]
    pub fn eval(&self, row: &[Value], context: &Context<'_>) -> Result<Value> {
        self.eval_ref(row, context).map(Cow::into_owned)
    }

    /// Whether a condition is true, as WHERE asks: false and NULL are alike.
    #[inline]
    pub fn holds(&self, row: &[Value], context: &Context<'_>) -> Result<bool> {
        Ok(self.truth(row, context)? == Some(true))
    }

    /// As `eval`, but a column, literal or parameter is borrowed.
    #[inline]
    pub fn eval_ref<'a>(&'a self, row: &'a [Value], context: &Context<'a>) -> Result<Cow<'a, Value>> {
        match self.op() {
            Op::Column(index) => Ok(Cow::Borrowed(&row[*index])),
            Op::Literal(value) => Ok(Cow::Borrowed(value)),
            Op::Parameter(index) => Ok(Cow::Borrowed(&context.parameters[*index])),
            _ => self.compute(row, context),
        }
    }

    fn compute<'a>(&'a self, row: &'a [Value], context: &Context<'a>) -> Result<Cow<'a, Value>> {
        let args = self.args();
        Ok(Cow::Owned(match self.op() {
            Op::Column(_) | Op::Literal(_) | Op::Parameter(_) => return self.eval_ref(row, context),
            Op::Case => {
                for branch in args.chunks_exact(2) {
                    if branch[0].holds(row, context)? {
                        return branch[1].eval_ref(row, context);
                    }
                }
                return args[args.len() - 1].eval_ref(row, context);
            }
            Op::Coalesce => {
                let mut values = args.iter().map(|arg| arg.eval_ref(row, context));
                let chosen = values.find(|value| !value.as_ref().is_ok_and(|value| value.is_null()));
                return chosen.unwrap_or(Ok(Cow::Owned(Value::Null)));
            }
            Op::Subquery(_) => return Err(Error::unsupported("a subquery in this place")),
            Op::Callback(callback) => {
                callback.call(&args.iter().map(|arg| arg.eval(row, context)).collect::<Result<Vec<_>>>()?)?
            }
            Op::And => self.decided_by(false, row, context)?.into(),
            Op::Or => self.decided_by(true, row, context)?.into(),
            Op::Not => args[0].truth(row, context)?.map(|truth| !truth).into(),
            Op::IsNull => args[0].eval_ref(row, context)?.is_null().into(),
            Op::InList => self.is_listed(row, context)?.into(),
            Op::Compare(comparison) => {
                let (left, right) = (args[0].eval_ref(row, context)?, args[1].eval_ref(row, context)?);
                let is_known = *comparison == Comparison::NullSafeEq || !(left.is_null() || right.is_null());
                is_known.then(|| comparison.holds(left.cmp(&right))).into()
            }
            Op::Cast => cast(&*args[0].eval_ref(row, context)?, args[0].ty(), self.ty(), &context.settings)?,
            Op::Like { escape } => {
                like::like(&*args[0].eval_ref(row, context)?, &*args[1].eval_ref(row, context)?, *escape)
            }
            Op::Call(function) => {
                let mut values = SmallVec::<[_; 3]>::new();
                for arg in args {
                    values.push(arg.eval_ref(row, context)?);
                }
                function.apply(self, &values, &context.settings)?
            }
        }))
    }

    fn truth(&self, row: &[Value], context: &Context<'_>) -> Result<Option<bool>> {
        Ok(self.eval_ref(row, context)?.as_integer().map(|number| number != 0))
    }

    /// AND is decided by the first false argument, and OR by the first true one.
    fn decided_by(&self, decisive: bool, row: &[Value], context: &Context<'_>) -> Result<Option<bool>> {
        let mut answer = Some(!decisive);
        for arg in self.args() {
            match arg.truth(row, context)? {
                Some(truth) if truth == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => answer = None,
            }
        }
        Ok(answer)
    }

    fn is_listed(&self, row: &[Value], context: &Context<'_>) -> Result<Option<bool>> {
        let (sought, items) = (self.args()[0].eval_ref(row, context)?, &self.args()[1..]);
        if sought.is_null() {
            return Ok(None);
        }
        if self.note == Note::SortedItems {
            let found = items.binary_search_by(|item| item.as_literal().cmp(&Some(&sought))).is_ok();
            // NULL sorts first.
            return Ok((found || !items[0].nullable()).then_some(found));
        }
        let mut answer = Some(false);
        for item in items {
            let item = item.eval_ref(row, context)?;
            if item.is_null() {
                answer = None;
            } else if item == sought {
                return Ok(Some(true));
            }
        }
        Ok(answer)
    }
}
