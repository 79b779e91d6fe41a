//! A statement whose names and types have been resolved.

use std::sync::Arc;

use crate::logical::LogicalPlan;
use crate::{Scalar, TableDefinition, View};

/// What one SQL statement asks for. Its plans are as written: none has been optimized.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Statement {
    /// A query. The plan's columns are the result's, names included.
    Query(LogicalPlan),
    /// `EXPLAIN [VERBOSE]` of a query.
    Explain { plan: LogicalPlan, verbose: bool },
    /// `EXPLAIN ANALYZE` of a query, which runs it.
    Analyze(LogicalPlan),
    /// `CREATE TABLE`. The columns of `source`, if there is one, match the table's by position
    /// and type. A `NOT NULL` column is a field that is not nullable, and so is a key column.
    CreateTable { definition: TableDefinition, if_exists: IfExists, source: Option<LogicalPlan> },
    /// `CREATE VIEW`. Its query could be bound when the statement was.
    CreateView { view: View, if_exists: IfExists },
    /// `INSERT`, or `COPY … FROM`. The columns of `source` match the table's by position and type.
    Insert { table: Arc<TableDefinition>, source: LogicalPlan, on_conflict: OnConflict },
    /// `DELETE`. `plan` gives the key of each row to delete, in the order of the primary key. If the
    /// table has none, it gives [the row's id](TableDefinition::with_row_ids).
    Delete { table: Arc<TableDefinition>, plan: LogicalPlan },
    /// `UPDATE`. `plan` gives the same for each old row, and then its new values in the `columns` at
    /// these positions. Those are the ones that are set, or all if one is the primary key's.
    Update { table: Arc<TableDefinition>, plan: LogicalPlan, columns: Vec<usize> },
    /// `COPY … TO`. The columns of `source` have distinct names. So have the options, in lower
    /// case; a bare word is a string, and an option without a value is true.
    Copy { source: LogicalPlan, path: String, options: Vec<(String, Scalar)> },
    /// `DROP TABLE`. Without `if_exists`, the table existed when the statement was bound.
    DropTable { name: String, if_exists: bool },
    /// `DROP VIEW`.
    DropView { name: String, if_exists: bool },
    /// `DESCRIBE` of a table, or of other rows, which have no name and no key.
    Describe(Arc<TableDefinition>),
    /// `VACUUM`, which compacts a table.
    Vacuum(Arc<TableDefinition>),
    /// `SHOW TABLES`.
    ShowTables,
    /// `SHOW DICTIONARIES`.
    ShowDictionaries,
    /// `SET name = value`, with the name in lower case. A bare word is a string.
    Set { name: String, value: Scalar },
}

/// What `INSERT` does with a row whose primary key is taken. Unless it fails, of the new rows with
/// one key it uses the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// The statement fails.
    Fail,
    /// The new row is left out.
    Ignore,
    /// The old row gets the new values of the columns at these positions.
    Replace(Vec<usize>),
}

/// What `CREATE` does when the name is taken, which is checked when the statement runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// It gives an error.
    Fail,
    /// It does nothing: `IF NOT EXISTS`.
    Keep,
    /// It replaces the table or the view: `OR REPLACE`.
    Replace,
}

impl Statement {
    /// The plan whose rows the statement returns, explains or writes.
    pub fn plan(&self) -> Option<&LogicalPlan> {
        match self {
            Self::Query(plan)
            | Self::Analyze(plan)
            | Self::Explain { plan, .. }
            | Self::Insert { source: plan, .. }
            | Self::Copy { source: plan, .. }
            | Self::Delete { plan, .. }
            | Self::Update { plan, .. } => Some(plan),
            Self::CreateTable { source, .. } => source.as_ref(),
            Self::CreateView { .. }
            | Self::DropTable { .. }
            | Self::DropView { .. }
            | Self::Describe(_)
            | Self::Vacuum(_)
            | Self::ShowTables
            | Self::ShowDictionaries
            | Self::Set { .. } => None,
        }
    }
}
