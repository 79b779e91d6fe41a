//! The functions of a row's place in its partition.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Float64Array;
use arrow_schema::DataType;
use sigla_kernels::Scratch;
use sigla_planner::logical::WindowFunction;

use super::Function;
use super::call::Call;
use super::frame::Span;
use super::sorted::{Side, Sorted};
use crate::vector::{Integers, Vector};
use crate::{Error, Result};

pub(super) struct Ranking(pub Arc<Call>);

impl Function for Ranking {
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector> {
        let partitions = part.partitions.of(rows.clone());
        let integers = |values, nulls| {
            let bounds = (0, part.len() as i64);
            Vector::Integers(Integers { data_type: DataType::Int64, values, nulls, bounds })
        };
        let shares = |share: fn(Span, Span) -> f64| {
            let runs = part.partitions.of(rows.clone()).zip(part.peers.of(rows.clone()));
            let shares = scratch.buffer(runs.map(|(own, peers)| share(own, peers)));
            Vector::Plain(scratch.array(Float64Array::new(shares, None)))
        };
        let counted = |first: u32, own: u32| i64::from(own - first) + 1;
        let values = match &self.0.function {
            WindowFunction::RowNumber => {
                let (firsts, own) = (
                    part.partitions.edges(rows.clone(), Side::Start),
                    rows.start as u32..rows.end as u32,
                );
                scratch.buffer(firsts.iter().zip(own).map(|(first, row)| counted(*first, row)))
            }
            WindowFunction::Rank => {
                let (firsts, peers) = (
                    part.partitions.edges(rows.clone(), Side::Start),
                    part.peers.edges(rows, Side::Start),
                );
                scratch
                    .buffer(firsts.iter().zip(&peers).map(|(first, peer)| counted(*first, *peer)))
            }
            WindowFunction::DenseRank => {
                let ids = &part.peers.ids;
                let runs = partitions.zip(&ids[rows]);
                scratch.buffer(runs.map(|(own, id)| counted(ids[own.start as usize], *id)))
            }
            WindowFunction::PercentRank => {
                return Ok(shares(|own, peers| {
                    f64::from(peers.start - own.start) / f64::from((own.len() - 1).max(1))
                }));
            }
            WindowFunction::CumeDist => {
                return Ok(shares(|own, peers| {
                    f64::from(peers.end - own.start) / f64::from(own.len())
                }));
            }
            WindowFunction::Ntile => {
                let counts = self.0.count.of(part, rows.clone(), scratch)?;
                if counts.bounds.0 < 1 && counts.iter().flatten().any(|count| count < 1) {
                    return Err(Error::value("ntile needs at least one bucket"));
                }
                let buckets =
                    partitions.zip(rows).zip(&counts.values).map(|((own, row), count)| {
                        bucket(
                            row as u32 - own.start,
                            own.len(),
                            (*count).clamp(1, own.len().into()) as u32,
                        )
                    });
                return Ok(integers(scratch.buffer(buckets), counts.nulls.clone()));
            }
            other => return Err(Error::invalid_plan(format!("the runtime cannot run {other:?}"))),
        };
        Ok(integers(values, None))
    }
}

/// The bucket of a row, from 1. The first buckets have one row more than the others.
fn bucket(row: u32, rows: u32, buckets: u32) -> i64 {
    let (size, larger) = (rows / buckets, rows % buckets);
    1 + i64::from(if row < larger * size + larger {
        row / (size + 1)
    } else {
        (row - larger) / size
    })
}
