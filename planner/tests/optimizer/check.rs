//! The plan check refuses a sound plan after one wrong change.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use sigla_planner::expr::{Expr, LiteralSet, Op};
use sigla_planner::logical::{JoinKind, Phase};
use sigla_planner::physical::{Operator, PhysicalPlan};
use sigla_planner::{ColumnId, ErrorKind, Scalar, TableDefinition, types};

use crate::catalog::Mock;

/// Applies `change` to the highest node for which it says so, and expects `message`.
fn assert_refused(query: &str, message: &str, change: impl Fn(&mut PhysicalPlan) -> Option<()>) {
    fn apply(plan: &mut PhysicalPlan, change: &dyn Fn(&mut PhysicalPlan) -> Option<()>) -> bool {
        change(plan).is_some() || plan.inputs.iter_mut().any(|input| apply(input, change))
    }
    let mut plan = Mock::shop().plan(query);
    assert!(apply(&mut plan, &change));
    let error = plan.check().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidPlan);
    assert!(error.to_string().contains(message), "{error}");
}

#[test]
fn codes_of_two_dictionaries_are_not_compared() {
    let query = "SELECT DISTINCT city, town FROM sales JOIN stores ON store = s_id AND city < town";
    assert_refused(query, "is read as strings", |node| {
        let Operator::Join(join) = &mut node.operator else { return None };
        join.residual[0].args.iter_mut().for_each(|mapped| *mapped = mapped.args.remove(0));
        Some(())
    });
}

#[test]
fn a_mapped_expression_reads_one_encoded_column() {
    let query = "SELECT concat(mode, note) FROM (SELECT DISTINCT mode, note FROM sales) t";
    assert_refused(query, "exactly one column", |node| {
        let Operator::Project(all) = &mut node.operator else { return None };
        all[0].args = vec![all[0].clone()];
        all[0].op = Op::Mapped;
        Some(())
    });
    assert_refused(query, "not an encoded string", |node| {
        let Operator::Project(all) = &mut node.operator else { return None };
        all[0].args[0].args[0] = all[0].args[1].clone();
        Some(())
    });
}

#[test]
fn codes_and_strings_are_not_united() {
    let query = "SELECT city FROM sales UNION SELECT town FROM stores";
    assert_refused(query, "union of codes and strings", |node| {
        (node.operator == Operator::Union).then(|| node.inputs[1].output[0].dictionary = None)
    });
}

#[test]
fn an_output_says_whether_it_is_encoded() {
    assert_refused("SELECT DISTINCT mode, city FROM sales", "is given as strings", |node| {
        node.output[0].dictionary.take().map(drop)
    });
}

#[test]
fn columns_and_inputs_must_be_there() {
    assert_refused("SELECT id FROM sales ORDER BY qty", "no input gives", |node| {
        let Operator::Sort(sort) = &mut node.operator else { return None };
        sort.keys[0].column = ColumnId(999);
        Some(())
    });
    assert_refused("SELECT id FROM sales ORDER BY qty", "0 inputs", |node| {
        node.inputs.pop().map(drop)
    });
}

#[test]
fn every_expression_has_the_arguments_that_it_needs() {
    let query = "SELECT CASE WHEN id > 1 AND note IS NULL THEN length(note) + id END FROM sales";
    /// The node that a walk in pre-order reaches after `steps`.
    fn nth<'a>(expr: &'a mut Expr, steps: &mut usize) -> Option<&'a mut Expr> {
        let Some(left) = steps.checked_sub(1) else { return Some(expr) };
        *steps = left;
        expr.args.iter_mut().find_map(|arg| nth(arg, steps))
    }
    let changes: [fn(&mut Expr); 2] =
        [|expr| expr.args.push(Expr::literal("surplus")), |expr| expr.data_type = DataType::Date32];
    for (position, change) in (0..10).flat_map(|position| changes.map(|change| (position, change)))
    {
        assert_refused(query, "invalid plan", |node| {
            let Operator::Project(all) = &mut node.operator else { return None };
            nth(&mut all[0], &mut position.clone()).map(change)
        });
    }
}

