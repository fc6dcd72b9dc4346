//! Turns a join whose right side reads the left's columns into plain joins.
//!
//! The conditions that read those columns rise through the right side until they are the join's own. Equalities rise
//! through groupings, windows and limits by becoming their keys. Where something cannot rise, the right side is
//! joined at that point with the *domain*, the distinct values of the columns that it reads, and goes on as a single
//! query for all of them (Neumann and Kemper, "Unnesting Arbitrary Queries").

use coppice_expr::{Arithmetic, Comparison, Error, Expr, Op, Result};
use coppice_types::SqlType;

use crate::plan::{Field, Ids, JoinKind, Node, Plan, Shared, Source, Substitution, reads_only};

/// A deeper outer plan is shared with its domain, since copies of copies would double with each subquery.
const COPIED_DEPTH_MAX: usize = 6;

pub(crate) struct Decorrelator<'a> {
    pub ids: &'a mut Ids,
    pub shared: &'a mut Vec<Shared>,
}

impl Decorrelator<'_> {
    /// Joins each row of `left` with the rows that `right` gives for it. The result may have further columns, but a
    /// mark is the last.
    pub fn join(&mut self, mut left: Plan, kind: JoinKind, mut right: Plan, mut conditions: Vec<Expr>) -> Result<Plan> {
        let mut read = right.free_columns();
        read.retain(|field| left.position(field.id).is_some());
        if !read.is_empty() {
            let is_product = kind == JoinKind::Inner && conditions.is_empty();
            match right.node {
                Node::Project(exprs) if is_product => {
                    let joined = self.join(left, kind, right.inputs.remove(0), conditions)?;
                    return Ok(joined.extend(right.columns.into_iter().zip(exprs)));
                }
                Node::Lines(_) if is_product => {
                    let (node, mut inputs, line) = right.into_parts();
                    return Ok(Plan::new(node, vec![self.join(left, kind, inputs.remove(0), conditions)?], line));
                }
                Node::Aggregate { ref keys, .. } if is_product && keys.is_empty() => {
                    return self.join_totals(left, right, read);
                }
                _ => {}
            }
            let raised =
                Raiser { decorrelator: self, outer: &mut left, read, recursions: Vec::new() }.raise_all(right)?;
            right = raised.0;
            conditions.splice(..0, raised.1);
        }
        let mark = (kind == JoinKind::Mark).then(|| self.ids.field(SqlType::Truth, false));
        Ok(Plan::new(Node::Join { kind, conditions }, vec![left, right], mark.into_iter().collect()))
    }

    /// An aggregate without keys has a row even for an outer row that matches nothing: COUNT is then 0.
    fn join_totals(&mut self, mut left: Plan, mut totals: Plan, read: Vec<Field>) -> Result<Plan> {
        let Node::Aggregate { aggregates, .. } = &totals.node else { unreachable!("the caller matched it") };
        let mut filled = Vec::new();
        for (field, aggregate) in totals.columns.iter_mut().zip(aggregates).filter(|(field, _)| !field.nullable) {
            let result = std::mem::replace(field, self.ids.field(field.ty.clone(), true));
            let when_empty = Expr::typed_literal(aggregate.empty_value(), field.ty.clone());
            filled.push((result, Expr::coalesce(vec![field.expr(), when_empty])));
        }
        let mut raiser = Raiser { decorrelator: self, outer: &mut left, read, recursions: Vec::new() };
        let grouped = raiser.raise_aggregate(totals)?;
        let conditions = raiser.conditions_of(grouped.link)?;
        Ok(left.join(JoinKind::Left, grouped.plan, conditions).extend(filled))
    }
}

/// A plan that no longer reads the outer columns, and how to find the rows that an outer row would have got.
struct Raised {
    plan: Plan,
    link: Link,
}

enum Link {
    /// Those for which these hold.
    Conditions(Vec<Expr>),
    /// Those in which these columns equal the outer ones, NULL included.
    Domain(Vec<Field>),
}

impl Raised {
    /// The columns of the plan that the link needs.
    fn link_columns(&self) -> Vec<Field> {
        match &self.link {
            Link::Domain(domain) => domain.clone(),
            Link::Conditions(conditions) => {
                let read: Vec<_> = conditions.iter().flat_map(Expr::columns).collect();
                self.plan.columns.iter().filter(|field| read.contains(&field.id)).cloned().collect()
            }
        }
    }
}

