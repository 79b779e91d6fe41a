//! Reads the part of a message's body that some columns need.

use std::ops::Range;

use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::MetadataVersion;
use arrow_schema::{DataType, Schema};

use super::messages::{DAMAGED, Message, Messages};
use crate::exec::Reservation;
use crate::files::chunk::Cause;
use crate::source::ScanRequest;

/// Gives the ranges of the file that hold these columns of a record batch, and rewrites its header for
/// a body that is those ranges end to end.
pub(super) fn narrow(
    message: &mut Message,
    schema: &Schema,
    columns: &[usize],
) -> Result<Vec<Range<u64>>, Cause> {
    /// A buffer keeps its alignment, and a gap this short is not worth another read.
    const ALIGNMENT: u64 = 64;

    let header = message.header()?;
    let batch = header.header_as_record_batch().ok_or(DAMAGED)?;
    let listed = batch.buffers().ok_or(DAMAGED)?;
    let (mut buffers, mut variadic) =
        (listed.iter(), batch.variadicBufferCounts().into_iter().flatten());
    let (mut ranges, mut rewritten, mut length) = (Vec::<Range<u64>>::new(), Vec::new(), 0);
    for (column, field) in schema.fields().iter().enumerate() {
        let count =
            buffer_count(field.data_type(), header.version(), &mut variadic).ok_or(DAMAGED)?;
        for _ in 0..count {
            let buffer = buffers.next().ok_or(DAMAGED)?;
            if buffer.length() == 0 || columns.binary_search(&column).is_err() {
                rewritten.extend(arrow_ipc::Buffer::new(0, 0).0);
                continue;
            }
            let [offset, size] = [buffer.offset(), buffer.length()].map(|it| it as u64);
            let body_size = message.body.end - message.body.start;
            let end = offset.checked_add(size).filter(|end| *end <= body_size).ok_or(DAMAGED)?;
            let start = message.body.start + offset - offset % ALIGNMENT;
            let end = message.body.start + end.next_multiple_of(ALIGNMENT).min(body_size);
            match ranges.last_mut().filter(|last| (last.start..=last.end).contains(&start)) {
                Some(last) => {
                    length += end.saturating_sub(last.end);
                    last.end = last.end.max(end);
                }
                None => {
                    length += end - start;
                    ranges.push(start..end);
                }
            }
            let from_end = ranges.last().map_or(0, |last| last.end - (message.body.start + offset));
            rewritten.extend(arrow_ipc::Buffer::new((length - from_end) as i64, size as i64).0);
        }
    }
    let at = listed.bytes().as_ptr().addr() - message.header.as_ptr().addr();
    message.header[at..][..rewritten.len()].copy_from_slice(&rewritten);
    Ok(ranges)
}

/// How many of a record batch's buffers an array of this type has.
fn buffer_count(
    data_type: &DataType,
    version: MetadataVersion,
    variadic: &mut dyn Iterator<Item = i64>,
) -> Option<usize> {
    use DataType::*;
    let layout = arrow_data::layout(data_type);
    let has_validity = layout.can_contain_null_mask
        || (matches!(data_type, Union(..)) && version < MetadataVersion::V5);
    let more = if layout.variadic { variadic.next()?.try_into().ok()? } else { 0 };
    let children = match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        RunEndEncoded(ends, values) => vec![ends, values],
        Struct(parts) => parts.iter().collect(),
        Union(members, _) => members.iter().map(|(_, member)| member).collect(),
        _ => Vec::new(),
    };
    let own = (layout.buffers.len() + usize::from(has_validity)).checked_add(more)?;
    children.iter().try_fold(own, |count, child| {
        count.checked_add(buffer_count(child.data_type(), version, variadic)?)
    })
}

/// These ranges of a file, end to end.
pub(super) fn read(
    messages: &mut Messages,
    ranges: &[Range<u64>],
    scan: &ScanRequest,
) -> Result<(Buffer, Reservation), Cause> {
    let length =
        ranges.iter().fold(0, |all: u64, range| all.saturating_add(range.end - range.start));
    let memory = scan.context.reserve(length.try_into()?)?;
    Vec::<u8>::new().try_reserve_exact(memory.bytes())?;
    let mut body = MutableBuffer::with_capacity(memory.bytes());
    ranges.iter().try_for_each(|range| messages.append(range.clone(), &mut body))?;
    scan.count("bytes_read", length);
    Ok((body.into(), memory))
}

/// A compressed buffer starts with the length that it expands to, which Arrow allocates unchecked.
pub(super) fn reserve_expanded(
    batch: arrow_ipc::RecordBatch,
    body: &[u8],
    memory: &mut Reservation,
) -> Result<(), Cause> {
    /// Zstandard at its best spends 4 bytes on a block of 128 KiB. LZ4 reaches 255.
    const BEST_RATIO: i64 = 32_768;

    let mut total = 0_usize;
    let buffers = batch.compression().and(batch.buffers()).into_iter().flatten();
    for buffer in buffers.filter(|buffer| buffer.length() != 0) {
        let prefix = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk);
        let claimed = i64::from_le_bytes(*prefix.ok_or(DAMAGED)?);
        if claimed > buffer.length().saturating_mul(BEST_RATIO) {
            return Err(DAMAGED.into());
        }
        total = total.saturating_add(claimed.max(0).try_into()?);
    }
    memory.grow(total)?;
    Ok(Vec::<u8>::new().try_reserve_exact(total)?)
}
