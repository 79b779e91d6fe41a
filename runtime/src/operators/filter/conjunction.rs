//! Tests that a row must all pass, of which the cheapest and most selective run first.

use sigla_kernels::filter::{self, CodeSet};
use sigla_kernels::{Mask, Scratch};
use sigla_planner::expr::{Expr, Op};

use super::member::Member;
use super::predicate::{CutoffTest, Test};
use super::runtime::{Condition, RuntimeFilter};
use super::verdict::{Verdict, ZoneMaps};
use crate::Result;
use crate::exec::{Context, Flow, Layout};
use crate::vector::{Amortized, Batch, Vector};

/// A runtime filter is dropped once it has kept more than this share of the rows of a few segments.
const USELESS_SHARE: f64 = 0.9;
const TRIAL_ROWS: f64 = 200_000.0;

/// Why a test is run, which says when it may be moved or dropped.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It may run at any point.
    Free,
    /// It can fail, so it sees only the rows that pass the free tests and those written before it.
    Ordered,
    /// It only saves later work.
    Optional,
}

#[derive(Clone)]
struct Conjunct {
    test: Test,
    columns: Vec<usize>,
    role: Role,
    cost: f64,
    seen: f64,
    kept: f64,
    /// Whether the current rows' zone maps already show that they all pass.
    is_proven: bool,
    is_halfway: bool,
    /// The codes that pass, if its one column comes in an unsorted dictionary.
    passing: Amortized<CodeSet>,
}

impl Conjunct {
    fn new(test: Test, role: Role) -> Result<Self> {
        let (columns, cost, passing) = (test.columns()?, test.cost(), Amortized::default());
        Ok(Self {
            test,
            columns,
            role,
            cost,
            seen: 2.0,
            kept: 1.0,
            is_proven: false,
            is_halfway: false,
            passing,
        })
    }

    /// Its time, over the share of the later tests' time that it saves. That is less than the share of
    /// the rows that it drops, since those that are left still lie in many cache lines.
    fn rank(&self) -> f64 {
        if self.role == Role::Ordered {
            f64::INFINITY
        } else {
            self.cost / (1.001 - (self.kept / self.seen).sqrt())
        }
    }

    fn refine(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        live: usize,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<Flow> {
        let (isa, test) = (scratch.isa, &mut self.test);
        if let [column] = self.columns[..]
            && let Vector::Keyed { codes, dictionary } = &batch.columns[column]
            && self.role != Role::Ordered
            && !self.is_halfway
            && !matches!(test, Test::Cutoff(_))
        {
            let test_values = || {
                let mut values = Batch { rows: dictionary.len() + 1, ..batch.clone() };
                values.columns[column] = Vector::entries(scratch, dictionary)?;
                let mut passing = Mask::all(values.rows);
                while test.refine(&values, &mut passing, scratch, context)? == Flow::More {}
                Ok(CodeSet::new(isa, passing))
            };
            if let Some(passing) = self.passing.get(dictionary, live, test_values)? {
                filter::keep_set(isa, codes.codes(), passing, mask)?;
                return Ok(Flow::Done);
            }
        }
        self.is_halfway = false;
        let flow = test.refine(batch, mask, scratch, context)?;
        self.is_halfway = flow == Flow::More;
        Ok(flow)
    }
}

/// Each job has its own clone, which learns the best order of the tests.
#[derive(Clone)]
pub(in crate::operators) struct Conjunction {
    conjuncts: Vec<Conjunct>,
    /// The conjunct to run next on the current rows, and how many of those are left.
    next: usize,
    live: usize,
}

impl Conjunction {
    pub fn new(
        predicates: &[Expr],
        filters: &[RuntimeFilter],
        layout: &Layout,
        context: &Context,
    ) -> Result<Self> {
        let predicates =
            predicates.iter().map(|predicate| predicate.with_parameters(&context.parameters));
        let mut conjunction =
            Self::compile(predicates.collect::<Result<_, _>>()?, layout, context)?;
        for filter in filters {
            conjunction.conjuncts.push(match filter.condition.clone() {
                Condition::Predicate(_) => {
                    let predicate =
                        filter.to_expr(layout, context.isa)?.unwrap_or(Expr::literal(true));
                    Conjunct::new(Test::new(predicate, layout, context)?, Role::Optional)
                }
                Condition::Keys(keys) => Conjunct::new(
                    Test::Member(Member::of(layout.position(filter.columns[0].id)?, keys)),
                    Role::Optional,
                ),
                Condition::Cutoff(cutoff) => {
                    let keys = filter.keys(layout)?;
                    if keys.is_empty() {
                        continue;
                    }
                    Conjunct::new(Test::Cutoff(CutoffTest::new(cutoff, keys, layout)), Role::Free)
                }
            }?);
        }
        conjunction.report(context);
        conjunction.reorder();
        Ok(conjunction)
    }

