//! `min`, `max` and `any_value`. A state is the result so far, so merging is updating.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    BinaryViewType, Decimal128Type, DecimalType, Float64Type, StringViewType,
};
use arrow_array::{Array, ArrayRef, BinaryViewArray, Float64Array, make_array, new_null_array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use sigla_kernels::Scratch;
use sigla_kernels::numbers::{self, float_of_rank, float_rank};
use sigla_kernels::strings::Extremes;
use sigla_planner::types::{self, INTERVAL};

use super::count::{ValueCounts, have_values};
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::exec::Field;
use crate::vector::{ColumnData, Domain, Integers, RowEncoder, Translator, Vector};
use crate::{Error, Result};

pub(super) fn least(arguments: &[Field]) -> Result<Box<dyn Accumulator>> {
    Extreme::boxed(&arguments[0], false)
}

pub(super) fn greatest(arguments: &[Field]) -> Result<Box<dyn Accumulator>> {
    Extreme::boxed(&arguments[0], true)
}

struct Extreme {
    data_type: DataType,
    greatest: bool,
    counts: ValueCounts,
    best: Best,
}

/// A value is held as an `i64` that orders as it does, if there is one, and else as such bytes.
enum Best {
    Ranks(Ranking, Vec<i64>),
    Strings(Extremes<StringViewType>),
    Rows(RowEncoder, Extremes<BinaryViewType>),
}

pub(super) enum Ranking {
    Integer,
    Float,
    Code(Domain, Translator),
}

impl Extreme {
    fn boxed(field: &Field, greatest: bool) -> Result<Box<dyn Accumulator>> {
        let data_type = field.data_type();
        let fits =
            |(least, greatest)| i64::try_from(least).is_ok() && i64::try_from(greatest).is_ok();
        let ranks = |ranking| Best::Ranks(ranking, Vec::new());
        let wins = if greatest { Ordering::Greater } else { Ordering::Less };
        let rows = |encoder| Best::Rows(encoder, Extremes::new(wins, false));
        let best = match (data_type, &field.domain) {
            (DataType::Utf8View, Some(domain)) => {
                ranks(Ranking::Code(domain.clone(), Translator::new(&domain.dictionary)))
            }
            (DataType::Utf8View, None) => Best::Strings(Extremes::new(wins, field.is_resident)),
            (DataType::Float32 | DataType::Float64, _) => ranks(Ranking::Float),
            // An interval orders by its length. Its bytes follow, so that it comes back as it was.
            (&INTERVAL, _) => {
                rows(RowEncoder::ascending([data_type, &Decimal128Type::DEFAULT_TYPE])?)
            }
            (_, domain) => match Integers::type_bounds(data_type) {
                Some(all) if fits(all) || domain.is_some() => ranks(Ranking::Integer),
                _ => rows(RowEncoder::ascending([data_type])?),
            },
        };
        Ok(Box::new(Self {
            data_type: data_type.clone(),
            greatest,
            counts: ValueCounts::default(),
            best,
        }))
    }

    fn start(&self) -> i64 {
        if self.greatest { i64::MIN } else { i64::MAX }
    }
}

impl Accumulator for Extreme {
    fn grow(&mut self, _: usize) {}

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        let (greatest, start) = (self.greatest, self.start());
        self.counts.with_values(rows, 0, |rows| {
            match &mut self.best {
                Best::Ranks(ranking, best) => {
                    let ranks = ranking.ranks(rows.scratch, rows.vector(0)?)?;
                    let (fold, best) = (rows.fold(), grow(best, rows.ids.bound(), start));
                    if greatest { fold.max(&ranks, best) } else { fold.min(&ranks, best) }?;
                }
                Best::Strings(best) => best.offer(rows.ids, rows.column(0)?.as_string_view())?,
                Best::Rows(encoder, best) => {
                    let encoded = encode(encoder, rows.column(0)?)?;
                    let encoded = encoded.iter().map(|row| row.data());
                    best.offer(rows.ids, &BinaryViewArray::from_iter_values(encoded))?;
                }
            }
            Ok(())
        })
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.update(states)
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        Ok(ColumnData::own(match &self.best {
            Best::Ranks(ranking, best) => {
                let nulls = have_values(groups, &self.counts.of(groups))?;
                ranking.values(
                    groups.scratch,
                    &self.data_type,
                    groups.pick(best, self.start()),
                    nulls,
                )?
            }
            Best::Strings(best) => Vector::Plain(Arc::new(best.of(groups.ids.codes()))),
            Best::Rows(encoder, best) => {
                let null = encode(encoder, new_null_array(&self.data_type, 1))?;
                let best = best.of(groups.ids.codes());
                let rows = best.iter().map(|row| row.unwrap_or(null.row(0).data()));
                Vector::Plain(match &encoder.decode(rows)?[..] {
                    [values] => values.clone(),
                    [_, bytes] => retyped(bytes, INTERVAL)?,
                    _ => return Err(Error::invalid_plan("an aggregate lost its column")),
                })
            }
        }))
    }

    fn bytes(&self) -> usize {
        self.counts.bytes()
            + match &self.best {
                Best::Ranks(_, ranks) => bytes_of(ranks),
                Best::Strings(best) => best.bytes(),
                Best::Rows(_, best) => best.bytes(),
            }
    }
}

fn encode(encoder: &RowEncoder, values: ArrayRef) -> Result<arrow_row::Rows> {
    let is_interval = *values.data_type() == INTERVAL;
    let bytes = is_interval.then(|| retyped(&values, Decimal128Type::DEFAULT_TYPE)).transpose()?;
    encoder.encode([values].into_iter().chain(bytes))
}

/// The same bytes, as another type of their width.
fn retyped(array: &dyn Array, data_type: DataType) -> Result<ArrayRef> {
    let data = array.to_data().into_builder().data_type(data_type).align_buffers(true);
    Ok(make_array(data.build()?))
}

impl Ranking {
    pub(super) fn ranks(
        &mut self,
        scratch: Scratch<'_>,
        values: &Vector,
    ) -> Result<ScalarBuffer<i64>> {
        Ok(match self {
            Self::Integer => {
                let outside = || Error::invalid_plan("a value is outside its domain");
                values.integers(scratch)?.ok_or_else(outside)?.values
            }
            Self::Float => {
                let floats = types::cast(&values.to_array(scratch)?, &DataType::Float64)?;
                scratch.buffer(
                    floats.as_primitive::<Float64Type>().values().iter().map(|it| float_rank(*it)),
                )
            }
            Self::Code(_, translator) => {
                numbers::widened(scratch, translator.codes(scratch, values)?.codes(), 0)
            }
        })
    }

    pub(super) fn values(
        &self,
        scratch: Scratch<'_>,
        data_type: &DataType,
        ranks: ScalarBuffer<i64>,
        nulls: Option<NullBuffer>,
    ) -> Result<Vector> {
        Ok(match self {
            Self::Integer => {
                Vector::Integers(Integers::new(scratch, data_type.clone(), ranks, nulls))
            }
            Self::Float => {
                let floats =
                    Float64Array::new(ranks.iter().copied().map(float_of_rank).collect(), nulls);
                Vector::Plain(types::cast(&(Arc::new(floats) as _), data_type)?)
            }
            // A group with no value still has its starting rank, which becomes the last code: NULL's.
            Self::Code(domain, _) => {
                domain.vector(numbers::narrow(scratch, &ranks, 0, domain.dictionary.len() + 1)?)
            }
        })
    }
}
