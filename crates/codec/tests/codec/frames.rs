//! Pages survive compression, and damage to them is noticed.

use arrow_buffer::Buffer;
use coppice_codec::{CodecError, Compression, Frame, Tuner, compress_page, decompress_pages};
use rand::prelude::*;

use crate::samples::phrase;

const ALL: [Compression; 3] = [Compression::None, Compression::Lz4, Compression::Zstd];

fn text(seed: u64) -> Vec<u8> {
    (seed..seed + 300).flat_map(|seed| phrase(seed, 10).into_bytes()).collect()
}

#[test]
fn mixed_pages_come_back_in_order() {
    let (rng, tuner) = (&mut SmallRng::seed_from_u64(0), Tuner::default());
    for count in 0..24 {
        let (mut pages, mut frames, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        for seed in 0..count {
            let wanted = *[Compression::Lz4, *ALL.choose(rng).unwrap()].choose(rng).unwrap();
            let (page, expected) = match rng.random_range(0..6) {
                0 => (Vec::new(), Compression::None),
                1 => (rng.random_iter().take(3000).collect(), Compression::None),
                2 => (vec![7; 300_000], wanted),
                _ => (text(seed), wanted),
            };
            frames.push(compress_page(&page, wanted, &mut stored));
            assert_eq!(frames[pages.len()].compression, expected);
            pages.push(page);
        }
        let found = decompress_pages(&frames, &Buffer::from_vec(stored), &tuner).unwrap();
        assert!(found.iter().map(Buffer::as_slice).eq(pages.iter().map(Vec::as_slice)));
    }
}

#[test]
fn an_uncompressed_page_is_not_copied() {
    let mut stored = Vec::new();
    let frame = compress_page(b"as it is", Compression::Lz4, &mut stored);
    let stored = Buffer::from_vec(stored);
    assert_eq!(decompress_pages(&[frame], &stored, &Tuner::default()).unwrap()[0].as_ptr(), stored.as_ptr());
}

#[test]
fn damaged_bytes_or_lengths_are_errors() {
    for compression in ALL {
        let mut stored = Vec::new();
        let frame = compress_page(&text(0), compression, &mut stored);
        let read = |frame, stored: &[u8]| decompress_pages(&[frame], &Buffer::from(stored), &Tuner::default());
        for raw_len in [0, frame.raw_len - 1, frame.raw_len + 1, u32::MAX] {
            assert!(matches!(read(Frame { raw_len, ..frame }, &stored), Err(CodecError::Damaged(_))));
        }
        assert!(matches!(read(frame, &stored[1..]), Err(CodecError::Damaged(_))));
        stored[100] ^= 1;
        assert!(matches!(read(frame, &stored), Err(CodecError::Checksum)));
    }
}

#[test]
fn compressions_have_fixed_names_and_bytes() {
    for (compression, (byte, name)) in ALL.into_iter().zip([(0, "none"), (1, "lz4"), (2, "zstd")]) {
        assert_eq!((compression.to_byte(), compression.to_string().as_str()), (byte, name));
        assert_eq!((Compression::from_byte(byte).unwrap(), name.parse().unwrap()), (compression, compression));
    }
    assert!(Compression::from_byte(3).is_err() && "gzip".parse::<Compression>().is_err());
}
