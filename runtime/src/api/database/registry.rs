//! Tables, views, a host's sources and functions by name.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::RwLock;
use sigla_planner::function::{AggregateFunction, Function};
use sigla_planner::{IfExists, View, is_reserved};

use crate::aggregates::{self, AggregateBody};
use crate::source::NamedSource;
use crate::table::Table;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Registry {
    /// By their names in lower case.
    entries: RwLock<BTreeMap<String, Entry>>,
    /// None is ever replaced, since prepared plans hold them.
    functions: RwLock<BTreeMap<String, AddedFunction>>,
}

/// What a name in `FROM` stands for.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Table(Arc<Registered>),
    View(Arc<View>),
    Source(NamedSource),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EntryKind {
    Table,
    View,
    Source,
}

impl Entry {
    pub fn of_table(table: Table) -> Self {
        Self::Table(Arc::new(Registered(Arc::new(table))))
    }

    fn name(&self) -> &String {
        match self {
            Self::Table(table) => &table.definition.name,
            Self::View(view) => &view.name,
            Self::Source(source) => &source.definition.name,
        }
    }

    fn kind(&self) -> EntryKind {
        match self {
            Self::Table(_) => EntryKind::Table,
            Self::View(_) => EntryKind::View,
            Self::Source(_) => EntryKind::Source,
        }
    }

    fn table(&self) -> Option<Arc<Registered>> {
        if let Self::Table(table) = self { Some(table.clone()) } else { None }
    }

    /// Tells those who hold on to it that its name is gone.
    fn retire(self) {
        self.table().inspect(|table| table.retire());
    }
}

impl EntryKind {
    fn word(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::Source => "source",
        }
    }

    fn mistaken_for(self, wanted: Self, name: &str) -> Error {
        Error::bind(format!("\"{name}\" is a {}, not a {}", self.word(), wanted.word()))
    }
}

/// A host's function.
#[derive(Clone, Debug)]
pub(crate) enum AddedFunction {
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
    fn entry(&self, name: &str) -> Option<Entry> {
        self.entries.read().get(&name.to_ascii_lowercase()).cloned()
    }

    pub fn find(&self, name: &str) -> Option<Arc<Registered>> {
        if let Entry::Table(table) = self.entry(name)? { Some(table) } else { None }
    }

    pub fn view(&self, name: &str) -> Option<Arc<View>> {
        if let Entry::View(view) = self.entry(name)? { Some(view) } else { None }
    }

    pub fn source(&self, name: &str) -> Option<NamedSource> {
        if let Entry::Source(source) = self.entry(name)? { Some(source) } else { None }
    }

    pub fn get(&self, name: &str) -> Result<Arc<Registered>> {
        self.find(name).ok_or_else(|| self.no_table(name))
    }

    /// Every table, in the order of their names.
    pub fn all(&self) -> Vec<Arc<Registered>> {
        self.entries.read().values().filter_map(Entry::table).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.names_of(|_| true)
    }

    pub fn names_of(&self, is_wanted: impl Fn(EntryKind) -> bool) -> Vec<String> {
        let entries = self.entries.read();
        entries.values().filter(|it| is_wanted(it.kind())).map(Entry::name).cloned().collect()
    }

    /// Whether [`add`](Self::add) would add a table of this name now, which saves loading one
    /// that it would not.
    pub fn accepts(&self, name: &str, if_exists: IfExists) -> Result<bool> {
        accepts(self.entry(name).as_ref(), EntryKind::Table, name, if_exists)
    }

    /// Says whether it was added. Only one of its own kind is replaced.
    pub fn add(&self, entry: Entry, if_exists: IfExists) -> Result<bool> {
        let key = entry.name().to_ascii_lowercase();
        let mut entries = self.entries.write();
        let is_accepted = accepts(entries.get(&key), entry.kind(), entry.name(), if_exists)?;
        if is_accepted {
            let replaced = entries.insert(key, entry);
            drop(entries);
            replaced.into_iter().for_each(Entry::retire);
        }
        Ok(is_accepted)
    }

