//! Chooses the order of joins: by dynamic programming over subsets, after greedy steps if there are many.
//!
//! Inner joins commute freely. The right side of a left, semi, anti or mark join is *attached*: it may join at any
//! point at which the relations that its conditions read are there.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use coppice_expr::{Comparison, Expr, Op, Result};

use super::estimate::{Estimator, is_key, rows_per_left_row};
use crate::plan::{Field, JoinKind, Node, Plan};

/// The search takes 3 to this power steps.
const EXHAUSTIVE_MAX: usize = 9;
/// Costs of a row of a hash table's input, next to that of a row of the join's result.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.5;

/// A set of relations, a bit for each.
type Set = u64;

pub(super) fn order_joins(plan: Plan, estimator: &Estimator) -> Result<Plan> {
    if !(2..=Set::BITS as usize).contains(&relation_count(&plan)) {
        let (node, inputs, defined) = plan.into_parts();
        let inputs = inputs.into_iter().map(|input| order_joins(input, estimator));
        return Ok(Plan::new(node, inputs.collect::<Result<_>>()?, defined));
    }
    let columns = plan.columns.clone();
    let mut graph = Graph::default();
    let mut conditions = Vec::new();
    graph.gather(plan, &mut conditions, estimator)?;
    graph.connect(conditions, estimator);
    let best = graph.search();
    Ok(graph.build(&best)?.select(columns))
}

/// How many of its inputs belong to the same group of joins as `plan`.
fn open_inputs(plan: &Plan) -> usize {
    match &plan.node {
        node if node.exprs().into_iter().any(Expr::is_volatile) => 0,
        Node::Join { kind: JoinKind::Inner, .. } => 2,
        Node::Join { kind: JoinKind::Full, .. } => 0,
        Node::Join { .. } => 1,
        Node::Filter(_) => open_inputs(&plan.inputs[0]).min(1),
        _ => 0,
    }
}

fn relation_count(plan: &Plan) -> usize {
    match open_inputs(plan) {
        0 => 1,
        open => plan.inputs[..open].iter().map(relation_count).sum::<usize>() + plan.inputs.len() - open,
    }
}

struct Relation {
    plan: Option<Plan>,
    rows: f64,
    /// By how much it multiplies the rows of a set that it is in, before the conditions of inner joins.
    factor: f64,
    /// The relations with which it has an equality.
    neighbours: Set,
    attachment: Option<Attachment>,
}

struct Attachment {
    node: Node,
    mark: Vec<Field>,
    needs: Set,
}

/// Columns that inner joins hold equal: each with its relation and its number of values, fewest first.
type Class = Vec<(usize, Expr, f64)>;

#[derive(Default)]
struct Graph {
    relations: Vec<Relation>,
    owners: HashMap<usize, usize>,
    classes: Vec<Class>,
    /// The other conditions, with the relations that each reads. A condition is taken out once it is placed.
    conditions: Vec<(Set, Expr)>,
    /// What the rows of a set that has all these relations are multiplied by.
    shares: Vec<(Set, f64)>,
}

struct Tree {
    set: Set,
    neighbours: Set,
    rows: f64,
    cost: f64,
    sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

impl Graph {
    fn gather(&mut self, plan: Plan, conditions: &mut Vec<Expr>, estimator: &Estimator) -> Result<()> {
        if open_inputs(&plan) == 0 {
            self.add(order_joins(plan, estimator)?, estimator);
            return Ok(());
        }
        let (node, mut inputs, mark) = plan.into_parts();
        self.gather(inputs.remove(0), conditions, estimator)?;
        match node {
            Node::Filter(own) => conditions.extend(own),
            Node::Join { kind: JoinKind::Inner, conditions: own } => {
                self.gather(inputs.remove(0), conditions, estimator)?;
                conditions.extend(own);
            }
            Node::Join { kind, conditions: ref own } => {
                let index = self.add(order_joins(inputs.remove(0), estimator)?, estimator);
                self.owners.extend(mark.iter().map(|field| (field.id, index)));
                let reads =
                    |conditions: &mut dyn Iterator<Item = &Expr>| conditions.fold(0, |set, own| set | self.set_of(own));
                let (needs, neighbours) =
                    (reads(&mut own.iter()) & !(1 << index), reads(&mut own.iter().filter(|own| is_key(own))));
                let rows = self.relations[index].rows;
                let factor = rows_per_left_row(kind, rows * estimator.join_share(own, rows));
                self.relations[index].factor = factor;
                self.relations[index].neighbours = neighbours;
                self.relations[index].attachment = Some(Attachment { node, mark, needs });
            }
            _ => unreachable!("other nodes are closed"),
        }
        Ok(())
    }

