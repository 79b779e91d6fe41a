//! `list` and `string_agg`, which keep every value.
//!
//! A group is one run of bytes, with an entry for each row: its sort key, if the call has an
//! `ORDER BY`, and its value. Entries are sorted only for the result, and stably.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_schema::DataType::{self, Null, Utf8View};
use itertools::Itertools;
use sigla_planner::expr::Expr;
use sigla_planner::function::Signature;
use sigla_planner::types::{self, BLOB, list_type};

use super::builtin::{Builtin, as_given};
use super::columns::{Constant, Packer, column, damaged, list_part, lists, places};
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::exec::Field;
use crate::vector::ColumnData;
use crate::{Error, Result};

pub(super) const AGGREGATES: &[Builtin] = &[
    Builtin {
        names: &["list", "array_agg"],
        about: ("x [ORDER BY …]", "An array of the values, NULL too"),
        arguments: |written, order| {
            (written.len() == 1).then(|| [written, Vec::from_iter(order)].concat())
        },
        constant: None,
        signature: |given| {
            let (value, key @ ([] | [DataType::BinaryView])) = given.split_first()? else {
                return None;
            };
            let result = list_type(as_given(value));
            Some(Signature::new([&[as_given(value)], key].concat(), result))
        },
        state,
        accumulator: Collect::boxed,
    },
    Builtin {
        names: &["string_agg", "group_concat", "listagg"],
        about: ("x[, separator] [ORDER BY …]", "The values joined as text, by default with commas"),
        arguments: |mut written, order| {
            written.extend((written.len() == 1).then(|| Expr::literal(",")));
            (written.len() == 2).then(|| [written, Vec::from_iter(order)].concat())
        },
        constant: Some(1),
        signature: |given| {
            let ([_, Utf8View | Null] | [_, Utf8View | Null, DataType::BinaryView]) = given else {
                return None;
            };
            Some(Signature::new([Utf8View, Utf8View, BLOB][..given.len()].into(), Utf8View))
        },
        state,
        accumulator: Collect::boxed,
    },
];

/// A part for each argument: the values, then any separator, then any keys.
fn state(given: &[DataType]) -> Vec<(&'static str, DataType)> {
    let part = |(position, own): (usize, &DataType)| match (position, own) {
        (0, _) => ("values", list_type(own.clone())),
        (_, Utf8View) => ("separator", Utf8View),
        _ => ("keys", list_type(BLOB)),
    };
    given.iter().enumerate().map(part).collect()
}

struct Collect {
    packer: Packer,
    /// Only `string_agg` has one.
    separator: Option<Constant>,
    /// The position of the sort key, among the arguments and in a state.
    key: Option<usize>,
    runs: Vec<Vec<u8>>,
    /// The memory that the runs point to.
    held: usize,
    entries: usize,
}

/// A row's sort key, which may be empty, and its value.
type Entry<'a> = (&'a [u8], &'a [u8]);

/// Takes a length, and that many bytes, from the start of a run.
fn take_field<'a>(run: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = run.split_first_chunk()?;
    let field;
    (field, *run) = rest.split_at(u32::from_ne_bytes(*length) as usize);
    Some(field)
}

impl Collect {
    fn boxed(given: &[Field]) -> Result<Box<dyn Accumulator>> {
        let position =
            |wanted| given.iter().rposition(|it| *it.data_type() == wanted).filter(|at| *at > 0);
        Ok(Box::new(Self {
            packer: Packer::new(given[0].data_type())?,
            separator: position(Utf8View).map(|_| Constant::new(&Utf8View)),
            key: position(BLOB),
            runs: Vec::new(),
            held: 0,
            entries: 0,
        }))
    }

