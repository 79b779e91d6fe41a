//! Finding the matches of a batch of probe rows: by keys, then by inequalities, and last by the residual.
//!
//! A join with alternatives, such as `a.x = b.x OR a.y = b.y`, has a finder for each. One drops the pairs
//! that an earlier one has found.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::join::{Matches, RangeMatches, Wanted};
use sigla_kernels::{Indices, Mask, Scratch};
use sigla_planner::expr::{Comparison, Expr};
use sigla_planner::physical::{Join, JoinKey};

use super::BuildBatch;
use super::index::Index;
use super::ranges::Ranges;
use super::side::{Pairs, Side};
use crate::Result;
use crate::exec::{Context, Field, Layout};
use crate::operators::filter::Conjunction;
use crate::operators::keys::KeyEncoder;
use crate::vector::Batch;

/// Each job has its own clone.
#[derive(Clone)]
pub(super) struct Finder {
    index: Arc<Index>,
    ranges: Option<Arc<Ranges>>,
    encoder: KeyEncoder,
    residual: Option<Residual>,
    /// The pairs that are left: those of the keys, or if there are ranges, those within them.
    matches: Matches,
    in_range: RangeMatches,
    /// Pairs whose arrays were too long for one batch, and how many of them have been given.
    held: Pairs,
    given: usize,
}

/// The conditions beside the keys, and the columns that they read.
#[derive(Clone)]
struct Residual {
    columns: Vec<Side>,
    conditions: Conjunction,
    rows: Batch,
}

