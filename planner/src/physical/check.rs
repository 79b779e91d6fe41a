//! The plan check: every column is there, every type fits, and no codes are taken for strings.
//!
//! Operators trust their plan, and a plan may come from a host or from bytes. So this runs before one
//! is set up, and turns what would be a panic or a wrong answer there into an error.
//!
//! It goes from the leaves up. For each node it checks what the operator reads against the outputs of
//! its inputs, and works out from those every column that the node could give, with its type and its
//! dictionary. The output that the node declares must be among them. A second walk checks that no id
//! stands for two columns where a runtime filter would look for it.

mod window;

use arrow_schema::DataType;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::codes::{coded_source, derives_codes};
use super::{
    Aggregation, DictionaryId, Join, KeyProbe, Operator, Output, PhysicalPlan, Sort, Unnest,
    WithScan,
};
use crate::expr::{Expr, Op};
use crate::function::{AggregateFunction, Series};
use crate::logical::{Aggregate, JoinKind, Phase, Scan, WithTableId};
use crate::types::holds_strings;
use crate::{
    Column, ColumnId, ColumnSet, Error, ErrorKind, Result, TableDefinition, limits, types,
};

impl PhysicalPlan {
    /// Checks that the tree can run: each node has the inputs and columns that it reads, types
    /// fit, and encoded columns are read only in ways that work on codes. This takes nothing on
    /// trust, so it also holds for a plan from bytes of any origin.
    ///
    /// A session then compares the plan's tables and a host's functions with those that it has.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidPlan`], with the rule that is broken.
    pub fn check(&self) -> Result<()> {
        check_tree(self, 1, &mut Shared::new())?;
        check_ids(self, false).map(drop)
    }
}

/// The columns of each `WITH` table that has been defined so far.
type Shared<'a> = HashMap<WithTableId, &'a [Output]>;

fn check_tree<'a>(plan: &'a PhysicalPlan, depth: usize, shared: &mut Shared<'a>) -> Result<()> {
    // Setting up a join takes twice the stack of any other node.
    let depth = depth + usize::from(matches!(plan.operator, Operator::Join(_)));
    limits::PLAN_DEPTH.check_planned(depth)?;
    let tables = match &plan.operator {
        Operator::With(tables) => &tables[..],
        Operator::Recursive(recursion) => std::slice::from_ref(&recursion.table),
        _ => &[],
    };
    for (index, input) in plan.inputs.iter().enumerate() {
        check_tree(input, depth + 1, shared)?;
        if tables.get(index).is_some_and(|table| shared.insert(table.id, &input.output).is_some()) {
            return Err(invalid("two WITH tables have one id"));
        }
    }
    tables.iter().for_each(|table| _ = shared.remove(&table.id));
    check_node(plan, shared)
}

fn check_expressions(plan: &PhysicalPlan) -> Result<()> {
    plan.operator.expressions().into_iter().try_for_each(Expr::check)?;
    let is_condition = |expr: &Expr| expr.data_type == DataType::Boolean;
    if !matches!(plan.operator, Operator::Project(_))
        && !plan.operator.row_expressions().iter().all(is_condition)
    {
        return Err(invalid("a predicate is not BOOLEAN"));
    }
    Ok(())
}

/// A runtime filter finds its column by id, below any join or `Unnest`. So no id there may stand for
/// two columns, even if one of them is not passed on. Gives the ids that are in use, if `is_wanted`.
fn check_ids(plan: &PhysicalPlan, is_wanted: bool) -> Result<ColumnSet> {
    let must_differ = matches!(plan.operator, Operator::Join(_) | Operator::Unnest(_));
    let mut ids = ColumnSet::new();
    let mut add = |id: ColumnId, must_differ: bool| match ids.insert(id) || !must_differ {
        true => Ok(()),
        false => Err(invalid(format!("two columns have the id #{}", id.0))),
    };
    for input in &plan.inputs {
        for id in check_ids(input, is_wanted || must_differ)? {
            add(id, must_differ)?;
        }
    }
    if is_wanted || must_differ {
        plan.operator.defined_ids().into_iter().try_for_each(|id| add(id, must_differ))?;
        ids.extend(plan.output.iter().map(|output| output.column.id));
    }
    Ok(ids)
}

