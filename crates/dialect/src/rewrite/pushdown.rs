//! Moves each condition as near to the scans as it can go.

use coppice_expr::{Comparison, Expr, Op};

use super::periods::with_periods_as_bounds;
use crate::plan::{IdSet, JoinKind, Node, Plan, Substitution, reads_only};

/// A condition grows when it passes a step that computes its columns. Past this it stays above.
const CONDITION_TERMS_MAX: usize = 2_000;

pub(super) fn push_filters(plan: Plan) -> Plan {
    let columns = plan.columns.clone();
    push(plan, Vec::new()).select(columns)
}

/// `plan` with the rows for which `conditions`, none of them volatile, hold. Its columns may come in another order.
fn push(mut plan: Plan, mut conditions: Vec<Expr>) -> Plan {
    conditions = simplified(conditions);
    if conditions.iter().any(|condition| condition.as_literal().is_some()) {
        return Plan::empty(plan.columns);
    }
    let (through, above) = match &mut plan.node {
        Node::Filter(own) => {
            let (volatile, mut own): (Vec<_>, _) = std::mem::take(own).into_iter().partition(Expr::is_volatile);
            own.extend(conditions);
            return push(plan.inputs.remove(0), own).filter(volatile);
        }
        Node::Scan { .. } => return plan.filter(simplified(conditions.iter().map(with_periods_as_bounds).collect())),
        Node::Join { .. } => return push_into_join(plan, conditions),
        Node::Union => {
            for input in &mut plan.inputs {
                let (columns, own) = (input.columns.clone(), Substitution::new(&plan.columns, input.column_exprs()));
                let conditions = conditions.iter().map(|condition| own.apply(condition)).collect();
                input.replace_with(|input| push(input, conditions).select(columns));
            }
            return plan;
        }
        Node::Project(values) | Node::Aggregate { keys: values, .. } if !values.is_empty() => {
            restated(conditions, &Substitution::new(&plan.columns, values.iter().cloned()))
        }
        Node::Window(window) => conditions.into_iter().partition(|condition| {
            reads_only(condition, |id| window.partition.iter().any(|key| key.as_column() == Some(id)))
        }),
        Node::Lines(_) => conditions.into_iter().partition(|condition| plan.inputs[0].provides(condition)),
        Node::Sort(_) => (conditions, Vec::new()),
        _ => (Vec::new(), conditions),
    };
    plan.map_inputs(|input| push(input, through.clone())).filter(above)
}

/// The conditions that can be put in terms of `definitions`, so put, and the others.
fn restated(conditions: Vec<Expr>, definitions: &Substitution) -> (Vec<Expr>, Vec<Expr>) {
    let terms = |expr: &Expr| {
        let mut count = 0;
        expr.visit(&mut |_| count += 1);
        count
    };
    let (mut through, mut above) = (Vec::new(), Vec::new());
    for condition in conditions {
        let restated =
            reads_only(&condition, |id| definitions.get(id).is_some()).then(|| definitions.apply(&condition));
        // One that can fail must not overtake one that guards it.
        let is_guarded = !above.is_empty() && condition.can_fail(true);
        match restated.filter(|restated| !restated.is_volatile() && !is_guarded) {
            Some(restated) if terms(&restated) <= CONDITION_TERMS_MAX.max(terms(&condition)) => through.push(restated),
            _ => above.push(condition),
        }
    }
    (through, above)
}

/// Splits ANDs, takes out of each OR what all its alternatives need, and drops what is true or repeated.
fn simplified(conditions: Vec<Expr>) -> Vec<Expr> {
    let mut kept = Vec::new();
    for condition in Expr::and(conditions).conjuncts() {
        for part in factored(condition).conjuncts() {
            if *part != Expr::boolean(true) && (part.is_volatile() || !kept.contains(part)) {
                kept.push(part.clone());
            }
        }
    }
    kept
}

fn factored(condition: &Expr) -> Expr {
    let (Op::Or, [first, others @ ..]) = (condition.op(), condition.args()) else { return condition.clone() };
    let is_common = |term: &&Expr| !term.is_volatile() && others.iter().all(|other| other.conjuncts().contains(term));
    let common: Vec<_> =
        first.conjuncts().iter().filter(is_common).filter(|term| !term.can_fail(true)).cloned().collect();
    if common.is_empty() {
        return condition.clone();
    }
    let rest =
        |alternative: &Expr| Expr::and(alternative.conjuncts().iter().filter(|term| !common.contains(term)).cloned());
    let alternatives = Expr::or(condition.args().iter().map(rest));
    Expr::and(common.into_iter().chain([alternatives]))
}

