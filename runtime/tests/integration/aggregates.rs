//! A host's aggregates, and states that leave one query and enter another.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::DataType::{self, Int64};
use itertools::Itertools;
use sigla::planner::physical::PhysicalPlan;
use sigla::{
    Accumulator, ColumnData, Database, GroupedRows, Groups, HostAggregate, Input, Kernel,
    MemoryLimit, Result, Session,
};

use crate::support::{ask, assert_fails, batch, create, integers, rows_text, run, strings};

/// `sum(a * b)`, but 0 for no rows. It goes wrong in the way that `fault` says.
struct Dot {
    sums: Vec<i64>,
    fault: &'static str,
}

impl Accumulator for Dot {
    fn grow(&mut self, groups: usize) {
        self.sums.resize(groups, 0);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        assert_ne!(self.fault, "panic", "out of fingers");
        let (a, b) = (rows.column(0)?, rows.column(if self.fault == "column" { 2 } else { 1 })?);
        for ((group, a), b) in
            rows.groups().zip(a.as_primitive::<Int64Type>()).zip(b.as_primitive::<Int64Type>())
        {
            self.sums[group] += a.unwrap_or(0) * b.unwrap_or(0);
        }
        Ok(())
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        let sums = states.column(0)?;
        states
            .groups()
            .zip(sums.as_primitive::<Int64Type>().values())
            .for_each(|(group, sum)| self.sums[group] += sum);
        Ok(())
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        Ok(vec![self.finish(groups)?; if self.fault == "parts" { 2 } else { 1 }])
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let sums: ArrayRef =
            Arc::new(Int64Array::from_iter_values(groups.iter().map(|group| self.sums[group])));
        Ok(ColumnData::from(match self.fault {
            "length" => sums.slice(0, 0),
            "type" => arrow_cast::cast(&sums, &DataType::Float64)?,
            _ => sums,
        }))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }
}

fn dot(name: &str, fault: &'static str) -> HostAggregate {
    HostAggregate::new(name, [Int64, Int64], [("sum", Int64)], Int64, move || Dot {
        sums: Vec::new(),
        fault,
    })
}

fn rows(numbers: std::ops::Range<i64>) -> RecordBatch {
    batch([
        ("n", integers(numbers.clone())),
        ("k", strings(numbers.map(|n| format!("k{}", n % 5)))),
    ])
}

fn database(numbers: std::ops::Range<i64>) -> Database {
    let database =
        Database::builder().threads(3).batch_rows(100).segment_rows(700).build().unwrap();
    create(&database, &[], vec![rows(numbers)]);
    database.register_aggregate(dot("dot", "")).unwrap();
    database
}

pub fn read(
    session: &Session,
    plan: &PhysicalPlan,
    states: &[RecordBatch],
) -> Result<Vec<RecordBatch>> {
    let inputs =
        states.first().map(|first| Input::new("states", &first.schema(), states.to_vec()).unwrap());
    session.stream_physical(plan.clone(), inputs.into_iter().collect())?.collect()
}

#[test]
fn a_hosts_aggregate_works_where_a_built_in_one_does() {
    let database = database(0..5000);
    let shapes = [
        "SELECT {} FROM t",
        "SELECT k, {} FROM t GROUP BY k ORDER BY k",
        "SELECT k, {} FROM t GROUP BY ROLLUP (k) ORDER BY k",
        "SELECT {} OVER (PARTITION BY k) FROM t ORDER BY n LIMIT 9",
        "SELECT {} OVER (PARTITION BY k ORDER BY n ROWS BETWEEN 300 PRECEDING AND 7 FOLLOWING EXCLUDE GROUP) FROM t ORDER BY n",
        "SELECT n * 999983 % 1999999973, {} FILTER (WHERE k <> 'k9') FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 9",
        "SELECT k, {} FILTER (WHERE n % 2 = 0), count(DISTINCT n % 11) FROM t GROUP BY k ORDER BY k",
    ];
    for shape in shapes {
        let (own, expected) = (
            shape.replace("{}", "DOT(n, n % 3)"),
            ask(&database, &shape.replace("{}", "sum(n * (n % 3))")),
        );
        assert_eq!(ask(&database, &own), expected, "{own}");
        let mut session = database.session();
        session.force_kernels(&[Kernel::HashOfBytes, Kernel::Partitions]);
        assert_eq!(run(&mut session, &own), expected, "{own}");
    }
    assert_eq!(
        ask(&database, "SELECT dot(DISTINCT n % 2, n % 4), dot(n, 1) FILTER (WHERE n < 0) FROM t"),
        "4 0"
    );
    assert_fails(database.session().execute("SELECT dot(n) FROM t"), "takes 2 arguments");
    assert_fails(database.session().execute("SELECT dto(n, n) FROM t"), "did you mean \"dot\"");
    assert_fails(database.register_aggregate(dot("Dot", "")), "already exists");
    assert_fails(database.register_aggregate(dot("sum", "")), "already exists");
}

