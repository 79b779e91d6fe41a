//! Builds a bushy join tree by always making the join with the smallest result next.

use std::collections::BTreeMap;

use arrow_schema::DataType;
use hashbrown::HashMap;
use itertools::Itertools;

use crate::ColumnId;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::estimate::Estimate;
use crate::optimizer::predicate::{Equality, equality_classes};
use crate::optimizer::predicate::{equal_columns, filtered};

/// About how many pairs a join with no key tries in the time that a join takes to give a row.
const PAIRS_PER_ROW: f64 = 4.0;

/// A tree, and what it is expected to give.
pub(super) struct Input {
    pub plan: LogicalPlan,
    pub estimate: Estimate,
}

/// A semi or anti join, which can filter any tree that has the columns it reads.
pub(super) struct SemiJoin {
    pub right: Input,
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
}

/// Joins that may be made in any order.
#[derive(Default)]
pub(super) struct Graph {
    pub inputs: Vec<Input>,
    pub conditions: Vec<Expr>,
    pub semi_joins: Vec<SemiJoin>,
    /// Those that can fail or are not deterministic, and so follow all others, in this order.
    pub last_conditions: Vec<Expr>,
}

/// Some of a graph's inputs, already joined.
struct Tree {
    input: Input,
    /// For each class of equal columns, the one that stands for it here, and its table's rows.
    /// That is the largest table's, whose scan gains most from a filter on the key.
    keys: BTreeMap<usize, (Expr, f64)>,
}

#[derive(Clone, Copy)]
enum Step {
    Join { left: usize, right: usize },
    SemiJoin { tree: usize, semi_join: usize },
}

#[derive(Default)]
struct Search {
    trees: BTreeMap<usize, Tree>,
    tree_of: HashMap<ColumnId, usize>,
    /// The conditions that are still to be placed, apart from equalities of columns.
    conditions: Vec<Expr>,
    semi_joins: BTreeMap<usize, SemiJoin>,
    /// The steps that can be taken, with their costs.
    steps: Vec<(f64, Step)>,
    /// The tree that the last cross join made.
    product: Option<usize>,
}

impl Graph {
    pub fn solve(mut self) -> Input {
        // Ties are settled by place, so places must not come from the order in the query.
        self.inputs.sort_by_cached_key(|input| {
            let names = input.plan.columns().into_iter().map(|column| column.name).collect_vec();
            (input.estimate.rows.to_bits(), names)
        });
        let classes = equality_classes(&self.conditions).into_iter().enumerate();
        let class_of = classes.flat_map(|(at, class)| class.into_iter().map(move |id| (id, at)));
        let class_of = class_of.collect();
        self.conditions.retain(|condition| equal_columns(condition).is_none());
        let semi_joins = self.semi_joins.into_iter().enumerate().collect();
        let mut search = Search { conditions: self.conditions, semi_joins, ..Search::default() };
        for (place, input) in self.inputs.iter().enumerate() {
            search.tree_of.extend(input.plan.columns().iter().map(|column| (column.id, place)));
        }
        for (place, input) in self.inputs.into_iter().enumerate() {
            search.add(place, Tree::leaf(input, &class_of));
        }
        search.run(self.last_conditions)
    }
}

fn equals(a: &Expr, b: &Expr) -> Expr {
    Expr::from_parts(Op::Compare(Comparison::Equal), vec![a.clone(), b.clone()], DataType::Boolean)
}

impl Tree {
    fn leaf(input: Input, class_of: &HashMap<ColumnId, usize>) -> Self {
        let (mut keys, mut equalities) = (BTreeMap::new(), Vec::new());
        for column in &input.plan.columns() {
            let Some(class) = class_of.get(&column.id) else { continue };
            let key = Expr::column(column);
            if let Some((other, _)) =
                keys.insert(*class, (key.clone(), input.estimate.largest_table))
            {
                equalities.push(equals(&other, &key));
            }
        }
        Self { input: Input { plan: filtered(input.plan, equalities), ..input }, keys }
    }

    /// One equality for each class that both trees have: any more would follow from it.
    fn equalities(&self, other: &Self) -> Vec<Expr> {
        let keys = self.keys.iter();
        keys.filter_map(|(class, (key, _))| Some(equals(key, &other.keys.get(class)?.0))).collect()
    }
}

impl Input {
    fn join(self, right: Self, kind: JoinKind, conditions: Vec<Expr>) -> Self {
        let estimate = self.estimate.join(right.estimate, &kind, &conditions);
        let (left, right) = (Box::new(self.plan), Box::new(right.plan));
        Self { plan: LogicalPlan::Join { left, right, kind, conditions }, estimate }
    }
}

impl Search {
    fn run(mut self, mut last_conditions: Vec<Expr>) -> Input {
        loop {
            let cheapest = self.steps.iter().min_by(|a, b| a.0.total_cmp(&b.0));
            match cheapest.map(|(_, step)| *step) {
                Some(Step::Join { left, right }) => self.join(left, right, Vec::new()),
                Some(Step::SemiJoin { tree, semi_join }) => self.semi_join(tree, semi_join),
                None if self.trees.len() > 1 => self.join_unconnected(&mut last_conditions),
                None => break,
            }
        }
        let (_, Tree { mut input, .. }) = self.trees.pop_first().expect("a graph has an input");
        match &mut input.plan {
            LogicalPlan::Join { kind: JoinKind::Inner, conditions, .. } => {
                conditions.extend(last_conditions);
            }
            plan => *plan = filtered(plan.take(), last_conditions),
        }
        input
    }

