//! Rows by primary key, with no SQL.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple};
use sigla::arrow_schema::DataType;
use sigla::{Database, Lookup, Row, ValueRef};

use crate::error::{Class, Error, Result};
use crate::{from_python, to_python};

/// The lookups that a connection has made, by table. They hold no rows of one that is dropped.
#[derive(Default)]
pub struct Lookups(Mutex<HashMap<String, Vec<Arc<CachedLookup>>>>);

/// A lookup, with the types of its key and its row.
struct CachedLookup {
    lookup: Lookup,
    /// None for all.
    columns: Option<Vec<String>>,
    key_types: Vec<DataType>,
    row_types: Vec<DataType>,
}

thread_local! {
    static ROW: Cell<Row> = Cell::default();
}

impl Lookups {
    pub fn get<'py>(
        &self,
        database: &Database,
        table: &str,
        key: &Bound<'py, PyAny>,
        columns: Option<Vec<String>>,
    ) -> Result<Option<Bound<'py, PyTuple>>> {
        let find =
            |all: &Vec<Arc<CachedLookup>>| all.iter().find(|it| it.columns == columns).cloned();
        let known = self.0.lock().get(table).and_then(find);
        if let Some(cached) = known {
            match cached.get(key) {
                Ok(row) => return Ok(row),
                // The name may stand for a new table by now.
                Err(Error::Own(_)) => drop(self.0.lock().remove(table)),
                Err(raised) => return Err(raised),
            }
        }
        let cached = Arc::new(CachedLookup::new(database, table, columns)?);
        self.0.lock().entry(table.to_owned()).or_default().push(cached.clone());
        cached.get(key)
    }
}

impl CachedLookup {
    fn new(database: &Database, table: &str, columns: Option<Vec<String>>) -> Result<Self> {
        let definition = database.table(table)?;
        let fields = definition.schema.fields();
        let names: Vec<&str> = match &columns {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => fields.iter().map(|field| field.name().as_str()).collect(),
        };
        let lookup = database.lookup(table, &names)?;
        if !Arc::ptr_eq(&definition, &database.table(table)?) {
            // Another thread has replaced the table, so the types may not be the lookup's.
            return Self::new(database, table, columns);
        }
        let named = |name: &&str| fields.iter().find(|it| it.name().eq_ignore_ascii_case(name));
        let row_types = names.iter().filter_map(named).map(|it| it.data_type().clone()).collect();
        let key_types = definition.primary_key.iter().map(|it| fields[*it].data_type().clone());
        Ok(Self { lookup, key_types: key_types.collect(), row_types, columns })
    }

    fn get<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Option<Bound<'py, PyTuple>>> {
        match &self.key_types[..] {
            [only] if only.is_integer() && key.is_exact_instance_of::<PyInt>() => {
                if let Ok(integer) = key.extract::<i64>() {
                    return self.row(key.py(), &[integer.into()]);
                }
            }
            [DataType::Utf8View] => {
                if let Ok(text) = key.cast::<PyString>() {
                    return self.row(key.py(), &[text.to_str()?.into()]);
                }
            }
            _ => {}
        }
        let parts = key.cast::<PyTuple>().map_or_else(|_| vec![key.clone()], Vec::from_iter);
        if parts.len() != self.key_types.len() {
            let (wanted, given) = (self.key_types.len(), parts.len());
            let message = format!("the primary key has {wanted} parts, but was given {given}");
            return Err(Error::new(Class::Programming, message));
        }
        let mut exact = Vec::new();
        for (part, wanted) in from_python::scalars(&parts)?.iter().zip(&self.key_types) {
            match part.cast_exact(wanted) {
                Some(part) => exact.push(part),
                // No row has a key that its column cannot hold, but one of the wrong kind is a mistake.
                None if part.data_type().is_numeric() && wanted.is_numeric() => {
                    exact.push(sigla::Scalar::null(wanted.clone()));
                }
                None => exact.push(sigla::Scalar::null(part.cast(wanted)?.data_type().clone())),
            }
        }
        self.row(key.py(), &Vec::from_iter(exact.iter().map(ValueRef::from)))
    }

    fn row<'py>(
        &self,
        py: Python<'py>,
        key: &[ValueRef<'_>],
    ) -> Result<Option<Bound<'py, PyTuple>>> {
        let mut row = ROW.take();
        let is_found = self.lookup.get(key, &mut row)?;
        let values = row.iter().zip(&self.row_types).map(|(it, of)| to_python::value(py, it, of));
        let values = values.collect::<Result<Vec<_>>>()?;
        ROW.set(row);
        Ok(is_found.then(|| PyTuple::new(py, values)).transpose()?)
    }
}