struct Raiser<'r, 'a> {
    decorrelator: &'r mut Decorrelator<'a>,
    outer: &'r mut Plan,
    /// The columns of `outer` that the subquery reads.
    read: Vec<Field>,
    /// The recursions whose steps are being raised. Their rows now end with the domain.
    recursions: Vec<Source>,
}

impl Raiser<'_, '_> {
    fn raise_all(&mut self, plan: Plan) -> Result<(Plan, Vec<Expr>)> {
        let Raised { plan, link } = self.raise(plan)?;
        Ok((plan, self.conditions_of(link)?))
    }

    fn conditions_of(&self, link: Link) -> Result<Vec<Expr>> {
        match link {
            Link::Conditions(conditions) => Ok(conditions),
            Link::Domain(domain) => same_values(&self.read, &domain),
        }
    }

    fn is_outer(&self, id: usize) -> bool {
        self.read.iter().any(|field| field.id == id)
    }

    fn reads_outer(&self, expr: &Expr) -> bool {
        !reads_only(expr, |id| !self.is_outer(id))
    }

    fn node_reads_outer(&self, node: &Node) -> bool {
        matches!(node, Node::Scan { source, .. } if self.recursions.contains(source))
            || node.exprs().into_iter().any(|expr| self.reads_outer(expr))
    }

    fn in_domain(&self, domain: &[Field]) -> Substitution {
        Substitution::new(&self.read, domain.iter().map(Field::expr))
    }

    fn raise(&mut self, mut plan: Plan) -> Result<Raised> {
        if !plan.any(&mut |plan| self.node_reads_outer(&plan.node)) {
            return Ok(Raised { plan, link: Link::Conditions(Vec::new()) });
        }
        match plan.node {
            Node::Filter(conditions) => {
                let input = self.raise(plan.inputs.remove(0))?;
                self.filter(input, conditions)
            }
            // Only a limit above it could tell.
            Node::Sort(_) => self.raise(plan.inputs.remove(0)),
            Node::Project(_) => {
                let input = self.raise(plan.inputs.remove(0))?;
                let input = self.resolve(input, &mut plan.node)?;
                if let Node::Project(exprs) = &mut plan.node {
                    let hidden: Vec<_> = input
                        .link_columns()
                        .into_iter()
                        .filter(|field| plan.columns.iter().all(|kept| kept.id != field.id))
                        .collect();
                    exprs.extend(hidden.iter().map(Field::expr));
                    plan.columns.extend(hidden);
                }
                Ok(Raised { plan: Plan::new(plan.node, vec![input.plan], plan.columns), link: input.link })
            }
            Node::Aggregate { ref keys, .. } if keys.is_empty() => {
                let domain = self.domain()?;
                self.in_domain(&domain.columns).apply_to_plan(&mut plan);
                let link = Link::Domain(domain.columns.clone());
                Ok(Raised { plan: self.decorrelator.join(domain, JoinKind::Inner, plan, Vec::new())?, link })
            }
            Node::Aggregate { .. } => self.raise_aggregate(plan),
            Node::Window(_) => {
                let (mut node, mut inputs, defined) = plan.into_parts();
                let input = self.raise_keyed(inputs.remove(0), &mut node)?;
                if let Node::Window(window) = &mut node {
                    window.partition.extend(input.link_columns().iter().map(Field::expr));
                }
                Ok(Raised { plan: Plan::new(node, vec![input.plan], defined), link: input.link })
            }
            Node::Lines(_) => {
                let (mut node, mut inputs, line) = plan.into_parts();
                let input = self.raise(inputs.remove(0))?;
                let input = self.resolve(input, &mut node)?;
                Ok(Raised { plan: Plan::new(node, vec![input.plan], line), link: input.link })
            }
            Node::Limit { offset, count } => self.raise_limit(plan.inputs.remove(0), offset, count),
            Node::Join { .. } => self.raise_join(plan),
            Node::Union => self.raise_union(plan),
            Node::Scan { source, .. } => {
                let enclosing = self.recursions.len();
                self.recursions.push(source);
                let raised = self.raise_union(plan);
                self.recursions.truncate(enclosing);
                let Raised { plan, link } = raised?;
                Ok(Raised { plan: Plan { inputs: plan.inputs, ..Plan::scan(source, plan.columns) }, link })
            }
            Node::Values(_) => unreachable!("they read no column"),
        }
    }

