//! Evaluating expressions on batches.
//!
//! Fast paths are tried first, and each may decline: [`mapping`] an expression over a dictionary, a
//! [`choice`] among codes, integer [`lanes`], and array functions on codes. What is left goes to the
//! planner's evaluator on Arrow arrays, which is also the judge of every error.

mod arrays;
mod choice;
mod lanes;
mod mapping;
mod value;

use std::sync::Arc;

use itertools::Itertools;
pub(super) use lanes::kernel_comparison;
pub(super) use mapping::Mapping;
use sigla_kernels::{Isa, Mask};
use sigla_planner::ErrorKind;
use sigla_planner::expr::{Expr, Op};
pub(super) use value::{Value, truth};

use self::choice::Choice;
use super::Meter;
use super::layout::Layout;
use crate::kernel::Kernel;
use crate::vector::{Batch, ByDictionary, Domain, Vector};
use crate::{Error, Result};

/// An expression that is ready to run on batches of one layout. Each thread has its own clone.
#[derive(Clone)]
pub(super) struct Evaluator {
    isa: Isa,
    expr: Arc<Expr>,
    layout: Arc<Layout>,
    root: Node,
    domain: Option<Domain>,
}

/// How one node of the expression is computed.
#[derive(Clone)]
enum Node {
    Column(usize),
    Constant(Value),
    Mapped(Box<Mapping>),
    /// A mapped expression of the column at this position, which has no domain: it is mapped over
    /// each dictionary that the batches bring.
    MappedByBatch(usize, Box<ByDictionary<Mapping>>),
    Choice(Choice, Vec<Node>),
    /// The node's operation on its arguments.
    Apply(Vec<Node>),
}

impl Evaluator {
    /// `expr` has no parameters left.
    pub fn new(isa: Isa, expr: Expr, layout: &Arc<Layout>) -> Result<Self> {
        let (root, domain) = Node::new(isa, &expr, layout)?;
        Ok(Self { isa, expr: Arc::new(expr), layout: layout.clone(), root, domain })
    }

    /// What is known of the results.
    pub fn domain(&self) -> Option<&Domain> {
        self.domain.as_ref()
    }

    /// Whether each row's value is made anew.
    pub fn is_computed(&self) -> bool {
        matches!(self.root, Node::Apply(_))
    }

    pub fn report(&self, meter: &Meter) {
        match self.root {
            Node::Mapped(_) | Node::MappedByBatch(..) => meter.chose(Kernel::Mapped),
            Node::Choice(..) => meter.chose(Kernel::Choice),
            Node::Apply(_) => meter.chose(Kernel::Computed),
            Node::Column(_) | Node::Constant(_) => {}
        }
    }

    pub fn vector(&mut self, batch: &Batch) -> Result<Vector> {
        self.value(batch)?.into_vector(batch.rows, self.domain.as_ref())
    }

    /// The rows for which the expression is true.
    pub fn mask(&mut self, batch: &Batch) -> Result<Mask> {
        truth(self.isa, &self.value(batch)?, batch.rows)
    }

    fn value(&mut self, batch: &Batch) -> Result<Value> {
        // The fast paths compute every branch for every row, so an error may come from a row that
        // never takes that branch. The planner's evaluator is lazy, and decides.
        self.root.value(self.isa, &self.expr, batch).or_else(|error| {
            let is_ours =
                matches!(error, Error::Kernel(_)) || error.kind() == Some(ErrorKind::InvalidPlan);
            debug_assert!(!is_ours, "a fast path is broken: {error}");
            let ids = self.expr.columns();
            let decode = |id| batch.columns[self.layout.position(id)?].to_array(self.isa);
            let arrays: Vec<_> = ids.iter().map(|id| decode(*id)).try_collect()?;
            let array = |id| Ok(arrays[ids.range(..id).count()].clone());
            Value::from_operand(self.expr.evaluate(&array, batch.rows)?)
        })
    }
}

impl Node {
    fn new(isa: Isa, expr: &Expr, layout: &Layout) -> Result<(Self, Option<Domain>)> {
        Ok(match &expr.op {
            Op::Column(id) => {
                (Self::Column(layout.position(*id)?), layout.field(*id)?.domain.clone())
            }
            Op::Literal(scalar) => {
                (Self::Constant(Value::constant(scalar.clone())), value::domain_of(isa, scalar)?)
            }
            Op::Parameter(index) => {
                return Err(Error::value(format!("parameter ${} has no value", index + 1)));
            }
            // Whatever reads strings decodes them, so this needs no table.
            Op::Mapped if expr.args[0].as_column().is_some() => {
                Self::new(isa, &expr.args[0], layout)?
            }
            _ => Self::operation(isa, expr, layout)?,
        })
    }

    fn operation(isa: Isa, expr: &Expr, layout: &Layout) -> Result<(Self, Option<Domain>)> {
        if let Some(mapping) = Mapping::new(isa, expr, layout)? {
            let domain = mapping.domain();
            return Ok((Self::Mapped(Box::new(mapping)), domain));
        }
        if let Some(column) = mapping::marked_column(expr, layout) {
            return Ok((Self::MappedByBatch(column, Box::default()), None));
        }
        let (args, domains): (Vec<_>, Vec<_>) =
            expr.args.iter().map(|arg| Self::new(isa, arg, layout)).try_collect()?;
        if let Some(choice) = Choice::new(isa, expr, &domains)? {
            let domain = choice.domain.clone();
            return Ok((Self::Choice(choice, args), Some(domain)));
        }
        let domain = arrays::domain(expr, &domains).or_else(|| lanes::domain(expr, &domains));
        Ok((Self::Apply(args), domain))
    }

    fn value(&mut self, isa: Isa, expr: &Expr, batch: &Batch) -> Result<Value> {
        let nodes = match self {
            Self::Column(position) => return Ok(Value::Vector(batch.columns[*position].clone())),
            Self::Constant(value) => return Ok(value.clone()),
            Self::Mapped(mapping) => return mapping.apply(batch).map(Value::Vector),
            Self::MappedByBatch(column, mappings) => {
                return mapping::by_batch(isa, expr, *column, mappings, batch);
            }
            Self::Choice(choice, nodes) => {
                let args = Self::values(isa, nodes, expr, batch)?;
                return choice.apply(isa, &args, batch.rows).map(Value::Vector);
            }
            Self::Apply(nodes) => nodes,
        };
        let args = Self::values(isa, nodes, expr, batch)?;
        if let Some(vector) = lanes::apply(isa, expr, &args, batch.rows)? {
            return Ok(Value::Vector(vector));
        }
        if let Some(vector) = arrays::apply(isa, expr, &args, batch.rows)? {
            return Ok(Value::Vector(vector));
        }
        let operands: Vec<_> = args.iter().map(|arg| arg.to_operand(isa)).try_collect()?;
        Value::from_operand(expr.apply(&operands, batch.rows)?)
    }

    /// The values of `expr`'s arguments.
    fn values(isa: Isa, nodes: &mut [Self], expr: &Expr, batch: &Batch) -> Result<Vec<Value>> {
        nodes.iter_mut().zip(&expr.args).map(|(node, arg)| node.value(isa, arg, batch)).collect()
    }
}