fn invalid(message: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::InvalidPlan, format!("invalid plan: {}", message.as_ref()))
}

fn require(holds: bool, column: &Column, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid(format!("column {} {fault}", column.name))) }
}

fn check_node(plan: &PhysicalPlan, shared: &Shared) -> Result<()> {
    let inputs = match &plan.operator {
        Operator::With(tables) => tables.len() + 1,
        Operator::WithScan(_) => 0,
        Operator::Scan(_) | Operator::KeyProbe(_) => 0,
        Operator::MetaScan(_) | Operator::Values(_) => 0,
        Operator::Join(_) | Operator::Recursive(_) => 2,
        Operator::Union => plan.inputs.len().max(1),
        _ => 1,
    };
    if plan.inputs.len() != inputs {
        return Err(invalid(format!("a node has {} inputs, not {inputs}", plan.inputs.len())));
    }
    if plan.estimated_rows.is_nan() || plan.estimated_rows < 0.0 {
        return Err(invalid(format!("a node is estimated to give {} rows", plan.estimated_rows)));
    }
    check_expressions(plan)?;
    let all = offered_columns(plan, shared)?;
    let offered = Scope::new(&all);
    for output in &all {
        types::check(&output.column.data_type)?;
        require(
            std::ptr::eq(offered.get(output.column.id)?, output),
            &output.column,
            "shares its id with another",
        )?;
    }
    let mut seen = HashSet::new();
    for Output { column, dictionary } in &plan.output {
        let source = offered.get(column.id)?;
        require(seen.insert(column.id), column, "is given twice")?;
        require(source.column.data_type == column.data_type, column, "changes its type")?;
        match (source.dictionary, dictionary) {
            (Some(_), None) => require(false, column, "is encoded, but is given as strings")?,
            (None, Some(_)) => require(false, column, "is given as codes, but is not encoded")?,
            _ => {}
        }
        require(
            dictionary.is_none() || holds_strings(&column.data_type),
            column,
            "has no strings",
        )?;
    }
    Ok(())
}

