//! Whether two copies of a plan give the same rows, and how to see to it that they do.

use coppice_expr::{Aggregate, AggregateKind, Expr, Op, WindowKind};
use coppice_types::SqlType;

use super::{FrameBound, Node, Plan, SortKey, Window, WindowCall, Windowed};

fn ignores_order(aggregate: &Aggregate) -> bool {
    use AggregateKind::*;
    match aggregate.kind {
        Count | Min | Max | BitAnd | BitOr | BitXor | Quantile { .. } => true,
        Sum => aggregate.ty != SqlType::Double,
        // Strings that tie are equal, if they are sorted by themselves or by what they spell.
        GroupConcat { .. } => {
            let (string, keys) = (&aggregate.args[0], &aggregate.args[1..]);
            keys.contains(string) || (*string.op() == Op::Cast && keys.contains(&string.args()[0]))
        }
        _ => false,
    }
}

impl WindowCall {
    /// Whether it is the same however the rows that sort equal are arranged.
    fn ignores_ties(&self) -> bool {
        use WindowKind::*;
        let counts_rows = [&self.start, &self.end].iter().any(|bound| matches!(bound, FrameBound::Rows(_)));
        match &self.function {
            Windowed::Function(function) => matches!(function.kind, Rank | DenseRank | PercentRank | CumeDist),
            Windowed::Aggregate(aggregate) => ignores_order(aggregate) && !counts_rows,
        }
    }

    /// Whether more sort keys only choose one of the results that it may have.
    fn allows_more_keys(&self) -> bool {
        use WindowKind::*;
        let goes_by_rows =
            [&self.start, &self.end].iter().all(|bound| matches!(bound, FrameBound::Rows(_) | FrameBound::Unbounded));
        match &self.function {
            Windowed::Function(function) => match function.kind {
                RowNumber | Ntile(_) | Lag(_) | Lead(_) => true,
                FirstValue if (&self.start, &self.end) == (&FrameBound::Unbounded, &FrameBound::Peers) => true,
                _ => goes_by_rows,
            },
            Windowed::Aggregate(aggregate) => ignores_order(aggregate) && goes_by_rows,
        }
    }
}

impl Plan {
    /// Whether two runs are sure to give the same rows, however their threads take turns.
    pub(crate) fn is_repeatable(&self) -> bool {
        !self.any(&mut |plan| !plan.node.is_repeatable())
    }

    /// Where SQL leaves the choice of rows or values open, settles it by their values. False if some choice stays open.
    pub(crate) fn make_repeatable(&mut self) -> bool {
        if !self.inputs.iter_mut().all(Self::make_repeatable) || self.node.exprs().into_iter().any(Expr::is_volatile) {
            return false;
        }
        match &mut self.node {
            node if node.is_repeatable() => {}
            Node::Limit { .. } => self.inputs[0].order_fully(),
            Node::Aggregate { aggregates, .. } => {
                let arbitrary = aggregates.iter_mut().filter(|aggregate| aggregate.kind == AggregateKind::AnyValue);
                arbitrary.for_each(|aggregate| aggregate.kind = AggregateKind::Min);
                return self.node.is_repeatable();
            }
            // With no keys at all, it goes by the order of its input.
            Node::Window(Window { partition, order, calls })
                if partition.len() + order.len() > 0
                    && calls.iter().all(|it| it.ignores_ties() || it.allows_more_keys()) =>
            {
                self.replace_with(Self::with_window_ties_broken);
            }
            _ => return false,
        }
        true
    }

    fn every_column_as_key(&self) -> impl Iterator<Item = SortKey> {
        self.columns.iter().map(|field| SortKey::new(field.expr().sort_key(), false))
    }

    /// Keeps the order that its rows have, if any, and leaves no ties but between equal rows.
    fn order_fully(&mut self) {
        let keys: Vec<_> = self.every_column_as_key().collect();
        match &mut self.node {
            Node::Project(_) | Node::Filter(_) | Node::Limit { .. } => self.inputs[0].order_fully(),
            Node::Sort(own) => own.extend(keys),
            _ => self.replace_with(|plan| plan.sort(keys)),
        }
    }

    /// The calls that must still see the ties get a step of their own.
    fn with_window_ties_broken(self) -> Self {
        let columns = self.columns.clone();
        let (Node::Window(window), mut inputs, defined) = self.into_parts() else {
            unreachable!("the caller matched it")
        };
        let mut plan = inputs.remove(0);
        let full_order = window.order.iter().cloned().chain(plan.every_column_as_key()).collect();
        for (order, ignores_ties) in [(window.order.clone(), true), (full_order, false)] {
            let calls = window.calls.iter().cloned().zip(defined.iter().cloned());
            let (calls, fields): (Vec<_>, _) = calls.filter(|(call, _)| call.ignores_ties() == ignores_ties).unzip();
            if !calls.is_empty() {
                plan = Self::new(
                    Node::Window(Window { partition: window.partition.clone(), order, calls }),
                    vec![plan],
                    fields,
                );
            }
        }
        plan.select(columns)
    }
}

impl Node {
    /// Given the same input.
    fn is_repeatable(&self) -> bool {
        let ignores_order = match self {
            Self::Limit { .. } => false,
            Self::Window(window) => window.calls.iter().all(WindowCall::ignores_ties),
            Self::Aggregate { aggregates, .. } => aggregates.iter().all(ignores_order),
            _ => true,
        };
        ignores_order && !self.exprs().into_iter().any(Expr::is_volatile)
    }
}
