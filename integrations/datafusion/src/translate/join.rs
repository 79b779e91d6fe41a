//! Joins, whichever algorithm DataFusion chose for them.

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use sigla::planner::expr::{Comparison, Expr};
use sigla::planner::logical::JoinKind;

use super::Translator;
use super::expr::{Scope, compare};
use super::rows::Rows;

/// What a join means.
pub(crate) struct Join<'p> {
    schemas: [SchemaRef; 2],
    join_type: JoinType,
    keys: &'p [(PhysicalExprRef, PhysicalExprRef)],
    equality: Comparison,
    filter: Option<&'p JoinFilter>,
    projection: Option<&'p [usize]>,
}

impl<'p> Join<'p> {
    pub(super) fn of(node: &'p dyn ExecutionPlan) -> Option<Self> {
        let [left, right] = node.children()[..] else { return None };
        let cross = Self {
            schemas: [left.schema(), right.schema()],
            join_type: JoinType::Inner,
            keys: &[],
            equality: Comparison::Equal,
            filter: None,
            projection: None,
        };
        if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            let equality = match join.null_equality() {
                NullEquality::NullEqualsNothing => Comparison::Equal,
                NullEquality::NullEqualsNull => Comparison::NotDistinct,
            };
            let (join_type, keys, filter) = (*join.join_type(), join.on(), join.filter());
            let projection = join.projection.as_deref();
            let meaning = Self { join_type, keys, equality, filter, projection, ..cross };
            (!join.null_aware).then_some(meaning)
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let (join_type, projection) = (*join.join_type(), join.projection().as_deref());
            Some(Self { join_type, filter: join.filter(), projection, ..cross })
        } else {
            node.is::<CrossJoinExec>().then_some(cross)
        }
    }

    pub(super) fn translate<'b>(
        &self,
        translator: &Translator,
        left: Rows<'b>,
        right: Rows<'b>,
    ) -> Option<Rows<'b>> {
        let conditions = self.conditions(
            translator.scope(&self.schemas[0], &left.columns),
            translator.scope(&self.schemas[1], &right.columns),
        )?;
        let (left, right) =
            if self.join_type == JoinType::RightMark { (right, left) } else { (left, right) };
        let both = || [&left.columns[..], &right.columns].concat();
        let (kind, columns) = match self.join_type {
            JoinType::Inner => (JoinKind::Inner, both()),
            JoinType::Left => (JoinKind::Left, both()),
            JoinType::Right => (JoinKind::Right, both()),
            JoinType::Full => (JoinKind::Full, both()),
            JoinType::LeftSemi => (JoinKind::Semi, left.columns),
            JoinType::LeftAnti => (JoinKind::Anti, left.columns),
            JoinType::RightSemi => (JoinKind::RightSemi, right.columns),
            JoinType::RightAnti => (JoinKind::RightAnti, right.columns),
            JoinType::LeftMark | JoinType::RightMark => {
                let mark = translator.builder.new_column("mark", DataType::Boolean);
                (JoinKind::Exists(mark.clone()), [left.columns, vec![mark]].concat())
            }
        };
        let relation = left.relation.join(right.relation, kind, conditions).ok()?;
        Some(Rows { relation, columns }.pick_if_any(self.projection))
    }

    fn conditions(&self, left: Scope<'_>, right: Scope<'_>) -> Option<Vec<Expr>> {
        let mut conditions = Vec::new();
        for (a, b) in self.keys {
            conditions.push(compare(self.equality, left.translate(a)?, right.translate(b)?)?);
        }
        if let Some(filter) = self.filter {
            let columns = filter.column_indices().iter().map(|column| match column.side {
                JoinSide::Left => left.columns.get(column.index).cloned(),
                JoinSide::Right => right.columns.get(column.index).cloned(),
                JoinSide::None => None,
            });
            let columns = columns.collect::<Option<Vec<_>>>()?;
            let scope = Scope { schema: filter.schema(), columns: &columns, ..left };
            for term in split_conjunction(filter.expression()) {
                conditions.push(scope.translate(term)?);
            }
        }
        Some(conditions)
    }
}
