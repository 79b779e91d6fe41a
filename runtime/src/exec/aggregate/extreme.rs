//! The least or greatest value of each group.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, DecimalType, Float64Type};
use arrow_array::{Array, Float64Array, make_array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_row::{OwnedRow, Rows};
use arrow_schema::DataType;
use sigla_kernels::numbers::{self, float_of_rank, float_rank};
use sigla_kernels::{Codes, Indices, Isa};
use sigla_planner::{Column, types};

use super::folding::Folding;
use super::states::{Merge, Moves, bytes_of, grow};
use crate::exec::keys::RowEncoder;
use crate::exec::layout::Field;
use crate::vector::{Domain, Integers, Translator, Vector};
use crate::{Error, Result};

/// A value is held as an `i64` that orders as it does, if there is one.
#[derive(Clone)]
enum Ranking {
    Integer,
    Float,
    Code(Domain, Translator),
}

#[derive(Clone)]
enum State {
    Ranks(Ranking, Vec<i64>),
    Rows(RowEncoder, Vec<Option<OwnedRow>>),
}

#[derive(Clone)]
pub(super) struct Extremes {
    data_type: DataType,
    greatest: bool,
    state: State,
    /// The bytes that the best rows take.
    row_bytes: usize,
}

impl Extremes {
    pub fn new(isa: Isa, field: &Field, greatest: bool) -> Result<Self> {
        let data_type = field.data_type();
        let fits =
            |(least, greatest)| i64::try_from(least).is_ok() && i64::try_from(greatest).is_ok();
        let ranking = match (data_type, &field.domain) {
            (DataType::Utf8View, Some(domain)) => {
                Some(Ranking::Code(domain.clone(), Translator::new(isa, &domain.dictionary)))
            }
            (DataType::Float32 | DataType::Float64, _) => Some(Ranking::Float),
            _ => Integers::type_bounds(data_type)
                .filter(|all| fits(*all) || field.domain.is_some())
                .map(|_| Ranking::Integer),
        };
        let state = match ranking {
            Some(ranking) => State::Ranks(ranking, Vec::new()),
            // An interval orders by its length. Its bytes follow, so that it comes back as it was.
            None if *data_type == types::INTERVAL => {
                let Column { id, name, .. } = field.column.clone();
                let bytes = Column::new(id, name, Decimal128Type::DEFAULT_TYPE).into();
                State::Rows(RowEncoder::ascending(isa, [field, &bytes])?, Vec::new())
            }
            None => State::Rows(RowEncoder::ascending(isa, [field])?, Vec::new()),
        };
        Ok(Self { data_type: data_type.clone(), greatest, state, row_bytes: 0 })
    }

    /// `values` has no NULL.
    pub fn add(&mut self, folding: Folding, ids: Codes<'_>, values: &Vector) -> Result<()> {
        let isa = folding.isa;
        let (greatest, start) = (self.greatest, self.start());
        match &mut self.state {
            State::Ranks(ranking, best) => {
                let (groups, ranks, best) =
                    (folding.groups(ids), ranking.ranks(isa, values)?, grow(best, ids, start));
                if greatest { groups.max(&ranks, best) } else { groups.min(&ranks, best) }?;
            }
            State::Rows(encoder, best) => {
                let best = grow(best, ids, None);
                let winners = best_codes(folding, ids, values, greatest)?;
                let (ids, values) =
                    winners.as_ref().map_or((ids, values), |(ids, values)| (ids.codes(), values));
                for (group, row) in ids.iter().zip(&encode(encoder, values)?) {
                    if best[group]
                        .as_ref()
                        .is_none_or(|best| row != best.row() && (row > best.row()) == greatest)
                    {
                        self.row_bytes += row.data().len();
                        self.row_bytes -= best[group]
                            .replace(row.owned())
                            .map_or(0, |old| old.row().data().len());
                    }
                }
            }
        }
        Ok(())
    }

    /// The result for each merged group. `nulls` says which have had no value.
    pub fn merge<'a>(
        &self,
        merge: &Merge<'_>,
        of: impl Fn(usize) -> &'a Self,
        nulls: Option<NullBuffer>,
    ) -> Result<Vector> {
        let (isa, start) = (merge.isa, self.start());
        let encoder = match &self.state {
            State::Rows(encoder, _) => encoder,
            State::Ranks(ranking, _) => {
                let better = if self.greatest { i64::max } else { i64::min };
                let ranks = merge.fold(
                    |table| of(table).ranks(),
                    (start, start),
                    |best, rank| *best = better(*best, rank),
                );
                return ranking.values(isa, &self.data_type, ranks, nulls);
            }
        };
        let mut best = vec![None; merge.groups];
        for route in merge.routes {
            let State::Rows(_, rows) = &of(route.table).state else { continue };
            for (from, to) in route.from.codes().iter().zip(route.to.codes().iter()) {
                let candidates =
                    [best[to], rows.get(from).and_then(Option::as_ref).map(OwnedRow::row)]
                        .into_iter()
                        .flatten();
                best[to] = if self.greatest { candidates.max() } else { candidates.min() };
            }
        }
        let null = Vector::Plain(new_null_array(&self.data_type, 1));
        let null = encode(&mut encoder.clone(), &null)?;
        let mut columns = encoder.decode(best.into_iter().map(|row| row.unwrap_or(null.row(0))))?;
        match (columns.pop(), columns.is_empty()) {
            (Some(values), true) => Ok(values),
            (Some(Vector::Plain(bytes)), false) => retyped(&bytes, types::INTERVAL),
            _ => Err(Error::invalid_plan("an aggregate lost its column")),
        }
    }

    pub fn rearrange(&mut self, moves: &Moves) {
        let start = self.start();
        match &mut self.state {
            State::Ranks(_, ranks) => moves.apply(ranks, start),
            State::Rows(_, rows) => moves.apply(rows, None),
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.state {
            State::Ranks(_, ranks) => bytes_of(ranks),
            State::Rows(_, rows) => bytes_of(rows) + self.row_bytes,
        }
    }

    fn start(&self) -> i64 {
        if self.greatest { i64::MIN } else { i64::MAX }
    }

    fn ranks(&self) -> &[i64] {
        match &self.state {
            State::Ranks(_, ranks) => ranks,
            State::Rows(..) => &[],
        }
    }
}

fn encode(encoder: &mut RowEncoder, values: &Vector) -> Result<Rows> {
    match values {
        Vector::Plain(array) if *array.data_type() == types::INTERVAL => {
            encoder.encode([values, &retyped(array, Decimal128Type::DEFAULT_TYPE)?].into_iter())
        }
        _ => encoder.encode([values].into_iter()),
    }
}

/// The same bytes, as another type of their width.
fn retyped(array: &dyn Array, data_type: DataType) -> Result<Vector> {
    let data = array.to_data().into_builder().data_type(data_type).align_buffers(true);
    Ok(Vector::Plain(make_array(data.build()?)))
}

/// The batch's groups and the best value of each, if it has codes of its own and few groups. Only
/// those then have to be decoded.
fn best_codes(
    folding: Folding,
    ids: Codes<'_>,
    values: &Vector,
    greatest: bool,
) -> Result<Option<(Indices, Vector)>> {
    let isa = folding.isa;
    let Vector::Coded { codes, dictionary } = values else { return Ok(None) };
    if ids.bound() > ids.len() {
        return Ok(None);
    }
    let (start, groups) = (if greatest { i64::MIN } else { i64::MAX }, folding.groups(ids));
    let (mut ranks, mut best) = (Vec::new(), vec![start; ids.bound()]);
    numbers::widen(isa, codes.codes(), 0, &mut ranks);
    if greatest { groups.max(&ranks, &mut best) } else { groups.min(&ranks, &mut best) }?;
    let (present, best): (Vec<u32>, Vec<i64>) =
        (0..).zip(best).filter(|(_, rank)| *rank != start).unzip();
    let codes = numbers::narrow(isa, &best, 0, dictionary.len())?;
    Ok(Some((
        Indices::new(isa, present, ids.bound())?,
        Vector::Coded { codes, dictionary: dictionary.clone() },
    )))
}

impl Ranking {
    fn ranks(&mut self, isa: Isa, values: &Vector) -> Result<arrow_buffer::ScalarBuffer<i64>> {
        Ok(match self {
            Self::Integer => {
                values
                    .integers(isa)?
                    .ok_or_else(|| Error::invalid_plan("a value is outside its domain"))?
                    .values
            }
            Self::Float => {
                let floats = types::cast(&values.to_array(isa)?, &DataType::Float64)?;
                floats
                    .as_primitive::<Float64Type>()
                    .values()
                    .iter()
                    .map(|value| float_rank(*value))
                    .collect()
            }
            Self::Code(_, translator) => {
                let mut ranks = Vec::new();
                numbers::widen(isa, translator.codes(values)?.codes(), 0, &mut ranks);
                ranks.into()
            }
        })
    }

    fn values(
        &self,
        isa: Isa,
        data_type: &DataType,
        ranks: Vec<i64>,
        nulls: Option<NullBuffer>,
    ) -> Result<Vector> {
        Ok(match self {
            Self::Integer => {
                Vector::Integers(Integers::new(isa, data_type.clone(), ranks.into(), nulls))
            }
            Self::Float => {
                let floats =
                    Float64Array::new(ranks.into_iter().map(float_of_rank).collect(), nulls);
                Vector::Plain(types::cast(&(Arc::new(floats) as _), data_type)?)
            }
            // A group with no value still has its starting rank, which becomes the last code: NULL's.
            Self::Code(domain, _) => {
                domain.vector(numbers::narrow(isa, &ranks, 0, domain.dictionary.len() + 1)?)
            }
        })
    }
}
