//! Exact sums, in the narrowest integers that are proven to hold them.

use std::sync::Arc;

use arrow_array::Decimal128Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, UInt64Type};
use arrow_buffer::{NullBuffer, i256};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{Codes, Isa};
use sigla_planner::types;

use super::folding::Folding;
use super::states::{Merge, Moves, bytes_of, grow};
use crate::vector::{Integers, Vector};
use crate::{Error, Result};

/// A group's sum is that of its three parts, so only the final value can overflow.
#[derive(Clone, Default)]
pub(super) struct ExactSums {
    /// Takes batches for as long as `magnitude` proves that no sum wraps.
    narrow: Vec<i64>,
    /// A bound on the sum of the absolute values in `narrow`.
    magnitude: u128,
    wide: Vec<i128>,
    /// For values that do not fit an `i64` themselves.
    huge: Vec<i256>,
}

/// The merged sums.
pub(super) enum Totals {
    Narrow(Vec<i64>),
    Huge(Vec<i256>),
}

impl ExactSums {
    /// `values` has no NULL.
    pub fn add(&mut self, folding: Folding, ids: Codes<'_>, values: &Vector) -> Result<()> {
        let isa = folding.isa;
        let Some(Integers { values, bounds, .. }) = values.integers(isa)? else {
            return self.add_huge(isa, ids, values);
        };
        let largest = bounds.0.unsigned_abs().max(bounds.1.unsigned_abs());
        let magnitude = self.magnitude + u128::from(largest) * values.len() as u128;
        if magnitude > i64::MAX as u128 {
            return Ok(folding.groups(ids).sum_wide(&values, grow(&mut self.wide, ids, 0))?);
        }
        self.magnitude = magnitude;
        Ok(folding.groups(ids).sum(&values, grow(&mut self.narrow, ids, 0))?)
    }

    pub fn rearrange(&mut self, moves: &Moves) {
        moves.apply(&mut self.narrow, 0);
        moves.apply(&mut self.wide, 0);
        moves.apply(&mut self.huge, i256::ZERO);
    }

    pub fn bytes(&self) -> usize {
        bytes_of(&self.narrow) + bytes_of(&self.wide) + bytes_of(&self.huge)
    }

    fn add_huge(&mut self, isa: Isa, ids: Codes<'_>, values: &Vector) -> Result<()> {
        let array = values.to_array(isa)?;
        let values = match (
            array.as_primitive_opt::<Decimal128Type>(),
            array.as_primitive_opt::<UInt64Type>(),
        ) {
            (Some(decimals), _) => decimals.values().to_vec(),
            (_, Some(unsigned)) => {
                unsigned.values().iter().map(|value| i128::from(*value)).collect()
            }
            _ => {
                return Err(Error::invalid_plan(format!("{} cannot be summed", array.data_type())));
            }
        };
        let sums = grow(&mut self.huge, ids, i256::ZERO);
        ids.iter().zip(values).for_each(|(group, value)| {
            sums[group] = sums[group].wrapping_add(i256::from_i128(value))
        });
        Ok(())
    }

    pub fn merge<'a>(merge: &Merge<'_>, sums: impl Fn(usize) -> &'a Self) -> Totals {
        let all = || merge.routes.iter().map(|route| sums(route.table));
        if all().all(|sums| sums.wide.is_empty() && sums.huge.is_empty())
            && all().map(|sums| sums.magnitude).sum::<u128>() <= i64::MAX as u128
        {
            return Totals::Narrow(merge.fold(
                |table| &sums(table).narrow,
                (0, 0),
                |total, sum| *total += sum,
            ));
        }
        let add = |total: &mut i256, sum: i256| *total = total.wrapping_add(sum);
        let mut totals = merge.fold(|table| &sums(table).huge, (i256::ZERO, i256::ZERO), add);
        merge.fold_into(
            &mut totals,
            |table| &sums(table).wide,
            0,
            |total, sum| add(total, i256::from_i128(sum)),
        );
        merge.fold_into(
            &mut totals,
            |table| &sums(table).narrow,
            0,
            |total, sum| add(total, sum.into()),
        );
        Totals::Huge(totals)
    }
}

impl Totals {
    /// The sums as `BIGINT` or `DECIMAL`.
    pub fn into_vector(
        self,
        isa: Isa,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<Vector> {
        let sums = match self {
            Self::Narrow(sums) => {
                return Ok(Vector::Integers(Integers::new(
                    isa,
                    data_type.clone(),
                    sums.into(),
                    nulls,
                )));
            }
            Self::Huge(sums) => sums,
        };
        let (least, greatest) = Integers::type_bounds(data_type).unwrap_or_default();
        let fitted = sums.into_iter().map(|sum| {
            let overflow = || Error::value(format!("a sum overflows {}", types::name(data_type)));
            sum.to_i128().filter(|sum| (least..=greatest).contains(sum)).ok_or_else(overflow)
        });
        let sums: Vec<i128> = fitted.try_collect()?;
        Ok(match sums.iter().map(|sum| i64::try_from(*sum)).try_collect() {
            Ok(narrow) => Self::Narrow(narrow).into_vector(isa, data_type, nulls)?,
            Err(_) => Vector::Plain(Arc::new(
                Decimal128Array::new(sums.into(), nulls).with_data_type(data_type.clone()),
            )),
        })
    }

    /// The sums, rounded to floats, without their decimal point.
    pub fn to_floats(&self) -> Vec<f64> {
        match self {
            Self::Narrow(sums) => sums.iter().map(|sum| *sum as f64).collect(),
            Self::Huge(sums) => {
                let from_parts =
                    |(low, high): (u128, i128)| high as f64 * 2_f64.powi(128) + low as f64;
                sums.iter()
                    .map(|sum| {
                        sum.to_i128().map_or_else(|| from_parts(sum.to_parts()), |sum| sum as f64)
                    })
                    .collect()
            }
        }
    }
}
