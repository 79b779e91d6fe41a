//! A host can take any physical plan apart, and make it again.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::Arc;

use itertools::Itertools;
use sigla::planner::expr::{Expr, LiteralSet, Op};
use sigla::planner::function::{AggregateFunction, Function};
use sigla::planner::logical::{Aggregate, Limit, MetaScan, Scan, SortKey, WithTable};
use sigla::planner::physical::*;
use sigla::planner::{Column, TableDefinition};
use sigla::{Database, Scalar, Session};

use crate::support::{rows_text, run};

fn session() -> Session {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    run(&mut session, "CREATE TABLE t (n INT PRIMARY KEY, s VARCHAR, a VARCHAR[])");
    run(&mut session, "INSERT INTO t VALUES (1, 'x', ['p', 'q']), (2, 'y', []), (3, 'x', NULL)");
    session
}

fn expr(old: &Expr) -> Expr {
    let scalar = |it: &Scalar| Scalar::new(it.data_type().clone(), it.value().clone()).unwrap();
    let op = match &old.op {
        Op::Literal(value) => Op::Literal(scalar(value)),
        Op::InSet(set) => Op::InSet(Arc::new(LiteralSet::new(set.literals()).unwrap())),
        Op::Call(it) => {
            Op::Call(Function::builtin(it.name()).or(Function::operator(it.name())).unwrap())
        }
        plain => plain.clone(),
    };
    Expr::from_parts(op, exprs(&old.args), old.data_type.clone())
}

fn exprs(old: &[Expr]) -> Vec<Expr> {
    old.iter().map(expr).collect()
}

fn column(old: &Column) -> Column {
    Column::new(old.id, &*old.name, old.data_type.clone())
}

fn table(old: &TableDefinition) -> Arc<TableDefinition> {
    let mut table = TableDefinition::new(&old.name, old.schema.clone());
    table.primary_key.clone_from(&old.primary_key);
    table.no_global_dictionary.clone_from(&old.no_global_dictionary);
    Arc::new(table)
}

fn scan(old: &Scan) -> Scan {
    let columns = old.columns.iter().map(|(it, position)| (column(it), *position));
    let mut scan = Scan::new(table(&old.table), columns.collect());
    scan.predicates = exprs(&old.predicates);
    scan
}

fn aggregate(old: &Aggregate) -> Aggregate {
    let function = AggregateFunction::core(old.function.name()).unwrap();
    let mut new = Aggregate::new(column(&old.column), function, old.arguments.clone());
    (new.filter, new.distinct, new.phase) = (old.filter, old.distinct, old.phase.clone());
    new
}

fn operator(old: &Operator) -> Operator {
    let limit = |it: &Limit| Limit::new(it.count.as_ref().map(expr), it.offset.as_ref().map(expr));
    let lists = |all: &[Vec<Expr>]| all.iter().map(|list| exprs(list)).collect();
    let shared = |old: &WithTable| {
        let mut table = WithTable::new(old.id, &*old.name);
        table.materialize = old.materialize;
        table
    };
    match old {
        Operator::Scan(it) => Operator::Scan(scan(it)),
        Operator::KeyProbe(it) => {
            Operator::KeyProbe(KeyProbe::new(scan(&it.scan), lists(&it.keys)))
        }
        Operator::MetaScan(it) => {
            Operator::MetaScan(MetaScan::new(table(&it.table), it.columns.clone()))
        }
        Operator::Values(rows) => Operator::Values(lists(rows)),
        Operator::Filter(all) => Operator::Filter(exprs(all)),
        Operator::Project(all) => Operator::Project(exprs(all)),
        Operator::Aggregate(it) => Operator::Aggregate(Aggregation::new(
            it.keys.clone(),
            it.aggregates.iter().map(aggregate).collect(),
        )),
        Operator::Join(it) => {
            let key = |old: &JoinKey| {
                let mut key = JoinKey::new(old.left, old.right);
                key.null_safe = old.null_safe;
                key
            };
            let inequality = |old: &Inequality| {
                let mut new = Inequality::new(old.left, old.comparison, old.right);
                (new.left_open, new.right_open) = (old.left_open, old.right_open);
                new
            };
            let mut join = Join::new(it.kind.clone(), it.keys.iter().map(key).collect());
            join.alternatives =
                it.alternatives.iter().map(|it| it.iter().map(key).collect()).collect();
            join.inequalities = it.inequalities.iter().map(inequality).collect();
            join.residual = exprs(&it.residual);
            Operator::Join(join)
        }
        Operator::Union => Operator::Union,
        Operator::Unnest(it) => Operator::Unnest(Unnest::new(it.array, it.element)),
        Operator::Sort(it) => {
            let keys = it.keys.iter().map(|old| {
                let mut key = SortKey::ascending(old.column);
                (key.descending, key.nulls_first) = (old.descending, old.nulls_first);
                key
            });
            let mut sort = Sort::new(keys.collect());
            sort.limit = limit(&it.limit);
            Operator::Sort(sort)
        }
        Operator::Limit(it) => Operator::Limit(limit(it)),
        Operator::Decode(columns) => Operator::Decode(columns.clone()),
        Operator::With(tables) => Operator::With(tables.iter().map(shared).collect()),
        Operator::WithScan(it) => {
            Operator::WithScan(WithScan::new(shared(&it.table), it.columns.clone()))
        }
        other => panic!("this test does not know {other:?}"),
    }
}

fn plan(old: &PhysicalPlan, seen: &mut impl FnMut(&Operator)) -> PhysicalPlan {
    seen(&old.operator);
    let output = old.output.iter().map(|it| match it.dictionary {
        Some(DictionaryId(id)) => Output::encoded(column(&it.column), DictionaryId(id)),
        None => column(&it.column).into(),
    });
    let inputs = old.inputs.iter().map(|input| plan(input, seen)).collect();
    PhysicalPlan::new(operator(&old.operator), inputs, output.collect(), old.estimated_rows)
}

#[test]
fn every_node_and_expression_can_be_read_and_made() {
    let (mut session, mut operators, mut ops) = (session(), HashSet::new(), HashSet::new());
    for query in [
        "SELECT s FROM t WHERE n = 2",
        "SELECT count(*) FROM t [_META_] UNION ALL VALUES (7), (8) LIMIT 2",
        "SELECT upper(s), sum(n + 1) FILTER (WHERE n > 1) x FROM t GROUP BY 1 HAVING x > 3 ORDER BY 1 DESC LIMIT 1",
        "WITH w AS MATERIALIZED (SELECT * FROM t) SELECT e FROM w, w v, UNNEST(w.a) u(e) WHERE w.n = v.n AND w.s <= v.s",
        "SELECT CASE WHEN s IS NULL OR NOT n IN (1, 2) AND s LIKE 'x%' THEN coalesce(-n, 0) / 2 END FROM t",
        &format!("SELECT n % 2 IN ({}) FROM t", (1..9000).join(", ")),
    ] {
        let old = session.plan(query, &[]).unwrap();
        let new = plan(&old, &mut |operator| {
            operators.insert(discriminant(operator));
            for expr in operator.expressions() {
                expr.any(&mut |node| {
                    ops.insert(discriminant(&node.op));
                    false
                });
            }
        });
        assert_eq!(new, old);
        let rows: Vec<_> = session.stream_physical(new, Vec::new()).unwrap().try_collect().unwrap();
        assert_eq!(rows_text(&rows), run(&mut session, query));
    }
    // All but a parameter, for which a physical plan that a host runs has no value.
    assert_eq!((operators.len(), ops.len()), (15, 15));
}