    /// Whether `condition` reads no tree but these. A semi join's right side is no tree.
    fn is_within(&self, condition: &Expr, trees: [usize; 2]) -> bool {
        condition.reads_only(&|id| self.tree_of.get(&id).is_none_or(|tree| trees.contains(tree)))
    }

    fn is_key(&self, condition: &Expr, left: usize) -> bool {
        Equality::of(condition, &|id| self.tree_of.get(&id) == Some(&left)).is_some()
    }

    /// Adds a tree, and the steps that it makes possible.
    fn add(&mut self, place: usize, tree: Tree) {
        let estimate = &tree.input.estimate;
        for (&right, other) in &self.trees {
            let equalities = tree.equalities(other);
            let others = self.conditions.iter().filter(|c| self.is_within(c, [place, right]));
            let conditions = equalities.iter().chain(others).collect_vec();
            if conditions.is_empty() {
                continue;
            }
            let other = &other.input.estimate;
            let keyed = conditions.iter().any(|condition| self.is_key(condition, place));
            let tried = if keyed { 0.0 } else { estimate.rows * other.rows / PAIRS_PER_ROW };
            let rows = estimate.join_rows(other, &JoinKind::Inner, conditions);
            self.steps.push((rows.max(tried), Step::Join { left: place, right }));
        }
        for (&semi_join, SemiJoin { right, kind, conditions }) in &self.semi_joins {
            if conditions.iter().all(|condition| self.is_within(condition, [place; 2])) {
                let rows = estimate.join_rows(&right.estimate, kind, conditions);
                self.steps.push((rows, Step::SemiJoin { tree: place, semi_join }));
            }
        }
        self.trees.insert(place, tree);
    }

    /// Takes a tree out, with the steps that need it.
    fn remove(&mut self, place: usize) -> Tree {
        self.steps.retain(|(_, step)| match *step {
            Step::Join { left, right } => left != place && right != place,
            Step::SemiJoin { tree, .. } => tree != place,
        });
        self.trees.remove(&place).expect("a step is dropped with its tree")
    }

    fn join(&mut self, place: usize, other: usize, last_conditions: Vec<Expr>) {
        let (mut left, right) = (self.remove(place), self.remove(other));
        let mut conditions = left.equalities(&right);
        for condition in std::mem::take(&mut self.conditions) {
            let is_placed = self.is_within(&condition, [place, other]);
            if is_placed { &mut conditions } else { &mut self.conditions }.push(condition);
        }
        conditions.extend(last_conditions);
        for (class, key) in right.keys {
            if left.keys.get(&class).is_none_or(|own| own.1 < key.1) {
                left.keys.insert(class, key);
            }
        }
        self.tree_of.values_mut().filter(|tree| **tree == other).for_each(|tree| *tree = place);
        let input = left.input.join(right.input, JoinKind::Inner, conditions);
        self.add(place, Tree { input, ..left });
    }

    fn semi_join(&mut self, place: usize, taken: usize) {
        self.steps.retain(
            |(_, step)| !matches!(step, Step::SemiJoin { semi_join, .. } if *semi_join == taken),
        );
        let join = self.semi_joins.remove(&taken).expect("a step is dropped with its semi join");
        let tree = self.remove(place);
        let input = tree.input.join(join.right, join.kind, join.conditions);
        self.add(place, Tree { input, ..tree });
    }

    /// The two trees that `condition` could join as a key.
    fn keyed_pair(&self, condition: &Expr) -> Option<[usize; 2]> {
        let mut trees = Vec::new();
        condition.for_each_column(&mut |id| trees.extend(self.tree_of.get(&id).copied()));
        trees.into_iter().unique().collect_array().filter(|[left, _]| self.is_key(condition, *left))
    }

    /// Joins two trees that no movable condition connects: by the first of `last_conditions` that
    /// can be a key, with those before it that may guard it, or else as a cross join.
    fn join_unconnected(&mut self, last_conditions: &mut Vec<Expr>) {
        let deterministic = last_conditions.iter().take_while(|c| c.is_deterministic());
        let key = deterministic.enumerate().find_map(|(at, c)| Some((at, self.keyed_pair(c)?)));
        if let Some((at, pair)) = key {
            let conditions =
                last_conditions.extract_if(..=at, |c| self.is_within(c, pair)).collect();
            return self.join(pair[0], pair[1], conditions);
        }
        let rows = |place: &usize| self.trees[place].input.estimate.rows;
        let by_size = self.trees.keys().copied().sorted_by(|a, b| rows(a).total_cmp(&rows(b)));
        // One product grows and streams. Of two, one would have to be held in memory.
        let product = self.product.filter(|place| self.trees.contains_key(place));
        let by_size = product.into_iter().chain(by_size).unique().collect_vec();
        self.product = Some(by_size[1]);
        self.join(by_size[1], by_size[0], Vec::new());
    }
}
