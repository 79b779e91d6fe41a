//! A naive interpreter, a row at a time, that says what a plan means.

use std::cmp::Ordering;
use std::collections::HashMap;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::evaluation::{Evaluation, OnError, Unlimited};
use sigla_planner::expr::{Comparison, Expr, Op};
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::{
    Aggregate, JoinKind, Limit, LogicalPlan, Phase, Scan, SortKey, WithTableId,
};
use sigla_planner::physical::{JoinKey, KeyProbe, Operator, PhysicalPlan};
use sigla_planner::{Column, ColumnId, Result, Scalar, Value};

/// The rows of each table.
pub type Tables = HashMap<String, Vec<Vec<Scalar>>>;
/// A column that a row lacks is NULL, which pads outer joins.
type Row = HashMap<ColumnId, Scalar>;

/// The columns and rows of each `WITH` table.
type Shared = HashMap<WithTableId, (Vec<Column>, Vec<Row>)>;

/// The rows of a query as it is written, in a canonical order.
pub fn answer(plan: &LogicalPlan, tables: &Tables) -> Result<Vec<Vec<Value>>> {
    Ok(canonical(&run(plan, tables, &mut Shared::new(), &Row::new())?, &plan.columns()))
}

/// The same for a query as it is planned.
pub fn planned_answer(plan: &PhysicalPlan, tables: &Tables) -> Result<Vec<Vec<Value>>> {
    Ok(canonical(&run_planned(plan, tables, &mut Shared::new())?, &output(plan)))
}

fn canonical(rows: &[Row], columns: &[Column]) -> Vec<Vec<Value>> {
    let rows = rows.iter().map(|row| columns.iter().map(|c| get(row, c.id)).collect_vec());
    rows.sorted_by_key(|row| format!("{row:?}")).collect()
}

fn output(plan: &PhysicalPlan) -> Vec<Column> {
    plan.output.iter().map(|output| output.column.clone()).collect()
}

fn get(row: &Row, id: ColumnId) -> Value {
    row.get(&id).map_or(Value::Null, |scalar| scalar.value().clone())
}

fn with_values(expr: &Expr, row: &Row) -> Expr {
    let null = || Scalar::null(expr.data_type.clone());
    match expr.as_column() {
        Some(id) => Expr::literal(row.get(&id).cloned().unwrap_or_else(null)),
        None => {
            let args = expr.args.iter().map(|arg| with_values(arg, row)).collect();
            Expr::from_parts(expr.op.clone(), args, expr.data_type.clone())
        }
    }
}

fn evaluate(expr: &Expr, row: &Row) -> Result<Scalar> {
    let bound = with_values(expr, row);
    match bound.as_literal() {
        Some(value) => Ok(value.clone()),
        None => {
            let mut evaluation = Evaluation::new(OnError::Raise, &Unlimited);
            Scalar::from_array(evaluation.evaluate(&bound, &|_| unreachable!(), 1)?.values(), 0)
        }
    }
}

