//! The order of a batch's rows: its keys packed for the sort kernel.
//!
//! These are normalized keys. As many leading columns as have codes or ranks are packed into words
//! that order as the rows do, with direction and NULLs built in. The columns after those are
//! encoded as bytes, which are read only to break ties.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::{DataType, SortOptions};
use itertools::Itertools;
use sigla_kernels::sort::{NormalizedColumn, NormalizedKeys, Order, SortKeys, sort_codes};
use sigla_kernels::{Codes, Indices, OneThread, Scratch};
use sigla_planner::logical::SortKey;

use crate::Result;
use crate::exec::{Context, Kernel, Reservation};
use crate::vector::{Integers, RowEncoder, Vector};

/// One pass sorts any number of rows by so few codes.
const COUNTED_VALUES: usize = 1 << 11;
/// For each row: an item, its copy, a word of its key, and its place in the result.
pub(in crate::operators) const ROW_BYTES: usize = 3 * size_of::<u64>() + size_of::<u32>();

/// Which rows of the order to find.
pub(in crate::operators) enum Wanted {
    /// Those at these positions, in order.
    Sorted(Range<usize>),
    /// This many from the start, of which only the last is in its place.
    First(usize),
}

/// The key columns of some rows.
pub(in crate::operators) struct Keys<'a> {
    columns: Vec<(&'a Vector, &'a SortKey)>,
    rows: usize,
    context: &'a Context,
}

impl<'a> Keys<'a> {
    pub fn new(
        columns: impl Iterator<Item = (&'a Vector, &'a SortKey)>,
        rows: usize,
        context: &'a Context,
    ) -> Self {
        Self { columns: columns.collect(), rows, context }
    }

    pub fn order(&self, wanted: Wanted) -> Result<Indices> {
        let context = self.context;
        if let ([(Vector::Coded { codes, dictionary }, key)], Wanted::Sorted(window)) =
            (&self.columns[..], &wanted)
            && dictionary.len() < COUNTED_VALUES
            && window.start == 0
            && window.end >= self.rows
            && context.allows(Kernel::Counting)
        {
            context.meter.chose(Kernel::Counting);
            return Ok(sort_codes(
                context.isa,
                &OneThread,
                codes.codes(),
                dictionary.len(),
                order_of(key),
            )?);
        }
        self.packed(|keys| match wanted {
            Wanted::Sorted(window) => keys.sort(window),
            Wanted::First(rows) => keys.first(rows),
        })
    }

    /// For each row, how many of the last `splitters` rows sort before it.
    pub fn partition(&self, splitters: usize) -> Result<Indices> {
        self.packed(|keys| keys.partition(splitters))
    }

    fn packed(
        &self,
        work: impl FnOnce(&SortKeys<'_>) -> sigla_kernels::Result<Indices>,
    ) -> Result<Indices> {
        let (context, scratch, tails) = (self.context, self.context.isa.into(), &mut None);
        context.meter.chose(Kernel::Radix);
        let mut packed = SortKeys::new(context.isa, &OneThread, self.rows)?;
        let mut columns = self.columns.iter().peekable();
        while let Some((vector, key)) = columns.peek()
            && context.allows(Kernel::Radix)
            && pack(&mut packed, vector, key, scratch)?
        {
            columns.next();
        }
        let mut memory = context.reservation();
        if columns.peek().is_some() {
            context.meter.chose(Kernel::RadixOfBytes);
            packed.set_tails(tails.insert(self.tails(columns, &mut memory)?).rows())?;
        }
        Ok(work(&packed)?)
    }

    /// These columns as one string of bytes for each row.
    fn tails<'b>(
        &self,
        columns: impl Iterator<Item = &'b (&'b Vector, &'b SortKey)>,
        memory: &mut Reservation,
    ) -> Result<NormalizedKeys> {
        let (scratch, mut parts) = (Scratch::from(self.context.isa), Vec::new());
        for (vector, key) in columns {
            for (array, options) in byte_columns(vector, key, scratch)? {
                let bytes = match array.data_type() {
                    DataType::Utf8View => None,
                    other => Some(RowEncoder::new([(other, options)])?.encode([array.clone()])?),
                };
                parts.push((array, order_of(key), bytes));
            }
        }
        let rows =
            parts.iter().map(|(.., it)| it.iter().flatten().map(|row| row.data()).collect_vec());
        let rows = rows.collect_vec();
        let columns = parts.iter().zip(&rows).map(|((array, order, _), rows)| {
            let strings = array.as_string_view_opt();
            strings
                .map_or(NormalizedColumn::Bytes(rows), |it| NormalizedColumn::Strings(it, *order))
        });
        let columns = columns.collect_vec();
        // The caller has cut the rows to the room that there is, or else to a single batch.
        memory.try_resize(NormalizedKeys::bytes_for(&columns))?;
        Ok(NormalizedKeys::new(scratch.isa, self.rows, &columns)?)
    }
}

fn order_of(key: &SortKey) -> Order {
    Order { descending: key.descending, nulls_first: key.nulls_first }
}

/// Appends a column to the keys, unless its values are too wide for that.
fn pack(
    packed: &mut SortKeys<'_>,
    vector: &Vector,
    key: &SortKey,
    scratch: Scratch<'_>,
) -> Result<bool> {
    if let Vector::Coded { codes, dictionary } = vector {
        packed.push_codes(codes.codes(), dictionary.len(), order_of(key))?;
        return Ok(true);
    }
    let Some(Integers { mut values, nulls, bounds, .. }) = vector.ranks(scratch)? else {
        return Ok(false);
    };
    if let Some(nulls) = nulls {
        // Codes of a dictionary with one value tell NULL from the rest, and all NULLs tie.
        let flags = scratch.buffer(nulls.iter().map(|is_valid| u8::from(!is_valid)));
        packed.push_codes(Codes::new(scratch.isa, &flags[..], 2)?, 1, order_of(key))?;
        values = scratch.buffer(
            values.iter().zip(&flags).map(|(value, flag)| if *flag == 0 { *value } else { 0 }),
        );
    }
    packed.push_integers(&values, bounds, key.descending)?;
    Ok(true)
}

/// What arrow-row encodes for a key. It orders an array's NULL elements as it does NULL arrays, but
/// in SQL they are always the greatest. So where NULL arrays are not, they get a column of their own.
fn byte_columns(
    vector: &Vector,
    key: &SortKey,
    scratch: Scratch<'_>,
) -> Result<Vec<(ArrayRef, SortOptions)>> {
    let SortKey { descending, nulls_first, .. } = *key;
    let array = match vector {
        Vector::Coded { codes, dictionary } if dictionary.data_type().is_string() => {
            Arc::new(Vector::to_keys(scratch, codes.codes(), dictionary)?)
        }
        _ => vector.to_array(scratch)?,
    };
    if !array.data_type().is_nested() {
        return Ok(vec![(array, SortOptions { descending, nulls_first })]);
    }
    let nulls = vector.nulls(scratch)?.filter(|_| nulls_first != descending).map(|nulls| {
        let is_valid: ArrayRef = Arc::new(BooleanArray::from(nulls.into_inner()));
        (is_valid, SortOptions { descending: !nulls_first, nulls_first })
    });
    Ok(nulls
        .into_iter()
        .chain([(array, SortOptions { descending, nulls_first: descending })])
        .collect())
}
