//! Binds calls with `OVER`, named windows, `QUALIFY` and `DISTINCT ON`.

use std::fmt;

use arrow_schema::SortOptions;
use hashbrown::HashSet;
use itertools::Itertools;
use sqlparser::ast::{
    self, NamedWindowDefinition, NamedWindowExpr, NullTreatment, OrderByExpr, OrderBySort,
    WindowFrame, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::arguments::Call;
use super::block::{Block, Clause, Contents};
use super::filter::Conjuncts;
use super::order::{OrderedBy, Ordering};
use super::place::Located;
use super::scope::is_named;
use super::syntax::refuse;
use super::{exclusion, naming};
use crate::builder::{Relation, WindowCall};
use crate::expr::{Comparison, Expr};
use crate::function::AggregateFunction;
use crate::logical::{Frame, FrameBound, FrameExclusion, FrameUnits, WindowFunction};
use crate::{Error, Result, limits};

/// The clauses of a window, with those of any window that it names.
#[derive(Clone, Copy, Default)]
pub(super) struct Over<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [OrderByExpr],
    frame: Option<&'a WindowFrame>,
    exclude: Option<FrameExclusion>,
}

impl<'a> Over<'a> {
    pub(super) fn new(over: &'a WindowType, named: &[(&ast::Ident, Self)]) -> Result<Self> {
        match over {
            WindowType::NamedWindow(name) => Self::find(name, named),
            WindowType::WindowSpec(spec) => Self::of_spec(spec, named),
        }
    }

    /// The windows of a `WINDOW` clause. Each may name one before it.
    pub(super) fn named(all: &'a [NamedWindowDefinition]) -> Result<Vec<(&'a ast::Ident, Self)>> {
        limits::COLUMNS.check(all.len())?;
        let (mut named, mut seen) = (Vec::new(), HashSet::new());
        for NamedWindowDefinition(name, window) in all {
            if !seen.insert(name.value.to_ascii_lowercase()) {
                return Err(Error::bind(format!("WINDOW defines \"{}\" twice", name.value)))
                    .at(name);
            }
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => Self::find(other, &named),
                NamedWindowExpr::WindowSpec(spec) => Self::of_spec(spec, &named),
            };
            named.push((name, window?));
        }
        Ok(named)
    }

    fn find(name: &ast::Ident, named: &[(&ast::Ident, Self)]) -> Result<Self> {
        let found = named.iter().find(|(own, _)| is_named(&own.value, name));
        let unknown =
            || Error::unknown_name("window", &name.value, named.iter().map(|it| &it.0.value));
        found.map(|(_, window)| *window).ok_or_else(unknown).at(name)
    }

    fn of_spec(spec: &'a WindowSpec, named: &[(&ast::Ident, Self)]) -> Result<Self> {
        let WindowSpec { window_name, partition_by, order_by, window_frame } = spec;
        let (exclude, partition_by) = exclusion::split(partition_by);
        let mut own = Self { partition_by, order_by, frame: window_frame.as_ref(), exclude };
        let Some(name) = window_name else { return Ok(own) };
        let base = Self::find(name, named)?;
        let clashes = [
            (base.frame.is_some(), "a frame"),
            (!base.partition_by.is_empty() && !partition_by.is_empty(), "its own PARTITION BY"),
            (!base.order_by.is_empty() && !order_by.is_empty(), "its own ORDER BY"),
        ];
        if let Some((_, clause)) = clashes.iter().find(|(clashes, _)| *clashes) {
            let message =
                format!("window \"{}\" cannot be extended so: it has {clause}", name.value);
            return Err(Error::bind(message)).at(name);
        }
        if partition_by.is_empty() {
            own.partition_by = base.partition_by;
        }
        if order_by.is_empty() {
            own.order_by = base.order_by;
        }
        Ok(own)
    }
}

