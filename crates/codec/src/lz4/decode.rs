//! The decoding loops.
//!
//! A block is a series of sequences: a token with two 4-bit lengths, literal bytes, a 2-byte offset back into the
//! output, and a match copied from there. A length of 15 continues in the following bytes.
//!
//! The fast loop takes the sequences that start well inside both buffers, and the careful loop the last few.
//! An offset of zero, which no compressor writes, gives zeros, as it does in liblz4.

use std::hint::select_unpredictable;

use super::Block;
use super::copy::{Copier, copy_rounds, rarely};
use crate::error::{CodecError, ensure};
use crate::input::Input;

const MATCH_BYTES_MIN: usize = 4;
const LENGTH_CONTINUES: usize = 15;
/// The format ends every block with at least this many literals.
const LAST_LITERALS: usize = 5;
/// The format lets no match start nearer than this to the end.
const LAST_MATCH_DISTANCE: usize = 12;

/// The fast loop checks its limits once in this many turns, and after every long literal or match.
const TURNS_PER_CHECK: usize = 4;
/// The limits are this far from the ends. A short sequence and the next token are at most 19 bytes, and the last round
/// of a long literal 64.
const INPUT_MARGIN: usize = TURNS_PER_CHECK * 19;
/// A short sequence yields at most 14 literals and a match of 32 bytes.
const OUTPUT_MARGIN: usize = TURNS_PER_CHECK * (14 + 32) + LAST_MATCH_DISTANCE;

const BAD_OFFSET: &str = "an LZ4 match starts outside its page";
const LONG_MATCH: &str = "an LZ4 match overruns its page";

/// The fast loop's view of a block. The limits are addresses.
#[derive(Clone, Copy)]
struct Cursor {
    from: *const u8,
    to: *mut u8,
    /// The byte at `from`. It is loaded ahead of the previous match's store, which some CPUs would make it wait for.
    token: usize,
    from_limit: usize,
    to_limit: usize,
    output_start: usize,
}

impl Cursor {
    #[inline(always)]
    fn check_limits(&self) -> Result<(), Stop> {
        if self.from.addr() >= self.from_limit || self.to.addr() >= self.to_limit {
            rarely();
            return Err(Stop::NearEnd);
        }
        Ok(())
    }
}

/// Why the fast loop left a block.
enum Stop {
    /// The cursor is at the start of a sequence, for the careful loop to go on from.
    NearEnd,
    Broken(&'static str),
}

/// Decodes `N` blocks in turn, a sequence from each, so that their chains of dependent loads overlap. Returns the
/// index of the first that needs the careful loop.
///
/// # Safety
/// The CPU has the instructions of `C`.
#[inline(always)]
pub(super) unsafe fn fast<C: Copier, const N: usize>(blocks: &mut [&mut Block]) -> Result<usize, CodecError> {
    let mut cursors: [Cursor; N] = std::array::from_fn(|index| {
        let block = &mut *blocks[index];
        let (input, output) = (block.input.as_ptr(), block.padded.as_mut_ptr());
        Cursor {
            from: input.wrapping_add(block.read),
            to: output.wrapping_add(block.written),
            token: block.input.get(block.read).copied().unwrap_or(0).into(),
            from_limit: input.addr() + block.input.len().saturating_sub(INPUT_MARGIN),
            to_limit: output.addr() + block.output_len().saturating_sub(OUTPUT_MARGIN),
            output_start: output.addr(),
        }
    });
    let (stopped, stop) = 'decoding: loop {
        // Written out, because the cursors stay in registers only if every index is a constant.
        macro_rules! for_each_cursor {
            ($step:expr) => { for_each_cursor!($step, 0 1 2 3) };
            ($step:expr, $($index:literal)*) => {$(
                if let Some(cursor) = cursors.get_mut($index) && let Err(stop) = $step(cursor) {
                    break 'decoding ($index, stop);
                }
            )*};
        }
        for_each_cursor!(Cursor::check_limits);
        // SAFETY: these are `TURNS_PER_CHECK` turns from within the limits, and our caller vouches for the CPU.
        unsafe {
            for_each_cursor!(sequence::<C>);
            for_each_cursor!(sequence::<C>);
            for_each_cursor!(sequence::<C>);
            for_each_cursor!(sequence::<C>);
        }
    };
    if let Stop::Broken(fault) = stop {
        return Err(CodecError::Damaged(fault));
    }
    for (index, cursor) in cursors.into_iter().enumerate() {
        blocks[index].read = cursor.from.addr() - blocks[index].input.as_ptr().addr();
        blocks[index].written = cursor.to.addr() - cursor.output_start;
    }
    Ok(stopped)
}

