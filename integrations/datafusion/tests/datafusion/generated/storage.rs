//! Puts a scenario's tables in each kind of source.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::datasource::TableProvider;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::ObjectStoreExt;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use sigla::Database;
use sigla_datafusion::install;
use sigla_harness::{Result, Sessions, Source, in_memory};

use crate::{add_remote_store, config, streamed};

/// Where a table's rows come from.
#[derive(Clone, Copy, Debug)]
pub enum Storage {
    Of(Source),
    /// A stream of dictionary arrays.
    Stream,
}

const TABLES: [&str; 3] = ["t0", "t1", "t2"];

/// For those tables. Their number shares no factor with the generator's cycles.
pub const STORAGES: [[Storage; 3]; 7] = {
    use Source::*;
    use Storage::{Of, Stream};
    [
        [Of(Tables); 3],
        [Of(BatchDictionaries); 3],
        [Of(Parquet); 3],
        [Of(Tables), Of(Parquet), Of(SharedDictionary)],
        [Of(Parquet), Of(Tables), Of(Tables)],
        [Stream, Of(Tables), Stream],
        [Of(SharedDictionary), Of(Tables), Of(BatchDictionaries)],
    ]
};

/// Two sessions with the rows that `database` has now.
pub async fn sessions(seed: u64, database: &Database, folder: &Path) -> Result<Sessions> {
    let batch_size = if seed % 10 == 9 { 2048 } else { 200 };
    let config = config()
        .with_target_partitions(1 + seed as usize % 3)
        .with_batch_size(batch_size)
        .with_sort_spill_reservation_bytes(4 << 10)
        .set_bool("datafusion.execution.parquet.pushdown_filters", seed.is_multiple_of(4));
    let [plain, sigla] = [(); 2].map(|()| SessionContext::new_with_config(config.clone()));
    add_remote_store(&[&plain, &sigla])?;
    for (name, storage) in TABLES.into_iter().zip(storages(seed)) {
        let batches = read(database, name, batch_size)?;
        let table: Arc<dyn TableProvider> = match storage {
            Storage::Of(Source::Parquet) => {
                // sigla reads a local file itself, and DataFusion a remote one.
                let path = match seed % 11 % 3 == 2 {
                    true => format!("memory:///{name}.parquet"),
                    false => format!("{}/{name}.parquet", folder.display()),
                };
                let url = ListingTableUrl::parse(&path)?;
                let store = plain.runtime_env().object_store(&url)?;
                store.put(url.prefix(), to_parquet(&batches)?.into()).await?;
                // Each session caches the footer for itself.
                for context in [&plain, &sigla] {
                    context.register_parquet(name, &path, ParquetReadOptions::default()).await?;
                }
                continue;
            }
            Storage::Of(source) => {
                in_memory(&source.lay_out(&batches, batch_size)?, config.target_partitions())?
            }
            Storage::Stream => {
                let batches = Source::BatchDictionaries.lay_out(&batches, batch_size)?;
                streamed(batches[0].schema(), batches)?
            }
        };
        plain.register_table(name, Arc::clone(&table))?;
        // The session's own table hides the database's.
        if !matches!(storage, Storage::Of(Source::Tables)) {
            sigla.register_table(name, table)?;
        }
    }
    install(&sigla, database)?;
    Ok(Sessions { plain, sigla, database: database.clone() })
}

pub fn storages(seed: u64) -> [Storage; 3] {
    STORAGES[seed as usize % STORAGES.len()]
}

/// At least one batch. They are copies, since DataFusion charges a slice for its whole array.
fn read(database: &Database, table: &str, batch_size: usize) -> Result<Vec<RecordBatch>> {
    let result = database.session().execute(&format!("SELECT * FROM {table}"))?;
    let all = concat_batches(&database.table(table)?.schema, &result.batches)?;
    let batches = (0..all.num_rows().max(1)).step_by(batch_size).map(|start| {
        let rows = start as u64..all.num_rows().min(start + batch_size) as u64;
        Ok(take_record_batch(&all, &UInt64Array::from_iter_values(rows))?)
    });
    batches.collect()
}

fn to_parquet(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let group_rows = 4 * batches[0].num_rows().max(1);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}
