//! Binds `DESCRIBE` where it stands for a table.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sqlparser::ast::Select;

use super::binder::{Binder, Enclosing};
use super::from::Factor;
use super::scope::schema_of;
use crate::builder::Relation;
use crate::expr::Expr;
use crate::{Result, Scalar, TableDefinition};

/// The columns of a query, as those of a table with no name and no key.
pub(super) fn definition_of(rows: &Relation) -> Arc<TableDefinition> {
    Arc::new(TableDefinition::new("", Arc::new(schema_of(rows.columns()))))
}

impl<'b> Binder<'b> {
    /// Describes `rows`, which are those of the `FROM` of `select`.
    pub(super) fn description(
        &self,
        select: &Select,
        rows: &Relation,
        enclosing: Enclosing,
    ) -> Result<Relation<'b>> {
        let table = match select.from.first().map(|it| Factor::new(&it.relation)).transpose()? {
            Some((Factor::Table(name), _)) if enclosing.find_with_table(name).is_none() => {
                self.catalog.table(&name.value)
            }
            _ => None,
        };
        let table = table.unwrap_or_else(|| definition_of(rows));
        let columns = table.description();
        let text = |value: &Option<String>| match value {
            Some(text) => Expr::literal(text.as_str()),
            None => Expr::literal(Scalar::null(DataType::Utf8View)),
        };
        let row =
            |row| columns.iter().map(|(_, values): &(_, Vec<_>)| text(&values[row])).collect_vec();
        let rows = (0..table.schema.fields().len()).map(row).collect();
        self.plans.values(columns.iter().map(|(name, _)| (*name, DataType::Utf8View)), rows)
    }
}
