//! One column of a row group, which is read only as far as its rows are asked for.

use std::ops::Range;
use std::sync::Arc;

use parquet::column::page::Page;
use parquet::file::page_index::offset_index::PageLocation;
use sigla_kernels::{Mask, Scratch};

use super::decoder::Decoder;
use super::group::RowGroup;
use super::library::LibraryReader;
use super::pages::Pages;
use super::statistics::is_plain_or_coded;
use crate::files::chunk::Cause;
use crate::vector::{ColumnData, Vector};

pub(super) struct Column {
    group: Arc<RowGroup>,
    column: usize,
    reader: Reader,
}

enum Reader {
    Own(Box<Own>),
    /// None before its first rows are asked for.
    Library(Option<Box<LibraryReader>>),
}

struct Own {
    pages: Pages,
    decoder: Decoder,
    has_started: bool,
    /// The data pages that have been read but not decoded, each with its first row.
    fetched: Vec<(usize, Page)>,
}

impl Column {
    pub fn new(group: &Arc<RowGroup>, column: usize) -> Self {
        let reader = Own::new(group, column).map_or(Reader::Library(None), Reader::Own);
        Self { group: group.clone(), column, reader }
    }

    pub fn set_locations(&mut self, locations: Arc<[PageLocation]>) {
        if let Reader::Own(own) = &mut self.reader {
            own.pages.set_locations(locations);
        }
    }

    /// The values of its dictionary page and NULL, if the kernels can read them.
    pub async fn entries(&mut self) -> Result<Option<Vector>, Cause> {
        let isa = self.group.scan.request.context.isa;
        let Reader::Own(own) = &mut self.reader else { return Ok(None) };
        match own.start(false, isa).await {
            Ok(()) => own.decoder.entries(isa.into()),
            Err(cause) => self.decline(cause).map(|()| None),
        }
    }

    /// Reads the pages of those of `rows` that are `wanted`. `last` is the last row that may be needed
    /// before any that are not.
    pub async fn fetch(
        &mut self,
        rows: Range<usize>,
        wanted: &Mask,
        last: usize,
    ) -> Result<(), Cause> {
        let isa = self.group.scan.request.context.isa;
        if let Reader::Own(own) = &mut self.reader
            && let Err(cause) = own.fetch(rows.start, wanted, last, isa).await
        {
            self.decline(cause)?;
        }
        if let Reader::Library(reader @ None) = &mut self.reader {
            *reader =
                Some(Box::new(LibraryReader::new(self.group.clone(), self.column, rows).await?));
        }
        Ok(())
    }

    /// The rows that were last fetched, or none if they must be fetched again.
    pub fn take(
        &mut self,
        rows: Range<usize>,
        scratch: Scratch<'_>,
    ) -> Result<Option<ColumnData>, Cause> {
        match &mut self.reader {
            Reader::Own(own) => match own.take(rows, scratch) {
                Ok(vector) => Ok(Some(ColumnData::own(vector))),
                Err(cause) => self.decline(cause).map(|()| None),
            },
            Reader::Library(Some(reader)) => Ok(Some(reader.take(rows)?.into())),
            Reader::Library(None) => Ok(None),
        }
    }

    /// Leaves the rest to the library, unless that could only fail too, or hide the fault.
    fn decline(&mut self, cause: Cause) -> Result<(), Cause> {
        if cause.is::<std::io::Error>()
            || matches!(cause.downcast_ref(), Some(crate::Error::OutOfMemory { .. }))
        {
            return Err(cause);
        }
        self.group.scan.count("chunks_declined", 1);
        self.reader = Reader::Library(None);
        Ok(())
    }
}

impl Own {
    fn new(group: &Arc<RowGroup>, column: usize) -> Option<Box<Self>> {
        let layout = group.scan.layout();
        let (kind, leaf) = (layout.kinds[column]?, layout.leaves[column].start);
        let chunk = group.chunk(leaf);
        if !is_plain_or_coded(chunk) || chunk.num_values() != group.rows as i64 {
            return None;
        }
        let is_optional = chunk.column_descr().max_def_level() > 0;
        let decoder = Decoder::new(kind, layout.columns.field(column).data_type(), is_optional);
        let pages = Pages::new(group, leaf).ok()?;
        Some(Box::new(Self { pages, decoder, has_started: false, fetched: Vec::new() }))
    }

    async fn start(&mut self, reads_on: bool, isa: sigla_kernels::Isa) -> Result<(), Cause> {
        if !std::mem::replace(&mut self.has_started, true)
            && let Some(page) = self.pages.dictionary(reads_on).await?
        {
            self.decoder.set_dictionary(&page, isa.into())?;
        }
        Ok(())
    }

    async fn fetch(
        &mut self,
        first: usize,
        wanted: &Mask,
        last: usize,
        isa: sigla_kernels::Isa,
    ) -> Result<(), Cause> {
        self.start(!self.pages.has_locations(), isa).await?;
        let mut end = self.decoder.end();
        while let Some(row) = wanted.next_row(end.saturating_sub(first)) {
            let (start, page) = self.pages.holding(first + row, last).await?;
            end = start + page.num_values() as usize;
            self.fetched.push((start, page));
        }
        Ok(())
    }

    fn take(&mut self, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector, Cause> {
        for (first, page) in self.fetched.drain(..) {
            self.decoder.push(first, &page, scratch)?;
        }
        self.decoder.take(rows, scratch)
    }
}
