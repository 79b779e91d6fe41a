//! Makes one table of the aggregates that group the same rows by the same keys.
//!
//! That saves a pass, and a float sum that a query writes twice then equals itself.

use hashbrown::HashMap;

use super::Query;
use crate::expr::Expr;
use crate::logical::{Aggregate, LogicalPlan, WithScan, WithTable, passed_on};
use crate::optimizer::context::Context;
use crate::{Column, ColumnId};

/// What an aggregate groups, without the ids and names that tell two copies apart.
#[derive(PartialEq, Eq, Hash)]
struct Fingerprint {
    source: LogicalPlan,
    keys: Vec<Expr>,
    /// The arguments that can fail, which must not meet the groups that only another reader wants.
    fallible: Vec<Expr>,
}

/// An aggregate node, with its keys and arguments as expressions of the rows below its projection.
struct Grouping {
    source: LogicalPlan,
    keys: Vec<(Column, Expr)>,
    aggregates: Vec<(Aggregate, Vec<Expr>)>,
}

/// A table of the query, in the order of definition.
enum Entry {
    Written(LogicalPlan),
    /// The first of some like aggregates, with the ids that the fingerprint's stand for in it.
    Merged(Grouping, HashMap<ColumnId, ColumnId>),
}

struct Merger<'a> {
    /// For each fingerprint that is repeated, its place in `entries` once it has one.
    repeated: HashMap<Fingerprint, Option<usize>>,
    entries: Vec<(WithTable, Entry)>,
    context: &'a Context<'a>,
}

impl Query {
    pub(in crate::optimizer) fn share_aggregates(self, context: &Context) -> Self {
        let mut nodes = Vec::new();
        for tree in self.tables.iter().map(|(_, plan)| plan).chain([&self.body]) {
            tree.for_each(&mut |node| nodes.extend(shape(node).map(|shape| (shape, node))));
        }
        // Fingerprints are copies, so they are made only of nodes that look alike.
        let alike = repeats(nodes.iter().map(|(shape, _)| *shape));
        let suspects = nodes.iter().filter(|(shape, _)| alike.contains_key(shape));
        let repeated =
            repeats(suspects.filter_map(|(_, node)| Some(Grouping::of(node)?.fingerprint().0)));
        if repeated.is_empty() {
            return self;
        }
        let mut merger = Merger { repeated, entries: Vec::new(), context };
        for (table, plan) in self.tables {
            let plan = merger.visit(plan);
            merger.entries.push((table, Entry::Written(plan)));
        }
        let body = merger.visit(self.body);
        let tables = merger.entries.into_iter().map(|(table, entry)| match entry {
            Entry::Written(plan) => (table, plan),
            Entry::Merged(grouping, _) => (table, grouping.into_plan(context)),
        });
        Self { tables: tables.collect(), body }
    }
}

/// The items that occur more than once.
fn repeats<T: Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> HashMap<T, Option<usize>> {
    let counts = itertools::Itertools::counts(items).into_iter();
    counts.filter(|(_, count)| *count > 1).map(|(item, _)| (item, None)).collect()
}

/// For an aggregate, the number of its keys and of the leaves below it.
fn shape(node: &LogicalPlan) -> Option<(usize, usize)> {
    let LogicalPlan::Aggregate { keys, input, .. } = node else { return None };
    let mut leaves = 0;
    input.for_each(&mut |node| leaves += usize::from(node.inputs().next().is_none()));
    Some((keys.len(), leaves))
}

