//! The result of an expression for one batch.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use sigla_kernels::filter::{self, Comparison, Operands};
use sigla_kernels::{CodeBuffer, Mask, Scratch, numbers};
use sigla_planner::evaluation::Budget;
use sigla_planner::function::Operand;
use sigla_planner::{Scalar, types};

use super::pace::Allowance;
use crate::vector::{Dictionary, Domain, Entry, Vector};
use crate::{Error, Result};

#[derive(Clone)]
pub(in crate::operators) enum Evaluated {
    Vector(Vector),
    /// One value for all rows, and the same as an array of one row.
    Constant(Scalar, ArrayRef),
}

impl Evaluated {
    pub fn constant(scalar: Scalar) -> Self {
        let array = scalar.to_array();
        Self::Constant(scalar, array)
    }

    pub fn from_operand(operand: Operand, budget: &dyn Budget) -> Result<Self> {
        Ok(match operand {
            Operand::Array(array) => Self::Vector(Vector::Plain(array)),
            Operand::Constant(array) => {
                budget.reserve_fixed(types::bytes_of(&array))?;
                Self::Constant(Scalar::from_array(&array, 0)?, array)
            }
        })
    }

    pub fn to_operand(&self, scratch: Scratch<'_>) -> Result<Operand> {
        Ok(match self {
            Self::Vector(vector) => Operand::Array(vector.to_array(scratch)?),
            Self::Constant(_, array) => Operand::Constant(array.clone()),
        })
    }

    /// A constant becomes codes of `domain`, if there is one.
    pub(super) fn into_vector(
        self,
        scratch: Scratch<'_>,
        rows: usize,
        domain: Option<&Domain>,
        allowance: &Allowance,
    ) -> Result<Vector> {
        Ok(match (self, domain.filter(|domain| domain.has_codes())) {
            (Self::Vector(vector), _) => vector,
            (Self::Constant(scalar, _), Some(domain)) if !scalar.data_type().is_nested() => domain
                .vector(CodeBuffer::repeat_in(
                    scratch,
                    domain.dictionary.code_of(Entry::of(&scalar)) as u32,
                    rows,
                )?),
            (Self::Constant(_, array), _) => {
                Vector::Plain(allowance.expand(Operand::Constant(array), rows)?)
            }
        })
    }
}

/// The domain of a literal: its one value.
pub(super) fn domain_of(scratch: Scratch<'_>, scalar: &Scalar) -> Result<Option<Domain>> {
    Ok(match Entry::of(scalar) {
        Some(Entry::Integer(value)) => Domain::range(scalar.data_type(), (value, value), false),
        Some(Entry::String(value)) => {
            Dictionary::of_strings(scratch.isa, [Some(value)].into_iter(), 1)?
                .map(|(dictionary, _)| Domain { dictionary: Arc::new(dictionary), nullable: false })
        }
        None if scalar.data_type().is_string() => {
            Some(Domain { dictionary: Arc::new(Dictionary::no_strings()), nullable: true })
        }
        None => None,
    })
}

impl Evaluated {
    /// Keeps the rows in which a boolean is `truth`, and so not NULL.
    pub fn keep_where(&self, scratch: Scratch<'_>, truth: bool, mask: &mut Mask) -> Result<()> {
        match self {
            Self::Vector(vector) => keep_where(scratch, vector, truth, mask)?,
            Self::Constant(scalar, _)
                if Entry::of(scalar) == Some(Entry::Integer(truth.into())) => {}
            Self::Constant(..) => mask.keep_none(),
        }
        Ok(())
    }

    /// Keeps the rows that are not NULL.
    pub fn keep_valid(&self, scratch: Scratch<'_>, mask: &mut Mask) -> Result<()> {
        match self {
            Self::Vector(vector) => vector.keep_valid(scratch, mask)?,
            Self::Constant(scalar, _) if scalar.is_null() => mask.keep_none(),
            Self::Constant(..) => {}
        }
        Ok(())
    }
}

/// Keeps the rows in which a boolean is true.
pub(in crate::operators) fn keep_true(
    scratch: Scratch<'_>,
    vector: &Vector,
    mask: &mut Mask,
) -> Result<()> {
    keep_where(scratch, vector, true, mask)
}

fn keep_where(scratch: Scratch<'_>, vector: &Vector, truth: bool, mask: &mut Mask) -> Result<()> {
    let not_boolean = || Error::invalid_plan("a condition is not a boolean");
    match vector {
        Vector::Coded { codes, dictionary } => {
            let wanted =
                dictionary.search(Entry::Integer(truth.into())).map_or(0..0, |code| code..code + 1);
            return Ok(filter::keep_range(scratch.isa, codes.codes(), wanted, mask)?);
        }
        Vector::Plain(array) => match array.as_boolean_opt().ok_or_else(not_boolean)?.values() {
            bits if truth => mask.and_bits(bits),
            bits => mask.and_not(&scratch.mask_of(bits))?,
        },
        _ => {
            let values = vector.integers(scratch)?.ok_or_else(not_boolean)?.values;
            let operands = Operands::I64(&values, numbers::Operand::Constant(truth.into()));
            filter::keep_compared(scratch.isa, Comparison::Equal, operands, mask)?;
        }
    }
    vector.keep_valid(scratch, mask)
}