    fn filter(&mut self, input: Raised, conditions: Vec<Expr>) -> Result<Raised> {
        match input.link {
            Link::Conditions(mut link) => {
                let (rising, staying): (Vec<_>, _) =
                    conditions.into_iter().partition(|condition| self.reads_outer(condition));
                link.extend(rising);
                Ok(Raised { plan: input.plan.filter(staying), link: Link::Conditions(link) })
            }
            Link::Domain(ref domain) => {
                let substitution = self.in_domain(domain);
                let conditions = conditions.iter().map(|condition| substitution.apply(condition)).collect();
                Ok(Raised { plan: input.plan.filter(conditions), ..input })
            }
        }
    }

    /// Brings the domain into `input`, and gives its columns.
    fn with_domain(&mut self, input: Raised) -> Result<(Plan, Vec<Field>)> {
        let conditions = match input.link {
            Link::Domain(domain) => return Ok((input.plan, domain)),
            Link::Conditions(conditions) => conditions,
        };
        let domain = self.domain()?;
        let (fields, substitution) = (domain.columns.clone(), self.in_domain(&domain.columns));
        let conditions = conditions.iter().map(|condition| substitution.apply(condition)).collect();
        Ok((domain.join(JoinKind::Inner, input.plan, conditions), fields))
    }

    /// Makes `node` read the domain in `input` for any outer column that it reads.
    fn resolve(&mut self, input: Raised, node: &mut Node) -> Result<Raised> {
        if !self.node_reads_outer(node) {
            return Ok(input);
        }
        let (plan, domain) = self.with_domain(input)?;
        self.in_domain(&domain).apply_to_node(node);
        Ok(Raised { plan, link: Link::Domain(domain) })
    }

    /// Raises the input of `node` so that the rows of one outer row are those that agree on the link's columns.
    fn raise_keyed(&mut self, input: Plan, node: &mut Node) -> Result<Raised> {
        let input = self.raise(input)?;
        let input = self.resolve(input, node)?;
        let Link::Conditions(conditions) = &input.link else { return Ok(input) };
        let reads_inner = |expr: &Expr| !reads_only(expr, |id| input.plan.position(id).is_none());
        let (mut keyed, mut added) = (Vec::new(), Vec::new());
        for condition in conditions {
            let is_equality = matches!(condition.op(), Op::Compare(Comparison::Eq | Comparison::NullSafeEq));
            let mut sides = condition.args().to_vec();
            let inner =
                (0..2).find(|side| is_equality && !self.reads_outer(&sides[*side]) && !reads_inner(&sides[1 - side]));
            match inner.filter(|_| !condition.is_volatile()) {
                Some(side) if sides[side].as_column().is_none() => {
                    let field = self.decorrelator.ids.field_like(&sides[side]);
                    added.push((field.clone(), std::mem::replace(&mut sides[side], field.expr())));
                    keyed.push(condition.with_args(sides));
                }
                None if reads_inner(condition) => {
                    let (plan, domain) = self.with_domain(input)?;
                    return Ok(Raised { plan, link: Link::Domain(domain) });
                }
                _ => keyed.push(condition.clone()),
            }
        }
        Ok(Raised { plan: input.plan.extend(added), link: Link::Conditions(keyed) })
    }

    fn raise_aggregate(&mut self, mut plan: Plan) -> Result<Raised> {
        let input = self.raise_keyed(plan.inputs.remove(0), &mut plan.node)?;
        if let Node::Aggregate { keys, .. } = &mut plan.node {
            for field in input.link_columns() {
                if plan.columns.iter().all(|key| key.id != field.id) {
                    keys.insert(0, field.expr());
                    plan.columns.insert(0, field);
                }
            }
        }
        Ok(Raised { plan: Plan::new(plan.node, vec![input.plan], plan.columns), link: input.link })
    }

    fn raise_limit(&mut self, mut input: Plan, offset: Expr, count: Expr) -> Result<Raised> {
        let mut order = match input.node {
            Node::Project(_) => {
                return self.raise(input.map_inputs(|input| input.limit(offset.clone(), count.clone())));
            }
            Node::Sort(keys) => {
                input = input.inputs.remove(0);
                Node::Sort(keys)
            }
            _ => Node::Sort(Vec::new()),
        };
        let input = self.raise_keyed(input, &mut order)?;
        let Node::Sort(order) = order else { unreachable!("made above") };
        let partition = input.link_columns().iter().map(Field::expr).collect();
        let numbered = input.plan.number_rows(partition, order, self.decorrelator.ids);
        let wide = |number: Expr| number.cast(&SqlType::Decimal { precision: 20, scale: 0 });
        let last = Expr::arithmetic(Arithmetic::Add, wide(offset.clone()), wide(count));
        let number = numbered.last_column();
        let kept = vec![
            Expr::compare(Comparison::Gt, number.clone(), offset)?,
            Expr::compare(Comparison::LtEq, number, last)?,
        ];
        Ok(Raised { plan: numbered.filter(kept), link: input.link })
    }

