//! The driver, and a database with its threads and its limits.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use adbc_core::error::{Result, Status};
use adbc_core::options::{OptionConnection, OptionDatabase, OptionValue};
use adbc_core::{Database, Driver, Optionable};
use bytesize::ByteSize;
use sigla::{MemoryLimit, Session, Spill};

use crate::connection::SiglaConnection;
use crate::error::{convert, error, unsupported};
use crate::options::{self, *};

#[derive(Default)]
pub struct SiglaDriver;

pub struct SiglaDatabase {
    database: sigla::Database,
    /// Each connection starts as a copy, so that all share one budget and one limit on spilling.
    session: Session,
    given: HashMap<OptionDatabase, String>,
}

impl Driver for SiglaDriver {
    type DatabaseType = SiglaDatabase;

    fn new_database(&mut self) -> Result<SiglaDatabase> {
        self.new_database_with_opts([])
    }

    fn new_database_with_opts(
        &mut self,
        options: impl IntoIterator<Item = (OptionDatabase, OptionValue)>,
    ) -> Result<SiglaDatabase> {
        let (mut builder, mut given) = (sigla::Database::builder(), HashMap::new());
        let (mut budget, mut folder, mut spill_limit, mut file_access) = (None, None, None, false);
        for (option, value) in options {
            let (key, text) = (option.as_ref(), options::text(option.as_ref(), value)?);
            let bytes = || parse(key, &text).map(|ByteSize(bytes)| bytes);
            let limit =
                |bytes: u64| Arc::new(MemoryLimit::new(bytes.try_into().unwrap_or(usize::MAX)));
            match key {
                "uri" if matches!(&*text, "" | ":memory:") => {}
                "uri" => {
                    return unsupported(
                        "a uri other than :memory:, since it has no database files",
                    );
                }
                THREADS => builder = builder.threads(parse(key, &text)?),
                TABLE_MEMORY_LIMIT => builder = builder.table_budget(limit(bytes()?)),
                MEMORY_LIMIT => budget = Some(limit(bytes()?) as _),
                SPILL_FOLDER => folder = Some(PathBuf::from(&text)),
                SPILL_LIMIT => spill_limit = Some(bytes()?),
                FILE_ACCESS => file_access = parse(key, &text)?,
                _ => return Err(unknown(key)),
            }
            given.insert(option, text);
        }
        let database = builder.build().map_err(convert)?;
        let (mut session, folder) = (database.session(), folder.unwrap_or_else(std::env::temp_dir));
        session.set_memory_budget(budget);
        session.set_spill((spill_limit != Some(0)).then(|| Spill::to_folder(folder, spill_limit)));
        session.set_file_access(file_access);
        Ok(SiglaDatabase { database, session, given })
    }
}

impl Optionable for SiglaDatabase {
    type Option = OptionDatabase;

    fn set_option(&mut self, key: OptionDatabase, _: OptionValue) -> Result<()> {
        let message = format!("{} must be set before the database is initialized", key.as_ref());
        Err(error(Status::InvalidState, message))
    }

    fn get_option_string(&self, key: OptionDatabase) -> Result<String> {
        self.given.get(&key).cloned().ok_or_else(|| unset(key.as_ref()))
    }

    getters_from_text!();
}

impl Database for SiglaDatabase {
    type ConnectionType = SiglaConnection;

    fn new_connection(&self) -> Result<SiglaConnection> {
        Ok(SiglaConnection::new(self.database.clone(), self.session.clone()))
    }

    fn new_connection_with_opts(
        &self,
        options: impl IntoIterator<Item = (OptionConnection, OptionValue)>,
    ) -> Result<SiglaConnection> {
        let mut connection = self.new_connection()?;
        options.into_iter().try_for_each(|(key, value)| connection.set_option(key, value))?;
        Ok(connection)
    }
}
