//! The columns that a `FROM` clause makes visible, and how names find them.

use std::sync::Arc;

use arrow_schema::{Field, Schema};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use sqlparser::ast::{Ident, TableAlias, TableAliasColumnDef};

use super::place::Located;
use super::syntax::refuse;
use crate::expr::Expr;
use crate::{Column, Error, Result};

/// The visible columns, in the order of `*`.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub(super) table: Option<Arc<str>>,
    pub(super) name: Arc<str>,
    /// A column; or for a column that a full join merges, the first of two that is not NULL.
    pub(super) value: Expr,
    /// Whether `USING` has merged this column, so that only `table.name` finds it.
    pub(super) merged: bool,
}

impl Entry {
    /// Whether `table.*` includes this column, or with no table, whether `*` does.
    pub(super) fn belongs_to(&self, table: Option<&Ident>) -> bool {
        match table {
            Some(table) => self.table.as_deref().is_some_and(|own| is_named(own, table)),
            None => !self.merged,
        }
    }
}

pub(super) fn is_named(name: &str, written: &Ident) -> bool {
    name.eq_ignore_ascii_case(&written.value)
}

impl Scope {
    /// The columns of a table, under their own names.
    pub(super) fn of_table(table: Option<&str>, columns: &[Column]) -> Self {
        let table = table.map(Arc::from);
        let entry = |column: &Column| Entry {
            table: table.clone(),
            name: column.name.clone(),
            value: Expr::column(column),
            merged: false,
        };
        Self { entries: columns.iter().map(entry).collect() }
    }

    /// The columns of a query's result, whose names may repeat.
    pub(super) fn of_result(columns: &[Column]) -> Self {
        let mut scope = Self::of_table(None, columns);
        scope.rename_repeats();
        scope
    }

    /// Turns `a, a, a` into `a, a_1, a_2`.
    fn rename_repeats(&mut self) {
        let mut taken = HashSet::new();
        let mut last_suffix = HashMap::new();
        for Entry { name, .. } in &mut self.entries {
            let written = name.clone();
            while !taken.insert(name.to_ascii_lowercase()) {
                let suffix = last_suffix.entry(written.to_ascii_lowercase()).or_insert(0_usize);
                *suffix += 1;
                *name = format!("{written}_{suffix}").into();
            }
        }
    }

    /// Applies `AS table(columns)`.
    pub(super) fn aliased(mut self, alias: Option<&TableAlias>) -> Result<Self> {
        let Some(TableAlias { explicit: _, name, columns, at }) = alias else { return Ok(self) };
        refuse([(at.is_some(), "AT in a table alias")]).at(name)?;
        self.entries.retain(|entry| !entry.merged);
        if columns.len() > self.entries.len() {
            let (has, named) = (self.entries.len(), columns.len());
            let message = format!("\"{}\" has {has} columns, but {named} are named", name.value);
            return Err(Error::bind(message)).at(name);
        }
        let table: Arc<str> = name.value.as_str().into();
        self.entries.iter_mut().for_each(|entry| entry.table = Some(table.clone()));
        for (entry, TableAliasColumnDef { name, data_type }) in self.entries.iter_mut().zip(columns)
        {
            refuse([(data_type.is_some(), "a type in a table alias")]).at(name)?;
            entry.name = name.value.as_str().into();
        }
        if !columns.is_empty() {
            self.rename_repeats();
        }
        Ok(self)
    }

    /// The position of the one column that `table.name` or `name` can mean.
    pub(super) fn position(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<usize>> {
        let is_meant = |entry: &Entry| is_named(&entry.name, name) && entry.belongs_to(table);
        let mut found = self.entries.iter().positions(is_meant);
        let (first, second) = (found.next(), found.next());
        let (Some(first), Some(second)) = (first, second) else { return Ok(first) };
        let advice = match (&self.entries[first].table, &self.entries[second].table) {
            (Some(a), Some(b)) if a != b => format!("write {a}.{0} or {b}.{0}", name.value),
            _ => "give each table an alias of its own".to_owned(),
        };
        Err(Error::bind(format!("column \"{}\" is ambiguous: {advice}", name.value))).at(name)
    }

    pub(super) fn find(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<&Entry>> {
        Ok(self.position(table, name)?.map(|position| &self.entries[position]))
    }

    /// The position of a column that must be there.
    pub(super) fn require(&self, name: &Ident) -> Result<usize> {
        let unknown = || Error::unknown_name("column", &name.value, self.names(None));
        self.position(None, name)?.ok_or_else(unknown).at(name)
    }

    /// The names that may follow `table.`, or stand alone.
    pub(super) fn names(&self, table: Option<&Ident>) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(move |entry| entry.belongs_to(table)).map(|entry| &*entry.name)
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| entry.table.as_deref()).dedup()
    }
}

pub(super) fn schema_of(columns: &[Column]) -> Schema {
    let field = |column: &Column| Field::new(&*column.name, column.data_type.clone(), true);
    Schema::new(columns.iter().map(field).collect_vec())
}

/// The positions of the named columns, each of which may be named only once.
pub(super) fn column_positions(schema: &Schema, names: &[Ident]) -> Result<Vec<usize>> {
    let known = || schema.fields().iter().map(|field| field.name());
    let mut positions = Vec::new();
    for name in names {
        let position = known().position(|known| is_named(known, name));
        let position =
            position.ok_or_else(|| Error::unknown_name("column", &name.value, known())).at(name)?;
        if positions.contains(&position) {
            return Err(Error::bind(format!("column \"{}\" is named twice", name.value))).at(name);
        }
        positions.push(position);
    }
    Ok(positions)
}