    fn add(&mut self, plan: Plan, estimator: &Estimator) -> usize {
        let (index, rows) = (self.relations.len(), estimator.rows(&plan));
        self.owners.extend(plan.columns.iter().map(|field| (field.id, index)));
        self.relations.push(Relation { plan: Some(plan), rows, factor: rows, neighbours: 0, attachment: None });
        index
    }

    fn set_of(&self, expr: &Expr) -> Set {
        expr.columns().iter().fold(0, |set, id| set | 1 << self.owners[id])
    }

    fn members(set: Set) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)))
            .take_while(|rest| *rest != 0)
            .map(|rest| rest.trailing_zeros() as usize)
    }

    fn connect(&mut self, conditions: Vec<Expr>, estimator: &Estimator) {
        let mut keys: BTreeMap<Set, Vec<Expr>> = BTreeMap::new();
        for condition in conditions {
            let set = self.set_of(&condition);
            let rows = Self::members(set).map(|index| self.relations[index].rows).fold(f64::MAX, f64::min);
            let is_inner = Self::members(set).all(|index| self.relations[index].attachment.is_none());
            if is_key(&condition) {
                Self::members(set).for_each(|index| self.relations[index].neighbours |= set);
            }
            if let (Op::Compare(Comparison::Eq), [left, right]) = (condition.op(), condition.args())
                && is_inner
                && let (Some(_), Some(_), 2) = (left.as_column(), right.as_column(), set.count_ones())
            {
                self.equate([left, right], estimator);
                keys.entry(set).or_default().push(condition);
            } else {
                self.shares.push((set, estimator.join_share(std::slice::from_ref(&condition), rows)));
                self.conditions.push((set, condition));
            }
        }
        for class in &mut self.classes {
            class.sort_by(|left, right| left.2.total_cmp(&right.2));
            let set = class.iter().fold(0, |set, member| set | 1 << member.0);
            class.iter().for_each(|member| self.relations[member.0].neighbours |= set);
        }
        // The classes treat the parts of a key as independent. This makes up for it.
        for (set, parts) in keys.into_iter().filter(|(_, parts)| parts.len() > 1) {
            let rows = Self::members(set).map(|index| self.relations[index].rows).fold(f64::MAX, f64::min);
            let independent: f64 = parts.chunks(1).map(|part| estimator.key_values(part, rows)).product();
            self.shares.push((set, independent / estimator.key_values(&parts, rows)));
        }
    }

    fn equate(&mut self, columns: [&Expr; 2], estimator: &Estimator) {
        let mut merged = Class::new();
        for column in columns {
            let has = |class: &Class| class.iter().any(|member| member.1.as_column() == column.as_column());
            if let Some(position) = self.classes.iter().position(has) {
                merged.append(&mut self.classes.swap_remove(position));
            } else if !has(&merged) {
                let owner = self.set_of(column).trailing_zeros() as usize;
                merged.push((owner, column.clone(), estimator.distinct(column, self.relations[owner].rows)));
            }
        }
        self.classes.push(merged);
    }

    fn rows(&self, set: Set) -> f64 {
        let product: f64 = Self::members(set).map(|index| self.relations[index].factor).product();
        let shares = self.shares.iter().filter(|(needs, _)| needs & !set == 0).map(|(_, share)| share);
        let equal =
            self.classes.iter().flat_map(|class| class.iter().filter(|member| set & 1 << member.0 != 0).skip(1));
        (product * shares.product::<f64>() / equal.map(|member| member.2).product::<f64>()).max(1.0)
    }

    fn attachment(&self, tree: &Tree) -> Option<&Attachment> {
        tree.sides.is_none().then(|| self.relations[tree.set.trailing_zeros() as usize].attachment.as_ref())?
    }

    /// `None` if the two cannot be joined in this order. `rows` are those of the result.
    fn cost(&self, left: &Tree, right: &Tree, rows: f64) -> Option<f64> {
        if self.attachment(left).is_some() || self.attachment(right).is_some_and(|right| right.needs & !left.set != 0) {
            return None;
        }
        let (few, many) = (left.rows.min(right.rows), left.rows.max(right.rows));
        let matching = if right.neighbours & left.set == 0 { few * many } else { BUILD_COST * few + PROBE_COST * many };
        Some(left.cost + right.cost + matching + rows)
    }

    fn pair(left: &Rc<Tree>, right: &Rc<Tree>, rows: f64, cost: f64) -> Rc<Tree> {
        let (set, neighbours) = (left.set | right.set, left.neighbours | right.neighbours);
        Rc::new(Tree { set, neighbours, rows, cost, sides: Some((left.clone(), right.clone())) })
    }

    fn search(&self) -> Rc<Tree> {
        let leaf = |(index, relation): (usize, &Relation)| {
            Rc::new(Tree {
                set: 1 << index,
                neighbours: relation.neighbours,
                rows: relation.rows,
                cost: 0.0,
                sides: None,
            })
        };
        let mut trees: Vec<_> = self.relations.iter().enumerate().map(leaf).collect();
        while trees.len() > EXHAUSTIVE_MAX {
            let pairs = trees.iter().flat_map(|left| trees.iter().map(move |right| (left, right)));
            let joined = pairs.filter(|(left, right)| left.set != right.set).filter_map(|(left, right)| {
                let rows = self.rows(left.set | right.set);
                Some(Self::pair(left, right, rows, self.cost(left, right, rows)?))
            });
            let best = joined.min_by(|left, right| left.cost.total_cmp(&right.cost)).expect("the written order is one");
            trees.retain(|tree| tree.set & best.set == 0);
            trees.push(best);
        }
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << trees.len()];
        for subset in 1..best.len() {
            if subset.is_power_of_two() {
                best[subset] = Some(trees[subset.trailing_zeros() as usize].clone());
                continue;
            }
            let rows = self.rows(Self::members(subset as Set).fold(0, |set, tree| set | trees[tree].set));
            let parts = std::iter::successors(Some(subset), |part| Some(part.wrapping_sub(1) & subset))
                .skip(1)
                .take_while(|part| *part != 0);
            let splits = parts.filter_map(|part| {
                let (left, right) = (best[subset ^ part].as_ref()?, best[part].as_ref()?);
                Some((left, right, self.cost(left, right, rows)?))
            });
            let cheapest = splits.min_by(|left, right| left.2.total_cmp(&right.2));
            best[subset] = cheapest.map(|(left, right, cost)| Self::pair(left, right, rows, cost));
        }
        best.pop().flatten().expect("the written order is one")
    }

    fn build(&mut self, tree: &Tree) -> Result<Plan> {
        let Some((left, right)) = &tree.sides else {
            let index = tree.set.trailing_zeros() as usize;
            let plan = self.relations[index].plan.take().expect("each relation is in the tree once");
            if self.relations[index].attachment.is_some() {
                return Ok(plan);
            }
            let mut conditions = self.take_conditions(tree.set);
            for class in &self.classes {
                let own: Vec<_> = class.iter().filter(|member| member.0 == index).collect();
                for pair in own.windows(2) {
                    conditions.push(Expr::compare(Comparison::Eq, pair[0].1.clone(), pair[1].1.clone())?);
                }
            }
            return Ok(plan.filter(conditions));
        };
        let inputs = vec![self.build(left)?, self.build(right)?];
        if let Some(Attachment { node, mark, .. }) = self.attachment(right) {
            return Ok(Plan::new(node.clone(), inputs, mark.clone()).filter(self.take_conditions(tree.set)));
        }
        let mut conditions = Vec::new();
        for class in &self.classes {
            let member =
                |side: &Tree| class.iter().find(|member| side.set & 1 << member.0 != 0).map(|member| member.1.clone());
            if let (Some(left), Some(right)) = (member(left), member(right)) {
                conditions.push(Expr::compare(Comparison::Eq, left, right)?);
            }
        }
        conditions.extend(self.take_conditions(tree.set));
        Ok(Plan::new(Node::Join { kind: JoinKind::Inner, conditions }, inputs, Vec::new()))
    }

    fn take_conditions(&mut self, set: Set) -> Vec<Expr> {
        self.conditions.extract_if(.., |(needs, _)| *needs & !set == 0).map(|(_, condition)| condition).collect()
    }
}