/// Decodes one sequence.
///
/// # Safety
/// The CPU has the instructions of `C`. The cursor was within its limits fewer than `TURNS_PER_CHECK` sequences ago,
/// and has not stopped since.
#[inline(always)]
unsafe fn sequence<C: Copier>(cursor: &mut Cursor) -> Result<(), Stop> {
    let Cursor { mut from, mut to, token, from_limit, to_limit, output_start } = *cursor;
    // SAFETY: the margins hold a short sequence. Long lengths and the offset are checked before they are used.
    unsafe {
        if token < LENGTH_CONTINUES << 4 {
            to.copy_from_nonoverlapping(from.add(1), 16);
            (from, to) = (from.add(1 + (token >> 4)), to.add(token >> 4));
        } else {
            rarely();
            let mut literals = LENGTH_CONTINUES;
            from = from.add(1);
            if !continue_length(&mut literals, &mut from, from_limit)
                || from.addr() + literals >= from_limit
                || to.addr() + literals >= to_limit
            {
                return Err(Stop::NearEnd);
            }
            copy_rounds::<[u8; 32]>(to, from, literals);
            (from, to) = (from.add(literals), to.add(literals));
        }

        let offset = usize::from(u16::from_le_bytes(from.cast::<[u8; 2]>().read()));
        from = from.add(2);
        // Subtracting from an address that is below 64 KiB gives a negative number, not a large one.
        if (to.addr().wrapping_sub(offset) as isize) < output_start as isize {
            rarely();
            return Err(Stop::Broken(BAD_OFFSET));
        }
        let mut length = (token & 15) + MATCH_BYTES_MIN;
        let mut continues = token & 15 == LENGTH_CONTINUES;
        if C::WIDTH > LENGTH_CONTINUES + MATCH_BYTES_MIN {
            // One copy covers some continued lengths too, so it pays to take their first byte without a branch.
            let more = select_unpredictable(continues, usize::from(*from), 0);
            (from, length, continues) = (from.add(continues.into()), length + more, more == 255);
        }
        if length <= C::WIDTH {
            cursor.token = usize::from(*from);
            C::short(to, offset, length);
            (cursor.from, cursor.to) = (from, to.add(length));
            return Ok(());
        }
        rarely();
        if continues && !continue_length(&mut length, &mut from, from_limit + INPUT_MARGIN)
            || to.addr() + length + LAST_LITERALS > to_limit + OUTPUT_MARGIN
        {
            return Err(Stop::Broken(LONG_MATCH));
        }
        C::long(to, offset, length);
        (cursor.from, cursor.to) = (from, to.add(length));
        cursor.check_limits()?;
        cursor.token = usize::from(*from);
    }
    Ok(())
}

/// Adds bytes to `length` until one is not 255. Returns false if that would reach `limit`.
///
/// # Safety
/// `from` is readable, and so is every byte from there up to `limit`.
#[inline(always)]
unsafe fn continue_length(length: &mut usize, from: &mut *const u8, limit: usize) -> bool {
    loop {
        // SAFETY: the caller vouches for the first byte, and the check below for the others.
        let byte = unsafe { from.read() };
        *from = from.wrapping_add(1);
        *length += usize::from(byte);
        if byte != 255 {
            return true;
        }
        rarely();
        if from.addr() >= limit {
            return false;
        }
    }
}

/// Decodes the rest of a block, checking every step.
///
/// # Safety
/// The CPU has the instructions of `C`.
#[inline(always)]
pub(super) unsafe fn careful<C: Copier>(block: &mut Block) -> Result<(), CodecError> {
    let (mut input, mut written, end) = (Input(&block.input[block.read..]), block.written, block.output_len());
    loop {
        let token = usize::from(input.byte()?);
        let literal_count = whole_length(token >> 4, &mut input)?;
        let literals = input.bytes(literal_count)?;
        ensure(literal_count <= end - written, "LZ4 literals overrun their page")?;
        block.padded[written..written + literal_count].copy_from_slice(literals);
        written += literal_count;
        if input.0.is_empty() {
            return ensure(written == end, "an LZ4 page is shorter than its recorded length");
        }

        let offset = usize::from(u16::from_le_bytes([input.byte()?, input.byte()?]));
        let length = whole_length(token & 15, &mut input)? + MATCH_BYTES_MIN;
        ensure(offset <= written, BAD_OFFSET)?;
        ensure((length + LAST_LITERALS).max(LAST_MATCH_DISTANCE) <= end - written, LONG_MATCH)?;
        // SAFETY: the match and its source were just found to lie in the output, which is padded.
        unsafe {
            let to = block.padded.as_mut_ptr().add(written);
            if length <= C::WIDTH { C::short(to, offset, length) } else { C::long(to, offset, length) }
        }
        written += length;
    }
}

#[inline(always)]
fn whole_length(mut length: usize, input: &mut Input) -> Result<usize, CodecError> {
    let mut continues = length == LENGTH_CONTINUES;
    while continues {
        let byte = input.byte()?;
        length += usize::from(byte);
        continues = byte == 255;
    }
    Ok(length)
}
