//! A plan under construction, and the steps that have one input.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_schema::DataType;
use hashbrown::HashMap;

use super::PlanBuilder;
use crate::expr::{Expr, Op};
use crate::function::Series;
use crate::logical::{Limit, LogicalPlan, SortKey, passed_on};
use crate::{Column, ColumnId, Error, Result, Value, limits, types};

/// A plan under construction. Each step checks its columns, its types and the [`limits`].
///
/// It cannot be cloned, since a copy would define the same column ids again.
#[derive(Debug)]
pub struct Relation<'b> {
    pub(super) builder: &'b PlanBuilder,
    pub(super) plan: LogicalPlan,
    pub(super) columns: Vec<Column>,
    pub(super) depth: usize,
    /// How many inputs the tree of joins at the top has.
    pub(super) joined: usize,
}

impl<'b> Relation<'b> {
    pub(super) fn leaf(builder: &'b PlanBuilder, plan: LogicalPlan) -> Self {
        Self { builder, columns: plan.columns(), plan, depth: 1, joined: 1 }
    }

    /// Puts a node on top. The caller has already set `columns` to what that node gives.
    pub(super) fn wrap(self, node: impl FnOnce(Box<LogicalPlan>) -> LogicalPlan) -> Result<Self> {
        limits::PLAN_DEPTH.check(self.depth + 1)?;
        Ok(Self { plan: node(Box::new(self.plan)), depth: self.depth + 1, ..self })
    }

    pub(crate) fn plan(&self) -> &LogicalPlan {
        &self.plan
    }

    /// The columns so far, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Whether `id` is one of the columns.
    pub(crate) fn gives(&self, id: ColumnId) -> bool {
        self.columns.iter().any(|column| column.id == id)
    }

    /// Reads the one column that has this name, in any letter case.
    pub fn column(&self, name: &str) -> Result<Expr> {
        let mut found = self.columns.iter().filter(|column| column.name.eq_ignore_ascii_case(name));
        match (found.next(), found.next()) {
            (Some(column), None) => Ok(Expr::column(column)),
            (Some(_), Some(_)) => Err(Error::bind(format!("column \"{name}\" is ambiguous"))),
            (None, _) => {
                Err(Error::unknown_name("column", name, self.columns.iter().map(|c| &c.name)))
            }
        }
    }

    /// Keeps the rows for which `predicate` is true.
    pub fn filter(self, predicate: Expr) -> Result<Self> {
        self.builder.inputs(&self.columns).check(&predicate)?;
        let predicate = predicate.cast(&DataType::Boolean)?;
        self.wrap(|input| LogicalPlan::Filter { input, predicate })
    }

    /// Gives exactly these named expressions.
    pub fn project<N: Into<Arc<str>>>(
        self,
        columns: impl IntoIterator<Item = (N, Expr)>,
    ) -> Result<Self> {
        let columns = self.define(columns)?;
        self.project_as(columns)
    }

    /// Makes a column for each expression. One that passes a column on under the same name keeps
    /// its id, the first time.
    pub(crate) fn define<N: Into<Arc<str>>>(
        &self,
        exprs: impl IntoIterator<Item = (N, Expr)>,
    ) -> Result<Vec<(Column, Expr)>> {
        let mut unused = Inputs::of(&self.columns);
        let mut columns = Vec::new();
        for (name, expr) in exprs {
            limits::COLUMNS.check(columns.len() + 1)?;
            let name = name.into();
            let column = match expr.as_column().and_then(|id| unused.take(id, &name)) {
                Some(column) => column.clone(),
                None => self.builder.new_column(name, expr.data_type.clone()),
            };
            columns.push((column, expr));
        }
        Ok(columns)
    }

    pub(super) fn project_as(mut self, columns: Vec<(Column, Expr)>) -> Result<Self> {
        if columns.iter().map(|(column, _)| column).eq(&self.columns) {
            return Ok(self);
        }
        let inputs = self.builder.inputs(&self.columns);
        columns.iter().try_for_each(|(_, expr)| inputs.check(expr))?;
        self.columns = columns.iter().map(|(column, _)| column.clone()).collect();
        self.wrap(|input| LogicalPlan::Project { input, columns })
    }

    /// Makes `expr` a column beside the others, unless it is one of them.
    pub(crate) fn materialize(self, name: &str, expr: Expr) -> Result<(Self, Column)> {
        let existing = self.columns.iter().find(|column| expr.as_column() == Some(column.id));
        if let Some(column) = existing.cloned() {
            return Ok((self, column));
        }
        let column = self.builder.new_column(name, expr.data_type.clone());
        Ok((self.extend(column.clone(), expr)?, column))
    }

