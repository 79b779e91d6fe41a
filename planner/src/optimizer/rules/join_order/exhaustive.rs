//! The cheapest bushy tree for a few inputs, by dynamic programming over their subsets.
//!
//! This is the enumeration that Moerkotte and Neumann call DPsub. A subset is a bit mask, and counting
//! upwards reaches each after all of its own subsets. Every split of it in two is tried, unless that
//! would be a cross join, and the cheapest is kept.
//!
//! It works on a model of plain numbers: each input's rows, and the share of pairs that each two keep.
//! That makes the 265,000 ways to split the subsets of twelve inputs take about a millisecond.

/// Inputs, as bits.
pub(super) type Set = usize;

/// The most inputs.
pub(super) const MAX_INPUTS: usize = 12;

/// What a row of the build side costs, and one that is only probed, where a row of the result costs 1.
/// A runtime filter drops most of the probe rows that have no match.
const BUILT_ROW: f64 = 4.0;
const PROBED_ROW: f64 = 0.25;
/// About how many pairs a join with no index tries in the time that a join takes to give a row.
pub(super) const PAIRS_PER_ROW: f64 = 4.0;

#[derive(Default)]
pub(super) struct Model {
    /// The semi joins come last.
    pub inputs: Vec<Node>,
    /// The inputs of each condition that reads more than two, and the share of rows that it keeps.
    pub wide: Vec<(Set, f64)>,
}

#[derive(Default)]
pub(super) struct Node {
    /// For a semi join, the share of rows that it keeps.
    pub rows: f64,
    /// The part of the cost of building it that does not fall with its rows.
    pub scan_cost: f64,
    /// For a semi join, the inputs that it reads.
    pub needs: Option<Set>,
    /// Those to earlier inputs.
    pub edges: Vec<Edge>,
}

/// The conditions between two inputs.
pub(super) struct Edge {
    pub other: usize,
    pub selectivity: f64,
    /// A bit for each class of equal columns that it joins on.
    pub classes: u64,
    /// Whether it has conditions that no other edges imply.
    pub has_own: bool,
    pub is_indexed: bool,
}

#[derive(Clone, Copy, Default)]
struct Subset {
    rows: f64,
    scan_cost: f64,
    /// The inputs that have an edge to it, and those that have an indexed one.
    neighbours: Set,
    indexed: Set,
    /// The cost of its best tree, if it has one with no cross join, and the second side of its last join.
    cost: Option<f64>,
    last: Set,
}

impl Model {
    /// The joins of the best tree for the largest set that has one, each after those that it reads.
    pub fn solve(mut self) -> Vec<(Set, Set)> {
        for node in &mut self.inputs {
            // Of edges that imply each other, the one that keeps most counts.
            node.edges.sort_by(|a, b| {
                let by_classes = b.classes.count_ones().cmp(&a.classes.count_ones());
                by_classes.then(b.selectivity.total_cmp(&a.selectivity))
            });
        }
        let mut subsets = self.subsets();
        let trees = self.inputs.iter().take_while(|node| node.needs.is_none()).count();
        for set in (1..subsets.len()).filter(|set| set.count_ones() > 1) {
            let mut best: Option<(f64, Set)> = None;
            let mut consider =
                |cost: f64, last| best = best.filter(|it| it.0 <= cost).or(Some((cost, last)));
            // The side that lacks the lowest input is the second.
            let rest = set & (set - 1);
            let seconds =
                std::iter::successors(Some(rest), |it| Some((it - 1) & rest).filter(|it| *it > 0));
            for second in seconds {
                let (a, b) = (&subsets[set ^ second], &subsets[second]);
                if let (Some(first), Some(other)) = (a.cost, b.cost)
                    && let Some(own) = self.join_cost((set ^ second, a), (second, b))
                {
                    consider(first + other + own, second);
                }
            }
            for (at, node) in
                self.inputs.iter().enumerate().skip(trees).filter(|it| set >> it.0 & 1 == 1)
            {
                let (input, needs) = (&subsets[set ^ 1 << at], node.needs.unwrap_or_default());
                if let Some(cost) = input.cost.filter(|_| set & needs == needs) {
                    consider(cost + PROBED_ROW * input.rows, 1 << at);
                }
            }
            if let Some((cost, last)) = best {
                (subsets[set].cost, subsets[set].last) =
                    (Some(cost + subsets[set].rows.max(1.0)), last);
            }
        }
        let planned = (0..subsets.len()).filter(|set| subsets[*set].cost.is_some());
        let mut pending = Vec::from_iter(planned.max_by_key(|set| set.count_ones()));
        let mut joins = Vec::new();
        while let Some(set) = pending.pop() {
            if let last @ 1.. = subsets[set].last {
                joins.push((set ^ last, last));
                pending.extend([set ^ last, last]);
            }
        }
        joins.reverse();
        joins
    }

    /// What is known of each subset before it is planned. Each follows from the one without its last input.
    fn subsets(&self) -> Vec<Subset> {
        let mut subsets = vec![Subset { rows: 1.0, ..Subset::default() }];
        for (at, node) in self.inputs.iter().enumerate() {
            let later = self.inputs.iter().enumerate().flat_map(|(other, it)| {
                it.edges.iter().filter(|edge| edge.other == at).map(move |edge| (other, edge))
            });
            let (mut neighbours, mut indexed) = (0, 0);
            for (other, edge) in node.edges.iter().map(|edge| (edge.other, edge)).chain(later) {
                neighbours |= 1 << other;
                indexed |= Set::from(edge.is_indexed) << other;
            }
            for others in 0..subsets.len() {
                let (before, mut share, mut joined) = (subsets[others], 1.0, 0);
                for edge in node.edges.iter().filter(|edge| others >> edge.other & 1 == 1) {
                    share *= if edge.has_own || edge.classes & !joined != 0 {
                        edge.selectivity
                    } else {
                        1.0
                    };
                    joined |= edge.classes;
                }
                let completed = self.wide.iter().filter(|(reads, _)| reads & !others == 1 << at);
                subsets.push(Subset {
                    rows: (before.rows
                        * node.rows
                        * share
                        * completed.map(|it| it.1).product::<f64>())
                    .min(1e100),
                    scan_cost: before.scan_cost.max(node.scan_cost),
                    neighbours: before.neighbours | neighbours,
                    indexed: before.indexed | indexed,
                    cost: (others == 0 && node.needs.is_none()).then_some(0.0),
                    last: 0,
                });
            }
        }
        subsets
    }

    /// What a join costs apart from its result, unless it would be a cross join.
    fn join_cost(&self, (first, a): (Set, &Subset), (second, b): (Set, &Subset)) -> Option<f64> {
        let spans = |(reads, _): &(Set, f64)| {
            reads & !(first | second) == 0 && reads & first != 0 && reads & second != 0
        };
        if a.neighbours & second == 0 && !self.wide.iter().any(spans) {
            return None;
        }
        let (build, probe) =
            if a.rows + a.scan_cost < b.rows + b.scan_cost { (a, b) } else { (b, a) };
        let tried = if a.indexed & second == 0 { a.rows * b.rows / PAIRS_PER_ROW } else { 0.0 };
        Some(BUILT_ROW * build.rows + PROBED_ROW * probe.rows + tried)
    }
}
