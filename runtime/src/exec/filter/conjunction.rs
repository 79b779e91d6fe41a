//! A tree of tests, in which each AND runs its cheapest and most selective first.

use std::sync::Arc;

use sigla_kernels::{Isa, Mask};
use sigla_planner::expr::{Expr, Op};
use sigla_planner::{ColumnId, Scalar};

use super::between::Between;
use super::computed::Computed;
use super::cutoff::Cutoff;
use super::hint::Hint;
use super::member::Member;
use super::settings::Settings;
use super::verdict::Verdict;
use crate::Result;
use crate::exec::layout::Layout;
use crate::exec::{Context, Meter};
use crate::kernel::Kernel;
use crate::vector::{Batch, SegmentColumn};

/// A hint is dropped once it has kept more than this share of the rows of a few segments.
const USELESS_SHARE: f64 = 0.9;
const TRIAL_ROWS: f64 = 200_000.0;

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

/// Tests that a row must all pass. Each thread has its own clone, which learns their best order.
#[derive(Clone)]
pub(in crate::exec) struct Conjunction {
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
            let movable = predicate.is_movable();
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

/// Keeps the rows that may sort before a [`Cutoff`].
#[derive(Clone)]
pub(in crate::exec) struct CutoffTest {
    settings: Settings,
    cutoff: Arc<Cutoff>,
    columns: Vec<ColumnId>,
    layout: Arc<Layout>,
    compiled: Option<(Arc<[Scalar]>, Conjunction)>,
}

impl CutoffTest {
    /// `columns` hold the cutoff's first few keys.
    pub fn new(
        cutoff: Arc<Cutoff>,
        columns: Vec<ColumnId>,
        layout: &Arc<Layout>,
        context: Context<'_>,
    ) -> Self {
        Self { settings: context.into(), cutoff, columns, layout: layout.clone(), compiled: None }
    }

    pub fn refine(&mut self, batch: &Batch, mask: &mut Mask) -> Result<()> {
        self.current()?.map_or(Ok(()), |test| test.refine(batch, mask))
    }

    /// The test for the cutoff as it stands.
    fn current(&mut self) -> Result<Option<&mut Conjunction>> {
        let Some(row) = self.cutoff.row() else { return Ok(None) };
        if self.compiled.as_ref().is_none_or(|(compiled, _)| !Arc::ptr_eq(compiled, &row)) {
            let predicate = self.cutoff.predicate(&row, &self.columns, &self.layout)?;
            let test = Conjunction::compile(vec![predicate], &self.layout, self.settings)?;
            self.compiled = Some((row, test));
        }
        Ok(self.compiled.as_mut().map(|(_, test)| test))
    }
}
