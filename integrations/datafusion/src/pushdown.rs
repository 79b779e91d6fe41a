//! Tells one of DataFusion's file scans what a sigla query needs of it.
//!
//! sigla starts a scan only once the joins above it have their build sides. Their keys, and a
//! top-N's cutoff, then become one dynamic filter, by which the scan skips files, row groups and
//! pages. That is only advice, since sigla tests every row itself.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, DynamicFilterPhysicalExpr, in_list, is_not_null, is_null, lit,
};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr, conjunction, conjunction_opt};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use sigla::planner::expr::{Comparison, Expr, Op};
use sigla::{Scalar, ScanRequest};

use crate::run::host_error;
use crate::types::orders_alike;

/// The longest list that DataFusion prunes by.
const LISTED_VALUES: usize = 20;

/// A scan's dynamic filter, which follows a request's conditions.
pub(crate) struct RuntimeFilter {
    request: ScanRequest,
    schema: SchemaRef,
    expr: Arc<DynamicFilterPhysicalExpr>,
    /// How many rows had been read at the last update.
    updated_at: usize,
}

/// The plan to execute for `request`. Any but a file scan stays as it is.
pub(crate) fn push_down(
    plan: &Arc<dyn ExecutionPlan>,
    request: &ScanRequest,
    options: &ConfigOptions,
) -> Result<(Arc<dyn ExecutionPlan>, Option<RuntimeFilter>)> {
    let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    let Some(mut source) = source.filter(|source| source.is::<FileScanConfig>()).cloned() else {
        return Ok((Arc::clone(plan), None));
    };
    // A scan with a limit would give other rows.
    let (schema, is_whole) = (plan.schema(), plan.fetch().is_none());
    let filter = (is_whole && options.optimizer.enable_dynamic_filter_pushdown)
        .then(|| RuntimeFilter::new(request, &schema))
        .flatten();
    if let Some(filter) = &filter {
        filter.update()?;
        let pushed = source.try_pushdown_filters(vec![Arc::clone(&filter.expr) as _], options)?;
        source = pushed.updated_node.unwrap_or(source);
    }
    if let Some((index, key)) = request.order()
        && is_whole
        && options.optimizer.enable_sort_pushdown
    {
        let order = SortOptions::new(key.descending, key.nulls_first);
        let sorted =
            source.try_pushdown_sort(&[PhysicalSortExpr::new(column(&schema, index), order)])?;
        source = sorted.into_inner().unwrap_or(source);
    }
    // A node's partitions share a queue of files, which one run empties. So each run has its own.
    Ok((Arc::new(DataSourceExec::new(source)), filter))
}

impl RuntimeFilter {
    fn new(request: &ScanRequest, schema: &SchemaRef) -> Option<Self> {
        let columns = request.tested_columns().into_iter().map(|index| column(schema, index));
        let columns = Some(columns.collect_vec()).filter(|columns| !columns.is_empty())?;
        let expr = Arc::new(DynamicFilterPhysicalExpr::new(columns, lit(true)));
        Some(Self { request: request.clone(), schema: Arc::clone(schema), expr, updated_at: 0 })
    }

    /// Says that `rows` have been read. A top-N's cutoff moves about as much with each doubling.
    pub fn tighten(&mut self, rows: usize) -> Result<()> {
        if rows / 2 < self.updated_at {
            return Ok(());
        }
        self.updated_at = rows.max(1);
        self.update()
    }

    fn update(&self) -> Result<()> {
        let conditions = self.request.conditions().map_err(host_error)?;
        let expr = conjunction(conditions.iter().filter_map(|it| implied(it, &self.schema)));
        // The scan plans its pruning again after each update.
        if self.expr.current()?.eq(&expr) { Ok(()) } else { self.expr.update(expr) }
    }
}

fn column(schema: &Schema, index: usize) -> PhysicalExprRef {
    Arc::new(Column::new(schema.field(index).name(), index))
}

fn binary(left: PhysicalExprRef, operator: Operator, right: PhysicalExprRef) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(left, operator, right))
}

/// A predicate of DataFusion's that is true wherever `condition` is, if any says something.
fn implied(condition: &Expr, schema: &Schema) -> Option<PhysicalExprRef> {
    let tested = |value: &Expr| {
        let index = value.as_column().filter(|_| orders_alike(&value.data_type))?.0 as usize;
        let data_type = schema.field(index).data_type();
        let literal = move |scalar: &Scalar| {
            ScalarValue::try_from_array(&scalar.to_array(), 0).ok()?.cast_to(data_type).ok()
        };
        Some((column(schema, index), literal))
    };
    match (&condition.op, &condition.args[..]) {
        (Op::Literal(_), _) => {
            ScalarValue::try_from_array(&condition.as_literal()?.to_array(), 0).ok().map(lit)
        }
        (Op::And, terms) => conjunction_opt(terms.iter().filter_map(|it| implied(it, schema))),
        (Op::Or, terms) if terms.len() <= LISTED_VALUES => {
            let terms: Option<Vec<_>> = terms.iter().map(|it| implied(it, schema)).collect();
            terms?.into_iter().reduce(|a, b| binary(a, Operator::Or, b))
        }
        (Op::IsNull, [value]) => is_null(tested(value)?.0).ok(),
        (Op::Not, [test]) if test.op == Op::IsNull => is_not_null(tested(&test.args[0])?.0).ok(),
        (Op::Compare(comparison), [value, limit]) => {
            let ((value, literal), limit) = (tested(value)?, limit.as_literal()?);
            let operator = match comparison {
                Comparison::Equal => Operator::Eq,
                Comparison::Less => Operator::Lt,
                Comparison::LessOrEqual => Operator::LtEq,
                Comparison::Greater => Operator::Gt,
                Comparison::GreaterOrEqual => Operator::GtEq,
                Comparison::NotDistinct if limit.is_null() => return is_null(value).ok(),
                Comparison::NotDistinct => Operator::Eq,
                _ => return None,
            };
            Some(binary(value, operator, lit(literal(limit)?)))
        }
        _ => {
            let (value, items) = condition.as_literal_list()?;
            let (value, literal) = tested(value)?;
            let items = items.into_iter().filter(|item| !item.is_null()).map(literal);
            among(value, items.collect::<Option<_>>()?, schema)
        }
    }
}

/// The list if it is short, and otherwise its range.
fn among(
    value: PhysicalExprRef,
    items: Vec<ScalarValue>,
    schema: &Schema,
) -> Option<PhysicalExprRef> {
    if (1..=LISTED_VALUES).contains(&items.len()) {
        return in_list(value, items.into_iter().map(lit).collect(), &false, schema).ok();
    }
    let (least, greatest) = items.into_iter().minmax().into_option()?;
    let from = binary(Arc::clone(&value), Operator::GtEq, lit(least));
    Some(binary(from, Operator::And, binary(value, Operator::LtEq, lit(greatest))))
}
