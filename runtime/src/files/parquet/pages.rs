//! Walking through the pages of one column chunk, with a bounded window of its bytes in memory.
//!
//! The parquet crate reads each page's header, verifies its checksum and decompresses it. Its reader
//! cannot wait for bytes, so it is given those in hand, and is started again where they end.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use super::bytes::{Fetched, UNCOUNTED_BYTES};
use super::group::RowGroup;
use crate::exec::Reservation;
use crate::files::chunk::Cause;

/// The rest of a chunk is read whole if it is at most twice this.
const WINDOW_BYTES: u64 = 1 << 20;
/// What is read past a large page: enough for the next header, and little to read again.
const HEADER_BYTES: u64 = 16 << 10;

pub(super) struct Pages {
    group: Arc<RowGroup>,
    leaf: usize,
    /// From the next page's header to the end of the chunk, while there is no reader.
    rest: Range<u64>,
    /// The next data page's first row.
    row: usize,
    window: Fetched,
    reader: Option<SerializedPageReader<Fetched>>,
    /// Where the pages lie, if the file's index has been read.
    locations: Option<Arc<[PageLocation]>>,
    /// For the part of a window that is more than the usual.
    memory: Reservation,
}

/// What the next page is.
enum Next {
    Wanted(Page),
    Skipped,
    End,
}

impl Pages {
    pub fn new(group: &Arc<RowGroup>, leaf: usize) -> Result<Self, Cause> {
        Ok(Self {
            rest: group.chunk_range(leaf)?,
            memory: group.scan.request.context.reservation(),
            group: group.clone(),
            leaf,
            row: 0,
            window: Fetched::new(group.scan.request.context.reservation()),
            reader: None,
            locations: None,
        })
    }

    pub fn set_locations(&mut self, locations: Arc<[PageLocation]>) {
        self.locations = Some(locations);
    }

    pub fn has_locations(&self) -> bool {
        self.locations.is_some()
    }

    /// The dictionary page, if the chunk starts with one. Unless `reads_on`, no more is fetched.
    pub async fn dictionary(&mut self, reads_on: bool) -> Result<Option<Page>, Cause> {
        let located = self.locations.as_ref().and_then(|pages| Some(pages.first()?.offset as u64));
        if located == Some(self.rest.start) {
            return Ok(None);
        }
        let first_data = located.unwrap_or(self.chunk().data_page_offset() as u64);
        let end = if !reads_on && first_data > self.rest.start { first_data } else { u64::MAX };
        let mut read = |reader: &mut SerializedPageReader<_>, is_dictionary, _| match is_dictionary
        {
            true => Ok(reader.get_next_page()?.map_or(Next::End, Next::Wanted)),
            false => Ok(Next::End),
        };
        Ok(if let Next::Wanted(page) = self.next(end, &mut read).await? {
            Some(page)
        } else {
            None
        })
    }

    /// The page that holds `row`, and its first row. No page before it is decompressed. `last` is the
    /// last row that is known to be needed.
    pub async fn holding(&mut self, row: usize, last: usize) -> Result<(usize, Page), Cause> {
        let mut end = u64::MAX;
        if let Some(pages) = &self.locations {
            let after = |row| pages.partition_point(|page| page.first_row_index as usize <= row);
            if let Some(page) = pages[..after(row)].last()
                && page.first_row_index as usize > self.row
            {
                self.group.scan.count("pages_skipped", (after(row) - after(self.row)) as u64);
                (self.row, self.rest.start) = (page.first_row_index as usize, page.offset as u64);
                self.reader = None;
            }
            end = pages.get(after(last)).map_or(end, |page| page.offset as u64);
        }
        loop {
            let (first, mut len) = (self.row, 0);
            let mut read = |reader: &mut SerializedPageReader<_>, _, values: Option<usize>| {
                len = values.ok_or("it has a second dictionary")?;
                Ok(match first.saturating_add(len) > row {
                    true => reader.get_next_page()?.map_or(Next::End, Next::Wanted),
                    false => reader.skip_next_page().map(|()| Next::Skipped)?,
                })
            };
            let next = self.next(end, &mut read).await?;
            self.row = first.saturating_add(len);
            if let Some(pages) = &self.locations {
                let later = pages.partition_point(|page| page.first_row_index as usize <= first);
                // Rows have been skipped by this index, so no other reader can make up for it.
                if self.row
                    != pages.get(later).map_or(self.group.rows, |it| it.first_row_index as usize)
                {
                    return Err(io::Error::other(
                        "it is corrupt: its pages are not as its index says",
                    )
                    .into());
                }
            }
            match next {
                Next::Wanted(page) => return Ok((first, page)),
                Next::Skipped => self.group.scan.count("pages_skipped", 1),
                Next::End => return Err("its pages end too soon".into()),
            }
        }
    }

    fn chunk(&self) -> &ColumnChunkMetaData {
        self.group.chunk(self.leaf)
    }

    /// Calls `read` with the reader, whether the next page is a dictionary, and its values if not.
    /// A window that has to be fetched need not go past `end`.
    async fn next(
        &mut self,
        end: u64,
        read: &mut (
                 impl FnMut(
            &mut SerializedPageReader<Fetched>,
            bool,
            Option<usize>,
        ) -> Result<Next, Cause>
                 + Send
             ),
    ) -> Result<Next, Cause> {
        loop {
            let mut reader = match self.reader.take() {
                Some(reader) => reader,
                None => self.restarted()?,
            };
            let header = reader.peek_next_page();
            let start = self.window.asked().start;
            let error = match header {
                Ok(None) => return Ok(Next::End),
                Ok(Some(page)) => match read(&mut reader, page.is_dict, page.num_levels) {
                    Ok(next) => {
                        self.reader = Some(reader);
                        return Ok(next);
                    }
                    Err(error) => error,
                },
                Err(error) => error.into(),
            };
            let (page_end, rest) = (self.window.asked().end, self.rest.end.saturating_sub(start));
            let usual = match page_end.saturating_sub(start) {
                _ if rest <= 2 * WINDOW_BYTES => self.rest.end,
                page if page > WINDOW_BYTES / 4 => page_end.saturating_add(HEADER_BYTES),
                _ => start + WINDOW_BYTES,
            };
            let usual = if end > start { usual.min(end) } else { usual };
            let wanted = start..usual.max(page_end).min(self.rest.end);
            let held = self.window.parts.first().map(|(at, it)| *at..at + it.len() as u64);
            if held.is_some_and(|held| held.start <= wanted.start && wanted.end <= held.end) {
                return Err(self.window.cause(error));
            }
            (self.rest.start, self.window.parts) = (start, Vec::new());
            self.memory.resize(
                (wanted.end.saturating_sub(start) as usize).saturating_sub(UNCOUNTED_BYTES),
            )?;
            self.window.parts.push((start, self.group.scan.read(wanted).await?));
        }
    }

    fn restarted(&self) -> Result<SerializedPageReader<Fetched>, Cause> {
        let len = self.rest.end.checked_sub(self.rest.start).ok_or(super::footer::DAMAGED)?;
        let rest = ColumnChunkMetaData::builder(self.chunk().column_descr_ptr())
            .set_compression_codec(self.chunk().compression_codec())
            .set_data_page_offset(self.rest.start.try_into()?)
            .set_total_compressed_size(len.try_into()?)
            .build()?;
        Ok(SerializedPageReader::new(Arc::new(self.window.clone()), &rest, 0, None)?)
    }
}