/// Tries the predicates that cannot fail first, and stops at one that is not true.
fn holds(predicates: &[Expr], row: &Row) -> Result<bool> {
    let parts = predicates
        .iter()
        .flat_map(|p| if p.op == Op::And { &p.args[..] } else { std::slice::from_ref(p) });
    for predicate in parts.sorted_by_key(|predicate| predicate.can_fail()) {
        if *evaluate(predicate, row)?.value() != Value::Boolean(true) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn filter(rows: Vec<Row>, predicates: &[Expr]) -> Result<Vec<Row>> {
    rows.into_iter()
        .filter_map(|row| holds(predicates, &row).map(|keep| keep.then_some(row)).transpose())
        .collect()
}

fn compute<'a>(columns: impl Iterator<Item = (&'a Column, &'a Expr)>, row: &Row) -> Result<Row> {
    columns.map(|(column, expr)| Ok((column.id, evaluate(expr, row)?))).collect()
}

/// Every row also has the columns of `outer`, the left row of the dependent joins above.
fn run(plan: &LogicalPlan, tables: &Tables, shared: &mut Shared, outer: &Row) -> Result<Vec<Row>> {
    let mut rows = run_node(plan, tables, shared, outer)?;
    rows.iter_mut().for_each(|row| row.extend(outer.clone()));
    Ok(rows)
}

fn run_node(
    plan: &LogicalPlan,
    tables: &Tables,
    shared: &mut Shared,
    outer: &Row,
) -> Result<Vec<Row>> {
    if let LogicalPlan::DependentJoin { left, right, kind, conditions, .. } = plan {
        let left = run(left, tables, shared, outer)?;
        let pairs = |row: Row| {
            let right = run(right, tables, shared, &row)?;
            join(&[row], &right, kind, conditions)
        };
        return left.into_iter().map(pairs).flatten_ok().collect();
    }
    let mut inputs = Vec::new();
    for (index, input) in plan.inputs().enumerate() {
        inputs.push(run(input, tables, shared, outer)?);
        if let LogicalPlan::With { tables, .. } = plan
            && let Some(table) = tables.get(index)
        {
            shared.insert(table.id, (input.columns(), inputs[index].clone()));
        }
    }
    match plan {
        LogicalPlan::With { .. } => Ok(inputs.pop().unwrap()),
        LogicalPlan::WithScan(scan) => {
            let (sources, rows) = &shared[&scan.table.id];
            let columns = scan.columns.iter().map(|(own, at)| (own.id, sources[*at].id));
            Ok(copy(rows, &columns.collect_vec()))
        }
        LogicalPlan::Scan(table) => scan(table, tables),
        LogicalPlan::Values { columns, rows, .. } => values(columns, rows),
        LogicalPlan::Filter { predicate, .. } => {
            filter(inputs.remove(0), std::slice::from_ref(predicate))
        }
        LogicalPlan::Project { columns, .. } => {
            inputs[0].iter().map(|row| compute(columns.iter().map(|(c, e)| (c, e)), row)).collect()
        }
        LogicalPlan::Aggregate { keys, aggregates, .. } => Ok(group(&inputs[0], keys, aggregates)),
        LogicalPlan::Join { kind, conditions, .. } => {
            join(&inputs[0], &inputs[1], kind, conditions)
        }
        LogicalPlan::Union { columns, .. } => {
            union(columns, plan.inputs().map(LogicalPlan::columns).zip(inputs))
        }
        LogicalPlan::Sort { keys, .. } => Ok(sort(inputs.remove(0), keys)),
        LogicalPlan::Limit { limit, .. } => Ok(cut(inputs.remove(0), limit)),
        other => unimplemented!("{other:?}"),
    }
}

fn copy(rows: &[Row], columns: &[(ColumnId, ColumnId)]) -> Vec<Row> {
    let cell = |row: &Row, (own, source): &(_, _)| Some((*own, row.get(source)?.clone()));
    rows.iter().map(|row| columns.iter().filter_map(|ids| cell(row, ids)).collect()).collect()
}

fn run_planned(plan: &PhysicalPlan, tables: &Tables, shared: &mut Shared) -> Result<Vec<Row>> {
    let mut inputs = Vec::new();
    for (index, input) in plan.inputs.iter().enumerate() {
        inputs.push(run_planned(input, tables, shared)?);
        if let Operator::With(tables) = &plan.operator
            && let Some(table) = tables.get(index)
        {
            shared.insert(table.id, (output(input), inputs[index].clone()));
        }
    }
    let columns = output(plan);
    let read = |id: ColumnId| {
        Expr::column(&plan.inputs.iter().flat_map(output).find(|column| column.id == id).unwrap())
    };
    let mut rows = match &plan.operator {
        Operator::Scan(table) => scan(table, tables)?,
        Operator::KeyProbe(probe) => scan(&as_scan(probe), tables)?,
        Operator::Values(rows) => values(&columns, rows)?,
        Operator::Filter(all) => filter(inputs.remove(0), all)?,
        Operator::Project(all) => {
            inputs[0].iter().map(|row| compute(columns.iter().zip(all), row)).try_collect()?
        }
        Operator::Aggregate(it) => group(&inputs[0], &it.keys, &it.aggregates),
        Operator::Join(it) => {
            let equality = |key: &JoinKey| {
                let equal = if key.null_safe { Comparison::NotDistinct } else { Comparison::Equal };
                Expr::compare(equal, read(key.left), read(key.right)).unwrap()
            };
            let connect = |op, args| Expr::from_parts(op, args, DataType::Boolean);
            let all = |keys: &Vec<_>| connect(Op::And, keys.iter().map(equality).collect());
            let any = connect(Op::Or, it.alternatives.iter().map(all).collect());
            let narrowings = it.inequalities.iter().map(|it| {
                let holds = Expr::compare(it.comparison, read(it.left), read(it.right)).unwrap();
                let open = it.left_open.into_iter().chain(it.right_open).map(read);
                connect(Op::Or, open.chain([holds]).collect())
            });
            let conditions = it.keys.iter().map(equality).chain(it.residual.clone());
            let conditions = conditions.chain((!any.args.is_empty()).then_some(any));
            join(&inputs[0], &inputs[1], &it.kind, &conditions.chain(narrowings).collect_vec())?
        }
        Operator::Union => union(&columns, plan.inputs.iter().map(output).zip(inputs))?,
        Operator::Sort(it) => cut(sort(inputs.remove(0), &it.keys), &it.limit),
        Operator::Limit(limit) => cut(inputs.remove(0), limit),
        Operator::Decode(_) | Operator::With(_) => inputs.pop().unwrap(),
        Operator::WithScan(scan) => copy(&shared[&scan.table.id].1, &scan.columns),
        other => unimplemented!("{other:?}"),
    };
    rows.iter_mut().for_each(|row| row.retain(|id, _| columns.iter().any(|c| c.id == *id)));
    Ok(rows)
}

fn as_scan(KeyProbe { scan, keys, .. }: &KeyProbe) -> Scan {
    let mut filtered = scan.clone();
    for (position, values) in scan.table.primary_key.iter().zip(keys) {
        let (key, _) = scan.columns.iter().find(|(_, at)| at == position).unwrap();
        filtered.predicates.insert(0, Expr::in_list(Expr::column(key), values.clone()).unwrap());
    }
    filtered
}

fn scan(Scan { table, columns, predicates, .. }: &Scan, tables: &Tables) -> Result<Vec<Row>> {
    let read = |row: &Vec<Scalar>| columns.iter().map(|(c, at)| (c.id, row[*at].clone())).collect();
    filter(tables[&table.name].iter().map(read).collect(), predicates)
}

fn values(columns: &[Column], rows: &[Vec<Expr>]) -> Result<Vec<Row>> {
    rows.iter().map(|row| compute(columns.iter().zip(row), &Row::new())).collect()
}

fn union(
    columns: &[Column],
    branches: impl Iterator<Item = (Vec<Column>, Vec<Row>)>,
) -> Result<Vec<Row>> {
    let rows = branches.flat_map(|(sources, rows)| {
        let sources = sources.iter().map(Expr::column).collect_vec();
        rows.into_iter().map(move |row| compute(columns.iter().zip(&sources), &row))
    });
    rows.collect()
}

fn sort(mut rows: Vec<Row>, keys: &[SortKey]) -> Vec<Row> {
    let by = |a: &Row, b: &Row, key: &SortKey| order(&get(a, key.column), &get(b, key.column));
    assert!(keys.iter().all(|key| !key.descending && !key.nulls_first));
    rows.sort_by(|a, b| keys.iter().fold(Ordering::Equal, |o, key| o.then(by(a, b, key))));
    rows
}

fn cut(rows: Vec<Row>, Limit { count, offset, .. }: &Limit) -> Vec<Row> {
    let number = |expr: &Expr| evaluate(expr, &Row::new()).unwrap().to_string().parse().unwrap();
    let rows = rows.into_iter().skip(offset.as_ref().map_or(0, number));
    rows.take(count.as_ref().map_or(usize::MAX, number)).collect()
}

fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
        (Value::String(a), Value::String(b)) => a.cmp(b),
        _ => (*a == Value::Null).cmp(&(*b == Value::Null)),
    }
}