/// As DuckDB writes it in a column's name.
impl fmt::Display for Over<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut clauses = Vec::new();
        if !self.partition_by.is_empty() {
            let keys = self.partition_by.iter().map(naming::of_expr).join(", ");
            clauses.push(format!("PARTITION BY {keys}"));
        }
        if !self.order_by.is_empty() {
            let key = |key: &OrderByExpr| format!("{}{}", naming::of_expr(&key.expr), key.options);
            clauses.push(format!("ORDER BY {}", self.order_by.iter().map(key).join(", ")));
        }
        if let Some(WindowFrame { units, start_bound, end_bound }) = self.frame {
            use WindowFrameBound::*;
            let bound = |bound: &WindowFrameBound| match bound {
                Preceding(Some(offset)) => format!("{} PRECEDING", naming::of_expr(offset)),
                Following(Some(offset)) => format!("{} FOLLOWING", naming::of_expr(offset)),
                other => other.to_string(),
            };
            let units = match (units, start_bound, end_bound.as_ref().unwrap_or(&CurrentRow)) {
                (_, Preceding(None), Following(None)) => Some(&WindowFrameUnits::Rows),
                (WindowFrameUnits::Range, Preceding(None), CurrentRow) => {
                    self.exclude.map(|_| units)
                }
                _ => Some(units),
            };
            let (start, end) =
                (bound(start_bound), bound(end_bound.as_ref().unwrap_or(&CurrentRow)));
            clauses.extend(units.map(|units| format!("{units} BETWEEN {start} AND {end}")));
        }
        clauses.extend(self.exclude.map(|rows| format!("EXCLUDE {}", rows.keywords())));
        write!(f, "OVER ({})", clauses.join(" "))
    }
}

impl<'b> Block<'_, 'b> {
    pub(super) fn window(&mut self, written: &ast::Function, over: &WindowType) -> Result<Expr> {
        self.admit(Contents { window: true, ..Contents::default() })?;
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
        let (call, nulls) = Call::before_over(written)?;
        let (catalog, name) = (self.binder.catalog, call.name.clone());
        let is_plain = !call.distinct && call.filter.is_none() && !call.is_ordered();
        let mut bound = match (WindowFunction::named(&name), catalog.aggregate(&name)) {
            (Some(function), _) if is_plain => {
                WindowCall::new(function, self.exprs(call.arguments)?)
            }
            (_, Some(function)) => WindowCall::aggregate(self.aggregate_call(function, call)?),
            _ if name == "approx_count_distinct" => {
                let call = Call { distinct: true, ..call };
                WindowCall::aggregate(self.aggregate_call(AggregateFunction::Count, call)?)
            }
            (Some(_), None) if call.is_ordered() => {
                Err(Error::unsupported(format!("ORDER BY inside {name}(…)")))
            }
            (Some(_), None) => Err(Error::bind(format!(
                "{name} is not an aggregate: it takes no DISTINCT or FILTER"
            ))),
            (None, None) if catalog.function(&name).is_some() => {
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
        for OrderByExpr { expr, options, with_fill } in over.order_by {
            let has_operator = matches!(options.sort, Some(OrderBySort::Using(_)));
            refuse([(with_fill.is_some(), "WITH FILL"), (has_operator, "ORDER BY with USING")])?;
            let options = SortOptions {
                descending: matches!(options.sort, Some(OrderBySort::Desc)),
                nulls_first: options.nulls_first.unwrap_or(false),
            };
            bound = bound.order_by(self.expr(expr)?, options).at(expr)?;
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

    /// Keeps the first row, by `order`, of those that are equal in `keys`.
    pub(super) fn distinct_on(
        &mut self,
        mut relation: Relation<'b>,
        keys: &mut [Ordering],
        order: &mut [Ordering],
    ) -> Result<Relation<'b>> {
        let (mut call, partitions) =
            (WindowCall::new(WindowFunction::RowNumber, vec![])?, keys.len());
        for (position, key) in keys.iter_mut().chain(order).enumerate() {
            let expr = match &mut key.by {
                OrderedBy::Item(index) => &mut self.items[*index].expr,
                OrderedBy::Expr(expr) => expr,
            };
            if !expr.is_deterministic() {
                let column;
                (relation, column) = relation.materialize("key", expr.clone())?;
                *expr = Expr::column(&column);
            }
            let options = SortOptions { descending: key.descending, nulls_first: key.nulls_first };
            call = match position < partitions {
                true => call.partition_by(expr.clone()),
                false => call.order_by(expr.clone(), options),
            }
            .at(&key.place)?;
        }
        let number = self.binder.plans.new_column("row_number", call.data_type.clone());
        let is_first =
            Expr::compare(Comparison::Equal, Expr::column(&number), Expr::literal(1_i64))?;
        relation.window_as(vec![(number, call)])?.filter(is_first)
    }
}
