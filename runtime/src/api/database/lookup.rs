//! The direct way from a key to its row.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::types;

use crate::table::{Probed, Table};
use crate::vector::Row;
use crate::vector::ValueRef;
use crate::{Error, Result};

/// Reads some columns of one table by primary key, with no SQL and no allocation. Threads may
/// share one, and it sees every write.
///
/// ```
/// use sigla::{Database, Row, ValueRef};
///
/// let database = Database::new()?;
/// let mut session = database.session();
/// session.execute("CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR)")?;
/// session.execute("INSERT INTO users VALUES (7, 'Ada')")?;
///
/// let (names, mut row) = (database.lookup("users", &["name"])?, Row::new());
/// assert!(names.get(&[7.into()], &mut row)?);
/// assert_eq!(row.get(0), Some(ValueRef::String("Ada")));
/// # Ok::<(), sigla::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lookup {
    table: Arc<Table>,
    columns: Vec<usize>,
}

impl Lookup {
    pub(super) fn new(table: Arc<Table>, columns: &[&str]) -> Result<Self> {
        let definition = &table.definition;
        table.check_key_parts(definition.primary_key.len())?;
        let columns = columns.iter().map(|name| crate::source::position(&definition.schema, name));
        Ok(Self { columns: columns.try_collect()?, table })
    }

    /// Fills `row` from the row with this key, whose parts are in the primary key's order, and
    /// says whether there is one. No lock is held afterwards.
    ///
    /// A part is in its column's own unit, as a [`Row`] gives it: 42.00 in a `DECIMAL(10, 2)` is 4200.
    ///
    /// # Errors
    /// If `key` has the wrong number or kind of values, or the table has been dropped or replaced.
    pub fn get(&self, key: &[ValueRef<'_>], row: &mut Row) -> Result<bool> {
        self.table.check_key_parts(key.len())?;
        match self.table.probe_one(|part| key[part], &self.columns, row)? {
            Probed::Found => Ok(true),
            // A value of the wrong kind matches no row, so only a miss has to look for one.
            Probed::Absent => self.check_kinds(key).map(|()| false),
            Probed::Retired => {
                let name = &self.table.definition.name;
                Err(Error::bind(format!("table \"{name}\" was dropped after this lookup was made")))
            }
        }
    }

    fn check_kinds(&self, key: &[ValueRef<'_>]) -> Result<()> {
        let definition = &self.table.definition;
        for (value, column) in key.iter().zip(&definition.primary_key) {
            let field = definition.schema.field(*column);
            let fits = match field.data_type() {
                _ if matches!(value, ValueRef::Null) => true,
                DataType::Utf8View => matches!(value, ValueRef::String(_)),
                DataType::Boolean => matches!(value, ValueRef::Boolean(_)),
                own @ (DataType::FixedSizeBinary(_) | DataType::Time64(_)) => {
                    matches!(value, ValueRef::Other(array) if array.len() == 1 && array.data_type() == own)
                }
                _ => matches!(value, ValueRef::Integer(_)),
            };
            if !fits {
                let (name, data_type) = (field.name(), types::name(field.data_type()));
                return Err(Error::bind(format!(
                    "key column \"{name}\" is {data_type}, but was given {value:?}"
                )));
            }
        }
        Ok(())
    }
}