/// Checks what the operator reads, and gives every column that its output may have.
fn offered_columns(plan: &PhysicalPlan, shared: &Shared) -> Result<Vec<Output>> {
    let scope = Scope::new(plan.input_columns());
    plan.operator.operands().into_iter().try_for_each(|id| scope.get(id).map(drop))?;
    if !plan.inputs.is_empty() {
        plan.operator.row_expressions().iter().try_for_each(|expr| scope.check(expr))?;
    }
    let mut passed: Vec<_> = plan.input_columns().cloned().collect();
    match &plan.operator {
        Operator::Scan(scan) => return check_scan(scan, &plan.output),
        Operator::KeyProbe(KeyProbe { scan, keys }) => {
            let fits = |(list, position): (&Vec<Expr>, &usize)| {
                list.iter().all(|key| Some(&key.data_type) == type_at(&scan.table, *position))
            };
            let key = &scan.table.primary_key;
            if keys.is_empty() || keys.len() != key.len() || !keys.iter().zip(key).all(fits) {
                return Err(invalid("a KeyProbe needs a list of each primary-key column's type"));
            }
            let combinations = keys.iter().map(Vec::len).fold(1, usize::saturating_mul);
            limits::KEY_COMBINATIONS
                .check(combinations.saturating_sub(keys.iter().map(Vec::len).sum()))?;
            keys.iter().flatten().try_for_each(|key| scope.check(key))?;
            return check_scan(scan, &[]);
        }
        Operator::MetaScan(scan) => {
            check_table(&scan.table)?;
            for (column, fact) in &scan.columns {
                let is_given = fact.data_type(&scan.table).is_ok_and(|it| it == column.data_type);
                require(is_given, column, "is not in its table's metadata")?;
                passed.push(column.clone().into());
            }
        }
        Operator::Values(rows) => {
            for row in rows {
                check_types(row.iter().map(|expr| &expr.data_type), &plan.output)?;
                row.iter().try_for_each(|expr| scope.check(expr))?;
            }
            passed.extend(plan.output.iter().map(as_own));
        }
        Operator::Project(expressions) => return check_project(expressions, &plan.output, &scope),
        Operator::Aggregate(Aggregation { keys, aggregates }) => {
            let keys = keys.iter().unique().map(|key| scope.key(*key).cloned());
            return keys
                .chain(aggregates.iter().map(|a| check_aggregate(a, &scope, &plan.output)))
                .collect();
        }
        Operator::Join(join) => return check_join(join, &plan.inputs[0], &plan.inputs[1]),
        Operator::Union => return check_union(plan),
        Operator::Recursive(recursion) => {
            for Output { column, dictionary } in &plan.output {
                require(dictionary.is_none(), column, "is encoded in a recursion")?;
                let can_be_key = !recursion.distinct || types::is_comparable(&column.data_type);
                require(can_be_key, column, "is a key, but cannot be compared")?;
            }
            return check_union(plan);
        }
        Operator::Unnest(Unnest { array, element }) => {
            let Output { column: array, dictionary } = scope.get(*array)?.clone();
            let element = plan.output.iter().find(|output| output.column.id == *element);
            let own =
                types::element_type(&array.data_type).or(Series::value_type(&array.data_type));
            let fits = own.is_some_and(|own| element.is_none_or(|it| it.column.data_type == *own));
            require(fits, &array, "is unnested, but not into its elements")?;
            passed.extend(element.map(|output| Output { dictionary, ..output.clone() }));
        }
        Operator::Sort(Sort { limit, .. }) | Operator::Limit(limit) => {
            plan.operator.operands().into_iter().try_for_each(|id| scope.key(id).map(drop))?;
            if limit.expressions().any(|expr| expr.data_type != DataType::Int64) {
                return Err(invalid("a limit is not BIGINT"));
            }
            limit.expressions().try_for_each(|expr| Scope::new([]).check(expr))?;
        }
        Operator::Window(window) => passed.extend(window::check_window(window, &scope)?),
        Operator::Expand(expand) => passed.extend(window::check_expand(expand, &scope)?),
        Operator::Filter(_) => {}
        Operator::With(tables) => return Ok(plan.inputs[tables.len()].output.clone()),
        Operator::WithScan(WithScan { table, columns }) => {
            let undefined = || invalid(format!("no With above defines {}", table.name));
            let scope = Scope::new(*shared.get(&table.id).ok_or_else(undefined)?);
            for (own, source) in columns {
                let Output { column, dictionary } = scope.get(*source)?.clone();
                passed.push(Output { column: column.with_id(*own), dictionary });
            }
        }
        Operator::Decode(columns) => {
            let columns: HashSet<_> = columns.iter().collect();
            for output in passed.iter_mut().filter(|output| columns.contains(&output.column.id)) {
                require(output.dictionary.take().is_some(), &output.column, "is decoded twice")?;
            }
        }
    }
    Ok(passed)
}

fn check_types<'a>(types: impl Iterator<Item = &'a DataType>, output: &[Output]) -> Result<()> {
    if types.eq(output.iter().map(|output| &output.column.data_type)) {
        return Ok(());
    }
    Err(invalid("a node's output differs in number or type from what it computes"))
}

/// `column`, with a dictionary that is named after it if `encoded`.
fn with_own_dictionary(column: &Column, encoded: bool) -> Output {
    Output { column: column.clone(), dictionary: encoded.then_some(DictionaryId(column.id)) }
}

fn as_own(output: &Output) -> Output {
    with_own_dictionary(&output.column, output.dictionary.is_some())
}

fn type_at(table: &TableDefinition, position: usize) -> Option<&DataType> {
    table.schema.fields().get(position).map(|field| field.data_type())
}

fn check_table(table: &TableDefinition) -> Result<()> {
    let TableDefinition { name, schema, primary_key, no_global_dictionary, files: _ } = table;
    schema.fields().iter().try_for_each(|field| types::check(field.data_type()))?;
    let is_column = |position: &usize| *position < schema.fields().len();
    if primary_key.iter().chain(no_global_dictionary).all(is_column)
        && primary_key.iter().all_unique()
    {
        return Ok(());
    }
    Err(invalid(format!("table {name} lists a column that it lacks, or one twice in its key")))
}

