//! A small generated TPC-H, and a tour of it.

use std::sync::LazyLock;
use std::time::Duration;

use arrow_array::RecordBatchReader;
use sigla::{Database, TableOptions};
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen::text::TextPool;
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow,
    SupplierArrow,
};

use crate::error::Result;
use crate::shell::{Shell, milliseconds};

/// About 600,000 line items.
const SCALE: f64 = 0.1;

/// The text that comments are cut from. TPC-H's own is 300 MiB, and takes seconds to make.
static TEXT: LazyLock<TextPool> =
    LazyLock::new(|| TextPool::new(1 << 20, Distributions::static_default()));

const REPORT: &str = "\
SELECT lower(l_shipmode) AS mode, l_returnflag AS flag, count(*) AS items, sum(l_quantity) AS quantity
FROM lineitem
WHERE l_shipinstruct LIKE '%PERSON' AND l_shipmode IN ('AIR', 'RAIL')
GROUP BY mode, flag
ORDER BY mode, flag";

const POINT_QUERY: &str =
    "SELECT o_orderdate, o_orderpriority, o_totalprice FROM orders WHERE o_orderkey = 4711";

/// Each time that the tour shows is the best of this many runs.
const RUNS: usize = 5;

pub fn load(database: &Database) -> sigla::Result<()> {
    let (words, text) = (Distributions::static_default(), &*TEXT);
    let regions = RegionGenerator::new_with_distributions_and_text_pool(words, text);
    let nations = NationGenerator::new_with_distributions_and_text_pool(words, text);
    let suppliers =
        SupplierGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, text);
    let customers =
        CustomerGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, text);
    let parts = PartGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, text);
    let supplies = PartSuppGenerator::new_with_text_pool(SCALE, 1, 1, text);
    let orders = OrderGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, text);
    let items = LineItemGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, text);

    create(database, "region", &["r_regionkey"], RegionArrow::new(regions))?;
    create(database, "nation", &["n_nationkey"], NationArrow::new(nations))?;
    create(database, "supplier", &["s_suppkey"], SupplierArrow::new(suppliers))?;
    create(database, "customer", &["c_custkey"], CustomerArrow::new(customers))?;
    create(database, "part", &["p_partkey"], PartArrow::new(parts))?;
    create(database, "partsupp", &["ps_partkey", "ps_suppkey"], PartSuppArrow::new(supplies))?;
    create(database, "orders", &["o_orderkey"], OrderArrow::new(orders))?;
    create(database, "lineitem", &["l_orderkey", "l_linenumber"], LineItemArrow::new(items))
}

fn create(
    database: &Database,
    name: &str,
    key: &[&str],
    rows: impl RecordBatchReader,
) -> sigla::Result<()> {
    let options = TableOptions::default().primary_key(key.iter().copied());
    database.create_table(name, &rows.schema(), rows, &options)
}

pub fn tour(shell: &mut Shell) -> Result<()> {
    shell.remark(&format!("TPC-H is loaded at scale {SCALE}. A report on it:\n\n{REPORT};"))?;
    shell
        .remark("\nIts plan works on dictionary codes, and decodes only the rows that leave:\n")?;
    shell.run(&format!("EXPLAIN {REPORT}"))?;
    shell.remark("\nIts result:\n")?;
    shell.run(REPORT)?;

    let (on, off) = times_with_and_without(shell, "cbo_enable_low_cardinality_optimize", REPORT)?;
    shell.remark(&format!("\nIt takes {on} on codes, and {off} on strings."))?;

    shell.remark(&format!(
        "\nA query by primary key goes straight to its row:\n\n{POINT_QUERY};\n"
    ))?;
    shell.run(&format!("EXPLAIN {POINT_QUERY}"))?;
    shell.remark("")?;
    shell.run(POINT_QUERY)?;
    let (on, off) = times_with_and_without(shell, "enable_short_circuit", POINT_QUERY)?;
    shell.remark(&format!("\nIt takes {on} that way, and {off} as a scan."))?;

    shell.remark("\nTry your own: sigla --demo -c 'SHOW TABLES; DESCRIBE lineitem'")?;
    if cfg!(debug_assertions) {
        shell.remark("This is a debug build. For times that mean something, use --release.")?;
    }
    Ok(())
}

/// The times of a query with a setting on, as it is left, and off.
fn times_with_and_without(shell: &mut Shell, setting: &str, sql: &str) -> Result<(String, String)> {
    let mut time = |value: bool| -> Result<String> {
        shell.time(&format!("SET {setting} = {value}"))?;
        let mut best = Duration::MAX;
        for _ in 0..RUNS {
            best = best.min(shell.time(sql)?);
        }
        Ok(milliseconds(best))
    };
    let off = time(false)?;
    Ok((time(true)?, off))
}
