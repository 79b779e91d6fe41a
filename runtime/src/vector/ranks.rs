//! Order-preserving integers, or ranks, for values that sorts, windows and range joins compare.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, UInt64Type};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::Scratch;
use sigla_kernels::numbers::{self, float_rank};
use sigla_planner::types::{self, INTERVAL};

use super::{Integers, Vector};
use crate::Result;

impl Vector {
    /// Integers that order and compare as its values do, if it has such. Sorted codes are their own
    /// ranks.
    pub fn ranks(&self, scratch: Scratch<'_>) -> Result<Option<Integers>> {
        let data_type = DataType::Int64;
        Ok(Some(match self {
            Self::Coded { codes, dictionary } => {
                let (values, nulls) =
                    (numbers::widen_in(scratch, codes.codes(), 0), self.nulls(scratch)?);
                Integers { data_type, values, nulls, bounds: (0, dictionary.len() as i64) }
            }
            Self::Plain(array) if array.data_type().is_floating() => {
                Integers::new(scratch, data_type, self.float_ranks(scratch)?, self.nulls(scratch)?)
            }
            _ => return self.integers(scratch),
        }))
    }

    /// The ranks of its values as floats. That of a NULL means nothing.
    pub fn float_ranks(&self, scratch: Scratch<'_>) -> Result<ScalarBuffer<i64>> {
        let floats = types::cast(&self.to_array(scratch)?, &DataType::Float64)?;
        let floats = floats.as_primitive::<Float64Type>().values();
        Ok(scratch.buffer(floats.iter().map(|it| float_rank(*it))))
    }

    /// Ranks that do not depend on the encoding, if the values are numbers or times.
    pub fn wide_ranks(&self, scratch: Scratch<'_>) -> Result<Option<Vec<Option<i128>>>> {
        let vector = self.decoded(scratch)?;
        if let Some(own) = vector.ranks(scratch)? {
            return Ok(Some(own.iter().map(|value| value.map(i128::from)).collect()));
        }
        let array = vector.to_array(scratch)?;
        Ok(Some(match array.data_type() {
            DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().iter().collect(),
            DataType::UInt64 => {
                array.as_primitive::<UInt64Type>().iter().map(|it| it.map(i128::from)).collect()
            }
            DataType::Time64(_) => {
                let ticks = arrow_cast::cast(&array, &DataType::Int64)?;
                return Self::Plain(ticks).wide_ranks(scratch);
            }
            &INTERVAL => types::interval_lengths(array.as_primitive()).iter().collect(),
            _ => return Ok(None),
        }))
    }
}
