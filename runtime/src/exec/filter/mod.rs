//! Predicates as tests that narrow a mask, the cheapest and most selective first.

mod between;
mod computed;
mod cutoff;
mod member;
mod survivors;

use std::sync::Arc;

use between::Between;
use computed::Computed;
pub(super) use cutoff::{Cutoff, CutoffTest};
pub(super) use member::KeySet;
use member::Member;
use sigla_kernels::{Isa, Mask};
use sigla_planner::ColumnId;
use sigla_planner::expr::{Expr, Op};
pub(super) use survivors::Survivors;

use super::layout::Layout;
use super::{Context, Meter};
use crate::Result;
use crate::kernel::{Forced, Kernel};
use crate::vector::{Batch, SegmentColumn};

/// A hint is dropped once it has kept more than this share of the rows of a few segments.
const USELESS_SHARE: f64 = 0.9;
const TRIAL_ROWS: f64 = 200_000.0;

/// Rows that an operator will discard anyway, so that a scan below it may skip them.
#[derive(Clone)]
pub(super) enum Hint {
    /// Those whose value is not among a join's build keys.
    Keys(ColumnId, KeySet),
    /// Those that sort after a top-N's last row. The columns are the first few of its keys.
    Cutoff(Vec<ColumnId>, Arc<Cutoff>),
}

impl Hint {
    /// What is left of the hint below an operator that gives each column under another id, or not.
    pub fn rename(&self, below: impl Fn(ColumnId) -> Option<ColumnId>) -> Option<Self> {
        match self {
            Self::Keys(column, keys) => Some(Self::Keys(below(*column)?, keys.clone())),
            Self::Cutoff(columns, cutoff) => {
                let columns: Vec<_> = columns.iter().map_while(|column| below(*column)).collect();
                (!columns.is_empty()).then(|| Self::Cutoff(columns, cutoff.clone()))
            }
        }
    }
}

/// What a segment's minima and maxima say about a test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    NoRow,
    SomeRows,
    EveryRow,
}

#[derive(Clone)]
enum Test {
    Between(Between),
    Member(Member),
    Computed(Computed),
    Cutoff(CutoffTest),
    Any(Vec<Conjunction>),
}

impl Test {
    fn new(expr: Expr, layout: &Arc<Layout>, settings: Settings) -> Result<Self> {
        if settings.forced.allows(Kernel::Range)
            && let Some(between) = Between::new(&expr, layout)?
        {
            return Ok(Self::Between(between));
        }
        if settings.forced.allows(Kernel::Set)
            && let Some(member) = Member::new(settings.isa, &expr, layout)?
        {
            return Ok(Self::Member(member));
        }
        if expr.op == Op::Or && !expr.can_fail() {
            let branches = expr
                .args
                .into_iter()
                .map(|branch| Conjunction::compile(vec![branch], layout, settings));
            return Ok(Self::Any(branches.collect::<Result<_>>()?));
        }
        Ok(Self::Computed(Computed::new(expr, layout, settings)?))
    }

    fn verdict(&mut self, columns: &[&SegmentColumn]) -> Result<Verdict> {
        Ok(match self {
            Self::Between(test) => test.verdict(columns),
            Self::Member(test) => test.verdict(columns),
            Self::Computed(_) => Verdict::SomeRows,
            Self::Cutoff(test) => {
                test.current()?.map_or(Ok(Verdict::EveryRow), |test| test.verdict(columns))?
            }
            Self::Any(branches) => {
                let verdicts = branches.iter_mut().map(|branch| branch.verdict(columns));
                itertools::process_results(verdicts, |verdicts| verdicts.max())?
                    .unwrap_or(Verdict::NoRow)
            }
        })
    }

    fn refine(&mut self, isa: Isa, batch: &Batch, mask: &mut Mask) -> Result<()> {
        match self {
            Self::Between(test) => test.refine(isa, batch, mask),
            Self::Member(test) => test.refine(isa, batch, mask),
            Self::Computed(test) => test.refine(batch, mask),
            Self::Cutoff(test) => test.refine(batch, mask),
            Self::Any(branches) => {
                let mut undecided = mask.clone();
                for branch in branches {
                    let mut kept = undecided.clone();
                    branch.refine(batch, &mut kept)?;
                    undecided.and_not(&kept)?;
                }
                Ok(mask.and_not(&undecided)?)
            }
        }
    }

    /// About how long a row takes, where a range test of one byte takes 1.
    fn cost(&self) -> f64 {
        match self {
            Self::Between(test) => test.cost(),
            Self::Member(test) => test.cost(),
            Self::Computed(test) => test.cost(),
            Self::Cutoff(_) => 2.0,
            Self::Any(branches) => {
                branches.iter().flat_map(|branch| &branch.steps).map(|step| step.cost).sum()
            }
        }
    }
}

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
struct Step {
    test: Test,
    role: Role,
    cost: f64,
    seen: f64,
    kept: f64,
    /// Whether the current segment's metadata already shows that every row passes.
    proven: bool,
}