fn check_scan(scan: &Scan, output: &[Output]) -> Result<Vec<Output>> {
    check_table(&scan.table)?;
    let encoded = output.iter().filter(|output| output.dictionary.is_some());
    let encoded: HashSet<_> = encoded.map(|output| output.column.id).collect();
    let mut offered = Vec::new();
    for (column, position) in &scan.columns {
        let stored = type_at(&scan.table, *position);
        require(stored == Some(&column.data_type), column, "is not in its table")?;
        offered.push(with_own_dictionary(column, encoded.contains(&column.id)));
    }
    let scope = Scope { in_scan: true, ..Scope::new(&offered) };
    scan.predicates.iter().try_for_each(|predicate| scope.check(predicate))?;
    Ok(offered.clone())
}

fn check_project(expressions: &[Expr], output: &[Output], scope: &Scope) -> Result<Vec<Output>> {
    check_types(expressions.iter().map(|expr| &expr.data_type), output)?;
    let offer = |(expr, output): (&Expr, &Output)| match coded_source(expr) {
        Some(source) => Ok(Output { dictionary: scope.get(source)?.dictionary, ..output.clone() }),
        None => {
            let encoded = derives_codes(expr) && output.dictionary.is_some();
            Ok(with_own_dictionary(&output.column, encoded))
        }
    };
    expressions.iter().zip(output).map(offer).collect()
}

fn check_aggregate(aggregate: &Aggregate, scope: &Scope, output: &[Output]) -> Result<Output> {
    let Aggregate { column, function, arguments, filter, distinct, phase } = aggregate;
    let types = arguments.iter().map(|id| Ok(scope.get(*id)?.column.data_type.clone()));
    let types = types.collect::<Result<Vec<_>>>()?;
    phase.merged_types().into_iter().flatten().try_for_each(types::check)?;
    // One that is unresolved is checked once it has been looked up.
    let is_typed =
        matches!(function, AggregateFunction::Unresolved(_)) || aggregate.is_well_typed(&types);
    require(is_typed, column, "has a type that its aggregate does not give")?;
    let can_be_distinct =
        *phase == Phase::Whole && !types.is_empty() && types.iter().all(types::is_comparable);
    require(!distinct || can_be_distinct, column, "cannot be computed from distinct values")?;
    if let Some(Output { column: filter, .. }) = filter.map(|id| scope.get(id)).transpose()? {
        require(filter.data_type == DataType::Boolean, filter, "is a filter, but not BOOLEAN")?;
    }
    // States carry no codes, so a value that is picked from them gets a dictionary of its own, or none.
    if function.picks_a_value() && matches!(phase, Phase::Final(_)) {
        let is_encoded =
            output.iter().any(|it| it.column.id == column.id && it.dictionary.is_some());
        return Ok(with_own_dictionary(column, is_encoded));
    }
    let picked = aggregate.picked_column().map(|id| scope.get(id)).transpose()?;
    Ok(Output { column: column.clone(), dictionary: picked.and_then(|picked| picked.dictionary) })
}

fn check_join(join: &Join, left: &PhysicalPlan, right: &PhysicalPlan) -> Result<Vec<Output>> {
    let (left_scope, right_scope) = (Scope::new(&left.output), Scope::new(&right.output));
    for Output { column, .. } in &right.output {
        require(left_scope.get(column.id).is_err(), column, "is on both sides of a join")?;
    }
    let bounds = join.inequalities.iter().map(|it| (it.left, it.right));
    for (left, right) in join.all_keys().map(|key| (key.left, key.right)).chain(bounds) {
        let (a, b) = (left_scope.key(left)?, right_scope.key(right)?);
        require(a.column.data_type == b.column.data_type, &a.column, "is joined to another type")?;
    }
    for it in &join.inequalities {
        let open = [(it.left_open, &left_scope), (it.right_open, &right_scope)];
        for open in open.into_iter().filter_map(|(id, scope)| Some(scope.get(id?))) {
            let open = &open?.column;
            require(
                open.data_type == DataType::Boolean,
                open,
                "opens a range, but is not BOOLEAN",
            )?;
        }
        if it.comparison == it.comparison.mirrored() || join.inequalities.len() > 2 {
            return Err(invalid("a join takes up to two inequalities, of <, <=, > and >="));
        }
    }
    if join.alternatives.iter().any(Vec::is_empty) {
        return Err(invalid("an alternative of a join has no key"));
    }
    if let Some(mark) = join.kind.mark() {
        require(mark.data_type == DataType::Boolean, mark, "is a join's mark, but not BOOLEAN")?;
    }
    let others = join.residual.len() + join.alternatives.len() + join.inequalities.len();
    if matches!(join.kind, JoinKind::In(_)) && (join.keys.len(), others) != (1, 0) {
        return Err(invalid("an In join takes one key, and no other condition"));
    }
    Ok(join.kind.columns(left.output.clone(), right.output.clone()))
}

