//! Joining a column's parts end to end: a chunk's in one step, or a whole input's on all threads.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, new_empty_array};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{Assembly, CodeAssembly, Indices, Scratch, strings};
use sigla_planner::types;

use super::Materialized;
use crate::exec::{Context, Field, Reservation, reclaim, stretches};
use crate::vector::{Batch, Domain, Integers, Selection, Translator, Vector, hull};
use crate::{Error, Result};

/// A job copies about this many rows of one column at a time.
const PIECE_ROWS: usize = 1 << 17;
/// Copying this many rows takes about as long as one takes in a pipeline.
const COPIES_PER_ROW: usize = 8;

/// One column, as codes of one dictionary if its parts allow that.
pub(in crate::operators) fn concat(
    scratch: Scratch<'_>,
    parts: &[&Vector],
    field: &Field,
    context: &Context,
) -> Result<Vector> {
    let column = Column::new(parts, field, context)?;
    column.write(scratch, 0, parts)?;
    column.finish(scratch, parts, field)
}

/// These rows of the batches, as if those were one. Strings that are not resident are copied in that
/// order, so a stretch of the rows can be read or spilled by itself.
pub(in crate::operators) fn reordered(
    batches: &[Batch],
    fields: &[Field],
    rows: &Indices,
    context: &Context,
) -> Result<Batch> {
    let scratch = context.isa.into();
    let columns = fields.iter().enumerate().map(|(position, field)| {
        let parts = batches.iter().map(|batch| &batch.columns[position]).collect_vec();
        let all = concat(scratch, &parts, field, context)?;
        Ok(match Selection::List(rows.codes()).of(scratch, &all)? {
            Vector::Plain(array) if !field.is_resident && array.data_type().is_string() => {
                Vector::Plain(Arc::new(strings::gc(array.as_string_view())))
            }
            other => other,
        })
    });
    Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: rows.len() })
}

impl Materialized {
    /// All the batches as one, and its memory.
    pub async fn into_batch(
        self,
        fields: &[Field],
        context: &Context,
    ) -> Result<(Batch, Reservation)> {
        let Self { batches, mut memory, rows, .. } = self;
        let mut columns = vec![Vec::new(); fields.len()];
        for batch in batches {
            columns.iter_mut().zip(batch.columns).for_each(|(parts, part)| parts.push(part));
        }
        let mut all = Batch { columns: Vec::new(), rows };
        // A column at a time, so that only one is ever there twice.
        for (parts, field) in columns.into_iter().zip(fields) {
            let own_bytes = |vector: &Vector| match vector {
                Vector::Plain(array) if array.data_type().is_string() => {
                    array.len() * size_of::<u128>()
                }
                other => other.bytes(),
            };
            let before: usize = parts.iter().map(own_bytes).sum();
            let column =
                Arc::new((Column::new(&parts.iter().collect_vec(), field, context)?, parts));
            memory.grow(column.0.bytes(rows).unwrap_or(before))?;
            let (count, shared) = (column.1.len(), column.clone());
            let pieces = stretches(count, (count * PIECE_ROWS / rows.max(1)).max(1));
            let write = move |piece: std::ops::Range<usize>, scratch: Scratch<'_>| {
                shared.0.write(scratch, piece.start, &shared.1[piece].iter().collect_vec())
            };
            context.map(rows / COPIES_PER_ROW, pieces, write).await?;
            let (column, parts) = reclaim(column)?;
            let finish = || column.finish(context.isa.into(), &parts.iter().collect_vec(), field);
            all.columns.push(context.meter.time(finish)?);
            drop(memory.split(before));
        }
        Ok((all, memory))
    }
}

/// Room for a column, whose parts any thread may write.
enum Column {
    Codes(Domain, CodeAssembly),
    Integers(Assembly<i64>),
    Floats(Assembly<f64>),
    /// Arrays of strings, with a dictionary for all their elements.
    Lists(Domain),
    Arrays,
}

