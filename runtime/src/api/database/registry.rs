//! Tables and functions by name.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::RwLock;
use sigla_planner::function::{AggregateFunction, Function};
use sigla_planner::{IfExists, is_reserved};

use crate::aggregates::{self, AggregateBody};
use crate::table::Table;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Registry {
    /// By their names in lower case.
    tables: RwLock<BTreeMap<String, Arc<Registered>>>,
    /// None is ever replaced, since prepared plans hold them.
    functions: RwLock<BTreeMap<String, Added>>,
}

/// A host's function.
#[derive(Clone, Debug)]
pub(crate) enum Added {
    Scalar(Function),
    Aggregate(Arc<dyn AggregateBody>),
}

/// Keeps a table's rows alive. The registry and running statements hold one; a prepared statement
/// holds only the table, so that it keeps no memory after `DROP TABLE`.
#[derive(Debug)]
pub(crate) struct Registered(Arc<Table>);

impl Deref for Registered {
    type Target = Arc<Table>;

    fn deref(&self) -> &Arc<Table> {
        &self.0
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl Registry {
    pub fn find(&self, name: &str) -> Option<Arc<Registered>> {
        self.tables.read().get(&name.to_ascii_lowercase()).cloned()
    }

    pub fn get(&self, name: &str) -> Result<Arc<Registered>> {
        self.find(name).ok_or_else(|| self.unknown(name))
    }

    /// Every table, in the order of their names.
    pub fn all(&self) -> Vec<Arc<Registered>> {
        self.tables.read().values().cloned().collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.tables.read().values().map(|table| table.definition.name.clone()).collect()
    }

    /// Whether [`add`](Self::add) would add a table of this name now, which saves loading one
    /// that it would not.
    pub fn accepts(&self, name: &str, if_exists: IfExists) -> Result<bool> {
        accepts(self.find(name).is_some(), name, if_exists)
    }

    /// Says whether the table was added.
    pub fn add(&self, table: Table, if_exists: IfExists) -> Result<bool> {
        let key = table.definition.name.to_ascii_lowercase();
        let mut tables = self.tables.write();
        let is_accepted = accepts(tables.contains_key(&key), &table.definition.name, if_exists)?;
        if is_accepted {
            let replaced = tables.insert(key, Arc::new(Registered(Arc::new(table))));
            drop(tables);
            replaced.inspect(|table| table.retire());
        }
        Ok(is_accepted)
    }

    /// Says whether there was such a table.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.tables.write().remove(&name.to_ascii_lowercase());
        removed.inspect(|table| table.retire()).is_some()
    }

    pub fn add_function(&self, function: Added) -> Result<()> {
        let name = match &function {
            Added::Scalar(function) => function.name(),
            Added::Aggregate(function) => function.name(),
        };
        let (name, mut functions) = (name.to_owned(), self.functions.write());
        if is_reserved(&name) || functions.contains_key(&name) {
            return Err(Error::bind(format!("function \"{name}\" already exists")));
        }
        functions.insert(name, function);
        Ok(())
    }

    /// The host's come first, so that a new built-in function breaks no host.
    pub fn function(&self, name: &str) -> Option<Function> {
        match self.added(name) {
            Some(Added::Scalar(function)) => Some(function),
            Some(Added::Aggregate(_)) => None,
            None => Function::builtin(name),
        }
    }

    pub fn aggregate_body(&self, name: &str) -> Option<Arc<dyn AggregateBody>> {
        match self.added(name) {
            Some(Added::Aggregate(function)) => Some(function),
            Some(Added::Scalar(_)) => None,
            None => {
                aggregates::builtins().into_iter().find(|it| it.name().eq_ignore_ascii_case(name))
            }
        }
    }

    pub fn aggregate(&self, name: &str) -> Option<AggregateFunction> {
        AggregateFunction::core(name)
            .or_else(|| Some(AggregateFunction::Other(self.aggregate_body(name)?)))
    }

    fn added(&self, name: &str) -> Option<Added> {
        self.functions.read().get(&name.to_ascii_lowercase()).cloned()
    }

    pub fn function_names(&self) -> Vec<String> {
        let aggregates = aggregates::builtins().into_iter().map(|it| it.name().to_owned());
        let builtins =
            Function::builtin_names().map(str::to_owned).chain(AggregateFunction::core_names());
        self.functions.read().keys().cloned().chain(builtins).chain(aggregates).collect()
    }

    pub fn unknown_function(&self, name: &str) -> Error {
        sigla_planner::Error::unknown_function(name, self.function_names()).into()
    }

    pub fn unknown(&self, name: &str) -> Error {
        sigla_planner::Error::unknown_name("table", name, self.names()).into()
    }
}

fn accepts(is_taken: bool, name: &str, if_exists: IfExists) -> Result<bool> {
    match if_exists {
        IfExists::Fail if is_taken => Err(Error::bind(format!("table \"{name}\" already exists"))),
        IfExists::Keep => Ok(!is_taken),
        IfExists::Fail | IfExists::Replace => Ok(true),
    }
}
