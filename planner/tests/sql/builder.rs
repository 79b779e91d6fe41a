//! The builder gives the same trees as SQL, and refuses trees that are not well formed.

use arrow_schema::DataType;
use sigla_planner::builder::{AggregateCall, Duplicates, PlanBuilder, Relation};
use sigla_planner::expr::{Arithmetic, Comparison, Expr};
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::{JoinKind, Limit, Metadata, Phase, SortKey};
use sigla_planner::{Catalog, Options, Result, types};

use crate::support::{Tables, outline};

fn scan<'b>(builder: &'b PlanBuilder, name: &str) -> Relation<'b> {
    builder.scan(Tables::sample().table(name).unwrap())
}

fn assert_same(relation: Relation, text: &str) {
    assert_eq!(outline(&relation.build()), outline(&Tables::sample().plan(text)));
}

#[test]
fn filter_group_sort_and_limit() -> Result<()> {
    let builder = PlanBuilder::new();
    let u = scan(&builder, "u");
    let (city, x) = (u.column("CITY")?, u.column("x")?);
    let doubled = Expr::arithmetic(Arithmetic::Multiply, x.clone(), Expr::literal(2))?;
    let sum = AggregateCall::new(AggregateFunction::Sum, doubled)?;
    let totals = u
        .filter(Expr::compare(Comparison::Greater, x, Expr::parameter(0))?)?
        .aggregate([("city", city)], [("sum((x * 2))", sum)])?;
    let key = SortKey::descending(totals.columns()[1].id);
    assert_same(
        totals.sort(vec![key])?.limit(Limit::new(Some(Expr::literal(3)), None))?,
        "SELECT city, sum(x * 2) FROM u WHERE x > ? GROUP BY city ORDER BY 2 DESC LIMIT 3",
    );
    Ok(())
}

#[test]
fn join_and_unnest() -> Result<()> {
    let builder = PlanBuilder::new();
    let (t, u) = (scan(&builder, "t"), scan(&builder, "u"));
    let (tags, x) = (t.column("tags")?, u.column("x")?);
    let equal = Expr::compare(Comparison::Equal, t.column("id")?, u.column("id")?)?;
    let joined = t.join(u, JoinKind::Left, vec![equal])?.unnest(tags, "tag")?;
    let tag = joined.column("tag")?;
    assert_same(
        joined.project([("tag", tag), ("y", x)])?,
        "SELECT tag, x AS y FROM t LEFT JOIN u ON t.id = u.id, UNNEST(tags) q(tag)",
    );
    Ok(())
}

#[test]
fn union_of_values_and_metadata() -> Result<()> {
    let builder = PlanBuilder::new();
    let count =
        builder.meta_scan(Tables::sample().table("t").unwrap(), [("n", Metadata::RowCount)])?;
    let values = builder.values([("col0", DataType::Int32)], vec![vec![Expr::literal(1)]])?;
    assert_same(
        count.union_all(vec![values])?.distinct()?,
        "SELECT count(*) AS n FROM t [_META_] UNION VALUES (1)",
    );
    Ok(())
}

#[test]
fn a_correlated_relation_makes_a_dependent_join() -> Result<()> {
    let builder = PlanBuilder::new();
    let (u, k) = (scan(&builder, "u"), scan(&builder, "k"));
    let x = builder.outer(u.column("x")?);
    let less = Expr::compare(Comparison::Less, k.column("a")?, x.clone())?;
    assert_same(
        u.join(k.filter(less)?, JoinKind::Anti, vec![])?.project([("x", x)])?,
        "SELECT x FROM u WHERE NOT EXISTS (FROM k WHERE a < x)",
    );
    Ok(())
}

#[test]
fn recursion_and_set_operations() -> Result<()> {
    let builder = PlanBuilder::new();
    let one = || builder.one_row().project([("n", Expr::literal(1))]);
    let rounds = one()?.recursive("r", Duplicates::Remove, |before| {
        builder.scan_shared(before)?.except(one()?, Duplicates::Remove)
    })?;
    let text = "WITH RECURSIVE r AS (SELECT 1 AS n UNION (FROM r EXCEPT SELECT 1 AS n)) FROM r";
    let table = rounds.share("r", Default::default());
    assert_same(builder.scan_shared(&table)?, text);
    Ok(())
}

