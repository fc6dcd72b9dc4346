//! Finds the string columns of which a query needs only the lengths, so that a scan need not decode their bytes.

use coppice_dialect::plan::{IdSet, Node, Plan};
use coppice_expr::{Comparison, Expr, Op};

/// The ids of such columns, if `plans` are all that a query runs.
pub(super) fn only_measured<'a>(plans: impl Iterator<Item = &'a Plan>) -> IdSet {
    let mut uses = Uses::default();
    for plan in plans {
        uses.read.extend(plan.ids());
        plan.any(&mut |step| {
            if step.node == Node::Union {
                uses.read.extend(step.inputs.iter().flat_map(Plan::ids));
            }
            step.node.exprs().into_iter().for_each(|expr| uses.note(expr));
            false
        });
    }
    &uses.measured - &uses.read
}

#[derive(Default)]
struct Uses {
    measured: IdSet,
    read: IdSet,
}

impl Uses {
    fn note(&mut self, expr: &Expr) {
        let is_empty = |expr: &Expr| expr.as_literal().and_then(|value| value.as_bytes()).is_some_and(<[u8]>::is_empty);
        match (expr.op(), expr.args()) {
            (Op::Column(id), _) => drop(self.read.insert(*id)),
            (Op::Call(function), [string]) if function.name() == "length" => self.note_measured(string),
            (Op::Compare(Comparison::Eq | Comparison::NotEq), [string, other]) if is_empty(other) => {
                self.note_measured(string);
            }
            (Op::IsNull, [string]) => self.note_measured(string),
            (_, args) => args.iter().for_each(|arg| self.note(arg)),
        }
    }

    fn note_measured(&mut self, string: &Expr) {
        match string.as_column() {
            Some(id) => drop(self.measured.insert(id)),
            None => self.note(string),
        }
    }
}
