//! Prints a physical tree: a line for each node, with its inputs indented below it.

use hashbrown::HashMap;
use itertools::Itertools;

use super::{Aggregation, Join, JoinKey, KeyProbe, Operator, Output, PhysicalPlan, Sort, Unnest};
use crate::expr::Expr;
use crate::logical::{Aggregate, JoinKind, Limit, Metadata, Phase, Scan, SortKey};
use crate::logical::{Expand, Frame, Window, WindowColumn};
use crate::{Column, ColumnId};

impl PhysicalPlan {
    /// The lines of `EXPLAIN` for a [checked](Self::check) tree: this node's, and then those of
    /// each input in turn.
    pub fn describe(&self) -> Vec<String> {
        self.lines(false)
    }

    /// Each line ends with the node's output, in which `name:dict` is a column that has codes of
    /// its own dictionary, and `name:dict(other)` one that has those of `other`.
    pub(crate) fn lines(&self, with_estimates: bool) -> Vec<String> {
        let mut printer = Printer { with_estimates, ..Printer::default() };
        printer.name_columns(self);
        let mut lines = Vec::new();
        printer.print(self, 0, &mut lines);
        lines
    }
}

#[derive(Default)]
struct Printer {
    with_estimates: bool,
    names: HashMap<ColumnId, String>,
    uses_of_name: HashMap<String, usize>,
}

impl Printer {
    /// Names each column where it is defined. A repeated name gets a number.
    fn name_columns(&mut self, plan: &PhysicalPlan) {
        plan.inputs.iter().for_each(|input| self.name_columns(input));
        if let Operator::Scan(scan) | Operator::KeyProbe(KeyProbe { scan, .. }) = &plan.operator {
            scan.columns.iter().for_each(|(column, _)| self.name_column(column));
        }
        plan.output.iter().for_each(|output| self.name_column(&output.column));
    }

    fn name_column(&mut self, Column { id, name, .. }: &Column) {
        self.names.entry(*id).or_insert_with(|| {
            let uses = self.uses_of_name.entry(name.to_string()).or_default();
            *uses += 1;
            if *uses == 1 { name.to_string() } else { format!("{name}#{uses}") }
        });
    }

    fn print(&self, plan: &PhysicalPlan, depth: usize, lines: &mut Vec<String>) {
        let output = plan.output.iter().map(|output| self.output(output)).join(", ");
        let mut line = format!("{}{} -> [{output}]", "  ".repeat(depth), self.operator(plan));
        if self.with_estimates {
            line += &format!(" rows={:.0}", plan.estimated_rows);
        }
        lines.push(line);
        plan.inputs.iter().for_each(|input| self.print(input, depth + 1, lines));
    }

