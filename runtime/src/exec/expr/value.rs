//! The result of an expression for one batch.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use sigla_kernels::filter;
use sigla_kernels::{CodeBuffer, Isa, Mask};
use sigla_planner::Scalar;
use sigla_planner::function::Operand;

use crate::vector::{Dictionary, Domain, Entry, Vector};
use crate::{Error, Result};

#[derive(Clone)]
pub(in crate::exec) enum Value {
    Vector(Vector),
    /// One value for all rows, and the same as an array of one row.
    Constant(Scalar, ArrayRef),
}

impl Value {
    pub fn constant(scalar: Scalar) -> Self {
        let array = scalar.to_array();
        Self::Constant(scalar, array)
    }

    pub fn from_operand(operand: Operand) -> Result<Self> {
        Ok(match operand {
            Operand::Array(array) => Self::Vector(Vector::Plain(array)),
            Operand::Constant(array) => Self::Constant(Scalar::from_array(&array, 0)?, array),
        })
    }

    pub fn to_operand(&self, isa: Isa) -> Result<Operand> {
        Ok(match self {
            Self::Vector(vector) => Operand::Array(vector.to_array(isa)?),
            Self::Constant(_, array) => Operand::Constant(array.clone()),
        })
    }

    /// A constant becomes codes of `domain`, if there is one.
    pub fn into_vector(self, rows: usize, domain: Option<&Domain>) -> Result<Vector> {
        Ok(match (self, domain.filter(|domain| domain.has_codes())) {
            (Self::Vector(vector), _) => vector,
            (Self::Constant(scalar, _), Some(domain)) if !scalar.data_type().is_nested() => domain
                .vector(CodeBuffer::repeat(
                    domain.dictionary.code_of(Entry::of(&scalar)) as u32,
                    rows,
                )?),
            (Self::Constant(_, array), _) => {
                Vector::Plain(Operand::Constant(array).into_array(rows)?)
            }
        })
    }
}

/// The domain of a literal: its one value.
pub(super) fn domain_of(isa: Isa, scalar: &Scalar) -> Result<Option<Domain>> {
    Ok(match Entry::of(scalar) {
        Some(Entry::Integer(value)) => Domain::range(scalar.data_type(), (value, value), false),
        Some(Entry::String(value)) => Dictionary::of_strings(isa, [Some(value)].into_iter(), 1)?
            .map(|(dictionary, _)| Domain { dictionary: Arc::new(dictionary), nullable: false }),
        None if scalar.data_type().is_string() => {
            Some(Domain { dictionary: Arc::new(Dictionary::no_strings()), nullable: true })
        }
        None => None,
    })
}

/// The rows in which a boolean is true, and so not NULL.
pub(in crate::exec) fn truth(isa: Isa, value: &Value, rows: usize) -> Result<Mask> {
    let array = match value {
        Value::Constant(scalar, _) => {
            return Ok(if Entry::of(scalar) == Some(Entry::Integer(1)) {
                Mask::all(rows)
            } else {
                Mask::none(rows)
            });
        }
        Value::Vector(Vector::Coded { codes, dictionary }) => {
            let true_codes =
                dictionary.search(Entry::Integer(1)).map_or(0..0, |code| code..code + 1);
            let mut mask = Mask::all(rows);
            filter::keep_range(isa, codes.codes(), true_codes, &mut mask)?;
            return Ok(mask);
        }
        Value::Vector(vector) => vector.to_array(isa)?,
    };
    let booleans = array
        .as_boolean_opt()
        .ok_or_else(|| Error::invalid_plan("a condition is not a boolean"))?;
    let mut mask = Mask::from(booleans.values());
    if let Some(nulls) = array.nulls() {
        mask.and(&Mask::from(nulls.inner()))?;
    }
    Ok(mask)
}
