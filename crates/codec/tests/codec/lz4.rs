//! Every LZ4 variant against liblz4, on valid and broken blocks.

use coppice_codec::lz4::{Bandit, Block, PADDING_BYTES, Variant, compress};
use rand::prelude::*;

use crate::damage::damage;
use crate::samples::phrase;

/// Bytes on both sides of an output and its padding, which no decoder may touch or copy from.
const FENCE: [u8; 64] = [0xa5; 64];

#[derive(Clone)]
struct Case {
    block: Vec<u8>,
    raw_len: usize,
}

fn liblz4(Case { block, raw_len }: &Case) -> Option<Vec<u8>> {
    let mut output = vec![0_u8; *raw_len];
    let (block_len, room) = (block.len() as i32, *raw_len as i32);
    // SAFETY: the lengths are those of the two buffers.
    let size =
        unsafe { lz4_sys::LZ4_decompress_safe(block.as_ptr().cast(), output.as_mut_ptr().cast(), block_len, room) };
    (size == room).then_some(output)
}

fn decode(variant: &Variant, cases: &[Case]) -> Option<Vec<Vec<u8>>> {
    let fenced = |case: &Case| [&FENCE[..], &vec![0xee; case.raw_len + PADDING_BYTES], &FENCE].concat();
    let mut outputs: Vec<_> = cases.iter().map(fenced).collect();
    let inputs: Vec<_> = cases.iter().map(|case| Guarded::new(&case.block)).collect();
    let mut blocks = Vec::new();
    for (input, output) in inputs.iter().zip(&mut outputs) {
        let end = output.len() - FENCE.len();
        blocks.push(Block::new(input.bytes(), &mut output[FENCE.len()..end]));
    }
    let result = variant.decode(&mut blocks);
    assert!(outputs.iter().all(|output| output.starts_with(&FENCE) && output.ends_with(&FENCE)), "{variant} overran");
    result.ok()?;
    Some(cases.iter().zip(outputs).map(|(case, output)| output[FENCE.len()..][..case.raw_len].to_vec()).collect())
}

/// Bytes that end where an unreadable page begins, so that reading past them crashes the test.
struct Guarded {
    mapping: *mut u8,
    readable_len: usize,
    len: usize,
}

impl Guarded {
    /// A multiple of every page size in use.
    const GUARD_BYTES: usize = 64 << 10;

    fn new(bytes: &[u8]) -> Self {
        let readable_len = bytes.len().max(1).next_multiple_of(Self::GUARD_BYTES);
        // SAFETY: the mapping is new, and only its readable part is written.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping =
                libc::mmap(std::ptr::null_mut(), readable_len + Self::GUARD_BYTES, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(mapping, readable_len, libc::PROT_READ | libc::PROT_WRITE), 0);
            let mapping = mapping.cast::<u8>();
            mapping.add(readable_len - bytes.len()).copy_from(bytes.as_ptr(), bytes.len());
            Self { mapping, readable_len, len: bytes.len() }
        }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: `new` wrote these bytes, and they stay mapped until `self` is dropped.
        unsafe { std::slice::from_raw_parts(self.mapping.add(self.readable_len - self.len), self.len) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.mapping.cast(), self.readable_len + Self::GUARD_BYTES) };
    }
}

/// Writes blocks sequence by sequence, to reach lengths and offsets that a compressor seldom picks.
#[derive(Default)]
struct Writer {
    block: Vec<u8>,
    raw_len: usize,
}

impl Writer {
    fn sequence(&mut self, rng: &mut SmallRng, literals: usize, found: Option<(usize, usize)>) {
        let match_code = found.map_or(0, |(_, length)| length - 4);
        self.block.push((literals.min(15) << 4 | match_code.min(15)) as u8);
        self.continue_length(literals);
        self.block.extend(rng.random_iter::<u8>().take(literals));
        self.raw_len += literals;
        if let Some((offset, length)) = found {
            self.block.extend((offset as u16).to_le_bytes());
            self.continue_length(match_code);
            self.raw_len += length;
        }
    }

    fn continue_length(&mut self, code: usize) {
        if let Some(rest) = code.checked_sub(15) {
            self.block.extend(std::iter::repeat_n(255, rest / 255).chain([(rest % 255) as u8]));
        }
    }

    fn finish(mut self, rng: &mut SmallRng, literals: usize) -> Case {
        self.sequence(rng, literals, None);
        Case { block: self.block, raw_len: self.raw_len }
    }
}

fn written_case(rng: &mut SmallRng) -> Case {
    let mut writer = Writer::default();
    let (usual_literals, usual_length) = (rng.random_range(0..15), rng.random_range(4..33));
    let mut length = 4;
    for _ in 0..rng.random_range(0..60) {
        let mut pick = |usual, min| match rng.random_range(0..20) {
            0 => rng.random_range(min..700),
            1..=4 => rng.random_range(min..40),
            _ => usual,
        };
        let literals = pick(usual_literals, 0).max(usize::from(writer.raw_len == 0));
        length = pick(usual_length, 4);
        let reach = writer.raw_len + literals;
        let offset = *[rng.random_range(1..=reach.min(40)), rng.random_range(1..=reach), reach].choose(rng).unwrap();
        writer.sequence(rng, literals, Some((offset, length)));
    }
    let literals = *[0, 0, rng.random_range(0..300)].choose(rng).unwrap();
    writer.finish(rng, literals.max(5).max(12_usize.saturating_sub(length)))
}

