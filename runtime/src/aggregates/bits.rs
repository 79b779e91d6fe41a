//! The aggregates of booleans and of bits. A state is the result so far, so merging is updating.

use std::sync::Arc;

use arrow_array::UInt64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType::{self, Boolean, Int64, Null, UInt64};
use sigla_planner::function::Signature;

use super::builtin::{Builtin, unordered};
use super::columns::{column, damaged};
use super::count::{ValueCounts, have_values};
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::Result;
use crate::vector::{ColumnData, Integers, Vector};

const BIT_AND: Builtin = Builtin {
    names: &["bit_and"],
    about: ("n", "The bits that all values have"),
    arguments: unordered,
    constant: None,
    signature: |given| match given {
        [Null] => Some(Signature::new(vec![Int64], Int64)),
        [own] => own.is_integer().then(|| Signature::new(vec![own.clone()], own.clone())),
        _ => None,
    },
    state: |given| given.iter().map(|own| ("value", own.clone())).collect(),
    accumulator: |given| fold(given[0].data_type(), -1, |a, b| a & b),
};

const BIT_OR: Builtin = Builtin {
    names: &["bit_or"],
    about: ("n", "The bits that any value has"),
    accumulator: |given| fold(given[0].data_type(), 0, |a, b| a | b),
    ..BIT_AND
};

pub(super) const AGGREGATES: &[Builtin] = &[
    Builtin {
        names: &["count_if", "countif"],
        about: ("condition", "How many values are true"),
        signature: |given| condition(given, Int64),
        state: |_| vec![("value", Int64)],
        accumulator: |_| fold(&Int64, 0, i64::wrapping_add),
        ..BIT_AND
    },
    Builtin {
        names: &["bool_and"],
        about: ("condition", "Whether all values are true"),
        signature: |given| condition(given, Boolean),
        ..BIT_AND
    },
    Builtin {
        names: &["bool_or"],
        about: ("condition", "Whether any value is true"),
        signature: |given| condition(given, Boolean),
        ..BIT_OR
    },
    BIT_AND,
    BIT_OR,
    Builtin {
        names: &["bit_xor"],
        about: ("n", "The bits that an odd number of values have"),
        accumulator: |given| fold(given[0].data_type(), 0, |a, b| a ^ b),
        ..BIT_AND
    },
];

fn condition(given: &[DataType], result: DataType) -> Option<Signature> {
    matches!(given, [Boolean | Null]).then(|| Signature::new(vec![Boolean], result))
}

fn fold(
    result: &DataType,
    start: i64,
    combine: impl Fn(i64, i64) -> i64 + Send + Sync + 'static,
) -> Result<Box<dyn Accumulator>> {
    let (counts, words) = Default::default();
    Ok(Box::new(Fold { result: result.clone(), start, combine, counts, words }))
}

struct Fold<F> {
    result: DataType,
    start: i64,
    combine: F,
    counts: ValueCounts,
    words: Vec<i64>,
}

/// The bits of a column of any integer type.
fn words(rows: &GroupedRows<'_>) -> Result<ScalarBuffer<i64>> {
    if let Some(integers) = rows.vector(0)?.integers(rows.scratch)? {
        return Ok(integers.values);
    }
    let array = rows.column(0)?;
    Ok(array.as_primitive_opt::<UInt64Type>().ok_or_else(damaged)?.values().inner().clone().into())
}

impl<F: Fn(i64, i64) -> i64 + Send + Sync> Accumulator for Fold<F> {
    fn grow(&mut self, groups: usize) {
        grow(&mut self.words, groups, self.start);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        self.counts.with_values(rows, 0, |rows| {
            for (group, word) in rows.groups().zip(words(rows)?.iter()) {
                self.words[group] = (self.combine)(self.words[group], *word);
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
        let nulls: Option<NullBuffer> = have_values(groups, &self.counts.of(groups))?;
        let words = groups.pick(&self.words, self.start);
        if self.result == UInt64 {
            return Ok(column(Arc::new(UInt64Array::new(words.into_inner().into(), nulls))));
        }
        let results = Integers::new(groups.scratch, self.result.clone(), words, nulls);
        Ok(ColumnData::own(Vector::Integers(results)))
    }

    fn bytes(&self) -> usize {
        self.counts.bytes() + bytes_of(&self.words)
    }
}
