//! Binds calls with `OVER`, and `QUALIFY`.

use sqlparser::ast::{
    self, NullTreatment, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowType,
};

use super::arguments::Call;
use super::block::{Block, Clause, Contents};
use super::filter::Conjuncts;
use super::order::key_options;
use super::over::Over;
use super::place::Located;
use crate::builder::{Relation, WindowCall};
use crate::expr::Expr;
use crate::logical::{Frame, FrameBound, FrameUnits, WindowFunction};
use crate::{Error, Result, is_reserved, limits};

impl<'b> Block<'_, 'b> {
    pub(super) fn window(&mut self, written: &ast::Function, over: &WindowType) -> Result<Expr> {
        self.check_allowed(Contents { window: true, ..Contents::default() })?;
        let clause = std::mem::replace(&mut self.clause, Clause::Window);
        let mut call = self.window_call(written, Over::new(over, &self.named_windows)?)?;
        self.clause = clause;

        let is_shared = call.exprs().all(|expr| expr.is_deterministic());
        if let Some((column, _)) = self.windows.iter().find(|(_, old)| is_shared && *old == call) {
            return Ok(Expr::column(column));
        }
        limits::COLUMNS.check(self.windows.len() + 1)?;
        let column = self.binder.plans.new_column(written.name.to_string(), call.data_type.clone());
        let result = Expr::column(&column);
        self.windows.push((column, call));
        Ok(result)
    }

    fn window_call(&mut self, written: &ast::Function, over: Over) -> Result<WindowCall> {
        let (mut call, nulls) = Call::before_over(written)?;
        let (catalog, name) = (self.binder.catalog, call.name.clone());
        let mut bound = match (WindowFunction::named(&name), self.aggregate_of(&mut call)) {
            (Some(function), _) if call.is_plain() => {
                WindowCall::new(function, self.exprs(call.arguments)?)
            }
            (_, Some(function)) => WindowCall::aggregate(self.aggregate_call(function, call)?),
            (Some(_), None) if call.is_ordered() => {
                Err(Error::unsupported(format!("ORDER BY inside {name}(…)")))
            }
            (Some(_), None) => Err(Error::bind(format!(
                "{name} is not an aggregate: it takes no DISTINCT or FILTER"
            ))),
            (None, None) if catalog.function(&name).is_some() || is_reserved(&name) => {
                Err(Error::bind(format!("{name} is a scalar function: it takes no OVER")))
            }
            (None, None) => {
                let own = WindowFunction::NAMED.map(|function| function.name().to_owned());
                Err(Error::unknown_function(&name, catalog.function_names().into_iter().chain(own)))
            }
        }?;
        if nulls == Some(NullTreatment::IgnoreNulls) {
            bound = bound.ignore_nulls()?;
        }
        for key in over.partition_by {
            bound = bound.partition_by(self.expr(key)?).at(key)?;
        }
        for key in over.order_by {
            bound = bound.order_by(self.expr(&key.expr)?, key_options(key)?).at(&key.expr)?;
        }
        match over.frame {
            Some(frame) => bound.frame(Frame { exclude: over.exclude, ..self.frame(frame)? }),
            None => Ok(bound),
        }
    }

    fn frame(&mut self, frame: &WindowFrame) -> Result<Frame> {
        use WindowFrameBound::*;
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if let (Following(None), _)
        | (_, Preceding(None))
        | (Following(_), CurrentRow | Preceding(_))
        | (CurrentRow, Preceding(_)) = (start, end)
        {
            return Err(Error::bind(format!("a frame cannot start at {start} and end at {end}")));
        }
        let mut bound = |bound: &WindowFrameBound| match bound {
            Preceding(None) | Following(None) => Ok(FrameBound::Unbounded),
            Preceding(Some(offset)) => self.expr(offset).map(FrameBound::Preceding),
            CurrentRow => Ok(FrameBound::CurrentRow),
            Following(Some(offset)) => self.expr(offset).map(FrameBound::Following),
        };
        let units = match frame.units {
            WindowFrameUnits::Rows => FrameUnits::Rows,
            WindowFrameUnits::Range => FrameUnits::Range,
            WindowFrameUnits::Groups => FrameUnits::Groups,
        };
        Ok(Frame::new(units, bound(start)?, bound(end)?))
    }

    /// Adds the windows, and then keeps the rows that `qualify`.
    pub(super) fn attach_windows(
        &mut self,
        relation: Relation<'b>,
        qualify: Conjuncts<'b>,
    ) -> Result<Relation<'b>> {
        let mut windows = std::mem::take(&mut self.windows);
        if windows.is_empty() {
            let missing = Error::bind("QUALIFY needs a window function, in it or the select list");
            return if qualify.parts.is_empty() {
                Ok(relation)
            } else {
                Err(missing).at(&qualify.place)
            };
        }
        let read = windows.iter_mut().flat_map(|(_, call)| call.exprs()).map(|expr| &*expr);
        let relation = self.attach(relation, read)?.window_as(windows)?;
        self.filter(relation, qualify)
    }
}
