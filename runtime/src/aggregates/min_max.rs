//! `min`, `max` and `any_value`. A state is the result so far, so merging is updating.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryViewType, Decimal128Type, DecimalType, StringViewType};
use arrow_array::{Array, ArrayRef, BinaryViewArray, make_array, new_null_array};
use arrow_schema::DataType;
use sigla_kernels::strings::{MinMax, Storage};
use sigla_planner::types::INTERVAL;

use super::count::{ValueCounts, have_values};
use super::ranks::Ranking;
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::exec::Field;
use crate::vector::{ColumnData, RowEncoder, Vector};
use crate::{Error, Result};

pub(super) fn least(arguments: &[Field]) -> Result<Box<dyn Accumulator>> {
    MinOrMax::boxed(&arguments[0], false)
}

pub(super) fn greatest(arguments: &[Field]) -> Result<Box<dyn Accumulator>> {
    MinOrMax::boxed(&arguments[0], true)
}

struct MinOrMax {
    data_type: DataType,
    greatest: bool,
    counts: ValueCounts,
    best: Best,
}

/// A value is held as an `i64` that orders as it does, if there is one, and else as such bytes.
enum Best {
    Ranks(Ranking, Vec<i64>),
    Strings(MinMax<StringViewType>),
    Rows(RowEncoder, MinMax<BinaryViewType>),
}

impl MinOrMax {
    fn boxed(field: &Field, greatest: bool) -> Result<Box<dyn Accumulator>> {
        let data_type = field.data_type();
        let wins = if greatest { Ordering::Greater } else { Ordering::Less };
        let rows = |encoder| Best::Rows(encoder, MinMax::new(wins, Storage::Copied));
        let best = match (data_type, Ranking::of(field)) {
            (_, Some(ranking)) => Best::Ranks(ranking, Vec::new()),
            (DataType::Utf8View, _) => Best::Strings(MinMax::new(
                wins,
                if field.is_resident { Storage::Shared } else { Storage::Copied },
            )),
            // An interval orders by its length. Its bytes follow, so that it comes back as it was.
            (&INTERVAL, _) => {
                rows(RowEncoder::ascending([data_type, &Decimal128Type::DEFAULT_TYPE])?)
            }
            _ => rows(RowEncoder::ascending([data_type])?),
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

impl Accumulator for MinOrMax {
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
