//! LZ4 blocks.

use crate::error::{Result, ensure};

#[derive(Debug, Default)]
pub struct Tuner;

impl Tuner {
    pub fn decode(&self, blocks: &mut [Block]) -> Result<()> {
        for block in blocks {
            let (input, output) = (block.input, &mut block.output);
            // SAFETY: the lengths are those of the two slices.
            let size = unsafe {
                lz4_sys::LZ4_decompress_safe(
                    input.as_ptr().cast(),
                    output.as_mut_ptr().cast(),
                    input.len() as i32,
                    output.len() as i32,
                )
            };
            ensure(size as usize == output.len(), "an LZ4 page does not decode")?;
        }
        Ok(())
    }
}

pub struct Block<'a> {
    input: &'a [u8],
    output: Vec<u8>,
}

impl<'a> Block<'a> {
    pub fn new(input: &'a [u8], raw_len: usize) -> Result<Self> {
        ensure(raw_len / 255 <= input.len(), "an LZ4 page is too short for its recorded length")?;
        Ok(Self { input, output: vec![0; raw_len] })
    }

    pub fn into_output(self) -> Vec<u8> {
        self.output
    }
}

/// Compresses `raw` into `room` with liblz4, and returns the size unless it does not fit.
pub fn compress(raw: &[u8], room: &mut [u8]) -> Option<usize> {
    let (raw_len, room_len) = (raw.len().try_into().ok()?, room.len().try_into().ok()?);
    // SAFETY: the lengths are those of the two slices.
    let size =
        unsafe { lz4_sys::LZ4_compress_default(raw.as_ptr().cast(), room.as_mut_ptr().cast(), raw_len, room_len) };
    usize::try_from(size).ok().filter(|&size| size > 0)
}