#[test]
fn misuse_is_an_error() -> Result<()> {
    let (builder, other) = (PlanBuilder::new(), PlanBuilder::new());
    let t = || scan(&builder, "t");
    let message = |result: Result<Relation>| result.unwrap_err().to_string();
    let foreign = t().column("id")?;
    assert_eq!(message(t().project([("id", foreign)])), "column #0 is not an input of this step");
    assert!(
        message(t().join(scan(&other, "u"), JoinKind::Inner, vec![])).contains("same PlanBuilder")
    );
    let mark = builder.new_column("mark", DataType::Boolean);
    assert!(message(t().join(t(), JoinKind::In(mark), vec![])).contains("one equality"));
    assert!(
        message(builder.values([("a", DataType::Int32)], vec![vec![]])).contains("0 values for 1")
    );
    let table = Tables::sample().table("t").unwrap();
    assert!(message(builder.meta_scan(table, [("m", Metadata::Min(4))])).contains("position 4"));
    Ok(())
}

#[test]
fn an_aggregate_in_three_phases() -> Result<()> {
    let (builder, avg) = (PlanBuilder::new(), || AggregateFunction::Avg);
    let mut rows = builder.values(
        [("k", DataType::Utf8View), ("x", DataType::Float32)],
        vec![vec![Expr::literal("a"), Expr::literal(1)]],
    )?;
    // A state names the types that the arguments were cast to.
    let cast = || vec![DataType::Float64];
    let state = "STRUCT(avg.count BIGINT, avg.sum DOUBLE)";
    for (phase, gives) in
        [(Phase::Partial, state), (Phase::Merge(cast()), state), (Phase::Final(cast()), "DOUBLE")]
    {
        let (k, x) = (rows.column("k")?, rows.column("x")?);
        rows =
            rows.aggregate([("k", k)], [("x", AggregateCall::in_phase(phase, avg(), vec![x])?)])?;
        assert_eq!(types::name(&rows.columns()[1].data_type), gives);
    }
    let lines =
        sigla_planner::plan(rows.build(), &Tables::sample(), &Options::default())?.describe();
    let phases = lines
        .iter()
        .filter_map(|line| line.trim_start().strip_prefix("Aggregate ")?.split(' ').next());
    assert_eq!(phases.collect::<Vec<_>>(), ["final", "merge", "partial"]);
    Ok(())
}

#[test]
fn a_phase_takes_only_its_own_functions_states() -> Result<()> {
    use AggregateFunction::{Avg, Sum};
    let (builder, integer) = (PlanBuilder::new(), || vec![DataType::Int32]);
    let partial = AggregateCall::in_phase(Phase::Partial, Sum, vec![Expr::literal(1)])?;
    let state = builder.one_row().aggregate([], [("state", partial.clone())])?.column("state")?;
    let refusal = |phase, function, inputs| {
        AggregateCall::in_phase(phase, function, inputs).unwrap_err().to_string()
    };
    assert!(
        refusal(Phase::Final(integer()), Avg, vec![state.clone()]).starts_with("a state of avg is")
    );
    assert!(
        refusal(Phase::Merge(vec![DataType::Float64]), Sum, vec![state.clone()])
            .starts_with("a state of sum is")
    );
    assert!(refusal(Phase::Final(integer()), Sum, vec![Expr::literal(1)]).ends_with("not INTEGER"));
    assert!(
        refusal(Phase::Final(integer()), Sum, vec![state.clone(); 2])
            .starts_with("a state of sum is")
    );
    assert_eq!(
        refusal(Phase::Final(vec![DataType::Boolean]), Sum, vec![state]),
        "sum does not take BOOLEAN"
    );
    assert!(partial.of_distinct().unwrap_err().to_string().contains("a whole aggregate"));
    Ok(())
}
