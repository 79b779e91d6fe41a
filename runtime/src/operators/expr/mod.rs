//! Evaluating expressions on batches.
//!
//! Fast paths are tried first, and each may decline: [`mapping`] an expression over a dictionary, a
//! [`method`] that suits the arguments' domains, kernels on [`integers`], and array functions on codes. What is left is
//! computed a node at a time on Arrow arrays. A [conditional]'s arguments see only their own rows.
//! All of it runs at a [`pace`] that keeps it within the query's budget.

mod arrays;
mod attempt;
mod choice;
mod conditional;
mod division;
mod evaluated;
mod integers;
mod mapping;
mod method;
mod pace;
mod projection;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::evaluation::Budget;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::{ErrorKind, Scalar, types};
use smallvec::SmallVec;

use self::attempt::Attempt;
use self::conditional::Guarded;
pub(super) use self::evaluated::{Evaluated, keep_true};
pub(super) use self::mapping::Mapping;
use self::mapping::PerDictionary;
use self::method::Method;
use self::pace::{Allowance, Pace};
pub(super) use self::projection::Projection;
use crate::exec::{Context, Kernel, Layout, Reservation};
use crate::vector::{Batch, Domain, Selection, Vector};
use crate::{Error, Result};

type Arguments = SmallVec<[Evaluated; 4]>;

/// An expression that is ready to run on batches of one layout. Each job has its own clone.
#[derive(Clone)]
pub(super) struct Evaluator {
    expr: Arc<Expr>,
    root: Node,
    is_cheap: bool,
    domain: Option<Domain>,
    /// About what a row takes in the results of all nodes, apart from long strings and elements.
    row_bytes: usize,
    pace: Pace,
}

/// How one node of the expression is computed.
#[derive(Clone)]
enum Node {
    Column(usize),
    Constant(Evaluated),
    Mapped(usize, Box<Mapping>),
    /// A mapped expression of a column that has no domain.
    MappedPerDictionary(usize, Box<PerDictionary>),
    Guarded(Box<Guarded>),
    Attempt(Box<Attempt>),
    /// The node's operation on its arguments.
    Apply(Vec<Node>, Option<Box<Method>>),
}

/// A node, and what is known of it.
struct Compiled {
    node: Node,
    domain: Option<Domain>,
    /// Whether it cannot fail, and takes less time for a row than leaving that row out would.
    is_cheap: bool,
}

impl Evaluator {
    /// `expr` has no parameters left.
    pub fn new(expr: Expr, layout: &Layout, context: &Context) -> Result<Self> {
        let Compiled { node: root, domain, is_cheap } = Compiled::new(&expr, layout, context)?;
        let row_bytes = root.computed() * size_of::<i64>();
        Ok(Self { expr: Arc::new(expr), root, domain, is_cheap, row_bytes, pace: Pace::default() })
    }

    /// Whether it is better run on all rows than on those that a filter has kept so far.
    pub fn is_cheap(&self) -> bool {
        self.is_cheap
    }

    pub fn expr(&self) -> &Expr {
        &self.expr
    }

    /// What is known of the results.
    pub fn domain(&self) -> Option<&Domain> {
        self.domain.as_ref()
    }

    /// The input column, if the expression is nothing more.
    pub fn column(&self) -> Option<usize> {
        if let Node::Column(position) = self.root { Some(position) } else { None }
    }

    pub fn kernel(&self) -> Option<Kernel> {
        match &self.root {
            Node::Mapped(..) | Node::MappedPerDictionary(..) => Some(Kernel::Mapped),
            Node::Apply(_, method) => Some(match method.as_deref() {
                Some(Method::Choice(_)) => Kernel::Choice,
                Some(Method::Mapped { .. }) => Kernel::Mapped,
                Some(Method::Steps(_)) | None => Kernel::Computed,
            }),
            Node::Guarded(_) | Node::Attempt(_) => Some(Kernel::Computed),
            Node::Column(_) | Node::Constant(_) => None,
        }
    }

    fn vector(
        &mut self,
        batch: &Batch,
        scratch: Scratch<'_>,
        allowance: &Allowance,
    ) -> Result<Vector> {
        allowance.reserve_fixed(self.row_bytes * batch.rows)?;
        let value = self.root.value(&self.expr, batch, scratch, allowance)?;
        value.into_vector(scratch, batch.rows, self.domain.as_ref(), allowance)
    }

