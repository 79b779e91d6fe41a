//! A join's inequalities, as a [`RangeTable`] of its build side.
//!
//! Values go in as *ranks*: `i64`s that never order against the values, but may tie where those
//! differ. So the table finds every match and perhaps more, and the join's residual has the last word.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::join::{Chains, Matches, RangeMatches, RangeTable, Wanted};
use sigla_kernels::{Codes, Indices, Scratch};
use sigla_planner::expr::Comparison;
use sigla_planner::logical::SortKey;
use sigla_planner::physical::{Inequality, Output};
use sigla_planner::{Column, ColumnId, types};

use super::BuildBatch;
use crate::exec::{Context, Kernel, Layout, Reservation};
use crate::operators::expr::keep_true;
use crate::operators::materialize::{Spool, stream_of};
use crate::operators::sort::Sort;
use crate::vector::{Batch, Integers, RowEncoder, Selection, Vector};
use crate::{Error, Result};

/// Testing every build row of a key is faster while the average one has fewer than this many.
const SEARCHED_ROWS: usize = 12;
/// The table's memory, and as much again for the sort that makes it.
pub(super) const PEAK_ROW_BYTES: usize = 2 * RangeTable::ROW_BYTES;
/// The most values that others are ranked among.
const SPLITTERS: usize = 1 << 14;
/// So much of a value is compared, after the prefix that all share. That bounds the splitters' memory.
const COMPARED_BYTES: usize = 64;

pub(super) struct Ranges {
    pub table: RangeTable,
    /// The probe side's ends, and its starts if there are two inequalities.
    bounds: Vec<Bound>,
    _memory: Reservation,
}

/// One side of an inequality.
#[derive(Clone)]
struct Bound {
    column: usize,
    open: Option<usize>,
    ranking: Ranking,
    /// Whether it must be the lesser side, and whether its ranks are negated to make it so.
    is_start: bool,
    is_negated: bool,
    /// Whether a tie is sure to be no match.
    is_strict: bool,
}

#[derive(Clone)]
enum Ranking {
    Integers,
    Floats,
    Splitters(RowEncoder, Arc<Splitters>),
}

/// A sorted sample of the build side's values, as bytes. A value's rank is its place among them.
struct Splitters {
    prefix: Vec<u8>,
    suffixes: Vec<Vec<u8>>,
}

impl Ranges {
    /// Nothing, unless that is faster than following `chains`.
    pub async fn new(
        inequalities: &[Inequality],
        chains: &Chains,
        (probe, build): (&Layout, &BuildBatch),
        context: &Context,
    ) -> Result<Option<Self>> {
        let (isa, rows) = (context.isa, build.rows.rows);
        let is_forced = context.forces(Kernel::RangeTable) && rows > 0;
        if inequalities.is_empty() || chains.is_unique() && !is_forced {
            return Ok(None);
        }
        // The join has left room for this, unless its budget is next to nothing.
        let mut _memory = context.reservation();
        if !_memory.try_resize(rows * RangeTable::ROW_BYTES)? {
            return Ok(None);
        }
        let (heads, mean_length) = chains.heads();
        if mean_length < SEARCHED_ROWS && !is_forced {
            return Ok(None);
        }
        context.meter.chose(Kernel::RangeTable);
        let (mut bounds, mut ranks) = (Vec::new(), Vec::new());
        for (inequality, is_start) in inequalities.iter().zip([true, false]) {
            let (own, other) = Bound::pair(inequality, is_start, (probe, build), isa.into())?;
            ranks.push(own.ranks(&build.rows, isa.into())?);
            bounds.push(other);
            context.tick().await;
        }
        let order = sorted(&heads, &ranks[0], context).await?;
        let table = RangeTable::new(order, &heads, &ranks[0], ranks.get(1).map(|it| &it[..]))?;
        Ok(Some(Self { table, bounds, _memory }))
    }

    /// Narrows the matches of `batch`'s keys.
    pub fn probe(
        &self,
        (batch, keys): (&Batch, &Matches),
        wanted: Wanted,
        matches: &mut RangeMatches,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        let ends = self.bounds[0].ranks(batch, scratch)?;
        let starts = self.bounds.get(1).map(|it| it.ranks(batch, scratch)).transpose()?;
        Ok(self.table.probe(
            keys,
            (starts.as_deref().unwrap_or_default(), &ends),
            wanted,
            matches,
        )?)
    }
}

impl Bound {
    /// The build side's bound and the probe side's.
    fn pair(
        inequality: &Inequality,
        is_start: bool,
        (probe, build): (&Layout, &BuildBatch),
        scratch: Scratch<'_>,
    ) -> Result<(Self, Self)> {
        use Comparison::*;
        let (column, layout) = (build.layout.position(inequality.right)?, &build.layout);
        let ranking =
            Ranking::of(&build.rows.columns[column], layout.fields()[column].data_type(), scratch)?;
        let is_exact = !matches!(ranking, Ranking::Splitters(..));
        let own = Self {
            column,
            open: inequality.right_open.map(|id| layout.position(id)).transpose()?,
            ranking,
            is_start,
            is_negated: is_start != matches!(inequality.comparison, Greater | GreaterOrEqual),
            is_strict: false,
        };
        let other = Self {
            column: probe.position(inequality.left)?,
            open: inequality.left_open.map(|id| probe.position(id)).transpose()?,
            is_start: !is_start,
            is_strict: is_exact && matches!(inequality.comparison, Less | Greater),
            ..own.clone()
        };
        Ok((own, other))
    }

