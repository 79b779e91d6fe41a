//! Each row's frame, as spans of the sorted part.

use std::ops::Range;
use std::slice;

use sigla_kernels::Scratch;
use sigla_planner::Column;
use sigla_planner::expr::Expr;
use sigla_planner::logical::{self, FrameBound, FrameExclusion, FrameUnits, SortKey};

use super::call::Amount;
use super::in_steps;
use super::sorted::{Side, Sorted};
use crate::exec::{Context, Layout, Reservation};
use crate::vector::Vector;
use crate::{Error, Result};

/// Some consecutive rows. It never ends before it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// An empty one, if `end` is before `start`.
    pub fn new(start: u32, end: u32) -> Self {
        Self { start, end: end.max(start) }
    }

    pub fn len(self) -> u32 {
        self.end - self.start
    }

    pub fn rows(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The frames of some rows, each of which is a list of spans.
#[derive(Default)]
pub(super) struct Frames {
    pub spans: Vec<Span>,
    /// Where each frame's spans end, unless each has one.
    pub ends: Vec<usize>,
}

impl Frames {
    pub fn len(&self) -> usize {
        if self.ends.is_empty() { self.spans.len() } else { self.ends.len() }
    }

    pub fn get(&self, frame: usize) -> &[Span] {
        match (&self.ends[..], frame) {
            ([], _) => slice::from_ref(&self.spans[frame]),
            (ends, 0) => &self.spans[..ends[0]],
            (ends, _) => &self.spans[ends[frame - 1]..ends[frame]],
        }
    }

    /// What `f` gives for each frame. It is compiled apart for frames of one span.
    #[inline(always)]
    pub fn map<T>(&self, mut f: impl FnMut(&[Span]) -> T) -> Vec<T> {
        match self.ends.is_empty() {
            true => self.spans.iter().map(|span| f(slice::from_ref(span))).collect(),
            false => (0..self.ends.len()).map(|frame| f(self.get(frame))).collect(),
        }
    }

    /// How many rows each frame has.
    pub fn lengths(&self) -> Vec<u32> {
        self.map(|spans| spans.iter().map(|span| span.len()).sum())
    }

    /// Ends a frame whose spans have been pushed.
    pub fn close(&mut self) {
        self.ends.push(self.spans.len());
    }
}

/// A call's frame, with its columns as positions in the input.
pub(super) struct Frame {
    /// The start and the end.
    edges: [Edge; 2],
    pub exclude: Option<FrameExclusion>,
}

/// One end of a frame. A sign is that of the way from the row to it.
#[derive(Clone, Copy)]
enum Edge {
    Partition,
    Peers,
    Rows {
        offset: Amount,
        sign: i64,
    },
    Groups {
        offset: Amount,
        sign: i64,
    },
    /// Where the column `key` passes the row's value of the column `limit`.
    Range {
        key: usize,
        limit: usize,
        order: SortKey,
        sign: i64,
    },
}

/// For each end that is an offset in a range: the key and its limit, in one type.
pub(super) fn range_limits(
    frame: &logical::Frame,
    key: &Column,
    descending: bool,
) -> Result<[Option<[Expr; 2]>; 2]> {
    let limit = |bound: &FrameBound| {
        let (offset, sign) = offset_of(bound).filter(|_| frame.units == FrameUnits::Range)?;
        Some(logical::Frame::range_limit(
            Expr::column(key),
            offset.clone(),
            (sign > 0) != descending,
        ))
    };
    Ok([limit(&frame.start).transpose()?, limit(&frame.end).transpose()?])
}

fn offset_of(bound: &FrameBound) -> Option<(&Expr, i64)> {
    match bound {
        FrameBound::Preceding(offset) => Some((offset, -1)),
        FrameBound::Following(offset) => Some((offset, 1)),
        FrameBound::Unbounded | FrameBound::CurrentRow => None,
    }
}

impl Frame {
    pub fn new(
        frame: &logical::Frame,
        order_by: &[(usize, SortKey)],
        (layout, operands): (&Layout, &[Expr]),
        context: &Context,
    ) -> Result<Self> {
        let [start, end] = match order_by {
            [(at, order)] => range_limits(frame, &layout.fields()[*at].column, order.descending)?,
            _ => [None, None],
        };
        let position = |expr: &Expr| {
            let lost = || Error::invalid_plan("a frame's limit was not computed");
            operands.iter().position(|other| other == expr).ok_or_else(lost)
        };
        let edge = |bound: &FrameBound, limit: Option<[Expr; 2]>| -> Result<Edge> {
            let Some((offset, sign)) = offset_of(bound) else {
                return Ok(match (bound, frame.units) {
                    (FrameBound::Unbounded, _) => Edge::Partition,
                    (_, FrameUnits::Rows) => {
                        Edge::Rows { offset: Amount::Constant(Some(0)), sign: 1 }
                    }
                    _ if order_by.is_empty() => Edge::Partition,
                    _ => Edge::Peers,
                });
            };
            if let Some([key, limit]) = limit {
                let (key, limit, order) = (position(&key)?, position(&limit)?, order_by[0].1);
                return Ok(Edge::Range { key, limit, order, sign });
            }
            let offset = Amount::new(offset, layout, context)?;
            Ok(match frame.units {
                FrameUnits::Rows => Edge::Rows { offset, sign },
                _ => Edge::Groups { offset, sign },
            })
        };
        Ok(Self {
            edges: [edge(&frame.start, start)?, edge(&frame.end, end)?],
            exclude: frame.exclude,
        })
    }

    /// Whether it has every row from its partition's first to its own last.
    pub fn is_prefix(&self) -> bool {
        matches!(self.edges[0], Edge::Partition) && self.exclude.is_none()
    }

    pub fn is_whole(&self) -> bool {
        self.is_prefix() && matches!(self.edges[1], Edge::Partition)
    }

    pub fn reads_peers(&self) -> bool {
        self.edges.iter().any(|edge| matches!(edge, Edge::Peers | Edge::Groups { .. }))
            || matches!(self.exclude, Some(FrameExclusion::Group | FrameExclusion::Ties))
    }
}

/// Finds the frames of one part.
pub(super) struct Framer {
    edges: [Edge; 2],
    exclude: Option<FrameExclusion>,
    /// For each end that is in a range, numbers that rise with the order.
    keys: [Vec<i128>; 2],
}

impl Framer {
    pub async fn new(
        &Frame { edges, exclude }: &Frame,
        part: &Sorted,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Self> {
        let mut keys = [Vec::new(), Vec::new()];
        for (edge, keys) in edges.into_iter().zip(&mut keys) {
            let Edge::Range { key, order, .. } = edge else { continue };
            memory.grow(part.len() * size_of::<i128>())?;
            keys.reserve_exact(part.len());
            in_steps(part.len(), job, |rows, scratch| {
                keys.extend(directed(&part.column(key, rows, scratch)?, order, scratch)?);
                Ok(())
            })
            .await?;
        }
        Ok(Self { edges, exclude, keys })
    }

    pub fn frames(
        &self,
        part: &Sorted,
        rows: Range<usize>,
        scratch: Scratch<'_>,
    ) -> Result<Frames> {
        let (starts, ends) = (
            self.edge(Side::Start, part, &rows, scratch)?,
            self.edge(Side::End, part, &rows, scratch)?,
        );
        let spans = starts.iter().zip(&ends).map(|(start, end)| Span::new(*start, *end));
        let Some(exclude) = self.exclude else {
            return Ok(Frames { spans: spans.collect(), ends: Vec::new() });
        };
        let mut frames = Frames::default();
        for (frame, row) in spans.zip(rows) {
            let own = Span::new(row as u32, row as u32 + 1);
            let peers = || part.peers.of(row..row + 1).next().unwrap_or(own);
            let gap = if exclude == FrameExclusion::CurrentRow { own } else { peers() };
            let within =
                |start: u32, end: u32| Span::new(start.max(frame.start), end.min(frame.end));
            frames.spans.push(within(0, gap.start));
            frames
                .spans
                .extend((exclude == FrameExclusion::Ties).then(|| within(own.start, own.end)));
            frames.spans.push(within(gap.end, u32::MAX));
            frames.close();
        }
        Ok(frames)
    }

    /// That side of each of these rows' frames.
    fn edge(
        &self,
        side: Side,
        part: &Sorted,
        rows: &Range<usize>,
        scratch: Scratch<'_>,
    ) -> Result<Vec<u32>> {
        let (partitions, past) = (part.partitions.of(rows.clone()), side as i64);
        let offsets = |offset: Amount| {
            let own = offset.of(part, rows.clone(), scratch)?;
            let is_negative = own.bounds.0 < 0 && own.values.iter().any(|offset| *offset < 0);
            match is_negative || own.nulls.is_some_and(|nulls| nulls.null_count() > 0) {
                true => Err(bad_offset()),
                false => Ok(own.values),
            }
        };
        // No part has this many rows, and sums of such numbers cannot overflow.
        let step = |offset: i64, sign: i64| sign * offset.min(u32::MAX.into()) + past;
        Ok(match self.edges[side as usize] {
            Edge::Partition => part.partitions.edges(rows.clone(), side),
            Edge::Peers => part.peers.edges(rows.clone(), side),
            Edge::Rows { offset: Amount::Constant(Some(offset @ 0..)), sign } => {
                // The row itself is within its partition, so only one end can be passed.
                let (step, own) = (step(offset, sign), rows.start as u32..rows.end as u32);
                let far = u32::try_from(step.unsigned_abs()).unwrap_or(u32::MAX);
                let mut edges = part.partitions.edges(rows.clone(), Side::towards(step));
                let pairs = edges.iter_mut().zip(own);
                match step {
                    ..=0 => pairs.for_each(|(it, row)| *it += (row - *it).saturating_sub(far)),
                    _ => pairs.for_each(|(it, row)| *it = row + (*it - row).min(far)),
                }
                edges
            }
            Edge::Rows { offset, sign } => (partitions.zip(rows.clone()).zip(&offsets(offset)?))
                .map(|((own, row), offset)| {
                    (row as i64 + step(*offset, sign)).max(own.start.into()).min(own.end.into())
                        as u32
                })
                .collect(),
            Edge::Groups { offset, sign } => {
                let (groups, starts) = (&part.peers.ids[rows.clone()], &part.peers.starts);
                let edge = |((own, group), offset): ((Span, &u32), &i64)| {
                    let group = (i64::from(*group) + step(*offset, sign)).max(0) as usize;
                    starts[group.min(starts.len() - 1)].clamp(own.start, own.end)
                };
                partitions.zip(groups).zip(&offsets(offset)?).map(edge).collect()
            }
            Edge::Range { limit, order, sign, .. } => {
                let limits = directed(&part.column(limit, rows.clone(), scratch)?, order, scratch)?;
                let (keys, mut last) = (&self.keys[side as usize], 0);
                let edge = |((own, key), limit): ((Span, &i128), i128)| {
                    let is_null = |value: i128| value == i128::MIN || value == i128::MAX;
                    if is_null(limit) != is_null(*key) || limit.cmp(key) as i64 == -sign {
                        return Err(bad_offset());
                    }
                    last = gallop(keys, own.rows(), last, |key| {
                        key < limit || side == Side::End && key == limit
                    });
                    Ok(last as u32)
                };
                partitions.zip(&keys[rows.clone()]).zip(limits).map(edge).collect::<Result<_>>()?
            }
        })
    }
}

fn bad_offset() -> Error {
    Error::value("a frame's offset cannot be NULL or negative")
}

/// The first of `rows` whose key is not before the edge. That is seldom far beyond `hint`.
fn gallop(
    keys: &[i128],
    rows: Range<usize>,
    hint: usize,
    is_before: impl Fn(i128) -> bool,
) -> usize {
    let is_useful = rows.start < hint && hint <= rows.end && is_before(keys[hint - 1]);
    let (mut low, mut width) = (if is_useful { hint } else { rows.start }, 1);
    while low + width <= rows.end && is_before(keys[low + width - 1]) {
        (low, width) = (low + width, 2 * width);
    }
    low + keys[low..rows.end.min(low + width - 1)].partition_point(|key| is_before(*key))
}

/// Numbers that rise with `order`. NULL's is the least or the greatest, which no value has.
fn directed(vector: &Vector, order: SortKey, scratch: Scratch<'_>) -> Result<Vec<i128>> {
    let unmeasured = || Error::invalid_plan("a RANGE frame's key is neither a number nor a time");
    let (null, sign) = (
        if order.nulls_first { i128::MIN } else { i128::MAX },
        if order.descending { -1 } else { 1 },
    );
    let values = vector.wide_ranks(scratch)?.ok_or_else(unmeasured)?;
    Ok(values.into_iter().map(|value| value.map_or(null, |value| sign * value)).collect())
}
