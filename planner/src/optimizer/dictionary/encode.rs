//! The rewrite's second step: from the scans up, marks what is encoded and adapts each operator.
//!
//! A scan gives codes for each [candidate](super::candidates) that is wanted, and each node above says
//! which dictionary its outputs have. Groups, sorts and joins take codes as they are. In an expression,
//! each largest part that reads just one encoded string becomes an [`Op::Mapped`], which is computed
//! once for each value of the dictionary and then looked up by code. Where a dictionary has far more
//! values than there are rows, only the column itself is mapped, which decodes it for that one use.
//!
//! Decoding is otherwise put off, which is called late materialization. A `Decode` stands only before a
//! recursion, before a union with strings, before what needs an array's strings, and at the root. Each
//! leaves a note for `EXPLAIN VERBOSE`.

use std::mem;

use arrow_schema::DataType;
use hashbrown::HashMap;

use super::candidates::Candidates;
use super::expressions::{for_each_one_column_subtree, for_each_use_as_strings};
use crate::ColumnSet;
use crate::expr::{Expr, Op};
use crate::logical::Scan;
use crate::optimizer::context::Context;
use crate::optimizer::estimate::Estimate;
use crate::physical::codes::{coded_source, derives_codes, is_choice};
use crate::physical::{Aggregation, DictionaryId, Operator, Output, PhysicalPlan, Unnest};
use crate::{Column, ColumnId};

pub(super) struct Encoder<'a> {
    pub candidates: Candidates<'a>,
    pub context: &'a Context<'a>,
    pub notes: &'a mut Vec<String>,
    /// The dictionaries of the columns of the `WITH` tables that are rewritten already.
    pub shared: HashMap<ColumnId, DictionaryId>,
}

/// The encoded columns among a node's inputs.
type Encoded = HashMap<ColumnId, (Column, DictionaryId)>;

fn encoded_inputs(plan: &PhysicalPlan) -> Encoded {
    let entry = |o: &Output| Some((o.column.id, (o.column.clone(), o.dictionary?)));
    plan.input_columns().filter_map(entry).collect()
}

fn is_string(column: &Column) -> bool {
    column.data_type == DataType::Utf8View
}

fn map(expr: &mut Expr) {
    *expr = std::mem::replace(expr, Expr::literal(true)).mapped();
}

