//! Cutting a plan at an aggregate.

use itertools::Itertools;
use sigla_planner::physical::{Operator, PhysicalPlan, SplitPlan};
use sigla_planner::{ColumnId, types};

use crate::catalog::Mock;

fn types_of(plan: &PhysicalPlan) -> Vec<String> {
    plan.output.iter().map(|it| types::name(&it.column.data_type)).collect()
}

/// The parts pass the check, and each takes what the one before it gives.
fn split(query: &str) -> SplitPlan {
    let whole = Mock::shop().plan(query);
    let split = whole.split_aggregate("states").unwrap();
    split.partial.check().unwrap();
    for part in [&split.merge, &split.finish] {
        part.check().unwrap();
        let scan = std::iter::successors(Some(part), |node| node.inputs.first()).last().unwrap();
        assert_eq!(types_of(scan), types_of(&split.partial));
        assert!(scan.output.iter().map(|it| it.column.name.to_lowercase()).all_unique());
    }
    assert_eq!(types_of(&split.merge), types_of(&split.partial));
    assert_eq!(split.finish.output, whole.output);
    split
}

#[test]
fn each_part_has_its_phase() {
    let parts = [
        "SELECT mode, avg(qty), min(city) FILTER (WHERE qty > 1), count(DISTINCT item) FROM sales GROUP BY mode ORDER BY 2 LIMIT 3",
        "SELECT count(*) AS n, sum(worth::DECIMAL(38, 2)) AS \"N\" FROM coins",
        "SELECT max(n) FROM (SELECT town, count(*) n FROM sales JOIN stores ON store = s_id GROUP BY town)",
    ]
    .map(|query| {
        let SplitPlan { partial, merge, finish, keys, .. } = split(query);
        let states = types_of(&partial).join(", ");
        let parts = [partial, merge, finish].map(|part| part.describe().join("\n")).join("\n\n");
        format!("{query}\n{keys} keys in ({states})\n\n{parts}")
    });
    insta::assert_snapshot!(parts.join("\n\n----\n"));
}

#[test]
fn groups_with_no_aggregate_are_their_own_states() {
    let split = split("SELECT DISTINCT mode, qty FROM sales");
    assert_eq!((split.keys, types_of(&split.partial).join(" ")), (2, "VARCHAR INTEGER".into()));
}

#[test]
fn a_plan_that_cannot_be_split_says_why() {
    let refusal = |plan: PhysicalPlan| plan.split_aggregate("states").unwrap_err().to_string();
    let plan = |query| Mock::shop().plan(query);
    for unsplittable in [
        plan("SELECT qty FROM sales"),
        plan("SELECT max(qty) FROM sales UNION ALL SELECT 1"),
        split("SELECT max(qty) FROM sales").finish,
    ] {
        assert!(refusal(unsplittable).contains("no aggregate to split"));
    }
    let mut spoilt = plan("SELECT max(qty) FROM sales");
    let Operator::Aggregate(it) = &mut spoilt.operator else { panic!("{spoilt:?}") };
    it.aggregates[0].column.id = ColumnId(u32::MAX);
    assert!(refusal(spoilt.clone()).contains("invalid plan"));
    spoilt.output[0].column.id = ColumnId(u32::MAX);
    assert!(refusal(spoilt).contains("ids leave none"));
}
