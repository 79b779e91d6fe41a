//! Builds a bushy join tree from a join graph.
//!
//! Each input starts as a tree of its own, and each step joins two trees or applies a semi join to one.
//! While there are too many for an [exhaustive](super::exhaustive) search, the step with the smallest
//! estimated result is taken next, which is Fegaras's greedy operator ordering. Trees that no condition
//! connects are cross joined last, the smallest first.
//!
//! Equalities of columns are kept as equivalence classes and not as edges. So `a = b AND b = c` also
//! lets `a` be joined with `c` first, and a join gets one equality for each class that its sides share.

use std::collections::BTreeMap;

use arrow_schema::DataType;
use hashbrown::HashMap;
use itertools::Itertools;

use super::exhaustive::{Edge, MAX_INPUTS, Model, Node, PAIRS_PER_ROW, Set};
use crate::ColumnId;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::estimate::Estimate;
use crate::optimizer::join_condition::is_indexed;
use crate::optimizer::predicate::{equal_columns, equality_classes, filtered};

/// The guess for the share of rows that a condition on more than two inputs keeps.
const WIDE_CONDITION: f64 = 0.3;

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
    /// The greedy steps that can be taken, with their costs.
    steps: Vec<(f64, Step)>,
    /// The tree that the last cross join made.
    product: Option<usize>,
    /// How many trees and semi joins are left.
    inputs: usize,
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
        let inputs = self.inputs.len() + self.semi_joins.len();
        let semi_joins = self.semi_joins.into_iter().enumerate().collect();
        let mut search =
            Search { conditions: self.conditions, semi_joins, inputs, ..Search::default() };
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
    fn run(mut self, last_conditions: Vec<Expr>) -> Input {
        while self.inputs > 1 {
            let steps = match self.inputs > MAX_INPUTS {
                true => self
                    .steps
                    .iter()
                    .min_by(|a, b| a.0.total_cmp(&b.0))
                    .map(|it| it.1)
                    .into_iter()
                    .collect(),
                false => self.best_steps(),
            };
            if steps.is_empty() {
                self.cross_join();
            }
            for step in steps {
                match step {
                    Step::Join { left, right } => self.join(left, right),
                    Step::SemiJoin { tree, semi_join } => self.semi_join(tree, semi_join),
                }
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

    /// The conditions between two trees: first one for each class that they share.
    fn between(&self, (place, tree): (usize, &Tree), (other, right): (usize, &Tree)) -> Vec<Expr> {
        let others = self.conditions.iter().filter(|it| self.is_within(it, [place, other]));
        tree.equalities(right).into_iter().chain(others.cloned()).collect()
    }

    fn is_indexed(&self, conditions: &[Expr], left: usize) -> bool {
        conditions.iter().any(|it| is_indexed(it, &|id| self.tree_of.get(&id) == Some(&left)))
    }

    /// The steps of the best tree for as many of the inputs as conditions connect.
    fn best_steps(&self) -> Vec<Step> {
        let (trees, mut model) =
            (self.trees.iter().map(|(at, it)| (*at, it)).collect_vec(), Model::default());
        let reads = |conditions: &[Expr]| {
            let places =
                conditions.iter().flat_map(Expr::columns).filter_map(|id| self.tree_of.get(&id));
            let bits = places.filter_map(|place| trees.iter().position(|it| it.0 == *place));
            bits.fold(0, |set: Set, at| set | 1 << at)
        };
        for (at, &(place, tree)) in trees.iter().enumerate() {
            let own = &tree.input.estimate;
            let edges = trees[..at].iter().enumerate().filter_map(|(other, &right)| {
                let conditions =
                    Some(self.between((place, tree), right)).filter(|all| !all.is_empty())?;
                let classes = tree.keys.keys().filter(|class| right.1.keys.contains_key(class));
                let (pairs, right) =
                    (own.rows * right.1.input.estimate.rows, &right.1.input.estimate);
                Some(Edge {
                    other,
                    selectivity: own.join_rows(right, &JoinKind::Inner, &conditions)
                        / pairs.max(1.0),
                    has_own: conditions.len() > classes.clone().count(),
                    classes: classes.fold(0, |all, class| all | 1 << (class % 64)),
                    is_indexed: self.is_indexed(&conditions, place),
                })
            });
            let (rows, scan_cost) = (own.rows.max(1.0), own.build_cost() - own.rows);
            model.inputs.push(Node { rows, scan_cost, needs: None, edges: edges.collect() });
        }
        for SemiJoin { right, kind, conditions } in self.semi_joins.values() {
            let needs = reads(conditions);
            let only =
                trees.get(needs.trailing_zeros() as usize).filter(|_| needs.is_power_of_two());
            let rows = only.map(|it| &it.1.input.estimate).map_or(WIDE_CONDITION, |left| {
                left.join_rows(&right.estimate, kind, conditions) / left.rows.max(1.0)
            });
            model.inputs.push(Node { rows, needs: Some(needs), ..Node::default() });
        }
        let wide = self.conditions.chunks(1).map(reads).filter(|set| set.count_ones() > 2);
        model.wide = wide.map(|set| (set, WIDE_CONDITION)).collect();

        // A tree has the place of its first input.
        let places =
            trees.iter().map(|it| it.0).chain(self.semi_joins.keys().copied()).collect_vec();
        let step = |(first, second): (Set, Set)| {
            let [left, right] = [first, second].map(|set| set.trailing_zeros() as usize);
            match right < trees.len() {
                true => Step::Join { left: places[left], right: places[right] },
                false => Step::SemiJoin { tree: places[left], semi_join: places[right] },
            }
        };
        model.solve().into_iter().map(step).collect()
    }

    fn add(&mut self, place: usize, tree: Tree) {
        if self.inputs > MAX_INPUTS {
            self.add_steps(place, &tree);
        }
        self.trees.insert(place, tree);
    }

    /// Adds the greedy steps that a new tree makes possible.
    fn add_steps(&mut self, place: usize, tree: &Tree) {
        let estimate = &tree.input.estimate;
        for (&right, other) in &self.trees {
            let conditions = self.between((place, tree), (right, other));
            if conditions.is_empty() {
                continue;
            }
            let other = &other.input.estimate;
            let pairs =
                if self.is_indexed(&conditions, place) { 0.0 } else { estimate.rows * other.rows };
            let rows = estimate.join_rows(other, &JoinKind::Inner, &conditions);
            self.steps.push((rows.max(pairs / PAIRS_PER_ROW), Step::Join { left: place, right }));
        }
        for (&semi_join, SemiJoin { right, kind, conditions }) in &self.semi_joins {
            if conditions.iter().all(|condition| self.is_within(condition, [place; 2])) {
                let rows = estimate.join_rows(&right.estimate, kind, conditions);
                self.steps.push((rows, Step::SemiJoin { tree: place, semi_join }));
            }
        }
    }

    /// Takes a tree out, with the steps that need it.
    fn remove(&mut self, place: usize) -> Tree {
        self.steps.retain(|(_, step)| match *step {
            Step::Join { left, right } => left != place && right != place,
            Step::SemiJoin { tree, .. } => tree != place,
        });
        self.trees.remove(&place).expect("a step is dropped with its tree")
    }

    fn join(&mut self, place: usize, other: usize) {
        self.inputs -= 1;
        let (mut left, right) = (self.remove(place), self.remove(other));
        let mut conditions = left.equalities(&right);
        for condition in std::mem::take(&mut self.conditions) {
            let is_placed = self.is_within(&condition, [place, other]);
            if is_placed { &mut conditions } else { &mut self.conditions }.push(condition);
        }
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
        self.inputs -= 1;
        self.steps.retain(
            |(_, step)| !matches!(step, Step::SemiJoin { semi_join, .. } if *semi_join == taken),
        );
        let join = self.semi_joins.remove(&taken).expect("a step is dropped with its semi join");
        let tree = self.remove(place);
        let input = tree.input.join(join.right, join.kind, join.conditions);
        self.add(place, Tree { input, ..tree });
    }

    /// Joins two trees that no condition connects.
    fn cross_join(&mut self) {
        let rows = |place: &usize| self.trees[place].input.estimate.rows;
        let by_size = self.trees.keys().copied().sorted_by(|a, b| rows(a).total_cmp(&rows(b)));
        // One product grows and streams. Of two, one would have to be held in memory.
        let product = self.product.filter(|place| self.trees.contains_key(place));
        let by_size = product.into_iter().chain(by_size).unique().collect_vec();
        self.product = Some(by_size[1]);
        self.join(by_size[1], by_size[0]);
    }
}