impl Finder {
    /// One for each alternative of `join`, or else just one.
    pub async fn all(
        join: &Join,
        probe: &Layout,
        build: &BuildBatch,
        context: &Context,
    ) -> Result<Vec<Self>> {
        let (mut finders, mut conditions) = (Vec::new(), join.residual.clone());
        for at in 0..join.alternatives.len().max(1) {
            let own = join.alternatives.get(at).map_or(&[][..], Vec::as_slice);
            let index = Index::new(&[&join.keys, own].concat(), probe, build, context).await?;
            // The later alternatives are mostly there for rows whose key has failed.
            let ranges = match &join.inequalities[..] {
                all @ [_, ..] if finders.is_empty() => {
                    Box::pin(Ranges::new(all, index.chains(), (probe, build), context)).await?
                }
                _ => None,
            };
            finders.push(Self {
                encoder: KeyEncoder::new(&index.layout),
                index: Arc::new(index),
                ranges: ranges.map(Arc::new),
                residual: Residual::new(&conditions, (probe, &build.layout), context)?,
                matches: Matches::default(),
                in_range: RangeMatches::default(),
                held: Pairs::default(),
                given: 0,
            });
            if !own.is_empty() {
                conditions.insert(0, differ(own, (probe, &build.layout))?);
            }
        }
        Ok(finders)
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Whether any two probe rows that share a match have the same ones, in the same order.
    pub fn has_only_keys(&self) -> bool {
        self.residual.is_none() && self.ranges.is_none()
    }

    /// Starts on a batch. If one match of each row will do, `unmatched` has the rows that lack it.
    pub fn start(
        &mut self,
        batch: &Batch,
        has_key: &mut Mask,
        unmatched: Option<&mut Mask>,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        let (index, is_exact) = (&self.index, self.has_only_keys());
        index.probe(&mut self.encoder, batch, (&mut self.matches, has_key), scratch)?;
        let wanted = if unmatched.is_some() { Wanted::FirstFew } else { Wanted::All };
        match unmatched {
            Some(unmatched) if is_exact && index.unconfirmed_keys().is_none() => {
                self.matches.drop_matched(unmatched);
                self.matches.clear();
            }
            Some(unmatched) => self.matches.retain(unmatched),
            None => {}
        }
        if let Some(ranges) = self.ranges.as_ref().filter(|_| !self.matches.is_done()) {
            ranges.probe((batch, &self.matches), wanted, &mut self.in_range, scratch)?;
            self.matches.clear();
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.matches.is_done() && self.in_range.is_done() && self.given == self.held.len()
    }

    /// Looks no further for the probe rows that `mask` drops.
    pub fn retain(&mut self, mask: &Mask) {
        self.matches.retain(mask);
        self.in_range.retain(mask);
    }

    /// Puts as many candidates in `pairs` as a batch can take of the residual's columns and of `output`.
    fn next_candidates(
        &mut self,
        (sides, output): ((&Batch, &Batch), &[(Side, Field)]),
        pairs: &mut Pairs,
        context: &Context,
    ) {
        let tested = self.residual.iter().flat_map(|it| &it.columns);
        let columns = tested.chain(output.iter().map(|(side, _)| side)).copied();
        if self.given == self.held.len() {
            let (most, Pairs { probe, build }) = (context.batch_rows, &mut *pairs);
            match &self.ranges {
                Some(it) => self.in_range.next_pairs(&it.table, most, probe, build),
                None => self.matches.next_pairs(self.index.chains(), most, probe, build),
            }
            if pairs.affordable(0, columns.clone(), sides) == pairs.len() {
                return;
            }
            (self.held, self.given) = (std::mem::take(pairs), 0);
        }
        let first = self.given;
        self.given += self.held.affordable(first, columns, sides);
        *pairs = self.held.slice(context.isa, first..self.given);
    }

    /// Puts the matches among a batch's worth of candidates in `pairs`. The caller is to gather the
    /// columns of `output` for them.
    pub fn next(
        &mut self,
        (sides, output): ((&Batch, &Batch), &[(Side, Field)]),
        pairs: &mut Pairs,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<()> {
        self.next_candidates((sides, output), pairs, context);
        let (index, Pairs { probe, build }) = (&self.index, &*pairs);
        if probe.is_empty() || self.residual.is_none() && index.unconfirmed_keys().is_none() {
            return Ok(());
        }
        let mut kept = scratch.mask(probe.len());
        if let Some(build_keys) = index.unconfirmed_keys() {
            self.encoder.last_keys().keep_equal(probe, build_keys, build, &mut kept)?;
        }
        if let Some(Residual { columns, conditions, rows }) = &mut self.residual {
            pairs.gather(columns.iter().copied(), sides, rows, scratch)?;
            conditions.refine(rows, &mut kept, scratch, context)?;
            rows.clear();
        }
        if kept.count(scratch.isa) < kept.len() {
            let retain = |rows: &mut Indices| rows.retain(scratch, &kept);
            [&mut pairs.probe, &mut pairs.build].into_iter().try_for_each(retain)?;
        }
        Ok(())
    }
}

impl Residual {
    fn new(
        conditions: &[Expr],
        sides: (&Layout, &Layout),
        context: &Context,
    ) -> Result<Option<Self>> {
        if conditions.is_empty() {
            return Ok(None);
        }
        let read = conditions.iter().flat_map(Expr::columns).unique();
        let (columns, fields): (_, Vec<_>) = read.filter_map(|id| Side::locate(id, sides)).unzip();
        let conditions =
            Conjunction::new(conditions, &[], &Layout::new(fields, sides.0.rows), context)?;
        Ok(Some(Self { columns, conditions, rows: Batch::default() }))
    }
}

/// The condition that a pair does not meet all of these keys.
fn differ(keys: &[JoinKey], (probe, build): (&Layout, &Layout)) -> Result<Expr> {
    let mut terms = Vec::new();
    for key in keys {
        let left = Expr::column(&probe.field(key.left)?.column);
        let right = Expr::column(&build.field(key.right)?.column);
        match key.null_safe {
            true => terms.push(Expr::compare(Comparison::Distinct, left, right)?),
            false => {
                terms.extend([left.clone().is_null(), right.clone().is_null()]);
                terms.push(Expr::compare(Comparison::NotEqual, left, right)?);
            }
        }
    }
    Ok(Expr::or(terms)?)
}
