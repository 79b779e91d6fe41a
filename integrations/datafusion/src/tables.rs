//! Shows a database's tables in one of DataFusion's schemas.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::catalog::{SchemaProvider, Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, exec_err};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use itertools::Itertools;
use sigla::Database;
use sigla::planner::TableDefinition;
use sigla::planner::builder::PlanBuilder;
use sigla::planner::logical::Metadata;

use crate::exec::{Output, SiglaExec, Spread};
use crate::query::{Query, TableScan};
use crate::run::host_error;
use crate::translate::Translator;

/// A schema's own tables, and behind them a database's.
#[derive(Debug)]
pub(crate) struct Tables {
    own: Arc<dyn SchemaProvider>,
    database: Database,
}

impl Tables {
    pub fn new(own: Arc<dyn SchemaProvider>, database: &Database) -> Self {
        Self { own, database: database.clone() }
    }

    fn refuse_sigla_table(&self, name: &str) -> Result<()> {
        if !self.own.table_exist(name) && self.database.table(name).is_ok() {
            return exec_err!("{name} is a sigla table, which only its Database can drop");
        }
        Ok(())
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn owner_name(&self) -> Option<&str> {
        self.own.owner_name()
    }

    fn table_names(&self) -> Vec<String> {
        self.own.table_names().into_iter().chain(self.database.table_names()).unique().collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.own.table(name).await?.or_else(|| {
            let definition = self.database.table(name).ok()?;
            Some(Arc::new(Table { database: self.database.clone(), definition }))
        }))
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        self.refuse_sigla_table(&name)?;
        self.own.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.refuse_sigla_table(name)?;
        self.own.deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.own.table_exist(name) || self.database.table(name).is_ok()
    }
}

/// Its scan takes no filter and no limit: they join it later, with the rest of its subtree.
#[derive(Debug)]
struct Table {
    database: Database,
    definition: Arc<TableDefinition>,
}

impl Table {
    fn rows(&self) -> sigla::Result<usize> {
        let builder = PlanBuilder::new();
        let count = builder.meta_scan(Arc::clone(&self.definition), [("n", Metadata::RowCount)])?;
        let batches = self.database.session().execute_plan(count.build())?.batches;
        let counts = batches.iter().flat_map(|batch| batch["n"].as_primitive::<Int64Type>());
        Ok(counts.flatten().sum::<i64>() as usize)
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.definition.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = Arc::clone(&self.definition);
        let all = || (0..table.schema.fields().len()).collect();
        let columns = projection.cloned().unwrap_or_else(all);
        let schema = Arc::new(table.schema.project(&columns)?);
        let scan = TableScan { table, columns };
        let plan = Translator::new(&self.database).table(&scan).into_plan();
        let plan = plan.map_err(|error| host_error(error.into()))?;

        let rows = Precision::Inexact(self.rows().map_err(host_error)?);
        let statistics = Statistics::new_unknown(&schema).with_num_rows(rows);
        let equivalences = EquivalenceProperties::new(Arc::clone(&schema));
        let query = Query {
            database: self.database.clone(),
            plan,
            tables: vec![Arc::clone(&scan.table)],
            versions: None,
            feeds: Vec::new(),
            schema,
            scan: Some(scan),
        };
        let partitioning = Partitioning::UnknownPartitioning(1);
        let output = Output { equivalences, partitioning, spread: Spread::Shared, statistics };
        Ok(Arc::new(SiglaExec::new(query, Vec::new(), output)))
    }
}
