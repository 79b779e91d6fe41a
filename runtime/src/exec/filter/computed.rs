//! Any other predicate, evaluated for the rows that are still kept.

use std::sync::Arc;

use arrow_buffer::BooleanBufferBuilder;
use sigla_kernels::Mask;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::types;

use super::settings::Settings;
use super::survivors::Survivors;
use crate::Result;
use crate::exec::expr::Evaluator;
use crate::exec::layout::Layout;
use crate::vector::Batch;

/// A cheap predicate runs on all rows while more than one in this many is kept, which is faster
/// than gathering those.
const DENSE: usize = 8;

#[derive(Clone)]
pub(super) struct Computed {
    settings: Settings,
    columns: Vec<usize>,
    evaluator: Evaluator,
    /// Whether it only compares and combines numbers, and cannot fail.
    is_cheap: bool,
    survivors: Survivors,
}

impl Computed {
    pub fn new(expr: Expr, layout: &Layout, settings: Settings) -> Result<Self> {
        let columns: Vec<usize> =
            expr.columns().into_iter().map(|id| layout.position(id)).collect::<Result<_>>()?;
        let is_cheap = !expr.can_fail()
            && !expr.any(&mut |node| {
                let is_number = types::is_integer_like(&node.data_type)
                    || node.data_type == arrow_schema::DataType::Boolean;
                !is_number || matches!(node.op, Op::Call(_) | Op::In | Op::InSet(_))
            });
        let evaluator = Evaluator::new(settings.isa, expr, &Arc::new(layout.pick(&columns)))?;
        Ok(Self {
            settings,
            columns,
            evaluator,
            is_cheap,
            survivors: Survivors::new(settings.isa, settings.batch_rows),
        })
    }

    pub fn cost(&self) -> f64 {
        if self.is_cheap { 12.0 } else { 400.0 }
    }

    pub fn refine(&mut self, batch: &Batch, mask: &mut Mask) -> Result<()> {
        let isa = self.settings.isa;
        let kept = mask.count(isa);
        let every_row = kept == batch.rows || self.is_cheap && kept * DENSE > batch.rows;
        self.survivors
            .start(batch.rows, |rows| if every_row { Ok(()) } else { Ok(rows.and(mask)?) })?;
        let mut results = BooleanBufferBuilder::new(if every_row { batch.rows } else { kept });
        while let Some(part) = self.survivors.next(batch, &self.columns)? {
            results.append_buffer(&self.evaluator.mask(&part)?.into());
        }
        let results = Mask::from(&results.finish());
        Ok(if every_row { mask.and(&results) } else { mask.and_kept(isa, &results) }?)
    }
}