fn compressed_case(rng: &mut SmallRng) -> Case {
    let count = *[0, 1, 5, 100, 600].choose(rng).unwrap();
    let (kind, range) = (rng.random_range(0..3), 1 << rng.random_range(0..20));
    let value = |_| match kind {
        0 => phrase(rng.random_range(0..range), 6).into_bytes(),
        1 => rng.random_range(0..range).to_le_bytes().to_vec(),
        _ => vec![rng.random_range(0..range) as u8; rng.random_range(0..20)],
    };
    let raw: Vec<u8> = (0..count).flat_map(value).collect();
    let mut block = vec![0; 2 * raw.len() + 16];
    let size = compress(&raw, &mut block).unwrap();
    block.truncate(size);
    Case { block, raw_len: raw.len() }
}

fn random_case(rng: &mut SmallRng) -> Case {
    if rng.random_bool(0.7) { written_case(rng) } else { compressed_case(rng) }
}

fn assert_all_agree(cases: &[Case], label: &str) {
    let expected: Vec<_> = cases.iter().map(|case| liblz4(case).expect("a valid block")).collect();
    for variant in Variant::all() {
        assert!(decode(variant, cases).as_ref() == Some(&expected), "{variant}, {label}");
    }
}

#[test]
fn the_cpus_shuffle_is_in_use() {
    #[cfg(target_arch = "x86_64")]
    let has_shuffle = is_x86_feature_detected!("ssse3");
    #[cfg(not(target_arch = "x86_64"))]
    let has_shuffle = cfg!(target_arch = "aarch64");
    assert_eq!(Variant::all().iter().any(|variant| variant.to_string() == "shuffle16x2"), has_shuffle);
}

#[test]
fn valid_blocks_decode_as_in_liblz4() {
    for seed in 0..200 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let cases: Vec<_> = (0..rng.random_range(1..8)).map(|_| random_case(rng)).collect();
        assert_all_agree(&cases, &format!("seed {seed}"));
    }
}

#[test]
fn every_near_offset_and_length_decodes_as_in_liblz4() {
    let rng = &mut SmallRng::seed_from_u64(0);
    let case = |offset| {
        let mut writer = Writer::default();
        for length in (4..140).chain([255, 256, 273, 274, 275, 529, 1000]) {
            writer.sequence(rng, 70, Some((offset, length)));
        }
        writer.finish(rng, 5)
    };
    assert_all_agree(&(0..=70).map(case).collect::<Vec<_>>(), "near offsets");
}

#[test]
fn the_farthest_offset_decodes_as_in_liblz4() {
    let (rng, mut writer) = (&mut SmallRng::seed_from_u64(0), Writer::default());
    writer.sequence(rng, 65_535, Some((65_535, 100_000)));
    assert_all_agree(&[writer.finish(rng, 200)], "farthest offset");
}

#[test]
fn broken_blocks_are_refused_or_decode_as_in_liblz4() {
    let (mut refused, mut stricter) = (0, 0);
    for seed in 0..1500 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut cases: Vec<_> = (0..rng.random_range(1..5)).map(|_| written_case(rng)).collect();
        let broken = cases.choose_mut(rng).unwrap();
        match rng.random_range(0..8) {
            0 => broken.raw_len = rng.random_range(0..broken.raw_len + 50),
            1 => broken.block.truncate(rng.random_range(0..broken.block.len())),
            2 => {
                let start = rng.random_range(0..broken.block.len());
                broken.block[start..].fill(*[0xff, 0xef, 0x0f].choose(rng).unwrap());
                broken.raw_len += rng.random_range(0..2) * 100_000;
            }
            _ => damage(&mut broken.block, rng),
        }
        let expected: Option<Vec<_>> = cases.iter().map(liblz4).collect();
        refused += usize::from(expected.is_none());
        for variant in Variant::all() {
            match decode(variant, &cases) {
                None => stricter += usize::from(expected.is_some()),
                found => assert!(found == expected, "{variant}, seed {seed}"),
            }
        }
    }
    assert!((500..1400).contains(&refused), "liblz4 refused {refused} of 1500");
    assert_eq!(stricter, 0);
}

#[test]
fn the_bandit_follows_the_cheapest_arm_through_noise() {
    let (rng, mut bandit) = (&mut SmallRng::seed_from_u64(0), Bandit::new(6));
    for (costs, cheapest) in [([1.5, 1.1, 2.0, 1.0, 1.2, 1.3], 3), ([1.0, 1.2, 2.0, 1.3, 1.2, 1.3], 0)] {
        let mut hits = 0;
        for run in 0..10_000 {
            let arm = bandit.choose();
            let busy_machine = if run / 300 % 2 == 0 { 1.0 } else { 1.6 };
            let interruption = if rng.random_bool(0.01) { 50.0 } else { 1.0 };
            bandit.record(arm, costs[arm] * busy_machine * interruption * rng.random_range(0.9..1.1));
            hits += usize::from(run >= 8000 && arm == cheapest);
        }
        assert!(hits > 1800, "the cheapest arm had {hits} of the last 2000 runs");
    }
}