impl Merger<'_> {
    fn visit(&mut self, node: LogicalPlan) -> LogicalPlan {
        let found = Grouping::of(&node).map(|grouping| (grouping.fingerprint(), grouping));
        let Some(((fingerprint, new_ids), mut own)) =
            found.filter(|((fingerprint, _), _)| self.repeated.contains_key(fingerprint))
        else {
            return node.map_inputs(|input| self.visit(input));
        };
        let place = self.repeated[&fingerprint].unwrap_or_else(|| {
            let keys = own.keys.clone();
            let first =
                Grouping { source: self.visit(own.source.take()), keys, aggregates: vec![] };
            let old_ids = new_ids.iter().map(|(old, new)| (*new, *old)).collect();
            let table = self.context.new_table("aggregate");
            self.entries.push((table, Entry::Merged(first, old_ids)));
            self.entries.len() - 1
        });
        self.repeated.insert(fingerprint, Some(place));
        let (table, Entry::Merged(shared, old_ids)) = &mut self.entries[place] else { return node };

        let mut columns: Vec<_> = own.keys.into_iter().map(|(key, _)| key).zip(0..).collect();
        for (aggregate, mut inputs) in own.aggregates {
            inputs.iter_mut().for_each(|expr| expr.rename_columns(&|id| old_ids[&new_ids[&id]]));
            let work = |it: &Aggregate| {
                (it.function.clone(), it.distinct, it.filter.is_some(), it.phase.clone())
            };
            let is_same = |(other, its): &(_, _)| work(other) == work(&aggregate) && *its == inputs;
            let position = shared.aggregates.iter().position(is_same).unwrap_or_else(|| {
                shared.aggregates.push((aggregate.clone(), inputs));
                shared.aggregates.len() - 1
            });
            columns.push((aggregate.column, shared.keys.len() + position));
        }
        LogicalPlan::WithScan(WithScan { table: table.clone(), columns })
    }
}

impl Grouping {
    /// Nothing, unless the node is an aggregate whose input gives the same rows at any time.
    fn of(node: &LogicalPlan) -> Option<Self> {
        let LogicalPlan::Aggregate { input, keys, aggregates } = node else { return None };
        if !input.is_deterministic() || input.reads_working_table() {
            return None;
        }
        let (source, columns) = match &**input {
            LogicalPlan::Project { input, columns } => (&**input, columns.clone()),
            other => (other, other.columns().iter().map(passed_on).collect()),
        };
        let inputs: HashMap<_, _> = columns.into_iter().map(|input| (input.0.id, input)).collect();
        let with_argument = |aggregate: &Aggregate| {
            let exprs = aggregate.inputs().map(|id| Some(inputs.get(&id)?.1.clone()));
            Some((aggregate.clone(), exprs.collect::<Option<_>>()?))
        };
        Some(Self {
            keys: keys.iter().map(|key| inputs.get(key).cloned()).collect::<Option<_>>()?,
            aggregates: aggregates.iter().map(with_argument).collect::<Option<_>>()?,
            source: source.clone(),
        })
    }

    /// The fingerprint, and its id for each of the source's.
    fn fingerprint(&self) -> (Fingerprint, HashMap<ColumnId, ColumnId>) {
        let mut ids = (0..).map(ColumnId);
        let (source, new_ids) =
            self.source.clone().renumbered(|| ids.next().unwrap_or(ColumnId(0)));
        let no_name = std::sync::Arc::<str>::default();
        let source = source.transform(&mut |mut node| {
            node.for_each_own_column(|column| column.name = no_name.clone());
            node
        });
        let mut keys: Vec<_> = self.keys.iter().map(|(_, expr)| expr.clone()).collect();
        let rename = |id| new_ids.get(&id).copied().unwrap_or(id);
        let arguments = self.aggregates.iter().flat_map(|(_, arguments)| arguments);
        let mut fallible: Vec<_> = arguments.filter(|it| it.can_fail()).cloned().collect();
        keys.iter_mut().chain(&mut fallible).for_each(|expr| expr.rename_columns(&rename));
        (Fingerprint { source, keys, fallible }, new_ids)
    }

    /// Every column gets a new id, since the first reader has taken the old ones.
    fn into_plan(self, context: &Context) -> LogicalPlan {
        let renewed = |column: &Column| column.with_id(context.new_id());
        let mut columns: Vec<_> =
            self.keys.into_iter().map(|(key, e)| (renewed(&key), e)).collect();
        let keys = columns.iter().map(|(key, _)| key.id).collect();
        let aggregates = self.aggregates.into_iter().map(|(mut aggregate, exprs)| {
            for (input, expr) in aggregate.inputs_mut().zip(exprs) {
                let known = columns.iter().position(|(_, other)| *other == expr);
                let position = known.unwrap_or_else(|| {
                    columns.push((context.new_column("argument", expr.data_type.clone()), expr));
                    columns.len() - 1
                });
                *input = columns[position].0.id;
            }
            Aggregate { column: renewed(&aggregate.column), ..aggregate }
        });
        let aggregates = aggregates.collect();
        let input = Box::new(LogicalPlan::Project { input: Box::new(self.source), columns });
        LogicalPlan::Aggregate { input, keys, aggregates }.renumbered(|| context.new_id()).0
    }
}