fn push_into_join(plan: Plan, mut above: Vec<Expr>) -> Plan {
    let (Node::Join { mut kind, conditions }, mut inputs, mark) = plan.into_parts() else {
        unreachable!("the caller matched it")
    };
    let (mut left, mut right) = (inputs.remove(0), inputs.remove(0));
    let needs = |side: &Plan| above.iter().any(|condition| rejects_nulls(condition, &side.ids()));
    if kind == JoinKind::Full && needs(&right) {
        (kind, left, right) = (JoinKind::Left, right, left);
    } else if kind == JoinKind::Full && needs(&left) {
        kind = JoinKind::Left;
    }
    if kind == JoinKind::Left && needs(&right) {
        kind = JoinKind::Inner;
    }
    let mut own = simplified(conditions);
    if kind == JoinKind::Inner {
        own = simplified([own, std::mem::take(&mut above)].concat());
    }
    let (mut to_left, mut to_right) = (Vec::new(), Vec::new());
    if kind != JoinKind::Full {
        if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
            to_left = take_own(&mut own, &left);
        }
        to_left.extend(take_own(&mut above, &left));
        to_right = take_own(&mut own, &right);
        if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
            to_left.extend(carried_over(&[known_of(&right), to_right.clone()].concat(), &own, &right, &left));
        }
    }
    let left = push(left, to_left);
    if kind != JoinKind::Full {
        to_right.extend(carried_over(&known_of(&left), &own, &left, &right));
    }
    let mut right = push(right, to_right);
    let needs_one_row = own.is_empty() && matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark);
    if needs_one_row && !matches!(right.node, Node::Limit { .. }) {
        right = right.limit(Expr::literal(0_u64), Expr::literal(1_u64));
    }
    Plan::new(Node::Join { kind, conditions: own }, vec![left, right], mark).filter(above)
}

/// Removes and gives the conditions that read `side` alone, and adds what each remaining OR asks of it.
fn take_own(conditions: &mut Vec<Expr>, side: &Plan) -> Vec<Expr> {
    let is_own = |condition: &Expr| side.provides(condition) && !condition.is_volatile();
    let mut taken: Vec<_> = conditions.extract_if(.., |condition| is_own(condition)).collect();
    for alternatives in conditions.iter().filter(|condition| *condition.op() == Op::Or).map(Expr::args) {
        let asked = |alternative: &Expr| {
            Expr::and(alternative.conjuncts().iter().filter(|term| is_own(term) && !term.can_fail(true)).cloned())
        };
        taken.push(Expr::or(alternatives.iter().map(asked)));
    }
    taken
}

/// Conditions that hold in every row of `plan`.
fn known_of(plan: &Plan) -> Vec<Expr> {
    match &plan.node {
        Node::Filter(conditions) => [known_of(&plan.inputs[0]), conditions.clone()].concat(),
        Node::Join { kind: JoinKind::Inner, .. } => plan.inputs.iter().flat_map(known_of).collect(),
        Node::Scan { .. } | Node::Values(_) | Node::Union | Node::Join { kind: JoinKind::Full, .. } => Vec::new(),
        _ => known_of(&plan.inputs[0]),
    }
}

/// Where a join equates two columns, a comparison of one with constants holds for the other.
fn carried_over(known: &[Expr], conditions: &[Expr], from: &Plan, to: &Plan) -> Vec<Expr> {
    let mut carried = Vec::new();
    for (ours, theirs, _) in conditions.iter().filter_map(|condition| from.join_key(to, condition)) {
        let (Some(ours), Some(their_id)) = (ours.as_column(), theirs.as_column()) else { continue };
        let compares_ours = |condition: &&Expr| {
            matches!(condition.op(), Op::Compare(_) | Op::InList)
                && condition.columns() == [ours]
                && !condition.can_fail(true)
                && condition.args().iter().all(|arg| arg.is_constant() || arg.compared_column().is_some())
        };
        for condition in known.iter().filter(compares_ours) {
            let is_alike = !condition.any(&mut |node| node.as_column().is_some() && node.ty() != theirs.ty());
            if is_alike {
                carried.push(
                    condition.rewrite(&mut |node| {
                        node.as_column().map(|_| Expr::column(their_id, theirs.ty().clone(), true))
                    }),
                );
            }
        }
    }
    carried
}

/// Whether `condition` cannot be true in a row where all of `padded` are NULL.
fn rejects_nulls(condition: &Expr, padded: &IdSet) -> bool {
    match (condition.op(), condition.args()) {
        (Op::And, terms) => terms.iter().any(|term| rejects_nulls(term, padded)),
        (Op::Or, terms) => terms.iter().all(|term| rejects_nulls(term, padded)),
        (Op::Not, [test]) if *test.op() == Op::IsNull => is_null(&test.args()[0], padded),
        _ => is_null(condition, padded),
    }
}

fn is_null(expr: &Expr, padded: &IdSet) -> bool {
    match expr.op() {
        Op::Column(id) => padded.contains(id),
        Op::Compare(Comparison::NullSafeEq) => false,
        Op::Compare(_) | Op::Like { .. } | Op::Cast | Op::Not => expr.args().iter().any(|arg| is_null(arg, padded)),
        Op::InList => is_null(&expr.args()[0], padded),
        _ => false,
    }
}
