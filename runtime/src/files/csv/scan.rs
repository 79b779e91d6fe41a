//! A CSV file as a source, with a split for each block.

use std::sync::Arc;

use arrow_schema::SchemaRef;

use super::CHANGED;
use super::blocks::{Block, Extent};
use super::column::Column;
use super::sheet::{Rows, Sheet};
use super::text::Stream;
use super::value::Spelling;
use crate::Result;
use crate::files::chunk::{self, Cause, Chunk, in_column};
use crate::source::{ColumnRequest, ScanRequest, Splits, TableSource};

/// What the type pass has found of a file.
pub(super) struct CsvFile {
    pub sheet: Sheet,
    pub spellings: Arc<[Spelling; 2]>,
    pub schema: SchemaRef,
    pub columns: Vec<Column>,
    /// Each block of the body, and how many rows it has.
    pub blocks: Vec<(Extent, usize)>,
}

impl CsvFile {
    fn row_count(&self) -> usize {
        self.blocks.iter().map(|(_, rows)| rows).sum()
    }

    /// Reads a block from a stream that is at its start.
    fn block(&self, index: usize, stream: &mut Stream, scan: &ScanRequest) -> Result<Block> {
        let extent = self.blocks[index].0.clone();
        let (memory, mut bytes) = (scan.context.reserve(extent.length())?, Vec::new());
        let count = self.sheet.text.read(stream, extent.length(), &mut bytes)?;
        scan.count("bytes_read", count as u64);
        Ok(Block { extent, bytes, memory })
    }

    fn rows_of(&self, index: usize, block: Option<Block>, scan: &ScanRequest) -> Result<Rows> {
        let (text, (extent, count)) = (&self.sheet.text, &self.blocks[index]);
        let read = || self.block(index, &mut text.open_at(extent.bytes.start)?, scan);
        let rows = self.sheet.rows(block.map_or_else(read, Ok)?)?;
        if rows.len() == *count { Ok(rows) } else { Err(text.failed(CHANGED).into()) }
    }

    fn chunk(self: Arc<Self>, index: usize, mut block: Option<Block>, scan: ScanRequest) -> Chunk {
        let (count, mut rows) = (self.blocks[index].1, None);
        let read = move |request: &ColumnRequest<'_>| {
            let rows = match &rows {
                Some(rows) => rows,
                None => rows.insert(self.rows_of(index, block.take(), &scan)?),
            };
            self.columns[request.column]
                .read((&self.sheet, &self.spellings), rows, request.rows)
                .map_err(|cause| in_column(self.schema.field(request.column).name(), cause))
        };
        Chunk { rows: count, read: Box::new(read) }
    }
}

impl TableSource for Arc<CsvFile> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.row_count())
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        let (file, scan, mut stream) = (self.clone(), request.clone(), None);
        let mut blocks = 0..self.blocks.len();
        // Such text can only be read from its start, so the splits get their blocks in turn.
        let is_serial = !self.sheet.text.is_seekable() && !request.columns().is_empty();
        let next = move || -> Result<_, Cause> {
            let Some(index) = blocks.next() else { return Ok(None) };
            if is_serial && stream.is_none() {
                stream = Some(file.sheet.text.open_at(file.sheet.body_start)?);
            }
            let block = stream.as_mut().map(|stream| file.block(index, stream, &scan));
            Ok(Some(file.clone().chunk(index, block.transpose()?, scan.clone())))
        };
        Ok(chunk::splits(&self.sheet.text.file.path, self.row_count(), next))
    }
}
