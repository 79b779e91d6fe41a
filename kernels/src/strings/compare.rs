//! Comparisons of strings with a constant. A view's length and first four bytes settle most rows,
//! and only ties read a buffer.

use arrow_array::builder::make_view;
use arrow_array::types::ByteViewType;
use arrow_array::{Array, GenericByteViewArray};

use super::view::{self, INLINE_BYTES};
use crate::error::same_length;
use crate::filter::Comparison::{self, *};
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::mask::set_bits;
use crate::{Isa, Mask, Result};

/// Keeps the rows whose bytes compare with `constant` like this. NULLs are the caller's to drop.
pub fn keep_compared<T: ByteViewType>(
    isa: Isa,
    comparison: Comparison,
    strings: &GenericByteViewArray<T>,
    constant: &[u8],
    mask: &mut Mask,
) -> Result<()> {
    same_length(strings.len(), mask.len())?;
    let (views, buffers) = (&strings.views()[..], strings.data_buffers());
    let (blocks, own) = (Blocks::new(views), make_view(constant, 0, 0));
    let flip = if matches!(comparison, Equal | Less | Greater) { 0 } else { u64::MAX };
    let wanted = match comparison {
        Equal | NotEqual => std::cmp::Ordering::Equal,
        Less | GreaterOrEqual => std::cmp::Ordering::Less,
        Greater | LessOrEqual => std::cmp::Ordering::Greater,
    };
    with_lanes!(isa, |lanes| mask.refine(
        lanes,
        #[inline(always)]
        |index, live| {
            let block = blocks.get(index);
            let (mut holds, ties) = match wanted.is_eq() {
                true if constant.len() <= INLINE_BYTES => (lanes.equal_views(block, own), 0),
                true => (
                    0,
                    lanes.mask_where(
                        #[inline(always)]
                        |row| block[row] as u64 == own as u64,
                    ),
                ),
                false => {
                    let less = lanes.mask_where(
                        #[inline(always)]
                        |row| view::prefix(block[row]) < view::prefix(own),
                    );
                    let ties = lanes.mask_where(
                        #[inline(always)]
                        |row| view::prefix(block[row]) == view::prefix(own),
                    );
                    (if wanted.is_lt() { less } else { !(less | ties) }, ties)
                }
            };
            for row in set_bits(ties & live) {
                let order = view::bytes(&views[index * BLOCK + row], buffers).cmp(constant);
                holds |= u64::from(order == wanted) << row;
            }
            flip ^ holds
        }
    ));
    Ok(())
}
