//! Reading rows by their keys, from the latest version.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, Float64Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::{Scalar, types};

use super::handle::Table;
use super::store::{RowId, Store};
use crate::vector::Row;
use crate::vector::ValueRef;
use crate::vector::{Integers, Selection};
use crate::{Error, Result};

/// How a lookup of one key ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probed {
    Found,
    Absent,
    /// The table was dropped or replaced.
    Retired,
}

impl Table {
    /// Fills `row` with these columns of the row that has the key, without allocating.
    #[inline(always)]
    pub fn probe_one<'a>(
        &self,
        key: impl Fn(usize) -> ValueRef<'a>,
        columns: &[usize],
        row: &mut Row,
    ) -> Result<Probed> {
        row.clear();
        let state = self.state();
        if state.is_retired {
            return Ok(Probed::Retired);
        }
        let Some(index) = &state.index else { return Ok(Probed::Absent) };
        let Some(id) = index.find(&state.store, key, columns) else { return Ok(Probed::Absent) };
        let stored = state.store.row(id);
        for column in columns {
            match stored.cell(*column) {
                Some(value) => row.push_value(value),
                None => row.push(self.config.isa, stored.vector(*column), stored.row)?,
            }
        }
        Ok(Probed::Found)
    }

    /// These columns of the rows whose key is some combination of the lists in `keys`, as plain values.
    ///
    /// Each step is taken for all keys before the next, so that their cache misses overlap.
    pub fn probe<'a, T>(
        &self,
        keys: &'a [Vec<T>],
        value: impl Fn(&'a T) -> ValueRef<'a>,
        columns: &[usize],
    ) -> Result<(Vec<ArrayRef>, usize)> {
        let count = keys.iter().try_fold(1_usize, |count, list| count.checked_mul(list.len()));
        let count = count.ok_or_else(|| Error::limit("a query looks up too many keys"))?;
        self.check_key_parts(keys.len())?;
        let key = |number: usize, part: usize| {
            let stride: usize = keys[..part].iter().map(Vec::len).product();
            value(&keys[part][number / stride % keys[part].len()])
        };
        let state = self.state();
        let (index, store) = (state.index.as_ref().ok_or_else(|| self.no_key())?, &state.store);
        let ids = if count == 1 {
            Vec::from_iter(index.find(store, |part| key(0, part), columns))
        } else {
            let mut ids = index.find_all(store, count, key)?.into_iter().flatten().collect_vec();
            ids.iter().for_each(|id| store.row(*id).prefetch(columns));
            ids.sort_unstable();
            ids.dedup();
            ids
        };
        let arrays = columns.iter().map(|column| self.gather(store, &ids, *column));
        Ok((arrays.try_collect()?, ids.len()))
    }

    /// One column of some rows.
    pub(super) fn gather(&self, store: &Store, ids: &[RowId], column: usize) -> Result<ArrayRef> {
        let (isa, data_type) = (self.config.isa, self.definition.schema.field(column).data_type());
        let (rows, mut values) =
            (ids.iter().map(|id| store.row(*id)), Vec::with_capacity(ids.len()));
        values.extend(rows.clone().map_while(
            #[inline(always)]
            |stored| stored.read(column),
        ));
        if values.len() == ids.len() {
            return array_of(isa, data_type, &values);
        }
        let arrays = rows.map(|stored| {
            let row = Selection::Range(stored.row..stored.row + 1);
            row.of(isa.into(), stored.vector(column))?.to_array(isa.into())
        });
        let arrays: Vec<_> = arrays.try_collect()?;
        Ok(types::concat(&arrays)?)
    }
}

fn array_of(isa: Isa, data_type: &DataType, values: &[ValueRef<'_>]) -> Result<ArrayRef> {
    if *data_type == DataType::Utf8View {
        let strings = values.iter().map(|value| value.as_str());
        // A string in Arrow's default block would keep 8 KiB alive.
        let bytes: usize = strings.clone().flatten().map(str::len).sum();
        let mut builder = StringViewBuilder::with_capacity(values.len())
            .with_fixed_block_size(bytes.clamp(1, 1 << 20) as u32);
        builder.extend(strings);
        return Ok(Arc::new(builder.finish()));
    }
    if *data_type == DataType::Float64 {
        let float = |value: &_| if let ValueRef::Float(it) = value { Some(*it) } else { None };
        return Ok(Arc::new(values.iter().map(float).collect::<Float64Array>()));
    }
    let word = |value: &ValueRef<'_>| match value {
        ValueRef::Null => Some(0),
        other => i64::try_from(other.as_integer()?).ok(),
    };
    if Integers::type_bounds(data_type).is_some()
        && let Some(words) = values.iter().map(word).collect::<Option<Vec<_>>>()
    {
        let is_valid = |value: &ValueRef<'_>| !matches!(value, ValueRef::Null);
        let nulls = (!values.iter().all(is_valid))
            .then(|| values.iter().map(is_valid).collect::<NullBuffer>());
        return Integers::new(isa.into(), data_type.clone(), words.into(), nulls)
            .to_array(isa.into());
    }
    let scalars: Vec<_> = values.iter().map(|value| value.to_scalar(data_type)).try_collect()?;
    Ok(Scalar::array_of(data_type, &scalars)?)
}
