//! Evaluating expressions on batches.
//!
//! Fast paths are tried first, and each may decline: [`mapping`] an expression over a dictionary, a
//! [`choice`] among codes, kernels on [`integers`], and array functions on codes. What is left is
//! computed a node at a time on Arrow arrays. A [conditional]'s arguments see only their own rows.

mod arrays;
mod choice;
mod conditional;
mod evaluated;
mod integers;
mod mapping;

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::expr::{Expr, Op};
use smallvec::SmallVec;

use self::choice::Choice;
use self::conditional::Guarded;
pub(super) use self::evaluated::{Evaluated, keep_true};
pub(super) use self::integers::kernel_comparison;
pub(super) use self::mapping::Mapping;
use self::mapping::PerDictionary;
use crate::exec::{Context, Kernel, Layout};
use crate::vector::{Batch, Domain, Vector};
use crate::{Error, Result};

type Arguments = SmallVec<[Evaluated; 4]>;

/// An expression that is ready to run on batches of one layout. Each job has its own clone.
#[derive(Clone)]
pub(super) struct Evaluator {
    expr: Arc<Expr>,
    root: Node,
    domain: Option<Domain>,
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
    /// The node's operation on its arguments.
    Apply(Vec<Node>, Option<Box<Choice>>),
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
    pub fn new(expr: Expr, layout: &Layout, context: &Context) -> Result<(Self, bool)> {
        let Compiled { node, domain, is_cheap } = Compiled::new(&expr, layout, context)?;
        Ok((Self { expr: Arc::new(expr), root: node, domain }, is_cheap))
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
        match self.root {
            Node::Mapped(..) | Node::MappedPerDictionary(..) => Some(Kernel::Mapped),
            Node::Apply(_, Some(_)) => Some(Kernel::Choice),
            Node::Apply(..) | Node::Guarded(_) => Some(Kernel::Computed),
            Node::Column(_) | Node::Constant(_) => None,
        }
    }

    pub fn vector(
        &mut self,
        batch: &Batch,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<Vector> {
        self.root.value(&self.expr, batch, scratch, context)?.into_vector(
            scratch,
            batch.rows,
            self.domain.as_ref(),
        )
    }

    /// Keeps the rows for which the expression is true.
    pub fn keep_true(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<()> {
        self.root.value(&self.expr, batch, scratch, context)?.keep_where(scratch, true, mask)
    }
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

    fn operation(expr: &Expr, layout: &Layout, context: &Context) -> Result<Self> {
        if let Some((column, mapping)) = Mapping::new(expr, layout, context)? {
            let (domain, is_cheap) = (mapping.domain(), !mapping.can_fail());
            return Ok(Self { node: Node::Mapped(column, Box::new(mapping)), domain, is_cheap });
        }
        if let Some(column) = mapping::marked_column(expr, layout) {
            return Ok(Self {
                node: Node::MappedPerDictionary(column, Box::default()),
                domain: None,
                is_cheap: false,
            });
        }
        let (mut nodes, mut domains, mut are_cheap) = (Vec::new(), Vec::new(), true);
        for (index, arg) in expr.args.iter().enumerate() {
            let Self { node, domain, is_cheap } = Self::new(arg, layout, context)?;
            let is_guarded = !is_cheap && index > 0 && conditional::is_conditional(&expr.op);
            nodes.push(if is_guarded {
                Node::Guarded(Box::new(Guarded::new(node, arg, layout)?))
            } else {
                node
            });
            domains.push(domain);
            are_cheap &= is_cheap;
        }
        let choice = Choice::new(context.isa.into(), expr, &domains)?.map(Box::new);
        let domain = match &choice {
            Some(choice) => Some(choice.domain.clone()),
            None => arrays::domain(expr, &domains).or_else(|| integers::domain(expr, &domains)),
        };
        let is_simple = |expr: &Expr| {
            expr.data_type.is_primitive() || expr.data_type == arrow_schema::DataType::Boolean
        };
        let is_cheap = are_cheap
            && match expr.op {
                Op::Call(_) | Op::In | Op::InSet(_) => false,
                Op::IsNull => true,
                // A range of results is known only where it proves that none overflows.
                Op::Arithmetic(_) | Op::Cast if domain.is_none() && expr.can_fail() => false,
                _ => choice.is_some() || is_simple(expr) && expr.args.iter().all(is_simple),
            };
        Ok(Self { node: Node::Apply(nodes, choice), domain, is_cheap })
    }
}

impl Node {
    fn move_columns(&mut self, moved: &dyn Fn(usize) -> usize) {
        match self {
            Self::Column(column)
            | Self::Mapped(column, _)
            | Self::MappedPerDictionary(column, _) => *column = moved(*column),
            Self::Guarded(guarded) => guarded.move_columns(moved),
            Self::Apply(nodes, _) => nodes.iter_mut().for_each(|node| node.move_columns(moved)),
            Self::Constant(_) => {}
        }
    }

    fn value(
        &mut self,
        expr: &Expr,
        batch: &Batch,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<Evaluated> {
        match self {
            Self::Column(position) => Ok(Evaluated::Vector(batch.columns[*position].clone())),
            Self::Constant(value) => Ok(value.clone()),
            Self::Mapped(column, mapping) => {
                mapping.apply(scratch, &batch.columns[*column]).map(Evaluated::Vector)
            }
            Self::MappedPerDictionary(column, mappings) => {
                mappings.apply(expr, &batch.columns[*column], scratch, context)
            }
            Self::Guarded(guarded) => {
                guarded.value(expr, batch, &scratch.mask(batch.rows), scratch, context)
            }
            Self::Apply(nodes, choice) => {
                let args = if nodes.iter().any(|node| matches!(node, Self::Guarded(_))) {
                    conditional::arguments(nodes, expr, batch, scratch, context)?
                } else {
                    let mut args = Arguments::new();
                    for (node, arg) in nodes.iter_mut().zip(&expr.args) {
                        args.push(node.value(arg, batch, scratch, context)?);
                    }
                    args
                };
                apply(expr, choice.as_deref_mut(), &args, batch.rows, scratch)
            }
        }
    }
}

/// One node's results, from the values of its arguments.
fn apply(
    expr: &Expr,
    choice: Option<&mut Choice>,
    args: &[Evaluated],
    rows: usize,
    scratch: Scratch<'_>,
) -> Result<Evaluated> {
    if let Some(choice) = choice {
        return choice.apply(scratch, args, rows).map(Evaluated::Vector);
    }
    if let Some(vector) = integers::apply(scratch, expr, args, rows)? {
        return Ok(Evaluated::Vector(vector));
    }
    if let Some(vector) = arrays::apply(scratch, expr, args, rows)? {
        return Ok(Evaluated::Vector(vector));
    }
    let operands: Vec<_> = args.iter().map(|arg| arg.to_operand(scratch)).try_collect()?;
    Evaluated::from_operand(expr.apply(&operands, rows)?)
}