    pub(super) fn compile(
        mut predicates: Vec<Expr>,
        layout: &Layout,
        context: &Context,
    ) -> Result<Self> {
        let mut conjuncts: Vec<Conjunct> = Vec::new();
        predicates.reverse();
        while let Some(predicate) = predicates.pop() {
            if predicate.op == Op::And && !predicate.can_fail() {
                predicates.extend(predicate.args.into_iter().rev());
                continue;
            }
            let role = match predicate.op {
                Op::Early => Role::Optional,
                _ if predicate.is_movable() => Role::Free,
                _ => Role::Ordered,
            };
            let test = Test::new(predicate, layout, context)?;
            let merged = conjuncts.iter_mut().any(|conjunct| match (&mut conjunct.test, &test) {
                (Test::Between(earlier), Test::Between(later)) => earlier.absorb(later),
                _ => false,
            });
            if !merged {
                conjuncts.push(Conjunct::new(test, role)?);
            }
        }
        let mut conjunction = Self { conjuncts, next: 0, live: 0 };
        conjunction.reorder();
        Ok(conjunction)
    }

    /// Judges some rows by their zone maps. Until the next verdict, tests that all of those rows pass
    /// are skipped.
    pub fn verdict(&mut self, zone_maps: ZoneMaps<'_, '_>, context: &Context) -> Result<Verdict> {
        let mut worst = Verdict::EveryRow;
        for conjunct in &mut self.conjuncts {
            let verdict = conjunct.test.verdict(zone_maps, context)?;
            conjunct.is_proven = verdict == Verdict::EveryRow;
            worst = worst.min(verdict);
        }
        Ok(worst)
    }

    /// Drops the rows that fail a test from `mask`.
    pub fn refine(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<()> {
        self.start(mask.recount(scratch.isa));
        while self.next_columns().is_some() {
            self.run_next(batch, mask, scratch, context)?;
        }
        Ok(())
    }

    /// Starts to go through the tests one by one, for `live` rows whose columns are read as needed.
    pub fn start(&mut self, live: usize) {
        self.conjuncts.retain(|it| {
            it.role != Role::Optional || it.seen < TRIAL_ROWS || it.kept < it.seen * USELESS_SHARE
        });
        self.reorder();
        (self.next, self.live) = (0, live);
    }

    /// The columns that the next test reads, unless no test or no row is left.
    pub fn next_columns(&mut self) -> Option<&[usize]> {
        self.next +=
            self.conjuncts[self.next..].iter().take_while(|conjunct| conjunct.is_proven).count();
        self.conjuncts
            .get(self.next)
            .filter(|_| self.live > 0)
            .map(|conjunct| &conjunct.columns[..])
    }

    /// Runs the next test, or a part of it if it says that there is more.
    pub fn run_next(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<Flow> {
        let conjunct = &mut self.conjuncts[self.next];
        let flow = conjunct.refine(batch, mask, self.live, scratch, context)?;
        if flow == Flow::Done {
            conjunct.seen += self.live as f64;
            (self.next, self.live) = (self.next + 1, mask.recount(scratch.isa));
            conjunct.kept += self.live as f64;
        }
        Ok(flow)
    }

    /// Whether any of these values passes the tests that read their column alone and cannot fail.
    pub fn admits_any(
        &mut self,
        column: usize,
        values: &Vector,
        context: &Context,
    ) -> Result<bool> {
        let batch = Batch { columns: vec![values.clone(); column + 1], rows: values.len() };
        let (mut mask, scratch) = (Mask::all(batch.rows), context.isa.into());
        for conjunct in &mut self.conjuncts {
            if conjunct.columns == [column] && conjunct.role != Role::Ordered {
                while conjunct.test.refine(&batch, &mut mask, scratch, context)? == Flow::More {}
            }
        }
        Ok(mask.count(context.isa) > 0)
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.conjuncts.iter().flat_map(|conjunct| &conjunct.columns).copied()
    }

    pub(super) fn cost(&self) -> f64 {
        self.conjuncts.iter().map(|conjunct| conjunct.cost).sum()
    }

    pub(super) fn report(&self, context: &Context) {
        self.conjuncts.iter().for_each(|conjunct| conjunct.test.report(context));
    }

    fn reorder(&mut self) {
        self.conjuncts.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
    }
}