    /// An open row meets every other, and a NULL next to none.
    fn ranks(&self, batch: &Batch, scratch: Scratch<'_>) -> Result<ScalarBuffer<i64>> {
        let vector = &batch.columns[self.column];
        let (all, nothing, step) =
            if self.is_start { (i64::MIN, i64::MAX, 1) } else { (i64::MAX, i64::MIN, -1) };
        let (own, mut nulls, mut open) = (
            self.ranking.ranks(vector, scratch)?,
            scratch.mask(batch.rows),
            scratch.mask(batch.rows),
        );
        vector.keep_valid(scratch, &mut nulls)?;
        match self.open {
            Some(column) => keep_true(scratch, &batch.columns[column], &mut open)?,
            None => open.keep_none(),
        }
        let (flip, step) = (-i64::from(self.is_negated), if self.is_strict { step } else { 0 });
        Ok(scratch.buffer_with(0, batch.rows, |ranks: &mut [i64]| {
            for (rank, own) in ranks.iter_mut().zip(&own) {
                // The extremes also stand for the values beyond them.
                *rank = (own ^ flip) + if matches!(*own, i64::MIN | i64::MAX) { 0 } else { step };
            }
            nulls.dropped_rows().for_each(|row| ranks[row] = nothing);
            open.rows().for_each(|row| ranks[row] = all);
        }))
    }
}

impl Ranking {
    fn of(values: &Vector, data_type: &DataType, scratch: Scratch<'_>) -> Result<Self> {
        if data_type.is_floating() {
            return Ok(Self::Floats);
        } else if values.integers(scratch)?.is_some() {
            return Ok(Self::Integers);
        }
        let rows =
            (0..values.len() as u32).step_by(values.len().div_ceil(SPLITTERS).max(1)).collect_vec();
        let some = Selection::List(Codes::new(scratch.isa, &rows[..], values.len())?)
            .of(scratch, values)?;
        let encoder = RowEncoder::ascending([data_type])?;
        let encoded = encoder.encode([some.to_array(scratch)?])?;
        let nulls = some.nulls(scratch)?;
        let valid = (0..some.len()).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row)));
        let splitters = Splitters::new(valid.map(|row| encoded.row(row).data()).collect());
        Ok(Self::Splitters(encoder, splitters.into()))
    }

    fn ranks(&self, values: &Vector, scratch: Scratch<'_>) -> Result<ScalarBuffer<i64>> {
        Ok(match self {
            Self::Integers => match values.integers(scratch)? {
                Some(integers) => integers.values,
                None => {
                    let mut wide = values.to_array(scratch)?;
                    if wide.data_type().is_integer() {
                        wide = types::cast(&wide, &DataType::Decimal128(38, 0))?;
                    }
                    let lost = || Error::invalid_plan("a join's bound lost its type");
                    let wide = wide.as_primitive_opt::<Decimal128Type>().ok_or_else(lost)?.values();
                    scratch.buffer(
                        wide.iter().map(|it| (*it).clamp(i64::MIN.into(), i64::MAX.into()) as i64),
                    )
                }
            },
            Self::Floats => values.float_ranks(scratch)?,
            Self::Splitters(encoder, splitters) => {
                let encoded = encoder.encode([values.to_array(scratch)?])?;
                scratch.buffer(encoded.iter().map(|row| splitters.rank(row.data())))
            }
        })
    }
}

impl Splitters {
    fn new(mut values: Vec<&[u8]>) -> Self {
        values.sort_unstable();
        let [first, last] =
            [values.first(), values.last()].map(|it| it.copied().unwrap_or_default());
        let prefix = &first[..first.iter().zip(last).take_while(|(a, b)| a == b).count()];
        let suffixes = values.iter().filter_map(|it| Self::suffix(it, prefix)).dedup();
        Self { prefix: prefix.to_vec(), suffixes: suffixes.map(<[u8]>::to_vec).collect() }
    }

    fn suffix<'a>(value: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
        value.strip_prefix(prefix).map(|rest| &rest[..rest.len().min(COMPARED_BYTES)])
    }

    fn rank(&self, value: &[u8]) -> i64 {
        let place = match Self::suffix(value, &self.prefix) {
            Some(suffix) => self.suffixes.binary_search_by(|it| it[..].cmp(suffix)),
            None => Err(if value < &self.prefix[..] { 0 } else { self.suffixes.len() }),
        };
        place.map_or_else(|next| 2 * next, |own| 2 * own + 1) as i64
    }
}

/// The rows in the order of their heads and starts.
async fn sorted(heads: &[u32], starts: &ScalarBuffer<i64>, context: &Context) -> Result<Indices> {
    let (isa, rows) = (context.isa, heads.len());
    let heads = heads.iter().map(|head| i64::from(*head)).collect();
    let vector =
        |values| Vector::Integers(Integers::new(isa.into(), DataType::Int64, values, None));
    let columns = [heads, starts.clone(), (0..rows as i64).collect()].map(vector).into();
    let [head, start, row] = [0, 1, 2].map(|id| Column::new(ColumnId(id), "", DataType::Int64));
    let keys = [head.id, start.id].map(SortKey::ascending);
    let layout = Layout::new([head, start, row.clone()].map(Into::into), rows);
    let unsorted = stream_of(&Batch { columns, rows }, &layout, context)?;
    let (sort, output) = (Sort::new(&keys, 0..usize::MAX, context), [Output::from(row)]);
    let ordered = Spool::of(Box::pin(sort.run(unsorted, &output, context)).await?, context).await?;
    let mut order = Vec::with_capacity(rows);
    for batch in ordered.read(context.isa) {
        let numbers = batch?.columns[0].integers(isa.into())?;
        order.extend(numbers.iter().flat_map(|it| &it.values).map(|row| *row as u32));
    }
    Ok(Indices::new(context.isa, order, rows)?)
}