#[test]
fn scans_aggregates_and_predicates_keep_their_types() {
    let query = "SELECT sum(id) FROM sales WHERE id > 3";
    assert_refused(query, "its aggregate does not give", |node| {
        let Operator::Aggregate(aggregation) = &mut node.operator else { return None };
        aggregation.aggregates[0].arguments.clear();
        Some(())
    });
    assert_refused(query, "is not in its table", |node| {
        let Operator::Scan(scan) = &mut node.operator else { return None };
        scan.columns[0].1 = scan.table.schema.index_of("note").ok()?;
        Some(())
    });
    assert_refused(query, "not BOOLEAN", |node| {
        let Operator::Scan(scan) = &mut node.operator else { return None };
        scan.predicates.push(Expr::literal(1));
        Some(())
    });
}

#[test]
fn a_mark_join_and_a_limit_keep_their_forms() {
    let query = "SELECT s_id FROM stores WHERE s_id NOT IN (SELECT store FROM sales) LIMIT 3";
    assert_refused(query, "is a join's mark, but not BOOLEAN", |node| {
        let Operator::Join(join) = &mut node.operator else { return None };
        let JoinKind::In(mark) = &mut join.kind else { return None };
        mark.data_type = DataType::Int32;
        Some(())
    });
    assert_refused(query, "takes one key", |node| {
        let Operator::Join(join) = &mut node.operator else { return None };
        join.keys.pop().map(drop)
    });
    assert_refused(query, "a limit is not BIGINT", |node| {
        let Operator::Limit(limit) = &mut node.operator else { return None };
        limit.count.replace(Expr::literal("3")).map(drop)
    });
}

#[test]
fn an_estimate_is_a_count() {
    for rows in [f64::NAN, -1.0] {
        assert_refused("SELECT id FROM sales", "is estimated to give", |node| {
            node.estimated_rows = rows;
            Some(())
        });
    }
}

#[test]
fn a_table_has_its_keys_and_normal_types() {
    let changes: [(_, fn(&mut TableDefinition)); _] = [
        ("a column that it lacks", |table| table.primary_key = vec![3]),
        ("one twice in its key", |table| table.primary_key = vec![0, 0]),
        ("a column that it lacks", |table| table.no_global_dictionary = vec![usize::MAX]),
        ("Utf8 is not the layout", |table| {
            let extra = Arc::new(Field::new("extra", DataType::Utf8, true));
            table.schema = Arc::new(Schema::new([&table.schema.fields[..], &[extra]].concat()));
        }),
    ];
    for (message, change) in changes {
        for query in ["SELECT age FROM users", "SELECT count(*) FROM users [_META_]"] {
            assert_refused(query, message, |node| {
                change(Arc::make_mut(match &mut node.operator {
                    Operator::Scan(scan) => &mut scan.table,
                    Operator::MetaScan(scan) => &mut scan.table,
                    _ => return None,
                }));
                Some(())
            });
        }
    }
}

#[test]
fn an_expression_has_the_types_that_its_kernel_assumes() {
    let changes: [(_, _, fn(&mut Expr)); _] = [
        ("worth + worth", "Add", |sum| sum.data_type = DataType::Decimal128(9, 3)),
        ("worth * worth", "Multiply", |product| product.data_type = DataType::Decimal128(9, 2)),
        ("worth::DOUBLE", "not the layout", |cast| cast.data_type = DataType::Decimal128(39, 0)),
        ("year IS NULL", "InSet", |test| {
            test.op = Op::InSet(Arc::new(LiteralSet::new([&"a".into()]).unwrap()))
        }),
        ("-year", "Parameter", |it| {
            *it = Expr::parameter(usize::MAX).cast(&DataType::Int32).unwrap()
        }),
    ];
    for (text, message, change) in changes {
        assert_refused(&format!("SELECT {text} FROM coins"), message, |node| {
            let Operator::Project(all) = &mut node.operator else { return None };
            change(&mut all[0]);
            node.output[0].column.data_type = all[0].data_type.clone();
            Some(())
        });
    }
    assert_refused(
        "SELECT mode IS NULL OR mode = 'a' FROM sales",
        "is read as another type",
        |node| {
            let Operator::Project(all) = &mut node.operator else { return None };
            all[0].args[0].args[0].args[0].data_type = DataType::Int64;
            Some(())
        },
    );
}

