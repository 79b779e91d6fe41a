//! A catalog of statistics with no data behind them.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{
    Catalog, ColumnStatistics, DictionaryStatus, Options, Scalar, TableDefinition, Value, sql,
};

#[derive(Default)]
pub struct Mock {
    tables: Vec<(Arc<TableDefinition>, u64, Vec<ColumnStatistics>)>,
    /// The name of each column whose statistics were asked for.
    pub asked: RefCell<Vec<String>>,
}

pub struct ColumnSpec(Field, ColumnStatistics);

fn number(name: &str, data_type: DataType, min: i128, max: i128) -> ColumnSpec {
    let end = |value| Scalar::new(data_type.clone(), Value::Integer(value)).unwrap();
    let mut statistics = ColumnStatistics::default();
    statistics.range = Some((end(min), end(max)));
    ColumnSpec(Field::new(name, data_type, true), statistics)
}

pub fn int(name: &str, min: i128, max: i128) -> ColumnSpec {
    number(name, DataType::Int32, min, max)
}

fn flag(name: &str) -> ColumnSpec {
    ColumnSpec(Field::new(name, DataType::Boolean, true), ColumnStatistics::default())
}

fn money(name: &str, max_cents: i128) -> ColumnSpec {
    number(name, DataType::Decimal128(15, 2), 0, max_cents)
}

/// Dates from 1992 to 1998.
fn date(name: &str) -> ColumnSpec {
    number(name, DataType::Date32, 8035, 10560)
}

fn strings(name: &str, data_type: DataType, dictionary: DictionaryStatus) -> ColumnSpec {
    let mut statistics = ColumnStatistics::default();
    statistics.dictionary = dictionary;
    ColumnSpec(Field::new(name, data_type, true), statistics)
}

pub fn coded(name: &str, values: u64) -> ColumnSpec {
    strings(name, DataType::Utf8View, DictionaryStatus::Global { values })
}

fn text(name: &str) -> ColumnSpec {
    strings(name, DataType::Utf8View, DictionaryStatus::TooManyValues)
}

impl Mock {
    pub fn add(&mut self, name: &str, rows: u64, key: &[usize], columns: Vec<ColumnSpec>) {
        let (fields, statistics): (Vec<_>, _) = columns.into_iter().map(|c| (c.0, c.1)).unzip();
        let mut table = TableDefinition::new(name, Arc::new(Schema::new(fields)));
        table.primary_key = key.to_vec();
        self.tables.push((Arc::new(table), rows, statistics));
    }

    pub fn bind(&self, query: &str) -> LogicalPlan {
        let bound = sql::bind(query, self).unwrap_or_else(|error| panic!("{error}: {query}"));
        bound.statement.plan().unwrap().clone()
    }

    pub fn plan(&self, query: &str) -> PhysicalPlan {
        sigla_planner::plan(self.bind(query), self, &Options::default()).unwrap()
    }

    pub fn explain(&self, query: &str) -> String {
        sigla_planner::explain(self.bind(query), self, &Options::default(), false).unwrap()
    }

    /// A small star schema, and tables with primary keys.
    #[rustfmt::skip]
    pub fn shop() -> Self {
        let mut mock = Self::default();
        let tags = DataType::new_list(DataType::Utf8View, true);
        mock.add("sales", 10_000_000, &[], vec![
            int("id", 1, 10_000_000), int("item", 1, 100_000), int("store", 1, 1000),
            int("qty", 1, 50), coded("mode", 7), coded("city", 250), coded("page", 60_000),
            text("note"), strings("secret", DataType::Utf8View, DictionaryStatus::Forbidden),
            strings("tags", tags, DictionaryStatus::Global { values: 40 }),
        ]);
        mock.add("items", 100_000, &[], vec![
            int("i_id", 1, 100_000), coded("brand", 1000), int("size", 1, 50), text("title"),
        ]);
        mock.add("stores", 1000, &[], vec![int("s_id", 1, 1000), coded("town", 250), coded("region", 5)]);
        mock.add("users", 1_000_000, &[0], vec![int("uid", 1, 1_000_000), coded("plan", 3), int("age", 0, 99)]);
        mock.add("grants", 1_000_000, &[1, 0], vec![coded("role", 9), int("uid", 1, 200_000), int("level", 0, 9)]);
        mock.add("switches", 2, &[0], vec![flag("lit"), int("watts", 0, 60)]);
        mock.add("coins", 100, &[0], vec![number("worth", DataType::Decimal128(4, 2), 1, 200), int("year", 0, 99)]);
        mock
    }