impl Column {
    fn new(parts: &[&Vector], field: &Field, context: &Context) -> Result<Self> {
        let lengths = parts.iter().map(|part| part.len());
        let domain = match &field.domain {
            Some(known) => Some(known.clone()),
            None => Domain::of(context.isa, field.data_type(), parts, context.dictionary_values)?,
        };
        Ok(match (domain, field.data_type()) {
            _ if parts.is_empty() => Self::Arrays,
            (Some(domain), DataType::List(_)) => Self::Lists(domain),
            (Some(domain), _) if domain.has_codes() => {
                let codes = CodeAssembly::new(lengths, domain.size());
                Self::Codes(domain, codes)
            }
            (Some(_), _) => Self::Integers(Assembly::new(lengths)),
            _ if parts.iter().all(|part| matches!(part, Vector::Integers(_))) => {
                Self::Integers(Assembly::new(lengths))
            }
            (None, DataType::Float64) => Self::Floats(Assembly::new(lengths)),
            (None, _) => Self::Arrays,
        })
    }

    fn bytes(&self, rows: usize) -> Option<usize> {
        match self {
            Self::Codes(domain, _) => {
                Some(rows * domain.bits().div_ceil(8).next_power_of_two() as usize)
            }
            Self::Integers(_) | Self::Floats(_) => Some(rows * size_of::<i64>()),
            Self::Lists(_) | Self::Arrays => None,
        }
    }

    /// Writes these parts, of which the first has the number `first`.
    fn write(&self, scratch: Scratch<'_>, first: usize, parts: &[&Vector]) -> Result<()> {
        let mut parts = parts.iter().zip(first..);
        match self {
            Self::Codes(domain, all) => {
                let mut translator = Translator::new(&domain.dictionary);
                parts.try_for_each(|(part, at)| {
                    Ok(all.write(scratch.isa, at, translator.codes(scratch, part)?.codes())?)
                })
            }
            Self::Integers(all) => parts.try_for_each(|(part, at)| {
                let outside = || Error::invalid_plan("a value is outside its domain");
                Ok(all.write(at, &part.integers(scratch)?.ok_or_else(outside)?.values)?)
            }),
            Self::Floats(all) => parts.try_for_each(|(part, at)| {
                Ok(all.write(at, part.to_array(scratch)?.as_primitive::<Float64Type>().values())?)
            }),
            Self::Lists(_) | Self::Arrays => Ok(()),
        }
    }

    fn finish(self, scratch: Scratch<'_>, parts: &[&Vector], field: &Field) -> Result<Vector> {
        Ok(match self {
            Self::Codes(domain, all) => domain.vector(all.finish()?),
            Self::Integers(all) => {
                let (values, nulls) = (all.finish()?.into(), concat_nulls(scratch, parts)?);
                let data_type = field.data_type().clone();
                Vector::Integers(
                    match parts.iter().map(|part| part.bounds()).reduce(|a, b| Some(hull(a?, b?))) {
                        Some(Some(bounds)) => Integers { data_type, values, nulls, bounds },
                        _ => Integers::new(scratch, data_type, values, nulls),
                    },
                )
            }
            Self::Floats(all) => Vector::Plain(Arc::new(Float64Array::try_new(
                all.finish()?.into(),
                concat_nulls(scratch, parts)?,
            )?)),
            Self::Lists(Domain { dictionary, .. }) => {
                let (mut translator, mut lists) = (Translator::new(&dictionary), Vec::new());
                for part in parts {
                    if let Vector::CodedLists { lists: own, .. } =
                        translator.recode(scratch, part)?
                    {
                        lists.push(own);
                    }
                }
                Vector::CodedLists { lists: concat_arrays(&lists, field.data_type())?, dictionary }
            }
            Self::Arrays => {
                let arrays: Vec<_> =
                    parts.iter().map(|part| part.to_array(scratch)).try_collect()?;
                Vector::Plain(concat_arrays(&arrays, field.data_type())?).decoded(scratch)?
            }
        })
    }
}

fn concat_nulls(scratch: Scratch<'_>, parts: &[&Vector]) -> Result<Option<NullBuffer>> {
    let mut all = NullBufferBuilder::new(0);
    for part in parts {
        match part.nulls(scratch)? {
            Some(nulls) => all.append_buffer(&nulls),
            None => all.append_n_non_nulls(part.len()),
        }
    }
    Ok(all.finish())
}

fn concat_arrays(parts: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
    Ok(match parts {
        [] => new_empty_array(data_type),
        [only] => only.clone(),
        _ => types::concat(parts)?,
    })
}