    /// Keeps the rows for which the expression is true.
    pub fn keep_true(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<()> {
        let mut are_true = scratch.mask(0);
        while let start = are_true.len()
            && start < batch.rows
        {
            let step = self.pace.step(batch.rows - start, context, |rows, allowance| {
                allowance.reserve_fixed(self.row_bytes * rows)?;
                let part = rows_of(batch, start..start + rows, scratch)?;
                self.root.value(&self.expr, &part, scratch, allowance)
            })?;
            if step.rows == batch.rows {
                return step.results.keep_where(scratch, true, mask);
            }
            let mut own = scratch.mask(step.rows);
            step.results.keep_where(scratch, true, &mut own)?;
            are_true.append(&own);
        }
        Ok(mask.and(&are_true)?)
    }
}

fn rows_of<'a>(
    batch: &'a Batch,
    rows: Range<usize>,
    scratch: Scratch<'_>,
) -> Result<Cow<'a, Batch>> {
    Ok(match rows.len() == batch.rows {
        true => Cow::Borrowed(batch),
        false => Cow::Owned(batch.pick(scratch, &Selection::Range(rows))?),
    })
}

/// The value of an expression that reads no column. If that had to be computed, `memory` grows by
/// enough for it and for a column that is made of it.
pub(super) fn constant(expr: &Expr, memory: &mut Reservation, context: &Context) -> Result<Scalar> {
    /// The scalar, its place in an array, and its place in that array's dictionary.
    const COPIES: usize = 3;
    let expr = expr.with_parameters(&context.parameters)?;
    if let Some(literal) = expr.as_literal() {
        return Ok(literal.clone());
    }
    let no_column =
        |_| Err(sigla_planner::Error::new(ErrorKind::InvalidPlan, "a constant reads a column"));
    let evaluate =
        |_, allowance: &Allowance| Ok(allowance.raising().evaluate(&expr, &no_column, 1)?);
    let step = Pace::default().step(1, context, evaluate)?;
    memory.grow(COPIES * types::bytes_of(step.results.values()))?;
    Ok(Scalar::from_array(step.results.values(), 0)?)
}

impl Compiled {
    fn new(expr: &Expr, layout: &Layout, context: &Context) -> Result<Self> {
        let (node, domain) = match &expr.op {
            Op::Column(id) => {
                (Node::Column(layout.position(*id)?), layout.field(*id)?.domain.clone())
            }
            Op::Literal(scalar) => {
                let domain = evaluated::domain_of(context.isa.into(), scalar)?;
                (Node::Constant(Evaluated::constant(scalar.clone())), domain)
            }
            Op::Parameter(index) => {
                return Err(Error::value(format!("parameter ${} has no value", index + 1)));
            }
            // Whatever reads strings decodes them, so this needs no table.
            Op::Mapped if expr.args[0].as_column().is_some() => {
                return Self::new(&expr.args[0], layout, context);
            }
            _ => return Self::operation(expr, layout, context),
        };
        Ok(Self { node, domain, is_cheap: true })
    }

    /// This recurses, so its frame is kept small.
    fn operation(expr: &Expr, layout: &Layout, context: &Context) -> Result<Self> {
        if let Some(mapped) = Self::mapped(expr, layout, context)? {
            return Ok(mapped);
        }
        let mut args = Vec::new();
        for arg in &expr.args {
            args.push(Self::new(arg, layout, context)?);
        }
        match expr.op {
            Op::Try | Op::Early => args.swap_remove(0).attempted(expr, layout),
            _ => Self::applied(expr, args, layout, context),
        }
    }

    fn mapped(expr: &Expr, layout: &Layout, context: &Context) -> Result<Option<Self>> {
        if let Some((column, mapping)) = Mapping::new(expr, layout, context)? {
            let (domain, is_cheap) = (mapping.domain(), !mapping.can_fail());
            return Ok(Some(Self {
                node: Node::Mapped(column, Box::new(mapping)),
                domain,
                is_cheap,
            }));
        }
        Ok(mapping::marked_column(expr, layout).map(|column| Self {
            node: Node::MappedPerDictionary(column, Box::default()),
            domain: None,
            is_cheap: false,
        }))
    }

    fn attempted(self, expr: &Expr, layout: &Layout) -> Result<Self> {
        let Self { node, domain, is_cheap } = self;
        let domain = domain.filter(|_| expr.op == Op::Try);
        Ok(Self {
            node: Node::Attempt(Box::new(Attempt::new(node, expr, layout)?)),
            domain: domain.map(|it| Domain { nullable: it.nullable || !is_cheap, ..it }),
            is_cheap,
        })
    }

