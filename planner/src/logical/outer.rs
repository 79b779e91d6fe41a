//! What a subtree reads of the plan around it.

use std::collections::BTreeSet;

use super::LogicalPlan;
use crate::ColumnId;
use crate::expr::Expr;

impl LogicalPlan {
    /// The columns that the tree reads and does not define. A `DependentJoin` above must give them.
    pub(crate) fn outer_columns(&self) -> BTreeSet<ColumnId> {
        let mut read: BTreeSet<_> = self.inputs().flat_map(Self::outer_columns).collect();
        read.extend(self.expressions().into_iter().flat_map(Expr::columns));
        if !read.is_empty() {
            let sources = self.inputs().chain(matches!(self, Self::Scan(_)).then_some(self));
            sources.flat_map(Self::columns).for_each(|column| _ = read.remove(&column.id));
        }
        read
    }

    /// Whether the tree reads the working table of a `Recursive` above it.
    pub(crate) fn reads_working_table(&self) -> bool {
        let mut own = Vec::new();
        self.any(&mut |node| match node {
            Self::Recursive { table, .. } => {
                own.push(table.id);
                false
            }
            Self::WithScan(scan) => scan.table.is_recursive && !own.contains(&scan.table.id),
            _ => false,
        })
    }
}
