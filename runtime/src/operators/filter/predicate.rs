//! One predicate, in the form that runs fastest.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::Scalar;
use sigla_planner::expr::{Expr, Op};

use super::between::Between;
use super::computed::Computed;
use super::conjunction::Conjunction;
use super::cutoff::Cutoff;
use super::member::Member;
use super::verdict::{Verdict, ZoneMaps};
use crate::Result;
use crate::exec::{Context, Flow, Kernel, Layout};
use crate::vector::Batch;

#[derive(Clone)]
pub(super) enum Test {
    Between(Between),
    Member(Member),
    Computed(Box<Computed>),
    Cutoff(CutoffTest),
    Any(Vec<Conjunction>),
}

impl Test {
    pub fn new(expr: Expr, layout: &Layout, context: &Context) -> Result<Self> {
        if context.allows(Kernel::Range)
            && let Some(between) = Between::new(&expr, layout)?
        {
            return Ok(Self::Between(between));
        }
        if context.allows(Kernel::Set)
            && let Some(member) = Member::new(&expr, layout, context)?
        {
            return Ok(Self::Member(member));
        }
        if expr.op == Op::Or && !expr.can_fail() {
            let branches = expr
                .args
                .into_iter()
                .map(|branch| Conjunction::compile(vec![branch], layout, context));
            return Ok(Self::Any(branches.try_collect()?));
        }
        Ok(Self::Computed(Box::new(Computed::new(expr, layout, context)?)))
    }

    /// The positions of the columns that it reads.
    pub fn columns(&self) -> Result<Vec<usize>> {
        Ok(match self {
            Self::Between(test) => vec![test.column],
            Self::Member(test) => vec![test.column],
            Self::Computed(test) => test.columns.clone(),
            Self::Cutoff(test) => {
                let columns = test.keys.iter().filter_map(Expr::only_column);
                columns.map(|id| test.layout.position(id)).try_collect()?
            }
            Self::Any(branches) => {
                branches.iter().flat_map(Conjunction::columns).unique().collect()
            }
        })
    }

    pub fn verdict(&mut self, zone_maps: ZoneMaps<'_, '_>, context: &Context) -> Result<Verdict> {
        Ok(match self {
            Self::Between(test) => {
                zone_maps(test.column).map_or(Verdict::SomeRows, |it| test.verdict(it))
            }
            Self::Member(test) => {
                zone_maps(test.column).map_or(Verdict::SomeRows, |it| test.verdict(it))
            }
            Self::Computed(test) => test.verdict(zone_maps),
            Self::Cutoff(test) => match test.current(context)? {
                Some(test) => test.verdict(zone_maps, context)?,
                None => Verdict::EveryRow,
            },
            Self::Any(branches) => {
                let verdicts = branches.iter_mut().map(|branch| branch.verdict(zone_maps, context));
                verdicts.process_results(|verdicts| verdicts.max())?.unwrap_or(Verdict::NoRow)
            }
        })
    }

    /// Narrows the mask, or says that it must be called again for that.
    pub fn refine(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<Flow> {
        match self {
            Self::Between(test) => test.refine(&batch.columns[test.column], mask, scratch),
            Self::Member(test) => test.refine(&batch.columns[test.column], mask, scratch),
            Self::Computed(test) => return test.refine(batch, mask, scratch, context),
            Self::Cutoff(test) => {
                test.current(context)?.map_or(Ok(()), |it| it.refine(batch, mask, scratch, context))
            }
            Self::Any(branches) => {
                let Some((last, earlier)) = branches.split_last_mut() else {
                    mask.keep_none();
                    return Ok(Flow::Done);
                };
                // `mask` holds the rows that no branch has passed yet.
                let (mut passed, mut kept) = (scratch.mask(0), scratch.mask(0));
                for branch in earlier {
                    kept.copy_from(mask, 0..batch.rows);
                    branch.refine(batch, &mut kept, scratch, context)?;
                    if kept.count(scratch.isa) > 0 {
                        mask.and_not(&kept)?;
                        match passed.is_empty() {
                            true => std::mem::swap(&mut *passed, &mut *kept),
                            false => passed.or(&kept)?,
                        }
                    }
                }
                last.refine(batch, mask, scratch, context)?;
                if passed.is_empty() { Ok(()) } else { Ok(mask.or(&passed)?) }
            }
        }
        .map(|()| Flow::Done)
    }

    /// About how long a row takes, where a range test of one byte takes 1.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Between(test) => test.cost(),
            Self::Member(test) => test.cost(),
            Self::Computed(test) => test.cost(),
            Self::Cutoff(_) => 2.0,
            Self::Any(branches) => branches.iter().map(Conjunction::cost).sum(),
        }
    }

    pub fn report(&self, context: &Context) {
        match self {
            Self::Between(_) => context.meter.chose(Kernel::Range),
            Self::Member(test) => context.meter.chose(test.kernel()),
            Self::Computed(_) => context.meter.chose(Kernel::Computed),
            Self::Cutoff(_) => context.meter.chose(Kernel::Cutoff),
            Self::Any(branches) => branches.iter().for_each(|branch| branch.report(context)),
        }
    }
}

/// Keeps the rows that may sort before a [`Cutoff`].
#[derive(Clone)]
pub(super) struct CutoffTest {
    cutoff: Arc<Cutoff>,
    keys: Vec<Expr>,
    layout: Layout,
    compiled: Option<(Arc<[Scalar]>, Conjunction)>,
}

impl CutoffTest {
    /// `keys` give the cutoff's first few keys, each from one column.
    pub fn new(cutoff: Arc<Cutoff>, keys: Vec<Expr>, layout: &Layout) -> Self {
        Self { cutoff, keys, layout: layout.clone(), compiled: None }
    }

    /// The test for the cutoff as it stands.
    fn current(&mut self, context: &Context) -> Result<Option<&mut Conjunction>> {
        let Some(row) = self.cutoff.row() else { return Ok(None) };
        if self.compiled.as_ref().is_none_or(|(compiled, _)| !Arc::ptr_eq(compiled, &row)) {
            let predicate = self.cutoff.predicate(&row, &self.keys, &self.layout)?;
            self.compiled =
                Some((row, Conjunction::compile(vec![predicate], &self.layout, context)?));
        }
        Ok(self.compiled.as_mut().map(|(_, test)| test))
    }
}