    /// TPC-H at scale 3.
    #[rustfmt::skip]
    pub fn tpch() -> Self {
        let mut mock = Self::default();
        mock.add("region", 5, &[], vec![int("r_regionkey", 0, 4), coded("r_name", 5)]);
        mock.add("nation", 25, &[], vec![int("n_nationkey", 0, 24), coded("n_name", 25), int("n_regionkey", 0, 4)]);
        mock.add("supplier", 30_000, &[], vec![
            int("s_suppkey", 1, 30_000), coded("s_name", 30_000), coded("s_address", 30_000),
            int("s_nationkey", 0, 24), coded("s_phone", 30_000), money("s_acctbal", 999_999),
            coded("s_comment", 30_000),
        ]);
        mock.add("customer", 450_000, &[], vec![
            int("c_custkey", 1, 450_000), text("c_name"), text("c_address"), int("c_nationkey", 0, 24),
            text("c_phone"), money("c_acctbal", 999_999), coded("c_mktsegment", 5), text("c_comment"),
        ]);
        mock.add("part", 600_000, &[], vec![
            int("p_partkey", 1, 600_000), text("p_name"), coded("p_mfgr", 5), coded("p_brand", 25),
            coded("p_type", 150), int("p_size", 1, 50), coded("p_container", 40),
        ]);
        mock.add("partsupp", 2_400_000, &[], vec![
            int("ps_partkey", 1, 600_000), int("ps_suppkey", 1, 30_000), int("ps_availqty", 1, 9999),
            money("ps_supplycost", 100_000),
        ]);
        mock.add("orders", 4_500_000, &[], vec![
            int("o_orderkey", 1, 18_000_000), int("o_custkey", 1, 450_000), coded("o_orderstatus", 3),
            money("o_totalprice", 55_000_000), date("o_orderdate"), coded("o_orderpriority", 5),
            int("o_shippriority", 0, 0), text("o_comment"),
        ]);
        mock.add("lineitem", 18_000_000, &[], vec![
            int("l_orderkey", 1, 18_000_000), int("l_partkey", 1, 600_000), int("l_suppkey", 1, 30_000),
            money("l_quantity", 5000), money("l_extendedprice", 10_500_000), money("l_discount", 10),
            money("l_tax", 8), coded("l_returnflag", 3), coded("l_linestatus", 2), date("l_shipdate"),
            date("l_commitdate"), date("l_receiptdate"), coded("l_shipinstruct", 4), coded("l_shipmode", 7),
        ]);
        mock
    }

    fn entry(&self, name: &str) -> Option<&(Arc<TableDefinition>, u64, Vec<ColumnStatistics>)> {
        self.tables.iter().find(|(table, ..)| table.name.eq_ignore_ascii_case(name))
    }
}

impl Catalog for Mock {
    fn table(&self, name: &str) -> Option<Arc<TableDefinition>> {
        Some(self.entry(name)?.0.clone())
    }

    fn table_names(&self) -> Vec<String> {
        self.tables.iter().map(|(table, ..)| table.name.clone()).collect()
    }

    fn row_count(&self, table: &TableDefinition) -> u64 {
        self.entry(&table.name).unwrap().1
    }

    fn statistics(&self, table: &TableDefinition, column: usize) -> ColumnStatistics {
        self.asked.borrow_mut().push(table.schema.field(column).name().clone());
        self.entry(&table.name).unwrap().2[column].clone()
    }
}
