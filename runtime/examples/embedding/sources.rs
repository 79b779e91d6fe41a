//! A host's own storage as a table, which is asked only for what a query needs.

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sigla::{
    ArrowTable, ColumnData, ColumnRequest, Database, Input, ScanRequest, Split, Splits,
    TableSource, ZoneMap,
};

use crate::{Result, print, sales};

const BLOCK_ROWS: usize = 500;

/// Blocks of sales, each with the range of its amounts.
struct Store(Vec<Block>);

#[derive(Clone)]
struct Block {
    rows: RecordBatch,
    amounts: ZoneMap,
}

struct Scan(std::vec::IntoIter<Block>, ScanRequest);

impl TableSource for Store {
    fn schema(&self) -> SchemaRef {
        self.0[0].rows.schema()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.0.len() * BLOCK_ROWS)
    }

    fn scan(&self, request: &ScanRequest) -> sigla::Result<Box<dyn Splits>> {
        let mut blocks = self.0.clone();
        request.most_promising_first(&mut blocks, Block::zone_map);
        Ok(Box::new(Scan(blocks.into_iter(), request.clone())))
    }
}

impl Splits for Scan {
    fn poll_next(&mut self, _: &mut Context<'_>) -> Poll<sigla::Result<Option<Box<dyn Split>>>> {
        let Self(blocks, request) = self;
        for block in blocks {
            // This knows of a join's keys and a top-N's cutoff, as well as of the predicates.
            if request.may_match(&|column| block.zone_map(column))? {
                return Poll::Ready(Ok(Some(Box::new(block))));
            }
            request.count("blocks_skipped", 1);
        }
        Poll::Ready(Ok(None))
    }
}

impl Split for Block {
    fn rows(&self) -> usize {
        self.rows.num_rows()
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        (column == 1).then_some(&self.amounts)
    }

    /// A store that has to wait gives `Pending` here, and wakes the context's waker later.
    fn poll_column(
        &mut self,
        _: &mut Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<sigla::Result<ColumnData>> {
        Poll::Ready(Ok(self.rows.column(request.column).clone().into()))
    }
}

pub fn run() -> Result {
    let all = sales(&["Oslo", "Lima", "Pune"], 6 * BLOCK_ROWS)?;
    let block = |start: usize| {
        let range = Some(((start as i64).into(), ((start + BLOCK_ROWS - 1) as i64).into()));
        let amounts = ZoneMap { range, null_count: Some(0), rows: BLOCK_ROWS };
        Block { rows: all.slice(start, BLOCK_ROWS), amounts }
    };
    let store = Arc::new(Store((0..all.num_rows()).step_by(BLOCK_ROWS).map(block).collect()));
    sigla::check_source(store.clone())?;

    let session = Database::new()?.session();
    let query = "SELECT city, count(*) FROM sales WHERE amount >= 2400 GROUP BY city ORDER BY city";
    print(session.stream(query, vec![Input::from_source("sales", store)?])?)?;

    // Batches that are in memory already need no source of the host's own.
    let batches = Arc::new(ArrowTable::new(all.schema(), [all])?);
    print(session.stream(query, vec![Input::from_source("sales", batches)?])?)
}