#[test]
fn a_key_can_be_compared() {
    fn retype(node: &mut PhysicalPlan) {
        let map = || types::map_type(types::BLOB, types::BLOB);
        node.output.iter_mut().for_each(|it| it.column.data_type = map());
        node.operator.expressions_mut().into_iter().for_each(|it| match it.as_literal() {
            Some(_) => *it = Expr::literal(Scalar::null(map())),
            None => it.data_type = map(),
        });
        node.inputs.iter_mut().for_each(retype);
    }
    for rest in ["GROUP BY x", "ORDER BY x", "JOIN (VALUES (1), (2)) w(y) ON x = y"] {
        assert_refused(
            &format!("SELECT x FROM (VALUES (1), (2)) v(x) {rest}"),
            "cannot be compared",
            |root| {
                retype(root);
                Some(())
            },
        );
    }
}

#[test]
fn an_id_stands_for_one_column() {
    assert_refused("SELECT sum(qty), max(id) FROM sales", "shares its id", |node| {
        let Operator::Aggregate(it) = &mut node.operator else { return None };
        it.aggregates[1].column.id = it.aggregates[0].column.id;
        Some(())
    });
    // The join's keys would filter this column of the other side, though nothing reads it.
    assert_refused(
        "SELECT qty FROM sales JOIN stores ON store = s_id",
        "two columns have the id",
        |node| {
            let [probe, build] = &mut node.inputs[..] else { return None };
            let Operator::Scan(scan) = &mut build.operator else { return None };
            scan.columns.push((probe.output[0].column.clone(), 0));
            Some(())
        },
    );
}

#[test]
fn a_shared_table_is_defined_once_and_before_its_readers() {
    let query = "WITH a AS MATERIALIZED (SELECT id FROM sales), b AS MATERIALIZED (SELECT * FROM a) SELECT * FROM b";
    let changes: [(_, fn(&mut PhysicalPlan)); _] = [
        ("no With above defines", |with| with.inputs.swap(0, 1)),
        ("no With above defines", |with| *with = with.inputs.remove(2)),
        ("have one id", |with| {
            let Operator::With(tables) = &mut with.operator else { return };
            tables[1].id = tables[0].id;
        }),
    ];
    for (message, change) in changes {
        assert_refused(query, message, |node| {
            matches!(node.operator, Operator::With(_)).then(|| change(node))
        });
    }
}

#[test]
fn a_probe_does_not_multiply_its_keys_without_end() {
    let mut plan = Mock::shop().plan("SELECT level FROM grants WHERE uid = 1 AND role = 'a'");
    let Operator::KeyProbe(probe) = &mut plan.operator else { panic!("{plan:?}") };
    probe.keys.iter_mut().for_each(|list| *list = vec![list[0].clone(); 1100]);
    assert_eq!(plan.check().unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_phase_reads_and_gives_what_its_function_does() {
    let split = Mock::shop().plan("SELECT sum(qty) FROM sales").split_aggregate("states").unwrap();
    let (integer, float) = (|| vec![DataType::Int32], || vec![DataType::Float64]);
    let phases = [Phase::Partial, Phase::Merge(integer()), Phase::Final(integer()), Phase::Whole];
    let others = [
        Phase::Merge(float()),
        Phase::Final(float()),
        Phase::Final(Vec::new()),
        Phase::Final(vec![DataType::Boolean]),
    ];
    let parts = [split.partial, split.merge, split.finish];
    for ((own, part), phase) in
        phases.iter().zip(&parts).cartesian_product(phases.iter().chain(&others))
    {
        for distinct in [false, true] {
            let mut plan = part.clone();
            let Operator::Aggregate(it) = &mut plan.operator else { panic!("{plan:?}") };
            (it.aggregates[0].phase, it.aggregates[0].distinct) = (phase.clone(), distinct);
            assert_eq!(plan.check().is_ok(), phase == own && !distinct, "{phase:?} for {own:?}");
        }
    }
}