fn group(rows: &[Row], keys: &[ColumnId], aggregates: &[Aggregate]) -> Vec<Row> {
    let mut groups =
        rows.iter().into_group_map_by(|row| keys.iter().map(|key| get(row, *key)).collect_vec());
    if keys.is_empty() {
        groups.entry(Vec::new()).or_default();
    }
    let finish = |members: Vec<&Row>| {
        let keys = keys.iter().filter_map(|key| Some((*key, members[0].get(key)?.clone())));
        keys.chain(aggregates.iter().map(|a| (a.column.id, aggregate(a, &members)))).collect()
    };
    groups.into_values().map(finish).collect()
}

/// A state is just the result so far.
fn aggregate(aggregate: &Aggregate, rows: &[&Row]) -> Scalar {
    assert!(!aggregate.distinct);
    let argument =
        |row: &&Row| aggregate.arguments.first().map_or(Value::Integer(1), |id| get(row, *id));
    let passes =
        |row: &&&Row| aggregate.filter.is_none_or(|id| get(row, id) == Value::Boolean(true));
    let values = rows.iter().filter(passes).map(argument).filter(|value| *value != Value::Null);
    let result = match &aggregate.function {
        AggregateFunction::Count if aggregate.phase.merged_types().is_some() => {
            Some(values.fold(Value::Integer(0), add))
        }
        AggregateFunction::Count => Some(Value::Integer(values.count() as i128)),
        AggregateFunction::Min => values.min_by(order),
        AggregateFunction::Max => values.max_by(order),
        AggregateFunction::Sum => values.reduce(add),
        other => unimplemented!("{other:?}"),
    };
    let data_type = match (&aggregate.phase, &result) {
        (Phase::Whole | Phase::Final(_), _) => aggregate.column.data_type.clone(),
        (_, Some(Value::String(_))) => DataType::Utf8View,
        _ => DataType::Int64,
    };
    Scalar::new(data_type, result.unwrap_or(Value::Null)).unwrap()
}