    fn raise_join(&mut self, plan: Plan) -> Result<Raised> {
        let (Node::Join { kind, conditions }, mut inputs, mark) = plan.into_parts() else {
            unreachable!("the caller matched it")
        };
        let (left, right) = (self.raise(inputs.remove(0))?, self.raise(inputs.remove(0))?);
        if kind == JoinKind::Full {
            let ((left, left_domain), (right, right_domain)) = (self.with_domain(left)?, self.with_domain(right)?);
            let substitution = self.in_domain(&left_domain);
            let mut all = same_values(&left_domain, &right_domain)?;
            all.extend(conditions.iter().map(|condition| substitution.apply(condition)));
            let padded = |field: &Field| Field { nullable: true, ..field.clone() }.expr();
            let either = left_domain
                .iter()
                .zip(&right_domain)
                .map(|sides| Expr::coalesce(vec![padded(sides.0), padded(sides.1)]));
            let either: Vec<_> = either.collect();
            let domain: Vec<_> = either.iter().map(|value| self.decorrelator.ids.field_like(value)).collect();
            let plan = left.join(kind, right, all).extend(domain.iter().cloned().zip(either));
            return Ok(Raised { plan, link: Link::Domain(domain) });
        }
        let conditions = [self.conditions_of(right.link)?, conditions].concat();
        if kind == JoinKind::Inner {
            return self
                .filter(Raised { plan: left.plan.join(kind, right.plan, Vec::new()), link: left.link }, conditions);
        }
        let mut node = Node::Join { kind, conditions };
        let left = self.resolve(left, &mut node)?;
        Ok(Raised { plan: Plan::new(node, vec![left.plan, right.plan], mark), link: left.link })
    }

    /// Also for a recursion, which appends its steps to its first rows.
    fn raise_union(&mut self, plan: Plan) -> Result<Raised> {
        let mut inputs = Vec::new();
        for input in plan.inputs {
            let columns = input.columns.clone();
            let input = self.raise(input)?;
            let (input, domain) = self.with_domain(input)?;
            inputs.push(input.select([columns, domain].concat()));
        }
        let domain: Vec<_> = self.read.iter().map(|field| self.decorrelator.ids.field_like(&field.expr())).collect();
        Ok(Raised {
            plan: Plan::new(Node::Union, inputs, [plan.columns, domain.clone()].concat()),
            link: Link::Domain(domain),
        })
    }

    /// A plan that has, once each, at least every combination of the outer columns that are read.
    fn domain(&mut self) -> Result<Plan> {
        let Decorrelator { ids, shared } = &mut *self.decorrelator;
        let mut source = &mut *self.outer;
        // The nearer to the tables, the less is computed twice. But a step that drops rows keeps the domain small.
        while source
            .inputs
            .first()
            .is_some_and(|input| self.read.iter().all(|field| input.position(field.id).is_some()))
        {
            match source.node {
                Node::Join { kind: JoinKind::Full, .. } => break,
                Node::Filter(_)
                | Node::Limit { .. }
                | Node::Aggregate { .. }
                | Node::Join { kind: JoinKind::Inner, .. }
                    if source.is_repeatable() || source.can_share(shared) =>
                {
                    break;
                }
                _ => source = &mut source.inputs[0],
            }
        }
        let is_repeatable = source.is_repeatable();
        if (!is_repeatable || source.depth() > COPIED_DEPTH_MAX) && source.can_share(shared) {
            source.replace_with(|plan| plan.share(shared));
        } else if !is_repeatable && !source.make_repeatable() {
            return Err(Error::unsupported(
                "a subquery that reads a random or order-dependent column of another subquery",
            ));
        }
        let values = self.read.iter().map(Field::expr).collect();
        Ok(source.clone().aggregate(values, Vec::new(), ids).renumbered(ids))
    }
}

fn same_values(left: &[Field], right: &[Field]) -> Result<Vec<Expr>> {
    let same = |(left, right): (&Field, &Field)| {
        let comparison = if left.nullable && right.nullable { Comparison::NullSafeEq } else { Comparison::Eq };
        Expr::compare(comparison, left.expr(), right.expr())
    };
    left.iter().zip(right).map(same).collect()
}