#[test]
fn a_faulty_aggregate_fails_its_query_alone() {
    let (database, budget) = (database(0..5000), Arc::new(MemoryLimit::new(usize::MAX)));
    let mut session = database.session();
    session.set_memory_budget(Some(budget.clone()));
    session.force_kernels(&[Kernel::HashOfWords, Kernel::Partitions]);
    let faults = [
        ("panic", "out of fingers"),
        ("column", "column 2"),
        ("parts", "a state of 2 parts, not 1"),
        ("length", "gave 0 of BIGINT"),
        ("type", "of DOUBLE, not"),
    ];
    for (fault, cause) in faults {
        database.register_aggregate(dot(&format!("bad_{fault}"), fault)).unwrap();
        let error = session
            .execute(&format!("SELECT k, bad_{fault}(n, n) FROM t GROUP BY k"))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(cause) && error.contains(&format!("aggregate bad_{fault}")),
            "{error}"
        );
        assert_eq!(
            (budget.used(), run(&mut session, "SELECT dot(n, 1) FROM t").as_str()),
            (0, "12497500")
        );
    }
}

#[test]
fn states_from_several_databases_give_the_answer_of_one() {
    let (whole, shares) = (database(0..5000), [0..1, 1..1, 1..3000, 3000..5000].map(database));
    let queries = [
        "SELECT k, count(*), sum(n), avg(n), min(k || n), dot(n, 2) FROM t GROUP BY k HAVING sum(n) > 0 ORDER BY k",
        "SELECT count(DISTINCT n % 10), avg(n / 4) FILTER (WHERE n > 9), max(k), sum(n) FILTER (WHERE n < 0) FROM t",
        // Every share's own sum is too large for its type, or cancels another's.
        "SELECT sum((2499.5 - n)::DECIMAL(38, 1) * 1000000000000000000000000000000000) FROM t",
    ];
    for query in queries {
        let split = whole.session().plan(query, &[]).unwrap().split_aggregate("states").unwrap();
        let states = shares
            .iter()
            .flat_map(|share| read(&share.session(), &split.partial, &[]).unwrap())
            .collect_vec();
        let merged = read(&whole.session(), &split.merge, &states).unwrap();
        assert_eq!(merged[0].schema(), states[0].schema());
        for states in [states, merged] {
            assert_eq!(
                rows_text(&read(&whole.session(), &split.finish, &states).unwrap()),
                ask(&whole, query),
                "{query}"
            );
        }
    }
}

#[test]
fn states_have_their_documented_schema_and_no_other_is_taken() {
    let session = database(0..10).session();
    let split = |call: &str| {
        let plan = session.plan(&format!("SELECT k, {call} AS x FROM t GROUP BY k"), &[]).unwrap();
        plan.split_aggregate("states").unwrap()
    };
    let states = read(&session, &split("avg(n)").partial, &[]).unwrap();
    let types = states[0].columns().iter().map(|column| column.data_type().clone()).collect_vec();
    assert_eq!(types[0], DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into()));
    assert_eq!(
        sigla::planner::types::name(&types[1]),
        "STRUCT(avg.count BIGINT, avg.sum DECIMAL(38,0))"
    );
    for other in ["sum(n)", "avg(n / 2)", "dot(n, n)"] {
        assert_fails(
            read(&session, &split(other).finish, &states),
            "is not as the plan describes it",
        );
    }
    assert_fails(
        session.plan("SELECT n FROM t", &[]).unwrap().split_aggregate("states").map_err(Into::into),
        "no aggregate",
    );
}