    pub fn remove(&self, kind: EntryKind, name: &str, may_be_absent: bool) -> Result<()> {
        let (key, mut entries) = (name.to_ascii_lowercase(), self.entries.write());
        if let Some(other) = entries.get(&key).filter(|entry| entry.kind() != kind) {
            return Err(other.kind().mistaken_for(kind, name));
        }
        let removed = entries.remove(&key);
        drop(entries);
        match removed.map(Entry::retire) {
            None if !may_be_absent => Err(self.missing(kind, name)),
            _ => Ok(()),
        }
    }

    pub fn add_function(&self, function: AddedFunction) -> Result<()> {
        let name = match &function {
            AddedFunction::Scalar(function) => function.name(),
            AddedFunction::Aggregate(function) => function.name(),
        };
        let (name, mut functions) = (name.to_owned(), self.functions.write());
        if is_reserved(&name) || functions.contains_key(&name) {
            return Err(Error::bind(format!("function \"{name}\" already exists")));
        }
        functions.insert(name, function);
        Ok(())
    }

    pub fn is_added(&self, name: &str) -> bool {
        self.functions.read().contains_key(name)
    }

    /// The host's come first, so that a new built-in function breaks no host.
    pub fn function(&self, name: &str) -> Option<Function> {
        match self.added(name) {
            Some(AddedFunction::Scalar(function)) => Some(function),
            Some(AddedFunction::Aggregate(_)) => None,
            None => Function::builtin(name),
        }
    }

    pub fn aggregate_body(&self, name: &str) -> Option<Arc<dyn AggregateBody>> {
        match self.added(name) {
            Some(AddedFunction::Aggregate(function)) => Some(function),
            Some(AddedFunction::Scalar(_)) => None,
            None => aggregates::builtin(name),
        }
    }

    pub fn aggregate(&self, name: &str) -> Option<AggregateFunction> {
        let is_mean = name.eq_ignore_ascii_case("mean") && self.added(name).is_none();
        AggregateFunction::core(if is_mean { "avg" } else { name })
            .or_else(|| Some(AggregateFunction::Other(self.aggregate_body(name)?)))
    }

    fn added(&self, name: &str) -> Option<AddedFunction> {
        self.functions.read().get(&name.to_ascii_lowercase()).cloned()
    }

    pub fn function_names(&self) -> Vec<String> {
        let builtins = crate::builtin_functions().flat_map(|it| it.names).map(|it| it.to_string());
        self.functions.read().keys().cloned().chain(builtins).collect()
    }

    pub fn unknown_function(&self, name: &str) -> Error {
        sigla_planner::Error::unknown_function(name, self.function_names()).into()
    }

    pub fn no_table(&self, name: &str) -> Error {
        self.missing(EntryKind::Table, name)
    }

    pub fn missing(&self, kind: EntryKind, name: &str) -> Error {
        match self.entry(name).filter(|entry| entry.kind() != kind) {
            Some(other) => other.kind().mistaken_for(kind, name),
            None => {
                let known = self.names_of(|own| own == kind);
                sigla_planner::Error::unknown_name(kind.word(), name, known).into()
            }
        }
    }
}

fn accepts(
    taken: Option<&Entry>,
    kind: EntryKind,
    name: &str,
    if_exists: IfExists,
) -> Result<bool> {
    match (taken.map(Entry::kind), if_exists) {
        (None, _) => Ok(true),
        (Some(_), IfExists::Keep) => Ok(false),
        (Some(old), IfExists::Replace) if old == kind => Ok(true),
        (Some(old), IfExists::Replace) => Err(old.mistaken_for(kind, name)),
        (Some(old), IfExists::Fail) => {
            Err(Error::bind(format!("{} \"{name}\" already exists", old.word())))
        }
    }
}
