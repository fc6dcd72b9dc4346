//! The decoder's variants, each compiled for the instructions it needs and offered only where the CPU has them.

use std::fmt;
use std::sync::LazyLock;

use super::Block;
use super::copy::Plain;
use super::decode::{careful, fast};
use crate::error::Result;

/// A fast loop, for as many blocks as it was compiled for.
type FastLoop = unsafe fn(&mut [&mut Block]) -> Result<usize>;

/// One way to decode. Invariant: its loops run on this CPU.
#[derive(Debug)]
pub struct Variant {
    name: &'static str,
    /// For one block, for two, and so on.
    fast_loops: Vec<FastLoop>,
    careful_loop: unsafe fn(&mut Block) -> Result<()>,
}

/// The variants of one copier that interleave up to each of the given numbers of blocks. The loops are functions of
/// their own, so that each has all the registers to itself.
macro_rules! variants {
    ($name:literal, $copier:ty, [$($blocks:literal),*] $(, $feature:literal)?) => {{
        $(#[target_feature(enable = $feature)])?
        unsafe fn fast_loop<const N: usize>(blocks: &mut [&mut Block]) -> Result<usize> {
            // SAFETY: by the invariant of `Variant`.
            unsafe { fast::<$copier, N>(blocks) }
        }
        $(#[target_feature(enable = $feature)])?
        unsafe fn careful_loop(block: &mut Block) -> Result<()> {
            // SAFETY: by the invariant of `Variant`.
            unsafe { careful::<$copier>(block) }
        }
        let loops: &[FastLoop] = &[$(fast_loop::<$blocks>),*];
        [$(Variant { name: $name, fast_loops: loops[..$blocks].to_vec(), careful_loop }),*]
    }};
}

impl Variant {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Variant>> = LazyLock::new(|| {
            let mut all = Vec::new();
            all.extend(variants!("copy8", Plain<8, u64>, [1, 2]));
            all.extend(variants!("copy16", Plain<16, u64>, [1, 2]));
            all.extend(variants!("copy32", Plain<32, u64>, [1]));
            #[cfg(target_arch = "x86_64")]
            {
                use super::copy::shuffled::{Shuffle8, Shuffle16, Shuffle32};
                if is_x86_feature_detected!("ssse3") {
                    all.extend(variants!("shuffle8", Shuffle8, [1], "ssse3"));
                    all.extend(variants!("shuffle16", Shuffle16, [1, 2, 3, 4], "ssse3"));
                }
                if is_x86_feature_detected!("avx2") {
                    all.extend(variants!("mixed32", Plain<32, Shuffle32>, [1, 2], "avx2"));
                    all.extend(variants!("shuffle32", Shuffle32, [1, 2], "avx2"));
                }
            }
            #[cfg(target_arch = "aarch64")]
            if std::arch::is_aarch64_feature_detected!("neon") {
                use super::copy::shuffled::{Shuffle8, Shuffle16, Shuffle32};
                all.extend(variants!("shuffle8", Shuffle8, [1]));
                all.extend(variants!("shuffle16", Shuffle16, [1, 2, 3, 4]));
                all.extend(variants!("shuffle32", Shuffle32, [1, 2]));
            }
            all
        });
        &ALL
    }

    /// How many blocks this decodes in one loop.
    pub(super) fn interleaved(&self) -> usize {
        self.fast_loops.len()
    }

    /// Decodes `blocks`, putting the next in the loop as each one ends.
    pub fn decode(&self, blocks: &mut [Block]) -> Result<()> {
        let mut waiting = blocks.iter_mut();
        let mut active = Vec::with_capacity(self.interleaved());
        loop {
            active.extend(waiting.by_ref().take(self.interleaved() - active.len()));
            if active.is_empty() {
                return Ok(());
            }
            // SAFETY: by the invariant of `Variant`.
            unsafe {
                let ending = self.fast_loops[active.len() - 1](&mut active)?;
                (self.careful_loop)(active.swap_remove(ending))?;
            }
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.interleaved() {
            1 => formatter.pad(self.name),
            count => formatter.pad(&format!("{}x{count}", self.name)),
        }
    }
}