impl Encoder<'_> {
    pub fn encode_query(mut self, plan: PhysicalPlan) -> PhysicalPlan {
        let plan = self.encode_tree(plan);
        if self.candidates.options.keep_dictionaries {
            return plan;
        }
        self.decode(plan, |_| true, "last, for the result")
    }

    fn encode_tree(&mut self, mut plan: PhysicalPlan) -> PhysicalPlan {
        for input in mem::take(&mut plan.inputs) {
            let input = self.encode_tree(input);
            if matches!(plan.operator, Operator::With(_)) {
                let encoded = |output: &Output| Some((output.column.id, output.dictionary?));
                self.shared.extend(input.output.iter().filter_map(encoded));
            }
            plan.inputs.push(input);
        }
        match &mut plan.operator {
            Operator::WithScan(scan) => {
                let sources: HashMap<_, _> = scan.columns.iter().copied().collect();
                for Output { column, dictionary } in &mut plan.output {
                    *dictionary =
                        sources.get(&column.id).and_then(|id| self.shared.get(id)).copied();
                }
            }
            Operator::Scan(scan) => self.encode_scan(scan, &mut plan.output, plan.estimated_rows),
            Operator::Union => self.encode_union(&mut plan),
            Operator::Recursive(_) => {
                let all = plan.input_columns().map(|output| output.column.id).collect();
                self.decode_inputs(&mut plan, &all, "before a recursion, which may add values");
            }
            Operator::Values(_) => {
                for Output { column, dictionary } in &mut plan.output {
                    *dictionary = self.is_wanted(column).then_some(DictionaryId(column.id));
                }
            }
            _ => self.encode_node(&mut plan),
        }
        plan
    }

    /// Puts a `Decode` on top for the encoded columns that `test` picks, if there are any.
    fn decode(
        &mut self,
        plan: PhysicalPlan,
        test: impl Fn(ColumnId) -> bool,
        why: &str,
    ) -> PhysicalPlan {
        let (mut output, mut columns) = (plan.output.clone(), Vec::new());
        for Output { column, dictionary } in &mut output {
            if test(column.id) && dictionary.take().is_some() {
                self.notes.push(format!("{} is decoded {why}.", column.name));
                columns.push(column.id);
            }
        }
        if columns.is_empty() {
            return plan;
        }
        PhysicalPlan { output, ..plan.under(Operator::Decode(columns)) }
    }

    fn decode_inputs(&mut self, plan: &mut PhysicalPlan, columns: &ColumnSet, why: &str) {
        let inputs = mem::take(&mut plan.inputs).into_iter();
        plan.inputs =
            inputs.map(|input| self.decode(input, |id| columns.contains(&id), why)).collect();
    }

    fn encode_scan(&mut self, scan: &mut Scan, output: &mut [Output], rows: f64) {
        let has_dictionary =
            |column: &Column| self.candidates.dictionaries.contains_key(&column.id);
        for Output { column, dictionary } in output.iter_mut().filter(|o| has_dictionary(&o.column))
        {
            if self.candidates.wanted.contains(&column.id) {
                *dictionary = Some(DictionaryId(column.id));
            } else {
                let stored = scan.columns.iter().find(|(read, _)| read.id == column.id);
                let name =
                    stored.map_or(&*column.name, |(_, at)| scan.table.schema.field(*at).name());
                let table = &scan.table.name;
                self.notes
                    .push(format!("{table}.{name} is not encoded: no operator gains from it."));
            }
        }
        let columns = scan.columns.iter().map(|(column, _)| column).filter(|c| has_dictionary(c));
        let encoded: Encoded = columns.map(|c| (c.id, (c.clone(), DictionaryId(c.id)))).collect();
        if encoded.is_empty() || scan.predicates.is_empty() {
            return;
        }
        // A comparison costs little even on a large dictionary. A function is weighed against
        // the rows that the other predicates leave.
        let table = Estimate::table(scan, self.context.catalog);
        for predicate in &mut scan.predicates {
            let calls = predicate.any(&mut |expr| matches!(expr.op, Op::Call(_)));
            let reaching = if calls { rows / table.selectivity(predicate) } else { f64::MAX };
            self.map_strings(predicate, &encoded, reaching);
        }
    }

    fn encode_union(&mut self, plan: &mut PhysicalPlan) {
        let mut mixed = ColumnSet::new();
        for (position, Output { column, dictionary }) in plan.output.iter_mut().enumerate() {
            let sources = || plan.inputs.iter().filter_map(|input| input.output.get(position));
            if sources().all(|source| source.dictionary.is_some()) {
                *dictionary = Some(DictionaryId(column.id));
            } else {
                mixed.extend(sources().map(|source| source.column.id));
            }
        }
        self.decode_inputs(plan, &mixed, "before a union, whose other input is not encoded");
    }

    /// Adapts a node to its inputs, which are already rewritten.
    fn encode_node(&mut self, plan: &mut PhysicalPlan) {
        let Some(rows) = plan.rows_evaluated() else { return };
        self.prepare_arrays(plan);
        let encoded = encoded_inputs(plan);
        let dictionary_of = |id| encoded.get(&id).map(|(_, dictionary)| *dictionary);
        // The input column whose codes a new column has.
        let mut sources = HashMap::new();
        match &mut plan.operator {
            Operator::Project(expressions) => {
                for (expr, output) in expressions.iter_mut().zip(&mut plan.output) {
                    output.dictionary =
                        self.encode_projection(expr, &output.column, &encoded, rows);
                }
                return;
            }
            Operator::Aggregate(Aggregation { aggregates, .. }) => {
                let picks = aggregates.iter();
                sources.extend(picks.filter_map(|it| Some((it.column.id, it.picked_column()?))));
            }
            Operator::Unnest(Unnest { array, element }) => _ = sources.insert(*element, *array),
            Operator::Window(window) => sources.extend(window.picked_columns()),
            Operator::Expand(expand) => sources.extend(expand.sources()),
            _ => {}
        }
        for expr in plan.operator.row_expressions_mut() {
            self.map_strings(expr, &encoded, rows);
        }
        for Output { column, dictionary } in &mut plan.output {
            *dictionary = dictionary_of(*sources.get(&column.id).unwrap_or(&column.id));
        }
    }

    /// Rewrites the expression for `column`, and gives that column's dictionary.
    fn encode_projection(
        &mut self,
        expr: &mut Expr,
        column: &Column,
        encoded: &Encoded,
        rows: f64,
    ) -> Option<DictionaryId> {
        let values = self.candidates.derived_values(expr).filter(|_| self.is_wanted(column));
        if values.is_some() && expr.only_column().is_none() {
            self.map_choices(expr, encoded, rows);
        } else if expr.as_column().is_none() {
            self.map_strings(expr, encoded, rows);
        }
        if !derives_codes(expr) {
            return Some(encoded.get(&coded_source(expr)?)?.1);
        }
        // An array's element has become a column since the candidates were found.
        self.candidates.derive(column.id, values?);
        Some(DictionaryId(column.id))
    }

    fn is_wanted(&self, column: &Column) -> bool {
        is_string(column) && self.candidates.wanted.contains(&column.id)
    }

    /// Like [`map_strings`](Self::map_strings), but a column that is only chosen keeps its codes.
    fn map_choices(&mut self, expr: &mut Expr, encoded: &Encoded, rows: f64) {
        for position in 0..expr.args.len() {
            let (is_choice, arg) = (is_choice(expr, position), &mut expr.args[position]);
            match arg.as_column() {
                Some(id) if is_choice && encoded.contains_key(&id) => map(arg),
                None if is_choice && arg.only_column().is_none() => {
                    self.map_choices(arg, encoded, rows)
                }
                _ => self.map_strings(arg, encoded, rows),
            }
        }
    }

    /// Puts every encoded string of `expr` inside a `Mapped`, which is as large as it can be.
    fn map_strings(&mut self, expr: &mut Expr, encoded: &Encoded, rows: f64) {
        for_each_one_column_subtree(expr, &mut |subtree, id| {
            let Some((column, dictionary)) = encoded.get(&id).filter(|(c, _)| is_string(c)) else {
                return;
            };
            let dictionary = self.candidates.dictionaries.get(&dictionary.0);
            let objection = match subtree.op {
                Op::Column(_) => Some("that also reads other columns, or is not deterministic"),
                _ => dictionary.and_then(|dictionary| self.candidates.objection(*dictionary, rows)),
            };
            match objection {
                None => map(subtree),
                Some(why) => {
                    self.notes.push(format!("{} is decoded in an expression: {why}.", column.name));
                    map_columns(subtree);
                }
            }
        });
    }

    /// Leaves an encoded array only where the node can use its codes.
    ///
    /// An element that an expression goes on with, as in `upper(tags[1])`, becomes a column of a
    /// `Project` below, so that it can be mapped. For any other use the array is decoded.
    fn prepare_arrays(&mut self, plan: &mut PhysicalPlan) {
        let arrays =
            plan.input_columns().filter(|o| o.dictionary.is_some() && !is_string(&o.column));
        let arrays: ColumnSet = arrays.map(|output| output.column.id).collect();
        if arrays.is_empty() {
            return;
        }
        let mut decoded = ColumnSet::new();
        if !matches!(plan.operator, Operator::Unnest(_)) {
            decoded.extend(plan.operator.operands().into_iter().filter(|id| arrays.contains(id)));
        }
        let (mut elements, has_one_input) = (Vec::<(Output, Expr)>::new(), plan.inputs.len() == 1);
        for expr in plan.operator.row_expressions_mut() {
            for_each_use_as_strings(expr, &mut |used, array| {
                if !arrays.contains(&array) {
                    return;
                }
                if has_one_input && used.data_type == DataType::Utf8View && used.is_movable() {
                    let column = self.context.new_column("element", DataType::Utf8View);
                    let element = mem::replace(used, Expr::column(&column));
                    elements.push((column.into(), element));
                } else {
                    decoded.insert(array);
                }
            });
        }
        if let Some(input) = plan.inputs.pop_if(|_| !elements.is_empty()) {
            for (output, element) in &elements {
                coded_source(element)
                    .inspect(|array| self.candidates.inherit(output.column.id, *array));
            }
            let mut project = input.extended(elements);
            self.encode_node(&mut project);
            plan.inputs.push(project);
        }
        self.decode_inputs(plan, &decoded, "before an operation that needs the array's strings");
    }
}

/// Decodes each use of a column where it stands.
fn map_columns(expr: &mut Expr) {
    match expr.op {
        Op::Column(_) => map(expr),
        _ => expr.args.iter_mut().for_each(map_columns),
    }
}