    fn operator(&self, plan: &PhysicalPlan) -> String {
        let names = |ids: &[ColumnId]| ids.iter().map(|id| self.name(*id)).join(", ");
        let words = match &plan.operator {
            Operator::Scan(scan) => {
                vec![format!("Scan {}", scan.table.name), self.clause("where", &scan.predicates)]
            }
            Operator::KeyProbe(KeyProbe { scan, keys }) => vec![
                format!("KeyProbe {} on {}", scan.table.name, self.probe_keys(scan, keys)),
                self.clause("where", &scan.predicates),
            ],
            Operator::MetaScan(scan) => {
                let column = |position: usize| scan.table.schema.field(position).name();
                let mut facts = scan.columns.iter().map(|(_, fact)| match *fact {
                    Metadata::RowCount => "count(*)".to_owned(),
                    Metadata::Min(position) => format!("min({})", column(position)),
                    Metadata::Max(position) => format!("max({})", column(position)),
                    Metadata::Dictionary(position) => format!("dict_merge({})", column(position)),
                });
                vec![format!("MetaScan {}", scan.table.name), facts.join(", ")]
            }
            Operator::Values(rows) => vec![match rows.len() {
                0 => "Empty".to_owned(),
                1 => format!("Values ({})", self.list(&rows[0], ", ")),
                count => format!("Values {count} rows"),
            }],
            Operator::Filter(predicates) => vec![self.clause("Filter", predicates)],
            Operator::Project(expressions) => {
                let mut computed = (plan.output.iter().zip(expressions))
                    .filter(|(output, expr)| expr.as_column() != Some(output.column.id))
                    .map(|(output, expr)| (self.name(output.column.id), self.expr(expr)))
                    .map(|(name, expr)| format!("{name} := {expr}"));
                vec!["Project".to_owned(), computed.join(", ")]
            }
            Operator::Aggregate(Aggregation { keys, aggregates }) => vec![
                "Aggregate".to_owned(),
                aggregates.iter().map(|aggregate| self.aggregate(aggregate)).join(", "),
                if keys.is_empty() { String::new() } else { format!("by {}", names(keys)) },
            ],
            Operator::Join(join) => self.join(join),
            Operator::Union => vec!["Union".to_owned()],
            Operator::With(tables) => {
                vec!["With".to_owned(), tables.iter().map(|table| &table.name).join(", ")]
            }
            Operator::Recursive(it) => {
                vec![format!(
                    "Recursive {}{}",
                    it.table.name,
                    if it.distinct { " distinct" } else { "" }
                )]
            }
            Operator::WithScan(scan) => vec![format!("WithScan {}", scan.table.name)],
            Operator::Unnest(Unnest { array, .. }) => vec![format!("Unnest {}", self.name(*array))],
            Operator::Sort(Sort { keys, limit }) => {
                let keys = keys.iter().map(|key| self.sort_key(key)).join(", ");
                [vec![format!("Sort {keys}")], self.limit("limit", limit)].concat()
            }
            Operator::Window(window) => self.window(window),
            Operator::Expand(Expand { keys, sets, .. }) => {
                let set = |set: &Vec<usize>| set.iter().map(|at| self.name(keys[*at].1)).join(", ");
                vec![format!("Expand ({})", sets.iter().map(set).join("), ("))]
            }
            Operator::Limit(limit) => [vec!["Limit".to_owned()], self.limit("", limit)].concat(),
            Operator::Decode(columns) => vec![format!("Decode {}", names(columns))],
        };
        words.iter().map(|word| word.trim_start()).filter(|word| !word.is_empty()).join(" ")
    }

    fn name(&self, id: ColumnId) -> String {
        self.names.get(&id).cloned().unwrap_or_else(|| format!("#{}", id.0))
    }

