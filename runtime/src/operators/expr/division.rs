//! Division and remainder on `i64` lanes, and the operations that come down to [`Steps`].

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_kernels::Scratch;
use sigla_kernels::filter::{self, Comparison, Operands};
use sigla_kernels::numbers::division::{Division, divided};
use sigla_kernels::numbers::{self, Operand, Operator};
use sigla_planner::expr::{Expr, Step, Steps};

use super::evaluated::Evaluated;
use super::integers::{Bounds, Side, fitting, union};
use crate::Result;
use crate::vector::{ByDictionary, Dictionary, Domain, Integers, Vector, hull};

/// A node that is arithmetic with constants on one argument.
#[derive(Clone)]
pub(super) struct Stepwise {
    pub argument: usize,
    steps: Vec<Step>,
    data_type: DataType,
    shifted: ByDictionary<Option<Arc<Dictionary>>>,
}

impl Stepwise {
    pub fn new(expr: &Expr) -> Option<Self> {
        let Steps { argument, steps } = expr.as_steps()?;
        Some(Self {
            argument,
            steps,
            data_type: expr.data_type.clone(),
            shifted: ByDictionary::default(),
        })
    }

    /// The range of the results, if none overflows.
    pub fn domain(&self, argument: &Domain) -> Option<Domain> {
        Domain::range(
            &self.data_type,
            self.bounds(argument.dictionary.bounds()?)?,
            argument.nullable,
        )
    }

    fn bounds(&self, argument: Bounds) -> Option<Bounds> {
        fitting(self.steps.iter().try_fold(argument, after)?, &self.data_type)
    }

    /// The results, unless some could overflow.
    pub fn apply(&mut self, scratch: Scratch<'_>, argument: &Vector) -> Result<Option<Vector>> {
        // Offsets in a range stay as they are when the range is moved.
        if let (Vector::Coded { codes, dictionary }, [] | [Step::Add(_)]) =
            (argument, &self.steps[..])
            && dictionary.range_start().is_some()
        {
            let bounds = dictionary.bounds().and_then(|own| self.bounds(own));
            let range = || bounds.and_then(|it| Dictionary::range(self.data_type.clone(), it));
            let shifted = self.shifted.get(dictionary, || Ok(range().map(Arc::new)))?.clone();
            return Ok(shifted.map(|dictionary| Vector::Coded { codes: codes.clone(), dictionary }));
        }
        let Some(mut all) =
            argument.integers(scratch)?.filter(|it| self.bounds(it.bounds).is_some())
        else {
            return Ok(None);
        };
        for step in &self.steps {
            let combined = |operator, constant| {
                numbers::combined(scratch, operator, &all.values, Operand::Constant(constant))
            };
            all.values = match *step {
                Step::Add(constant) => combined(Operator::Add, constant),
                Step::Multiply(constant) => combined(Operator::Multiply, constant),
                Step::Divide(division, by) => {
                    let largest = magnitude(hull(all.bounds, (by, by)));
                    divided(scratch, division, &all.values, Operand::Constant(by), largest)
                }
            }?;
            all.bounds = after(all.bounds, step).unwrap_or(all.bounds);
        }
        Ok(Some(Vector::Integers(Integers { data_type: self.data_type.clone(), ..all })))
    }
}

fn magnitude((least, greatest): Bounds) -> u64 {
    least.unsigned_abs().max(greatest.unsigned_abs())
}

fn after((least, greatest): Bounds, step: &Step) -> Option<Bounds> {
    let each = |apply: &dyn Fn(i64) -> Option<i64>| {
        let (a, b) = (apply(least)?, apply(greatest)?);
        Some((a.min(b), a.max(b)))
    };
    match *step {
        Step::Add(constant) => each(&|value| value.checked_add(constant)),
        Step::Multiply(constant) => each(&|value| value.checked_mul(constant)),
        Step::Divide(Division::Modulo, by) => Some((0, by - 1)),
        Step::Divide(Division::Remainder, by) => Some(remainders((least, greatest), by - 1)),
        Step::Divide(division, by) => each(&|value| Some(division.of(value, by))),
    }
}

fn remainders((least, greatest): Bounds, largest: i64) -> Bounds {
    (least.clamp(-largest, 0), greatest.clamp(0, largest))
}

/// Bounds on what any divisors but zero give.
pub(super) fn bounds(expr: &Expr, dividends: Bounds, divisors: Bounds) -> Option<Bounds> {
    let bounds = match expr.as_division()? {
        Division::Remainder => remainders(dividends, (magnitude(divisors).max(1) - 1) as i64),
        _ if divisors.0 >= 0 => hull(dividends, (0, 0)),
        _ => i64::try_from(magnitude(dividends)).ok().map(|size| (-size, size))?,
    };
    fitting(bounds, &expr.data_type)
}

/// Divides by a column, unless some row fails.
pub(super) fn apply(
    scratch: Scratch<'_>,
    expr: &Expr,
    args: &[Evaluated],
) -> Result<Option<Vector>> {
    let (Some(division), [dividends, divisors]) = (expr.as_division(), args) else {
        return Ok(None);
    };
    let (Some(dividends), Some(Side::Column(divisors))) =
        (Side::of(scratch, dividends)?, Side::of(scratch, divisors)?)
    else {
        return Ok(None);
    };
    let Some(bounds) = bounds(expr, dividends.bounds(), divisors.bounds) else { return Ok(None) };
    let (rows, nulls) =
        (divisors.values.len(), union(scratch, dividends.nulls(), divisors.nulls.as_ref()));
    if (divisors.bounds.0..=divisors.bounds.1).contains(&0) {
        let (mut zeros, operands) =
            (scratch.mask(rows), Operands::I64(&divisors.values, Operand::Constant(0)));
        nulls.iter().for_each(|nulls| zeros.and_bits(nulls.inner()));
        filter::keep_compared(scratch.isa, Comparison::Equal, operands, &mut zeros)?;
        if zeros.count(scratch.isa) > 0 {
            return Ok(None);
        }
    }
    let largest = magnitude(hull(dividends.bounds(), divisors.bounds));
    let dividends = match dividends {
        Side::Column(all) => all.values,
        Side::Constant(value) => scratch.buffer(std::iter::repeat_n(value, rows)),
    };
    let values =
        divided(scratch, division, &dividends, Operand::Column(&divisors.values), largest)?;
    Ok(Some(Vector::Integers(Integers {
        data_type: expr.data_type.clone(),
        values,
        nulls,
        bounds,
    })))
}
