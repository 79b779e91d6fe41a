//! Two sessions with the same tables, of which one has sigla.

use std::path::Path;
use std::sync::Arc;

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::MemTable;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use itertools::Itertools;
use sigla::{Database, TableOptions};

use crate::suite::files;
use crate::{Result, Suite};

/// Where a query's rows come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Source {
    /// sigla's tables, against DataFusion's in-memory tables of string views.
    Tables,
    /// In-memory batches whose strings are `Dictionary<Int32, Utf8>`, one for each column.
    SharedDictionary,
    /// The same, but each batch has dictionaries of its own.
    BatchDictionaries,
    /// Parquet files.
    Parquet,
}

/// Two sessions that must give the same answers.
pub struct Sessions {
    /// DataFusion alone.
    pub plain: SessionContext,
    /// DataFusion with sigla.
    pub sigla: SessionContext,
    /// The one that `sigla` has.
    pub database: Database,
}

impl Sessions {
    /// Sessions with no table.
    pub fn new(config: &SessionConfig) -> Result<Self> {
        let [plain, sigla] = [(); 2].map(|()| SessionContext::new_with_config(config.clone()));
        let database = Database::builder().threads(config.target_partitions()).build()?;
        sigla_datafusion::install(&sigla, &database)?;
        Ok(Self { plain, sigla, database })
    }

    /// Adds the tables that a suite reads, from the Parquet files in `folder`.
    pub async fn load(&self, source: Source, suite: &Suite, folder: &Path) -> Result {
        if source == Source::Parquet {
            register_files(&self.plain, folder).await?;
            return register_files(&self.sigla, folder).await;
        }
        // One partition keeps the file's order of rows.
        let config = self.plain.copied_config().with_target_partitions(1);
        let reader = SessionContext::new_with_config(config);
        register_files(&reader, folder).await?;
        for (name, _) in files(folder, "parquet")?.iter().filter(|it| suite.mentions(&it.0)) {
            let table = reader.table(name).await?;
            let schema = Arc::clone(table.schema().inner());
            let columns = schema.fields().iter().map(|field| field.name().as_str());
            let columns = columns.filter(|column| suite.mentions(column)).collect_vec();
            self.add(source, name, table.select_columns(&columns)?.collect().await?)?;
        }
        Ok(())
    }

    /// Adds a table in memory.
    pub fn add(&self, source: Source, name: &str, batches: Vec<RecordBatch>) -> Result {
        let batches = source.lay_out(&batches, self.plain.copied_config().batch_size())?;
        let table = in_memory(&batches, self.plain.copied_config().target_partitions())?;
        self.plain.register_table(name, table.clone())?;
        if source == Source::Tables {
            self.database.create_table(
                name,
                &batches[0].schema(),
                batches,
                &TableOptions::default(),
            )?;
        } else {
            self.sigla.register_table(name, table)?;
        }
        Ok(())
    }
}

impl Source {
    /// The same rows, with strings as this source has them in memory.
    pub fn lay_out(self, batches: &[RecordBatch], batch_size: usize) -> Result<Vec<RecordBatch>> {
        let schema = batches.first().ok_or("a table needs a batch")?.schema();
        let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
        let each_as = |layout| batches.iter().map(|batch| lay_out(batch, layout)).collect();
        match self {
            Self::Tables => each_as(&DataType::Utf8View),
            Self::BatchDictionaries => each_as(&dictionary),
            Self::SharedDictionary => {
                let all = lay_out(&concat_batches(&schema, batches)?, &dictionary)?;
                let starts = (0..all.num_rows().max(1)).step_by(batch_size);
                Ok(starts
                    .map(|start| all.slice(start, batch_size.min(all.num_rows() - start)))
                    .collect())
            }
            Self::Parquet => Err("Parquet files are not in memory".into()),
        }
    }
}

/// DataFusion's own table of these batches, of which there must be one at least.
pub fn in_memory(batches: &[RecordBatch], partitions: usize) -> Result<Arc<MemTable>> {
    let partitions = batches.chunks(batches.len().div_ceil(partitions)).map(<[_]>::to_vec);
    Ok(Arc::new(MemTable::try_new(batches[0].schema(), partitions.collect())?))
}

/// Makes a table of each Parquet file in `folder`.
pub async fn register_files(context: &SessionContext, folder: &Path) -> Result {
    for (name, path) in files(folder, "parquet")? {
        let path = path.to_str().ok_or("a path is not UTF-8")?;
        context.register_parquet(&name, path, ParquetReadOptions::default()).await?;
    }
    Ok(())
}

/// Gives all strings one layout. A dictionary has them in the order in which they first come.
fn lay_out(batch: &RecordBatch, layout: &DataType) -> Result<RecordBatch> {
    let fields =
        batch.schema_ref().fields().iter().map(|field| laid_out(field, layout)).collect_vec();
    let columns = batch.columns().iter().zip(&fields);
    let columns = columns.map(|(column, field)| cast(column, field.data_type())).try_collect()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

fn laid_out(field: &Field, layout: &DataType) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(Arc::new(laid_out(item, layout))),
        string if string.is_string() => layout.clone(),
        other => other.clone(),
    })
}