impl Step {
    fn new(test: Test, role: Role) -> Self {
        Self { cost: test.cost(), test, role, seen: 2.0, kept: 1.0, proven: false }
    }

    /// The time that it takes to drop one row.
    fn rank(&self) -> f64 {
        if self.role == Role::Ordered {
            f64::INFINITY
        } else {
            self.cost / (1.001 - self.kept / self.seen)
        }
    }
}

/// What tests need of the [`Context`].
#[derive(Clone, Copy)]
struct Settings {
    isa: Isa,
    batch_rows: usize,
    forced: Forced,
}

/// Tests that a row must all pass. Each thread has its own clone, which learns their best order.
#[derive(Clone)]
pub(super) struct Conjunction {
    settings: Settings,
    steps: Vec<Step>,
}

impl Conjunction {
    pub fn new(
        predicates: &[Expr],
        hints: Vec<Hint>,
        layout: &Layout,
        context: Context<'_>,
    ) -> Result<Self> {
        let (settings, layout) = (Settings::from(context), Arc::new(layout.clone()));
        let predicates = predicates.iter().map(|predicate| predicate.bind(context.parameters));
        let mut conjunction =
            Self::compile(predicates.collect::<Result<_, _>>()?, &layout, settings)?;
        for hint in hints {
            conjunction.steps.push(match hint {
                Hint::Keys(column, keys) => Step::new(
                    Test::Member(Member::of(context.isa, layout.position(column)?, keys)),
                    Role::Optional,
                ),
                Hint::Cutoff(columns, cutoff) => Step::new(
                    Test::Cutoff(CutoffTest::new(cutoff, columns, &layout, context)),
                    Role::Free,
                ),
            });
        }
        conjunction.report(context.meter);
        conjunction.reorder();
        Ok(conjunction)
    }

    fn compile(
        mut predicates: Vec<Expr>,
        layout: &Arc<Layout>,
        settings: Settings,
    ) -> Result<Self> {
        let mut steps: Vec<Step> = Vec::new();
        predicates.reverse();
        while let Some(predicate) = predicates.pop() {
            if predicate.op == Op::And && !predicate.can_fail() {
                predicates.extend(predicate.args.into_iter().rev());
                continue;
            }
            let movable = !predicate.can_fail() && predicate.is_deterministic();
            let test = Test::new(predicate, layout, settings)?;
            let merged = steps.iter_mut().any(|step| match (&mut step.test, &test) {
                (Test::Between(earlier), Test::Between(later)) => earlier.absorb(later),
                _ => false,
            });
            if !merged {
                steps.push(Step::new(test, if movable { Role::Free } else { Role::Ordered }));
            }
        }
        let mut conjunction = Self { settings, steps };
        conjunction.reorder();
        Ok(conjunction)
    }

    /// Judges a segment by its metadata. The next [`refine`](Self::refine), which must be of the
    /// same segment, skips the tests that every row passes.
    pub fn verdict(&mut self, columns: &[&SegmentColumn]) -> Result<Verdict> {
        let mut worst = Verdict::EveryRow;
        for step in &mut self.steps {
            let verdict = step.test.verdict(columns)?;
            step.proven = verdict == Verdict::EveryRow;
            worst = worst.min(verdict);
        }
        Ok(worst)
    }

    /// Drops the rows that fail a test from `mask`.
    pub fn refine(&mut self, batch: &Batch, mask: &mut Mask) -> Result<()> {
        let isa = self.settings.isa;
        let mut live = mask.count(isa);
        for step in self.steps.iter_mut().filter(|step| !step.proven) {
            if live == 0 {
                break;
            }
            step.test.refine(isa, batch, mask)?;
            step.seen += live as f64;
            live = mask.count(isa);
            step.kept += live as f64;
        }
        self.steps.retain(|step| {
            step.role != Role::Optional
                || step.seen < TRIAL_ROWS
                || step.kept < step.seen * USELESS_SHARE
        });
        self.reorder();
        Ok(())
    }

    fn report(&self, meter: &Meter) {
        for step in &self.steps {
            match &step.test {
                Test::Between(_) => meter.chose(Kernel::Range),
                Test::Member(test) => meter.chose(test.kernel()),
                Test::Computed(_) => meter.chose(Kernel::Computed),
                Test::Cutoff(_) => meter.chose(Kernel::Cutoff),
                Test::Any(branches) => branches.iter().for_each(|branch| branch.report(meter)),
            }
        }
    }

    fn reorder(&mut self) {
        self.steps.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
    }
}

impl From<Context<'_>> for Settings {
    fn from(context: Context<'_>) -> Self {
        Self { isa: context.isa, batch_rows: context.batch_rows, forced: context.leash.forced() }
    }
}