    /// Computes `column` beside the others.
    pub(crate) fn extend(self, column: Column, expr: Expr) -> Result<Self> {
        let columns = self.columns.iter().map(passed_on).chain([(column, expr)]).collect();
        self.project_as(columns)
    }

    /// Repeats each row for each element of `array`, with the element as a last column. The array of a
    /// call of `range` or `generate_series` is never made, so it may have any length.
    pub fn unnest(self, array: Expr, name: impl Into<Arc<str>>) -> Result<Self> {
        let (array, element) = self.builder.element_of(array, name)?;
        self.unnest_as(array, element)
    }

    pub(crate) fn unnest_as(self, array: Expr, element: Column) -> Result<Self> {
        let (mut relation, array) = self.materialize("array", array)?;
        relation.columns.push(element.clone());
        relation.wrap(|input| LogicalPlan::Unnest { input, array: array.id, element })
    }

    /// Orders the rows.
    pub fn sort(self, keys: Vec<SortKey>) -> Result<Self> {
        let inputs = Inputs::of(&self.columns);
        for key in &keys {
            types::check_comparable(&inputs.get(key.column)?.data_type, "ordering by")?;
        }
        if keys.is_empty() {
            return Ok(self);
        }
        self.wrap(|input| LogicalPlan::Sort { input, keys })
    }

    /// Skips `offset` rows and gives at most `count`, which are cast to `BIGINT`.
    pub fn limit(self, limit: Limit) -> Result<Self> {
        if limit == Limit::default() {
            return Ok(self);
        }
        let limit = Limit {
            count: limit.count.map(limit_operand).transpose()?,
            offset: limit.offset.map(limit_operand).transpose()?,
        };
        self.wrap(|input| LogicalPlan::Limit { input, limit })
    }
}

impl PlanBuilder {
    /// What `UNNEST` reads for `array`, and a column for its elements.
    pub(crate) fn element_of(
        &self,
        array: Expr,
        name: impl Into<Arc<str>>,
    ) -> Result<(Expr, Column)> {
        let array = match array.data_type {
            DataType::Null => array.cast(&types::string_array_type())?,
            _ => array,
        };
        let Some(element) = types::element_type(&array.data_type).cloned() else {
            let given = types::name(&array.data_type);
            return Err(Error::bind(format!("UNNEST takes an array, not {given}")));
        };
        Ok((Series::of_call(&array).unwrap_or(array), self.new_column(name, element)))
    }
}

/// `count` as the `BIGINT` of a `LIMIT` or `OFFSET`.
pub(crate) fn limit_operand(count: Expr) -> Result<Expr> {
    Inputs::of([]).check(&count)?;
    let count = count.cast(&DataType::Int64)?;
    match count.literal_value() {
        Some(Value::Integer(..0)) => Err(Error::bind("LIMIT and OFFSET cannot be negative")),
        _ => Ok(count),
    }
}

/// The columns that a step may read.
pub(super) struct Inputs<'a> {
    /// Sorted by id.
    pub(super) own: Vec<&'a Column>,
    /// Only an expression may read these.
    pub(super) outer: Option<&'a RefCell<HashMap<ColumnId, DataType>>>,
}

impl<'a> Inputs<'a> {
    pub(super) fn of(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        let mut columns: Vec<_> = columns.into_iter().collect();
        columns.sort_unstable_by_key(|column| column.id);
        Self { own: columns, outer: None }
    }

    fn position(&self, id: ColumnId) -> Option<usize> {
        self.own.binary_search_by_key(&id, |column| column.id).ok()
    }

    fn get(&self, id: ColumnId) -> Result<&'a Column> {
        let column = self.position(id).map(|position| self.own[position]);
        column.ok_or_else(|| Error::bind(format!("column #{} is not an input of this step", id.0)))
    }

    fn take(&mut self, id: ColumnId, name: &str) -> Option<&'a Column> {
        let position = self.position(id).filter(|&position| *self.own[position].name == *name)?;
        Some(self.own.remove(position))
    }

    /// Checks that `expr` reads only these columns, is well typed and is not too deep.
    pub(super) fn check(&self, expr: &Expr) -> Result<()> {
        self.check_at(expr, 1)
    }

    fn check_at(&self, expr: &Expr, depth: usize) -> Result<()> {
        limits::NESTING.check(depth)?;
        expr.check_node()?;
        if let Op::Column(id) = expr.op
            && self.outer.is_none_or(|outer| outer.borrow().get(&id) != Some(&expr.data_type))
        {
            let column = self.get(id)?;
            if column.data_type != expr.data_type {
                return Err(Error::bind(format!("column \"{}\" has another type", column.name)));
            }
        }
        expr.args.iter().try_for_each(|argument| self.check_at(argument, depth + 1))
    }
}