    fn output(&self, Output { column, dictionary }: &Output) -> String {
        let name = self.name(column.id);
        match dictionary {
            None => name,
            Some(dictionary) if dictionary.0 == column.id => format!("{name}:dict"),
            Some(dictionary) => format!("{name}:dict({})", self.name(dictionary.0)),
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        expr.display(&|id| self.name(id))
    }

    fn list(&self, expressions: &[Expr], separator: &str) -> String {
        expressions.iter().map(|expr| self.expr(expr)).join(separator)
    }

    /// The keyword and the expressions, or nothing if there are none.
    fn clause(&self, keyword: &str, expressions: &[Expr]) -> String {
        if expressions.is_empty() {
            return String::new();
        }
        format!("{keyword} {}", self.list(expressions, ", "))
    }

    fn limit(&self, keyword: &str, Limit { count, offset }: &Limit) -> Vec<String> {
        vec![self.clause(keyword, count.as_slice()), self.clause("offset", offset.as_slice())]
    }

    fn probe_keys(&self, scan: &Scan, keys: &[Vec<Expr>]) -> String {
        let names = scan.table.primary_key.iter().map(|at| scan.table.schema.field(*at).name());
        let mut lists = names.zip(keys).map(|(name, values)| match &values[..] {
            [value] => format!("{name} = {}", self.expr(value)),
            _ => format!("{name} IN ({})", self.list(values, ", ")),
        });
        lists.join(" AND ")
    }

    fn aggregate(&self, aggregate: &Aggregate) -> String {
        let distinct = if aggregate.distinct { "DISTINCT " } else { "" };
        let phase = match aggregate.phase {
            Phase::Whole => "",
            Phase::Partial => "partial ",
            Phase::Merge(_) => "merge ",
            Phase::Final(_) => "final ",
        };
        let arguments = match &aggregate.arguments[..] {
            [] => "*".to_owned(),
            ids => ids.iter().map(|id| self.name(*id)).join(", "),
        };
        let filter = aggregate.filter.map(|id| format!(" filter {}", self.name(id)));
        let (name, filter) = (aggregate.function.name(), filter.unwrap_or_default());
        format!("{phase}{name}({distinct}{arguments}){filter}")
    }

    fn window(&self, Window { partition_by, order_by, columns, top }: &Window) -> Vec<String> {
        vec![
            "Window".to_owned(),
            columns.iter().map(|column| self.window_column(column)).join(", "),
            prefixed("by", partition_by.iter().map(|id| self.name(*id)).join(", ")),
            prefixed("order", order_by.iter().map(|key| self.sort_key(key)).join(", ")),
            prefixed("top", top.iter().join("")),
        ]
    }

    fn window_column(&self, own: &WindowColumn) -> String {
        let mut text = own.aggregate().map(|it| self.aggregate(&it)).unwrap_or_else(|| {
            let mut arguments = own.arguments.iter().map(|id| self.name(*id));
            let (value, count) = (arguments.next(), own.count.as_ref().map(|it| self.expr(it)));
            let arguments = value.into_iter().chain(count).chain(arguments).join(", ");
            let nulls = if own.ignore_nulls { " IGNORE NULLS" } else { "" };
            format!("{}({arguments}{nulls})", own.function.name())
        });
        if own.frame != Frame::default() {
            text += &format!(" {}", own.frame.display(&|offset| self.expr(offset)));
        }
        text
    }

    fn join(
        &self,
        Join { kind, keys, alternatives, inequalities, residual }: &Join,
    ) -> Vec<String> {
        let all = |keys: &[JoinKey]| keys.iter().map(|key| self.join_key(key)).collect_vec();
        let any = alternatives.iter().map(|keys| all(keys).join(" AND ")).join(" OR ");
        let on = all(keys)
            .into_iter()
            .chain((!any.is_empty()).then(|| format!("({any})")))
            .join(" AND ");
        let bounds = inequalities.iter();
        let mut bounds = bounds
            .map(|it| format!("{} {} {}", self.name(it.left), it.comparison, self.name(it.right)));
        vec![
            format!("Join {}", kind_name(kind)),
            prefixed("on", on),
            prefixed("range", bounds.join(" AND ")),
            self.clause("where", residual),
        ]
    }

    fn join_key(&self, key: &JoinKey) -> String {
        let equals = if key.null_safe { "IS NOT DISTINCT FROM" } else { "=" };
        format!("{} {equals} {}", self.name(key.left), self.name(key.right))
    }

    fn sort_key(&self, key: &SortKey) -> String {
        let direction = if key.descending { " DESC" } else { "" };
        let nulls = if key.nulls_first { " NULLS FIRST" } else { "" };
        format!("{}{direction}{nulls}", self.name(key.column))
    }
}

fn prefixed(keyword: &str, list: String) -> String {
    if list.is_empty() { list } else { format!("{keyword} {list}") }
}

fn kind_name(kind: &JoinKind) -> &'static str {
    match kind {
        JoinKind::Inner => "inner",
        JoinKind::Left => "left",
        JoinKind::Right => "right",
        JoinKind::Full => "full",
        JoinKind::Semi => "semi",
        JoinKind::Anti => "anti",
        JoinKind::RightSemi => "right semi",
        JoinKind::RightAnti => "right anti",
        JoinKind::Single => "single",
        JoinKind::Exists(_) => "exists",
        JoinKind::RightSingle => "right single",
        JoinKind::RightExists(_) => "right exists",
        JoinKind::In(_) => "in",
    }
}