fn check_union(plan: &PhysicalPlan) -> Result<Vec<Output>> {
    for input in &plan.inputs {
        check_types(input.output.iter().map(|output| &output.column.data_type), &plan.output)?;
        for (from, to) in input.output.iter().zip(&plan.output) {
            let alike = from.dictionary.is_some() == to.dictionary.is_some();
            require(alike, &to.column, "is a union of codes and strings")?;
        }
    }
    Ok(plan.output.iter().map(as_own).collect())
}

/// The columns that a node can read.
struct Scope<'a> {
    columns: HashMap<ColumnId, &'a Output>,
    /// A scan may map a column of its table that it does not give as codes.
    in_scan: bool,
}

impl<'a> Scope<'a> {
    fn new(columns: impl IntoIterator<Item = &'a Output>) -> Self {
        let columns = columns.into_iter().map(|output| (output.column.id, output)).collect();
        Self { columns, in_scan: false }
    }

    fn get(&self, id: ColumnId) -> Result<&'a Output> {
        let missing = || invalid(format!("no input gives column #{}", id.0));
        self.columns.get(&id).copied().ok_or_else(missing)
    }

    /// A column that is grouped, joined or sorted by.
    fn key(&self, id: ColumnId) -> Result<&'a Output> {
        let key @ Output { column, .. } = self.get(id)?;
        require(types::is_comparable(&column.data_type), column, "is a key, but cannot be compared")
            .map(|()| key)
    }

    /// Checks an expression whose own result may be codes.
    fn check(&self, expr: &Expr) -> Result<()> {
        match (&expr.op, &expr.args[..]) {
            (Op::Column(id), _) => self.check_column(*id, expr),
            (Op::Mapped, [mapped]) => self.check_mapped(mapped),
            (Op::Call(function), [array, rest @ ..]) if function.runs_on_codes() => {
                self.check(array)?;
                rest.iter().try_for_each(|arg| self.check_plain(arg))
            }
            (_, args) => args.iter().try_for_each(|arg| self.check_plain(arg)),
        }
    }

    fn check_column(&self, id: ColumnId, expr: &Expr) -> Result<()> {
        let column = &self.get(id)?.column;
        require(column.data_type == expr.data_type, column, "is read as another type")
    }

    /// Checks an expression whose result is used as a value.
    fn check_plain(&self, expr: &Expr) -> Result<()> {
        if let Some(source) = coded_source(expr) {
            let Output { column, dictionary } = self.get(source)?;
            require(dictionary.is_none(), column, "is encoded, but is read as strings")?;
        }
        self.check(expr)
    }

    fn check_mapped(&self, mapped: &Expr) -> Result<()> {
        let columns = mapped.columns();
        let (Some(id), 1) = (columns.first(), columns.len()) else {
            return Err(invalid("a mapped expression must read exactly one column"));
        };
        let Output { column, dictionary } = self.get(*id)?;
        let encoded = self.in_scan || dictionary.is_some();
        let is_string = column.data_type == DataType::Utf8View;
        require(encoded && is_string, column, "is mapped, but is not an encoded string")?;
        let is_mistyped =
            &mut |it: &Expr| it.as_column().is_some() && it.data_type != column.data_type;
        require(!mapped.any(is_mistyped), column, "is read as another type")?;
        require(
            mapped.is_deterministic(),
            column,
            "is mapped by a function that is not deterministic",
        )?;
        require(!mapped.any(&mut |expr| expr.op == Op::Mapped), column, "is mapped twice")
    }
}
