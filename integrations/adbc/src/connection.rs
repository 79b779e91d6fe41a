//! A session, which a connection shares with its statements.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use adbc_core::error::{Result, Status};
use adbc_core::options::{InfoCode, ObjectDepth, OptionConnection, OptionValue};
use adbc_core::schemas::GET_STATISTIC_NAMES_SCHEMA;
use adbc_core::{CancelHandle, Connection, Optionable};
use parking_lot::Mutex;
use sigla::arrow_array::RecordBatch;
use sigla::arrow_schema::Schema;
use sigla::{Cancellation, Database, Session};

use crate::catalog::{self, Catalog, Filter};
use crate::error::{catching, convert, error, unsupported};
use crate::options::{self, *};
use crate::results::{self, Reader};
use crate::statement::SiglaStatement;

pub struct SiglaConnection {
    shared: Arc<Shared>,
    statements: Statements,
}

pub struct Shared {
    pub database: Database,
    /// Replaced whenever one changes, which tells a statement that it must be prepared again.
    pub settings: Mutex<Arc<Settings>>,
}

#[derive(Clone)]
pub struct Settings {
    pub session: Session,
    pub string_views: bool,
    timeout: Duration,
}

/// The cancellation of each of a connection's statements.
#[derive(Clone, Default)]
struct Statements(Arc<Mutex<Vec<Weak<Cancellation>>>>);

impl CancelHandle for Statements {
    fn try_cancel(&self) -> Result<()> {
        self.0.lock().iter().filter_map(Weak::upgrade).for_each(|statement| statement.cancel());
        Ok(())
    }
}

impl Shared {
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }
}

impl SiglaConnection {
    pub fn new(database: Database, session: Session) -> Self {
        let settings = Settings { session, string_views: false, timeout: Duration::ZERO };
        let shared = Shared { database, settings: Mutex::new(Arc::new(settings)) };
        Self { shared: Arc::new(shared), statements: Statements::default() }
    }

    fn catalog(&self) -> Catalog<'_> {
        Catalog { database: &self.shared.database, settings: self.shared.settings() }
    }
}

/// The one value that a standard option can have.
fn fixed(key: &OptionConnection) -> Option<&'static str> {
    match key {
        OptionConnection::AutoCommit => Some("true"),
        OptionConnection::ReadOnly => Some("false"),
        OptionConnection::CurrentCatalog | OptionConnection::CurrentSchema => {
            Some(catalog::UNNAMED)
        }
        OptionConnection::IsolationLevel => {
            Some(adbc_core::constants::ADBC_OPTION_ISOLATION_LEVEL_DEFAULT)
        }
        _ => None,
    }
}

impl Optionable for SiglaConnection {
    type Option = OptionConnection;

    fn set_option(&mut self, option: OptionConnection, value: OptionValue) -> Result<()> {
        let (key, text) = (option.as_ref(), options::text(option.as_ref(), value)?);
        let mut settings = Settings::clone(&self.shared.settings());
        match (fixed(&option), key) {
            (Some(only), _) if only == text => return Ok(()),
            (Some(_), _) => return unsupported(format!("{key} = {text}")),
            (None, STRING_VIEWS) => settings.string_views = parse(key, &text)?,
            (None, TIMEOUT) => {
                let timeout = Duration::try_from_secs_f64(parse(key, &text)?);
                settings.timeout = timeout.map_err(|_| invalid(key, &text))?;
                settings.session.set_timeout(Some(settings.timeout).filter(|it| !it.is_zero()));
            }
            (None, _) => {
                let is_known = |name: &&str| settings.session.setting(name).is_ok();
                let name = key.strip_prefix(SETTING_PREFIX).filter(is_known);
                settings.session.set(name.ok_or_else(|| unknown(key))?, text).map_err(convert)?;
            }
        }
        *self.shared.settings.lock() = Arc::new(settings);
        Ok(())
    }

    fn get_option_string(&self, option: OptionConnection) -> Result<String> {
        let (key, settings) = (option.as_ref(), self.shared.settings());
        let setting = || settings.session.setting(key.strip_prefix(SETTING_PREFIX)?).ok();
        Ok(match (fixed(&option), key) {
            (Some(only), _) => only.to_owned(),
            (None, STRING_VIEWS) => settings.string_views.to_string(),
            (None, TIMEOUT) => settings.timeout.as_secs_f64().to_string(),
            (None, _) => {
                let setting = setting().ok_or_else(|| unset(key))?;
                match setting.value() {
                    sigla::Value::String(text) => text.to_string(),
                    _ => setting.to_string(),
                }
            }
        })
    }

    getters_from_text!();
}

impl Connection for SiglaConnection {
    type StatementType = SiglaStatement;

    fn new_statement(&mut self) -> Result<SiglaStatement> {
        let (cancellation, mut statements) = (Arc::default(), self.statements.0.lock());
        statements.retain(|other| other.strong_count() > 0);
        statements.push(Arc::downgrade(&cancellation));
        Ok(SiglaStatement::new(self.shared.clone(), cancellation))
    }

    fn get_cancel_handle(&self) -> Box<dyn CancelHandle> {
        Box::new(self.statements.clone())
    }

    fn get_info(&self, codes: Option<HashSet<InfoCode>>) -> Result<Reader> {
        Ok(results::of_batch(catalog::info(codes)?))
    }

    fn get_objects(
        &self,
        depth: ObjectDepth,
        catalog: Option<&str>,
        schema: Option<&str>,
        table: Option<&str>,
        table_types: Option<Vec<&str>>,
        column: Option<&str>,
    ) -> Result<Reader> {
        let filter = Filter { depth, catalog, schema, table, table_types, column };
        catching(|| self.catalog().objects(&filter)).map(results::of_batch)
    }

    fn get_table_schema(
        &self,
        catalog: Option<&str>,
        schema: Option<&str>,
        table: &str,
    ) -> Result<Schema> {
        catalog::check_unnamed(catalog)?;
        catalog::check_unnamed(schema)?;
        catching(|| self.catalog().table_schema(table))
    }

    fn get_table_types(&self) -> Result<Reader> {
        Ok(results::of_batch(catalog::table_types()?))
    }

    fn get_statistic_names(&self) -> Result<Reader> {
        Ok(results::of_batch(RecordBatch::new_empty(GET_STATISTIC_NAMES_SCHEMA.clone())))
    }

    fn get_statistics(
        &self,
        _: Option<&str>,
        _: Option<&str>,
        _: Option<&str>,
        _: bool,
    ) -> Result<Reader> {
        unsupported("ADBC's statistics")
    }

    fn commit(&mut self) -> Result<()> {
        Err(error(Status::InvalidState, "there is no transaction: each statement commits itself"))
    }

    fn rollback(&mut self) -> Result<()> {
        self.commit()
    }

    fn read_partition(&self, _: impl AsRef<[u8]>) -> Result<Reader> {
        unsupported("partitioned results")
    }
}
