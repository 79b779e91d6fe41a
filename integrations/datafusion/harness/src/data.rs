//! Small data sets with the yardstick's tables and columns.

use std::fs::{self, File};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, Int32Array, RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{SessionConfig, SessionContext};
use itertools::izip;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;
use tpchgen_arrow::*;

use crate::Result;

/// Several row groups make several dictionaries.
const ROW_GROUP_ROWS: usize = 5_000;
const TPCH_SCALE: f64 = 0.01;

/// Writes the Parquet files of each data set into a folder of its name. They never differ.
pub async fn generate(folder: &Path) -> Result {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    context.register_udf(draw());
    for statement in include_str!("data.sql").split_terminator(";\n") {
        context.sql(statement).await?;
    }
    for (data, tables) in [
        ("ssb", &["customer", "supplier", "part", "dates", "lineorder", "lineorder_flat"][..]),
        ("events", &["events"]),
        ("posts", &["posts"]),
    ] {
        for table in tables {
            write(&folder.join(data), table, &context.table(*table).await?.collect().await?)?;
        }
    }
    tpch(&folder.join("tpch"))
}

/// `draw(row, stream, count)`: a number below `count` that looks random.
fn draw() -> ScalarUDF {
    let body = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let argument = |index: usize| arrays[index].as_primitive::<Int64Type>().values();
        let draws = izip!(argument(0), argument(1), argument(2)).map(|(row, stream, count)| {
            let seed = fastrand::Rng::with_seed((stream << 32 | row) as u64).u64(..);
            fastrand::Rng::with_seed(seed).i32(0..*count as i32)
        });
        Ok(ColumnarValue::Array(Arc::new(Int32Array::from_iter_values(draws))))
    };
    let parameters = vec![DataType::Int64; 3];
    create_udf("draw", parameters, DataType::Int32, Volatility::Immutable, Arc::new(body))
}

fn tpch(folder: &Path) -> Result {
    // TPC-H's own text is 300 MiB, and takes long to make.
    static TEXT: LazyLock<TextPool> =
        LazyLock::new(|| TextPool::new(1 << 16, Distributions::static_default()));
    let table = |name, rows: &mut dyn RecordBatchReader| {
        write(folder, name, &rows.collect::<std::result::Result<Vec<_>, _>>()?)
    };
    macro_rules! table {
        ($name:literal, $arrow:ident, $generator:ident $(, $argument:expr)*) => {
            let rows = $generator::new_with_distributions_and_text_pool(
                $($argument,)* Distributions::static_default(), &TEXT);
            table($name, &mut $arrow::new(rows))?;
        };
    }
    table!("region", RegionArrow, RegionGenerator);
    table!("nation", NationArrow, NationGenerator);
    table!("supplier", SupplierArrow, SupplierGenerator, TPCH_SCALE, 1, 1);
    table!("customer", CustomerArrow, CustomerGenerator, TPCH_SCALE, 1, 1);
    table!("part", PartArrow, PartGenerator, TPCH_SCALE, 1, 1);
    table!("orders", OrderArrow, OrderGenerator, TPCH_SCALE, 1, 1);
    table!("lineitem", LineItemArrow, LineItemGenerator, TPCH_SCALE, 1, 1);
    let supplies = PartSuppGenerator::new_with_text_pool(TPCH_SCALE, 1, 1, &TEXT);
    table("partsupp", &mut PartSuppArrow::new(supplies))
}

fn write(folder: &Path, table: &str, batches: &[RecordBatch]) -> Result {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join(table).with_extension("parquet"))?;
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    let schema = batches.first().ok_or("a table has no rows")?.schema();
    let mut writer = ArrowWriter::try_new(file, schema, Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.close()?;
    Ok(())
}