    fn applied(expr: &Expr, args: Vec<Self>, layout: &Layout, context: &Context) -> Result<Self> {
        let (mut nodes, mut domains, mut are_cheap) = (Vec::new(), Vec::new(), true);
        for (index, Self { node, domain, is_cheap }) in args.into_iter().enumerate() {
            let is_guarded = !is_cheap && index > 0 && conditional::is_conditional(&expr.op);
            nodes.push(if is_guarded {
                Node::Guarded(Box::new(Guarded::new(node, &expr.args[index], layout)?))
            } else {
                node
            });
            domains.push(domain);
            are_cheap &= is_cheap;
        }
        let (method, domain) = match Method::new(expr, &domains, layout.rows, context)? {
            Some((method, domain)) => (Some(method), domain),
            None => {
                (None, arrays::domain(expr, &domains).or_else(|| integers::domain(expr, &domains)))
            }
        };
        let is_simple = |expr: &Expr| {
            expr.data_type.is_primitive() || expr.data_type == arrow_schema::DataType::Boolean
        };
        let is_cheap = are_cheap
            && match expr.op {
                _ if method.is_some() && domain.is_some() => true,
                Op::Call(_) => expr.as_arithmetic().is_some() && domain.is_some(),
                Op::In | Op::InSet(_) => false,
                Op::IsNull => true,
                // Most rows are decided by their views alone.
                Op::Compare(_)
                    if expr.args[1].as_literal().is_some()
                        && expr.args[1].data_type.is_string() =>
                {
                    true
                }
                // A range of results is known only where it proves that none overflows.
                Op::Arithmetic(_) | Op::Cast if domain.is_none() && expr.can_fail() => false,
                _ => is_simple(expr) && expr.args.iter().all(is_simple),
            };
        Ok(Self { node: Node::Apply(nodes, method.map(Box::new)), domain, is_cheap })
    }
}

impl Node {
    /// How many nodes make a vector of their own.
    fn computed(&self) -> usize {
        match self {
            Self::Column(_) | Self::Constant(_) => 0,
            Self::Mapped(..) | Self::MappedPerDictionary(..) => 1,
            Self::Guarded(guarded) => 1 + guarded.node.computed(),
            Self::Attempt(attempt) => attempt.node.computed(),
            Self::Apply(nodes, _) => 1 + nodes.iter().map(Self::computed).sum::<usize>(),
        }
    }

    fn move_columns(&mut self, moved: &dyn Fn(usize) -> usize) {
        match self {
            Self::Column(column)
            | Self::Mapped(column, _)
            | Self::MappedPerDictionary(column, _) => *column = moved(*column),
            Self::Guarded(guarded) => guarded.move_columns(moved),
            Self::Attempt(attempt) => attempt.move_columns(moved),
            Self::Apply(nodes, _) => nodes.iter_mut().for_each(|node| node.move_columns(moved)),
            Self::Constant(_) => {}
        }
    }

    fn value(
        &mut self,
        expr: &Expr,
        batch: &Batch,
        scratch: Scratch<'_>,
        allowance: &Allowance,
    ) -> Result<Evaluated> {
        match self {
            Self::Column(position) => Ok(Evaluated::Vector(batch.columns[*position].clone())),
            Self::Constant(value) => Ok(value.clone()),
            Self::Mapped(column, mapping) => {
                mapping.apply(scratch, &batch.columns[*column], allowance).map(Evaluated::Vector)
            }
            Self::MappedPerDictionary(column, mappings) => {
                mappings.apply(expr, &batch.columns[*column], scratch, allowance)
            }
            Self::Guarded(guarded) => {
                guarded.value(expr, batch, &scratch.mask(batch.rows), scratch, allowance)
            }
            Self::Attempt(attempt) => attempt.value(expr, batch, scratch, allowance),
            Self::Apply(nodes, method) => {
                let args = if nodes.iter().any(|node| matches!(node, Self::Guarded(_))) {
                    conditional::arguments(nodes, expr, batch, scratch, allowance)?
                } else {
                    let mut args = Arguments::new();
                    for (node, arg) in nodes.iter_mut().zip(&expr.args) {
                        args.push(node.value(arg, batch, scratch, allowance)?);
                    }
                    args
                };
                apply(expr, method.as_deref_mut(), &args, batch.rows, scratch, allowance)
            }
        }
    }
}

/// One node's results, from the values of its arguments.
fn apply(
    expr: &Expr,
    method: Option<&mut Method>,
    args: &[Evaluated],
    rows: usize,
    scratch: Scratch<'_>,
    allowance: &Allowance,
) -> Result<Evaluated> {
    allowance.check()?;
    if let Some(method) = method
        && let Some(vector) = method.apply(scratch, args, rows, allowance)?
    {
        return Ok(Evaluated::Vector(vector));
    }
    if let Some(vector) = integers::apply(scratch, expr, args, rows)? {
        return Ok(Evaluated::Vector(vector));
    }
    if let Some(vector) = arrays::apply(scratch, expr, args, rows, allowance)? {
        return Ok(Evaluated::Vector(vector));
    }
    if expr.data_type.is_string() {
        // A view is twice a word, and strings start with a block of Arrow's least size.
        allowance.reserve_fixed(rows * size_of::<i64>() + (8 << 10))?;
    }
    let operands: Vec<_> = args.iter().map(|arg| arg.to_operand(scratch)).try_collect()?;
    Evaluated::from_operand(allowance.raising().apply(expr, &operands, rows)?, allowance)
}
