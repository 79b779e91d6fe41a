//! A segment tree of accumulator states, which serves any aggregate.
//!
//! The lowest level is the rows, and each node above has the state of a few below it. A span is a
//! few nodes at each end of each level. For a batch of frames, each level's nodes are gathered and
//! merged in one call, with a group for each frame. A frame gets its nodes in the order of their rows.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Codes, Indices, Scratch};
use sigla_planner::logical::WindowFunction;

use super::Index;
use super::states::States;
use crate::Result;
use crate::exec::{Context, Field, Reservation};
use crate::operators::materialize::Materialized;
use crate::operators::window::call::Call;
use crate::operators::window::frame::{Frames, Span};
use crate::operators::window::in_steps;
use crate::vector::{Batch, Selection};

/// A wider tree has fewer states, but a frame takes more of them.
const FANOUT: u32 = 4;
/// States that are larger than this at the top are taken to grow with their rows.
const SMALL_STATE_BYTES: usize = 128;
/// A frame has at most so many spans whose order matters.
const ORDERED_SPANS: usize = 3;

pub(super) struct Tree {
    call: Arc<Call>,
    levels: Vec<Batch>,
    is_linear: bool,
    context: Context,
}

/// Some nodes of one level, and the group that each goes to.
#[derive(Default)]
struct Nodes {
    groups: Vec<u32>,
    nodes: Vec<u32>,
}

impl Nodes {
    fn push(&mut self, group: u32, start: u32, end: u32) {
        self.nodes.extend(start..end);
        self.groups.resize(self.nodes.len(), group);
    }
}

impl Tree {
    /// With as many levels as frames of `longest` rows can use.
    pub async fn new(
        call: &Arc<Call>,
        rows: Batch,
        mut longest: usize,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Self> {
        let types = call.arguments.iter().map(|(_, field)| field.data_type().clone()).collect_vec();
        let parts = match &call.function {
            WindowFunction::Aggregate(function) => function.state_parts(&types),
            _ => Vec::new(),
        };
        let fields = parts.iter().map(|(_, part)| Field::unnamed(part)).collect_vec();
        let (mut levels, fanout) = (vec![rows], FANOUT as usize);
        while longest >= 2 * fanout {
            let (below, mut level) = (&levels[levels.len() - 1], Materialized::new(job));
            in_steps(below.rows / fanout * fanout, job, |step, scratch| {
                let mut states = States::new(call, step.len() / fanout, job)?;
                let ids = scratch.temporary((0..step.len() as u32).map(|node| node / FANOUT));
                let nodes = below.pick(scratch, &Selection::Range(step))?;
                match levels.len() {
                    1 => states.update(&ids, &nodes, scratch),
                    _ => states.merge(&ids, &nodes, scratch),
                }?;
                level.push(scratch, &states.states(scratch.isa.into())?, &fields)
            })
            .await?;
            let (level, own) = level.into_batch(&fields, job).await?;
            memory.absorb(own);
            levels.push(level);
            longest /= fanout;
        }
        let top = &levels[levels.len() - 1];
        let is_linear = top.bytes() - top.overhead() > top.rows * SMALL_STATE_BYTES;
        Ok(Self { call: call.clone(), levels, is_linear, context: job.clone() })
    }

    /// Adds each span's rows to its group.
    fn add(
        &self,
        mut spans: Vec<(u32, Span)>,
        states: &mut States,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        let mut add = |level: usize, Nodes { groups, nodes }| {
            let all = &self.levels[level];
            let nodes = all
                .pick(scratch, &Selection::List(Codes::new(scratch.isa, &nodes[..], all.rows)?))?;
            match level {
                _ if groups.is_empty() => Ok(()),
                0 => states.update(&groups, &nodes, scratch),
                _ => states.merge(&groups, &nodes, scratch),
            }
        };
        let mut rights = Vec::new();
        while !spans.is_empty() {
            let (mut left, mut right) = (Nodes::default(), Nodes::default());
            let is_top = rights.len() + 1 == self.levels.len();
            spans.retain_mut(|(group, span)| {
                let above = Span::new(span.start.div_ceil(FANOUT), span.end / FANOUT);
                if is_top || above.len() == 0 {
                    left.push(*group, span.start, span.end);
                    return false;
                }
                left.push(*group, span.start, above.start * FANOUT);
                right.push(*group, above.end * FANOUT, span.end);
                *span = above;
                true
            });
            add(rights.len(), left)?;
            rights.push(right);
        }
        rights.into_iter().enumerate().rev().try_for_each(|(level, right)| add(level, right))
    }
}

impl Index for Tree {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<crate::vector::Vector> {
        // Peers often have one frame, and then share a group.
        let (mut ids, mut rounds, mut groups) =
            (Vec::new(), <[Vec<_>; ORDERED_SPANS]>::default(), 0);
        for frame in 0..frames.len() {
            if frame == 0 || frames.get(frame) != frames.get(frame - 1) {
                for (at, span) in frames.get(frame).iter().enumerate() {
                    rounds[at.min(ORDERED_SPANS - 1)].push((groups, *span));
                }
                groups += 1;
            }
            ids.push(groups - 1);
        }
        let mut states = States::new(&self.call, groups as usize, &self.context)?;
        rounds.into_iter().try_for_each(|spans| self.add(spans, &mut states, scratch))?;
        let results = states.finish(&Indices::of_range(0..groups as usize)?, scratch)?;
        Selection::List(Codes::new(scratch.isa, &ids[..], results.len())?).of(scratch, &results)
    }

    fn is_linear(&self) -> bool {
        self.is_linear
    }
}
