//! Plans that are serialized in one database, and run in another.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType::{self, Int32, Int64, Utf8View};
use itertools::Itertools;
use serde_json::json;
use sigla::planner::physical::{PhysicalPlan, SplitPlan};
use sigla::{
    Accumulator, ColumnData, Database, GroupedRows, Groups, HostAggregate, HostFunction, Input,
    Result,
};

use crate::support::{assert_fails, batch, create, integers, rows_text, strings};

fn database() -> Database {
    let database = Database::builder().threads(1).build().unwrap();
    create(
        &database,
        &[],
        vec![batch([("k", strings(["a", "b", "a"])), ("n", integers([1, 2, 4]))])],
    );
    database
}

fn with_function(function: HostFunction) -> Database {
    let database = database();
    database.register_function(function).map(|()| database).unwrap()
}

fn same(name: &str, data_type: DataType) -> HostFunction {
    HostFunction::new(name, [data_type.clone()], data_type, |args, _| Ok(args[0].clone()))
}

#[derive(Default)]
struct Total(Vec<i64>);

impl Accumulator for Total {
    fn grow(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        let values = rows.column(0)?;
        let values = rows.groups().zip(values.as_primitive::<Int64Type>());
        values.for_each(|(group, value)| self.0[group] += value.unwrap_or(0));
        Ok(())
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.update(states)
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let totals: ArrayRef =
            Arc::new(groups.iter().map(|group| self.0[group]).collect::<Int64Array>());
        Ok(totals.into())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

fn with_total(parameter: DataType, part: &str) -> Database {
    let (database, state) = (database(), [(part, Int64)]);
    let total = HostAggregate::new("total", [parameter], state, Int64, Total::default);
    database.register_aggregate(total).map(|()| database).unwrap()
}

fn sent(database: &Database, sql: &str) -> PhysicalPlan {
    let bytes = postcard::to_allocvec(&database.session().plan(sql, &[]).unwrap()).unwrap();
    postcard::from_bytes(&bytes).unwrap()
}

/// The rows of a plan, which are the same if it is prepared.
fn run(database: &Database, plan: &PhysicalPlan) -> Result<String> {
    let session = database.session();
    let text = |rows: sigla::ResultStream| Ok(rows_text(&rows.collect::<Result<Vec<_>>>()?));
    let direct = session.stream_physical(plan.clone(), Vec::new()).and_then(text);
    let prepared =
        session.prepare_physical(plan.clone()).and_then(|it| it.stream(Vec::new())).and_then(text);
    assert_eq!(format!("{direct:?}"), format!("{prepared:?}"));
    direct
}

#[test]
fn a_hosts_function_is_looked_up_where_the_plan_runs() {
    let home = with_function(same("upper", Utf8View));
    let plan = sent(&home, "SELECT upper(k), lower(k) FROM t WHERE upper(k) < 'b'");
    assert_eq!(run(&with_function(same("upper", Utf8View)), &plan).unwrap(), "a a, a a");
    assert_fails(run(&database(), &plan), "a host's function \"upper\", which this database lacks");
    assert_fails(
        run(&with_function(same("upper", Int64)), &plan),
        "\"upper\" does not make VARCHAR of (VARCHAR)",
    );
    assert_fails(
        run(&with_function(same("upper", Utf8View).volatile()), &plan),
        "\"upper\" is not deterministic",
    );
    // Nor does a host's function take the place of the built-in one that a plan was made with.
    assert_eq!(run(&home, &sent(&database(), "SELECT max(upper(k)) FROM t")).unwrap(), "B");
}

#[test]
fn a_hosts_aggregate_is_looked_up_where_the_plan_runs() {
    let (home, sql) = (with_total(Int64, "sum"), "SELECT k, total(n) FROM t GROUP BY k ORDER BY k");
    for plan in [sent(&home, sql), home.session().plan(sql, &[]).unwrap()] {
        assert_eq!(run(&with_total(Int64, "sum"), &plan).unwrap(), "a 5, b 2");
        assert_fails(
            run(&database(), &plan),
            "a host's aggregate \"total\", which this database lacks",
        );
        assert_fails(
            run(&with_total(Int32, "sum"), &plan),
            "\"total\" does not make BIGINT of (BIGINT)",
        );
    }
    assert_fails(
        sent(&home, sql).split_aggregate("states").map_err(Into::into),
        "only the name of \"total\"",
    );
}

#[test]
fn the_parts_of_a_split_plan_travel_together() -> Result<()> {
    let sql = "SELECT k, total(n), avg(n), count(DISTINCT n) FROM t GROUP BY k ORDER BY k";
    let split = with_total(Int64, "sum").session().plan(sql, &[])?.split_aggregate("states")?;
    let read: SplitPlan = serde_json::from_str(&serde_json::to_string(&split).unwrap()).unwrap();
    assert_eq!(read, split);
    assert_fails(run(&with_total(Int64, "another part"), &read.partial), "\"total\" does not make");

    let (session, mut inputs) = (with_total(Int64, "sum").session(), Vec::new());
    for part in [read.partial, read.merge] {
        let states = session.stream_physical(part, inputs)?;
        let (schema, batches) = (states.schema(), states.collect::<Result<Vec<_>>>()?);
        inputs = vec![Input::new("states", &schema, batches)?];
    }
    let rows: Vec<_> = session.stream_physical(read.finish, inputs)?.try_collect()?;
    assert_eq!(rows_text(&rows), "a 5 2.5 2, b 2 2.0 1");
    Ok(())
}

#[test]
fn depth_is_limited_by_the_plan_and_not_by_the_format_or_the_stack() {
    let test = || {
        let (database, sql) = (database(), format!("SELECT n{} FROM t", " + n".repeat(250)));
        let plan = database.session().plan(&sql, &[]).unwrap();
        let read = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
        assert_eq!(run(&database, &read).unwrap(), "251, 502, 1004");

        let refusal = |json| serde_json::from_value::<PhysicalPlan>(json).unwrap_err().to_string();
        let chain = |link, end| [vec![link; 20_000], vec![end]].concat();
        let node = |operator, inputs| json!({"operator": operator, "inputs": inputs, "output": [], "estimated_rows": "1"});
        let filter = |expr| json!([node(json!({"Filter": [expr]}), 0)]);
        let not = |args, data_type| json!({"op": "Not", "args": args, "data_type": data_type});
        let list = json!({"List": {"name": "item", "nullable": true, "metadata": {}}});
        for (json, cause) in [
            (
                json!(chain(node(json!("Union"), 1), node(json!("Union"), 0))),
                "steps above one another",
            ),
            (
                filter(json!(chain(not(1, json!(["Boolean"])), not(0, json!(["Boolean"]))))),
                "levels of nesting",
            ),
            (filter(json!([not(0, json!(chain(list, json!("Boolean"))))])), "nesting in a type"),
            (json!([node(json!("Union"), usize::MAX)]), "not one tree"),
            (json!([node(json!("Union"), 0), node(json!("Union"), 0)]), "not one tree"),
            (json!([]), "not one tree"),
        ] {
            assert!(refusal(json).contains(cause), "{cause}");
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}