fn add(a: Value, b: Value) -> Value {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Value::Integer(a + b),
        other => unimplemented!("{other:?}"),
    }
}

fn join(left: &[Row], right: &[Row], kind: &JoinKind, conditions: &[Expr]) -> Result<Vec<Row>> {
    use JoinKind::*;
    match kind {
        RightSingle => return join(right, left, &Single, conditions),
        RightExists(mark) => return join(right, left, &Exists(mark.clone()), conditions),
        _ => {}
    }
    let pair = |a: &Row, b: &Row| a.clone().into_iter().chain(b.clone()).collect::<Row>();
    let (mut rows, mut matched) = (Vec::new(), vec![false; right.len()]);
    for row in left {
        let mut pairs = Vec::new();
        for (other, matched) in right.iter().zip(&mut matched) {
            if holds(conditions, &pair(row, other))? {
                *matched = true;
                pairs.push(pair(row, other));
            }
        }
        let found = !pairs.is_empty();
        let marked = |mark: &Column, value| pair(row, &Row::from([(mark.id, value)]));
        match kind {
            Single if pairs.len() > 1 => panic!("a scalar subquery has several rows"),
            Left | Full | Single | Anti if !found => rows.push(row.clone()),
            Inner | Left | Right | Full | Single => rows.extend(pairs),
            Semi if found => rows.push(row.clone()),
            Exists(mark) => rows.push(marked(mark, found.into())),
            In(mark) => {
                let unknown =
                    |other| evaluate(&conditions[0], &pair(row, other)).unwrap().is_null();
                let is_null = !found && right.iter().any(unknown);
                rows.push(marked(
                    mark,
                    if is_null { Scalar::null(DataType::Boolean) } else { found.into() },
                ));
            }
            _ => {}
        }
    }
    let is_given =
        |found| if found { *kind == RightSemi } else { matches!(kind, Right | Full | RightAnti) };
    rows.extend(
        right.iter().zip(matched).filter(|(_, found)| is_given(*found)).map(|(row, _)| row.clone()),
    );
    Ok(rows)
}
