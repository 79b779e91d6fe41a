//! Comparisons of a column with literals, which sorted codes turn into one range test.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use sigla_kernels::filter::{self, Operands};
use sigla_kernels::{Mask, Scratch, numbers, strings};
use sigla_planner::evaluation::{Evaluation, OnError, Unlimited};
use sigla_planner::expr::{Comparison, Expr, Op};
use sigla_planner::function::Operand;
use sigla_planner::{Scalar, Value};

use super::verdict::Verdict;
use crate::Result;
use crate::exec::Layout;
use crate::operators::expr::Evaluated;
use crate::vector::{Dictionary, Entry, Vector, ZoneMap, compare_scalars};

/// A column that must meet every one of some comparisons.
#[derive(Clone)]
pub(super) struct Between {
    pub column: usize,
    /// None is a test for distinctness or with NULL, and only strings have `<>`.
    limits: Vec<(Comparison, Scalar)>,
    cost: f64,
}

impl Between {
    pub fn new(expr: &Expr, layout: &Layout) -> Result<Option<Self>> {
        use Comparison::*;
        let (mapped, expr) =
            if expr.op == Op::Mapped { (true, &expr.args[0]) } else { (false, expr) };
        let (
            Op::Compare(
                comparison @ (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual),
            ),
            [left, right],
        ) = (&expr.op, &expr.args[..])
        else {
            return Ok(None);
        };
        let (id, comparison, literal) = match (&left.op, &right.op) {
            (Op::Column(id), Op::Literal(literal)) => (*id, *comparison, literal),
            (Op::Literal(literal), Op::Column(id)) => (*id, comparison.mirrored(), literal),
            _ => return Ok(None),
        };
        let domain = &layout.field(id)?.domain;
        let suits = match literal.value() {
            Value::String(_) => mapped || domain.is_none(),
            Value::Boolean(_) | Value::Integer(_) | Value::Float(_) => comparison != NotEqual,
            _ => false,
        };
        let cost =
            domain.as_ref().map_or(8, |domain| domain.bits().div_ceil(8).next_power_of_two());
        let limits = vec![(comparison, literal.clone())];
        Ok(suits.then_some(Self { column: layout.position(id)?, limits, cost: cost.into() }))
    }

    /// Takes on another test's comparisons, if it is of the same column.
    pub fn absorb(&mut self, other: &Self) -> bool {
        if self.column == other.column {
            self.limits.extend_from_slice(&other.limits);
        }
        self.column == other.column
    }

    pub fn cost(&self) -> f64 {
        self.cost
    }

    pub fn verdict(&self, column: &ZoneMap) -> Verdict {
        let Some((least, greatest)) = &column.range else {
            return if column.null_count == Some(column.rows) {
                Verdict::NoRow
            } else {
                Verdict::SomeRows
            };
        };
        let verdicts = self.limits.iter().map(|(comparison, limit)| {
            let (low, high) = (compare_scalars(least, limit), compare_scalars(greatest, limit));
            match (holds(*comparison, low), holds(*comparison, high)) {
                _ if low.is_lt() && high.is_gt() => Verdict::SomeRows,
                (true, true) if column.null_count == Some(0) => Verdict::EveryRow,
                (false, false) => Verdict::NoRow,
                _ => Verdict::SomeRows,
            }
        });
        verdicts.min().unwrap_or(Verdict::EveryRow)
    }

    pub fn refine(&self, vector: &Vector, mask: &mut Mask, scratch: Scratch<'_>) -> Result<()> {
        let isa = scratch.isa;
        if let Vector::Keyed { .. } = vector {
            return self.refine(&vector.decoded(scratch)?, mask, scratch);
        }
        if let Vector::Coded { codes, dictionary } = vector {
            let (mut start, mut end) = (0, dictionary.len());
            for (comparison, limit) in &self.limits {
                let own = code_range(dictionary, *comparison, limit);
                if *comparison == Comparison::NotEqual {
                    let mut equal = scratch.mask(mask.len());
                    filter::keep_range(isa, codes.codes(), own.0..own.1, &mut equal)?;
                    mask.and_not(&equal)?;
                } else {
                    (start, end) = (start.max(own.0), end.min(own.1));
                }
            }
            return Ok(filter::keep_range(isa, codes.codes(), start..end, mask)?);
        }
        for (comparison, limit) in &self.limits {
            if let (Vector::Plain(array), Value::String(limit)) = (vector, limit.value())
                && let Some((comparison, texts)) =
                    comparison.kernel().zip(array.as_string_view_opt())
            {
                strings::keep_compared(isa, comparison, texts, limit.as_bytes(), mask)?;
                continue;
            }
            match comparison.kernel().zip(operands(vector, limit)) {
                Some((comparison, operands)) => {
                    filter::keep_compared(isa, comparison, operands, mask)?
                }
                None => compare_arrays(scratch, vector, (*comparison, limit), mask)?,
            }
        }
        vector.keep_valid(scratch, mask)
    }
}

fn holds(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
        Comparison::NotEqual => order.is_ne(),
        _ => order.is_eq(),
    }
}

/// The first code that meets the comparison, and the code after the last. For `<>`, those that fail.
fn code_range(dictionary: &Dictionary, comparison: Comparison, limit: &Scalar) -> (usize, usize) {
    let beyond_all =
        || Err(if matches!(limit.value(), Value::Integer(..0)) { 0 } else { dictionary.len() });
    let (equal, greater) =
        match Entry::of(limit).map_or_else(beyond_all, |entry| dictionary.search(entry)) {
            Ok(code) => (code, code + 1),
            Err(next) => (next, next),
        };
    match comparison {
        Comparison::Less => (0, equal),
        Comparison::LessOrEqual => (0, greater),
        Comparison::Greater => (greater, dictionary.len()),
        Comparison::GreaterOrEqual => (equal, dictionary.len()),
        _ => (equal, greater),
    }
}

fn operands<'a>(vector: &'a Vector, limit: &Scalar) -> Option<Operands<'a>> {
    Some(match (vector, limit.value()) {
        (Vector::Integers(integers), _) => Operands::I64(
            &integers.values,
            numbers::Operand::Constant(Entry::of(limit)?.integer()?),
        ),
        (Vector::Plain(array), Value::Float(limit)) => Operands::F64(
            array.as_primitive_opt::<Float64Type>()?.values(),
            numbers::Operand::Constant(*limit),
        ),
        _ => return None,
    })
}

fn compare_arrays(
    scratch: Scratch<'_>,
    vector: &Vector,
    (comparison, limit): (Comparison, &Scalar),
    mask: &mut Mask,
) -> Result<()> {
    let args = vec![Expr::literal(limit.clone()); 2];
    let compare = Expr::from_parts(Op::Compare(comparison), args, arrow_schema::DataType::Boolean);
    let operands = [Operand::Array(vector.to_array(scratch)?), Operand::Constant(limit.to_array())];
    let holds =
        Evaluation::new(OnError::Raise, &Unlimited).apply(&compare, &operands, vector.len())?;
    Evaluated::from_operand(holds, &Unlimited)?.keep_where(scratch, true, mask)
}
