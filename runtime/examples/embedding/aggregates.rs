//! A host's aggregate: the bitwise OR of each group's values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType::Int64;
use sigla::{Accumulator, ColumnData, Database, GroupedRows, Groups, HostAggregate};

use crate::{Result, print, shop};

#[derive(Default)]
struct AnyBits(Vec<i64>);

impl Accumulator for AnyBits {
    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> sigla::Result<()> {
        for (group, value) in rows.groups().zip(rows.column(0)?.as_primitive::<Int64Type>()) {
            self.0[group] |= value.unwrap_or(0);
        }
        Ok(())
    }

    // A state here is just the result so far, which merges as one more value.
    fn merge(&mut self, states: &GroupedRows<'_>) -> sigla::Result<()> {
        self.update(states)
    }

    fn states(&self, groups: &Groups<'_>) -> sigla::Result<Vec<ColumnData>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(&self, groups: &Groups<'_>) -> sigla::Result<ColumnData> {
        let bits: ArrayRef =
            Arc::new(Int64Array::from_iter_values(groups.iter().map(|group| self.0[group])));
        Ok(bits.into())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

pub fn run() -> Result {
    let database = shop(Database::builder())?;
    database.register_aggregate(HostAggregate::new(
        "any_bits",
        [Int64],
        [("bits", Int64)],
        Int64,
        AnyBits::default,
    ))?;
    let query =
        "SELECT city, any_bits(amount) FILTER (WHERE amount < 5) FROM sales GROUP BY 1 ORDER BY 1";
    print(database.session().stream(query, Vec::new())?)
}
