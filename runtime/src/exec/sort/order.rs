//! The order of a batch's rows: its keys packed for the sort kernel.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::{DataType, SortOptions};
use itertools::Itertools;
use sigla_kernels::numbers::float_rank;
use sigla_kernels::sort::{Order, SortKeys, sort_codes};
use sigla_kernels::{Codes, Indices, Isa, concat};
use sigla_planner::logical::SortKey;
use sigla_planner::{Column, types};

use crate::Result;
use crate::exec::Context;
use crate::exec::keys::{RowEncoder, concat_values, in_parts};
use crate::exec::layout::{Field, Layout};
use crate::exec::memory::Reservation;
use crate::kernel::Kernel;
use crate::vector::{Batch, Integers, Vector, hull};

/// One pass sorts any number of rows by so few codes.
const COUNTED_VALUES: usize = 1 << 11;

/// Which rows of the order to find.
pub(super) enum Wanted {
    /// Those at these positions, in order.
    Sorted(Range<usize>),
    /// This many from the start, of which only the last is in its place.
    First(usize),
}

pub(super) fn rows(
    batch: &Batch,
    layout: &Layout,
    keys: &[SortKey],
    wanted: Wanted,
    context: Context<'_>,
) -> Result<(Indices, Reservation)> {
    let (isa, context) = (context.isa, context.for_rows(batch.rows));
    let positions: Vec<usize> = keys.iter().map(|key| layout.position(key.column)).try_collect()?;
    // For each row: an item, its copy, a word of its key, and its place in the result.
    let mut memory = context.reservation();
    memory.grow(batch.rows * (3 * size_of::<u64>() + size_of::<u32>()))?;
    if let ([key], Wanted::Sorted(window)) = (keys, &wanted)
        && let Vector::Coded { codes, dictionary } = &batch.columns[positions[0]]
        && dictionary.len() < COUNTED_VALUES
        && window.start == 0
        && window.end >= batch.rows
        && context.allows(Kernel::Counting)
    {
        context.meter.chose(Kernel::Counting);
        return Ok((
            sort_codes(isa, &context, codes.codes(), dictionary.len(), order_of(key))?,
            memory,
        ));
    }
    context.meter.chose(Kernel::Radix);
    let bytes;
    let mut packed = SortKeys::new(isa, &context, batch.rows)?;
    let mut columns = keys.iter().zip(positions).peekable();
    while let Some((key, position)) = columns.peek()
        && context.allows(Kernel::Radix)
        && pack(&mut packed, &batch.columns[*position], key, context)?
    {
        context.leash.check()?;
        columns.next();
    }

    let mut unpacked = Vec::new();
    for (key, position) in columns {
        unpacked.extend(byte_columns(
            isa,
            &layout.fields()[position],
            &batch.columns[position],
            key,
        )?);
    }
    if !unpacked.is_empty() {
        let fields = unpacked.iter().map(|(field, options, _)| (field, *options));
        let vectors = unpacked.iter().map(|(.., vector)| vector).collect_vec();
        bytes = RowEncoder::new(isa, fields)?.encode_all(&vectors, batch.rows, context)?;
        context.meter.chose(Kernel::RadixOfBytes);
        memory.grow(batch.rows * size_of::<&[u8]>())?;
        let tails =
            context.map(bytes.parts(), |part| Ok(part.iter().map(|row| row.data()).collect()))?;
        packed.set_tails(concat_values(&tails, context)?)?;
    }

    let order = match wanted {
        Wanted::Sorted(window) => packed.sort(window)?,
        Wanted::First(rows) => packed.first(rows)?,
    };
    memory.resize(size_of_val(order.as_slice()))?;
    Ok((order, memory))
}

fn order_of(key: &SortKey) -> Order {
    Order { descending: key.descending, nulls_first: key.nulls_first }
}

/// Appends a column to the keys, unless its values are too wide for that.
fn pack(
    packed: &mut SortKeys<'_>,
    vector: &Vector,
    key: &SortKey,
    context: Context<'_>,
) -> Result<bool> {
    let (isa, order) = (context.isa, order_of(key));
    match vector {
        Vector::Coded { codes, dictionary } => {
            packed.push_codes(codes.codes(), dictionary.len(), order)?;
        }
        Vector::Integers(Integers { values, nulls: None, bounds, .. }) => {
            packed.push_integers(values, *bounds, key.descending)?;
        }
        _ => {
            let parts = in_parts(vector, context, |part| ranks(isa, &part))?;
            let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else {
                return Ok(false);
            };
            if parts.iter().any(|part| part.nulls.is_some()) {
                // Codes of a dictionary with one value tell NULL from the rest.
                let flags =
                    concat_values(&context.map(&parts, |part| Ok(null_flags(part)))?, context)?;
                packed.push_codes(Codes::new(isa, &flags[..], 2)?, 1, order)?;
            }
            let values = parts.iter().map(|part| &part.values[..]).collect_vec();
            let bounds = parts.iter().map(|part| part.bounds).reduce(hull).unwrap_or_default();
            packed.push_integers(&concat(&context, &values)?, bounds, key.descending)?;
        }
    }
    Ok(true)
}

/// Integers that order as the values do, with one value under every NULL.
fn ranks(isa: Isa, vector: &Vector) -> Result<Option<Integers>> {
    let ranks = match vector {
        Vector::Plain(array) if array.data_type().is_floating() => {
            let floats = types::cast(array, &DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>().values();
            let ranks = floats.iter().map(|value| float_rank(*value)).collect();
            Some(Integers::new(isa, DataType::Int64, ranks, array.nulls().cloned()))
        }
        _ => vector.integers(isa)?,
    };
    Ok(ranks.map(|mut ranks| {
        if let Some(nulls) = &ranks.nulls {
            let mut values = ranks.values.to_vec();
            (!nulls.inner()).set_indices().for_each(|row| values[row] = 0);
            ranks.values = values.into();
        }
        ranks
    }))
}

fn null_flags(integers: &Integers) -> Vec<u8> {
    let mut flags = vec![0; integers.values.len()];
    if let Some(nulls) = &integers.nulls {
        (!nulls.inner()).set_indices().for_each(|row| flags[row] = 1);
    }
    flags
}

/// What arrow-row encodes for a key. It orders an array's NULL elements as it does NULL arrays, but
/// in SQL they are always the greatest. So where NULL arrays are not, they get a column of their own.
fn byte_columns(
    isa: Isa,
    field: &Field,
    vector: &Vector,
    key: &SortKey,
) -> Result<Vec<(Field, SortOptions, Vector)>> {
    let SortKey { descending, nulls_first, .. } = *key;
    if !field.data_type().is_nested() {
        return Ok(vec![(field.clone(), SortOptions { descending, nulls_first }, vector.clone())]);
    }
    let nulls = vector.nulls(isa)?.filter(|_| nulls_first != descending).map(|nulls| {
        let flag = Column::new(field.column.id, field.column.name.clone(), DataType::Boolean);
        let is_valid = Vector::Plain(Arc::new(BooleanArray::from(nulls.into_inner())));
        (flag.into(), SortOptions { descending: !nulls_first, nulls_first }, is_valid)
    });
    let arrays =
        (field.clone(), SortOptions { descending, nulls_first: descending }, vector.clone());
    Ok(nulls.into_iter().chain([arrays]).collect())
}
