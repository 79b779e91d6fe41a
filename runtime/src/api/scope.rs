//! A statement's inputs, in front of the database's tables.

use std::sync::Arc;

use itertools::Itertools;
use sigla_planner::function::{AggregateFunction, Function};
use sigla_planner::logical::Metadata;
use sigla_planner::{Catalog, ColumnStatistics, Scalar, TableDefinition};

use super::database::Snapshot;
use crate::aggregates::AggregateBody;
use crate::operators::Tables;
use crate::source::{NamedSource, TableSource};
use crate::vector::Batch;
use crate::{Error, Input, Result};

/// Every name that one statement can read. An input hides a table of the same name.
pub(super) struct Scope {
    pub snapshot: Snapshot,
    inputs: Vec<NamedSource>,
}

impl Scope {
    pub fn new(snapshot: Snapshot, inputs: &[Input]) -> Result<Arc<Self>> {
        let inputs = inputs.iter().map(|input| input.source().clone()).collect_vec();
        let is_repeated = |(a, b): &(&NamedSource, &NamedSource)| {
            a.definition.name.eq_ignore_ascii_case(&b.definition.name)
        };
        match inputs.iter().tuple_combinations().find(is_repeated) {
            Some((input, _)) => {
                Err(Error::bind(format!("two inputs are named \"{}\"", input.definition.name)))
            }
            None => Ok(Arc::new(Self { snapshot, inputs })),
        }
    }

    fn find(&self, name: &str) -> Option<&NamedSource> {
        self.inputs.iter().find(|input| input.definition.name.eq_ignore_ascii_case(name))
    }

    /// The database's tables, for what only they can do.
    fn stored(&self, table: &TableDefinition) -> Result<&Snapshot> {
        match self.find(&table.name) {
            Some(_) => Err(Error::bind(format!(
                "input \"{}\" has no metadata and no primary key",
                table.name
            ))),
            None => Ok(&self.snapshot),
        }
    }
}

impl Catalog for Scope {
    fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        self.find(name).map(|input| input.definition.clone()).or_else(|| self.snapshot.table(name))
    }

    fn table_names(&self) -> Vec<String> {
        let inputs = self.inputs.iter().map(|input| input.definition.name.clone());
        inputs.chain(self.snapshot.registry.names()).collect()
    }

    fn can_rescan(&self, table: &TableDefinition) -> bool {
        self.find(&table.name).is_none_or(|input| input.source.can_rescan())
    }

    fn row_count(&self, table: &TableDefinition) -> u64 {
        self.find(&table.name)
            .map_or_else(|| self.snapshot.row_count(table), |input| input.estimated_rows())
    }

    fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics {
        self.find(&table.name)
            .map_or_else(|| self.snapshot.statistics(table, column), |it| it.statistics(column))
    }

    fn function(&self, name: &str) -> Option<Function> {
        self.snapshot.registry.function(name)
    }

    fn aggregate(&self, name: &str) -> Option<AggregateFunction> {
        self.snapshot.registry.aggregate(name)
    }

    fn function_names(&self) -> Vec<String> {
        self.snapshot.registry.function_names()
    }
}

impl Tables for Scope {
    fn source(&self, table: &TableDefinition) -> Result<Arc<dyn TableSource>> {
        match self.find(&table.name) {
            None => Ok(self.snapshot.view(table)?.source(&self.snapshot.control)),
            Some(input) if input.definition.schema == table.schema => Ok(input.source.clone()),
            // A plan may describe an input other than the one that came with it.
            Some(input) => {
                let [given, wanted] = [&*input.definition, table].map(|table| {
                    let column = |it: &arrow_schema::FieldRef| {
                        format!("{} {}", it.name(), sigla_planner::types::name(it.data_type()))
                    };
                    table.schema.fields().iter().map(column).join(", ")
                });
                let name = &table.name;
                Err(Error::bind(format!(
                    "input \"{name}\" is not as the plan describes it: it has ({given}), not ({wanted})"
                )))
            }
        }
    }

    /// A plan that probes reads nothing else, so the latest version is as good as any.
    fn probe(
        &self,
        table: &TableDefinition,
        keys: &[Vec<Scalar>],
        columns: &[usize],
    ) -> Result<Batch> {
        self.stored(table)?.table_of(table)?.probe(keys, columns)
    }

    fn metadata(&self, table: &TableDefinition, fact: Metadata) -> Result<Scalar> {
        self.stored(table)?.view(table)?.metadata(fact, &self.snapshot.control)
    }

    fn aggregate_body(&self, name: &str) -> Result<Arc<dyn AggregateBody>> {
        self.snapshot
            .registry
            .aggregate_body(name)
            .ok_or_else(|| self.snapshot.registry.unknown_function(name))
    }
}