    /// Adds the values and keys at some places, each to its group.
    fn add(
        &mut self,
        values: ArrayRef,
        keys: Option<ArrayRef>,
        places: impl Iterator<Item = (usize, usize)>,
    ) -> Result<()> {
        let keys =
            keys.as_ref().map(|keys| keys.as_binary_view_opt().ok_or_else(damaged)).transpose()?;
        let (packed, skips_nulls) = (self.packer.pack(values.clone())?, self.separator.is_some());
        for (place, group) in places.filter(|(place, _)| !skips_nulls || values.is_valid(*place)) {
            let run = &mut self.runs[group];
            self.held -= run.capacity();
            for field in
                keys.map(|keys| keys.value(place)).into_iter().chain([packed.row(place).data()])
            {
                let too_long = |_| Error::limit("a value of a list is longer than 4 GiB");
                run.extend(u32::try_from(field.len()).map_err(too_long)?.to_ne_bytes());
                run.extend_from_slice(field);
            }
            self.held += run.capacity();
            self.entries += 1;
        }
        Ok(())
    }

    /// A group's keys and values, as they came.
    fn entries(&self, group: usize) -> impl Iterator<Item = Entry<'_>> {
        let mut run = &self.runs[group][..];
        std::iter::from_fn(move || {
            let key = if self.key.is_some() { take_field(&mut run)? } else { &[] };
            Some((key, take_field(&mut run)?))
        })
    }

    /// The entries of all these groups in order, and how many each has, unless it has none.
    fn sorted(&self, groups: &Groups<'_>) -> (Vec<Entry<'_>>, Vec<Option<usize>>) {
        let mut all = Vec::new();
        let lengths = groups.iter().map(|group| {
            let start = all.len();
            all.extend(self.entries(group));
            all[start..].sort_by_key(|(key, _): &(&[u8], _)| *key);
            Some(all.len() - start).filter(|length| *length > 0)
        });
        let lengths = lengths.collect();
        (all, lengths)
    }
}

impl Accumulator for Collect {
    fn grow(&mut self, groups: usize) {
        grow(&mut self.runs, groups, Vec::new());
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        self.separator.iter_mut().try_for_each(|separator| separator.learn(rows, 1))?;
        let keys = self.key.map(|position| rows.column(position)).transpose()?;
        self.add(rows.column(0)?, keys, rows.groups().enumerate())
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.separator.iter_mut().try_for_each(|separator| separator.learn(states, 1))?;
        let values = list_part(states, 0)?;
        let keys = self.key.map(|position| list_part(states, position)).transpose()?;
        if keys.as_ref().is_some_and(|keys| keys.value_offsets() != values.value_offsets()) {
            return Err(damaged());
        }
        let all = states.groups().enumerate();
        let all =
            all.flat_map(|(row, group)| places(&values, row).map(move |place| (place, group)));
        self.add(values.values().clone(), keys.map(|keys| keys.values().clone()), all)
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        // The later sort is stable, and merges such runs.
        let (entries, lengths) = self.sorted(groups);
        let values = self.packer.unpack(entries.iter().map(|(_, value)| *value))?;
        let mut parts = vec![column(lists(values, &lengths)?)];
        parts.extend(self.separator.as_ref().map(|separator| separator.part(groups)).transpose()?);
        if self.key.is_some() {
            let keys = BinaryViewArray::from_iter_values(entries.iter().map(|(key, _)| *key));
            parts.push(column(lists(Arc::new(keys), &lengths)?));
        }
        Ok(parts)
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let (entries, lengths) = self.sorted(groups);
        let values = self.packer.unpack(entries.iter().map(|(_, value)| *value))?;
        let Some(separator) = &self.separator else { return lists(values, &lengths).map(column) };
        let separator = separator.value().as_string_view().iter().flatten().next();
        let mut texts = values.as_string_view().iter().flatten();
        let mut joined = StringViewBuilder::with_capacity(lengths.len());
        for length in lengths {
            match length.zip(separator) {
                Some((length, separator)) => {
                    joined.try_append_value(texts.by_ref().take(length).join(separator))?
                }
                None => joined.append_null(),
            }
        }
        Ok(column(Arc::new(joined.finish())))
    }

    /// Each entry will have a separator.
    fn bytes(&self) -> usize {
        let separator =
            self.separator.as_ref().map_or(0, |it| types::bytes_of(it.value()) - size_of::<u128>());
        (bytes_of(&self.runs) + self.held).saturating_add(separator.saturating_mul(self.entries))
    }
}
