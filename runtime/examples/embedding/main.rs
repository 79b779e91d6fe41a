//! Each part of the host API, in the order of `docs/embedding.md`. Run them all with
//! `cargo run --example embedding`.

mod aggregates;
mod cancellation;
mod functions;
mod inputs;
mod memory;
#[cfg(feature = "parquet")]
mod object_store;
mod plans;
mod profile;
mod push;
mod results;
#[cfg(feature = "serde")]
mod serialized;
mod shuffle;
mod sources;
mod tasks;
mod threads;
mod versions;

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int64Array, RecordBatch};
use arrow_cast::display::array_value_to_string;
use sigla::{Database, DatabaseBuilder, TableOptions};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let parts = [
        ("Plans", plans::run as fn() -> Result),
        #[cfg(feature = "serde")]
        ("Plans as data", serialized::run),
        ("Sources", sources::run),
        #[cfg(feature = "parquet")]
        ("Parquet in a host's store", object_store::run),
        ("Inputs", inputs::run),
        ("Pushing", push::run),
        ("Results", results::run),
        ("Table versions", versions::run),
        ("Threads", threads::run),
        ("Tasks", tasks::run),
        ("Memory", memory::run),
        ("Cancellation", cancellation::run),
        ("Functions", functions::run),
        ("Aggregates", aggregates::run),
        ("Profile", profile::run),
        ("Shuffle", shuffle::run),
    ];
    for (title, run) in parts {
        println!("\n# {title}");
        run()?;
    }
    Ok(())
}

/// Sales in these cities in turn, with the amounts 0, 1, 2 and so on.
fn sales(cities: &[&str], rows: usize) -> Result<RecordBatch> {
    let city: DictionaryArray<Int32Type> = cities.iter().copied().cycle().take(rows).collect();
    let amount: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    Ok(RecordBatch::try_from_iter([("city", Arc::new(city) as ArrayRef), ("amount", amount)])?)
}

/// A database with the table `sales`.
fn shop(builder: DatabaseBuilder) -> Result<Database> {
    let (database, rows) = (builder.build()?, sales(&["Oslo", "Lima", "Pune"], 100_000)?);
    database.create_table("sales", &rows.schema(), [rows], &TableOptions::default())?;
    Ok(database)
}

fn print(batches: impl Iterator<Item = sigla::Result<RecordBatch>>) -> Result {
    for batch in batches {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            for column in batch.columns() {
                print!("{:>12}", array_value_to_string(column, row)?);
            }
            println!();
        }
    }
    Ok(())
}

#[test]
fn every_part_runs() -> Result {
    main()
}
