//! Reading rows by their keys, from the latest version.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringViewBuilder;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::Scalar;

use super::handle::Table;
use super::store::{RowId, Store};
use crate::vector::Row;
use crate::vector::ValueRef;
use crate::vector::{Batch, Integers, Selection, Vector};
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
        let Some(id) = state.index.as_ref().and_then(|index| index.find(&state.store, key)) else {
            return Ok(Probed::Absent);
        };
        state.store.prefetch(id, columns);
        let stored = state.store.row(id);
        for column in columns {
            row.push(self.config.isa, stored.vector(*column), stored.row)?;
        }
        Ok(Probed::Found)
    }

    /// These columns of the row that has the key, if any; or nothing if the table is retired.
    pub fn probe_arrays<'a>(
        &self,
        key: impl Fn(usize) -> ValueRef<'a>,
        columns: &[usize],
    ) -> Result<Option<Vec<ArrayRef>>> {
        let state = self.state();
        let id = state.index.as_ref().and_then(|index| index.find(&state.store, key));
        id.inspect(|id| state.store.prefetch(*id, columns));
        let arrays = columns.iter().map(|column| self.gather(&state.store, id.as_slice(), *column));
        (!state.is_retired).then(|| arrays.collect()).transpose()
    }

    /// These columns of the rows whose key is some combination of the lists in `keys`.
    pub fn probe(&self, keys: &[Vec<Scalar>], columns: &[usize]) -> Result<Batch> {
        let count = keys.iter().try_fold(1_usize, |count, list| count.checked_mul(list.len()));
        let count = count.ok_or_else(|| Error::limit("a query looks up too many keys"))?;
        self.check_key_parts(keys.len())?;
        let key = |number: usize, part: usize| {
            let stride: usize = keys[..part].iter().map(Vec::len).product();
            ValueRef::from(&keys[part][number / stride % keys[part].len()])
        };
        let state = self.state();
        let index = state.index.as_ref().ok_or_else(|| self.no_key())?;
        let ids = index.find_all(&state.store, count, key)?;
        let ids = ids.into_iter().flatten().sorted_unstable().dedup().collect_vec();
        let columns = columns.iter().map(|column| self.gather(&state.store, &ids, *column));
        Ok(Batch { columns: columns.map_ok(Vector::Plain).try_collect()?, rows: ids.len() })
    }

    /// One column of some rows.
    pub(super) fn gather(&self, store: &Store, ids: &[RowId], column: usize) -> Result<ArrayRef> {
        let (isa, data_type) = (self.config.isa, self.definition.schema.field(column).data_type());
        let cells = ids.iter().map(|id| store.row(*id)).map(|at| (at.vector(column), at.row));
        let values = cells.clone().map(|(vector, row)| ValueRef::read(vector, row));
        if let Some(values) = values.collect::<Option<Vec<_>>>() {
            return array_of(isa, data_type, &values);
        }
        let arrays = cells.map(|(vector, row)| {
            Selection::Range(row..row + 1).of(isa.into(), vector)?.to_array(isa.into())
        });
        let arrays: Vec<_> = arrays.try_collect()?;
        Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect_vec())?)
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
