//! Strings and frames against a plain model. `tests/files` compares every type with ClickHouse itself.

use std::io::{Cursor, Read};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use coppice_codec::Compression;
use coppice_native::{Error, Heading, Reader, Type, write_block, write_frames};
use rand::prelude::*;

/// Two columns of the same strings.
fn block_of(strings: &[Vec<u8>]) -> Vec<u8> {
    let (array, mut file) = (Arc::new(BinaryViewArray::from_iter_values(strings)) as ArrayRef, Vec::new());
    let headings = ["skipped", "read"].map(|name| Heading { name: name.into(), ty: Type::String });
    write_block(&headings, &[array.clone(), array], strings.len(), &mut file);
    file
}

/// Gives a few bytes at a time, so that strings straddle the window's end.
struct Trickle(Cursor<Vec<u8>>, StdRng);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = buffer.len().min(1 << self.1.random_range(0..20));
        self.0.read(&mut buffer[..count])
    }
}

fn second_column(file: Vec<u8>) -> Result<ArrayRef, Error> {
    let mut reader = Reader::new(Trickle(Cursor::new(file), StdRng::seed_from_u64(0)), 1 << 20)?;
    let values = reader.next_block(|position| position == 1)?.and_then(|mut block| block.columns.pop()?.values);
    let values = values.ok_or(Error::Damaged("no values"))?;
    values.to_data().validate_full().unwrap();
    Ok(values)
}

fn strings_of(array: &ArrayRef) -> Vec<Vec<u8>> {
    let bytes = array.as_string_view_opt().map(|text| text.clone().to_binary_view());
    bytes.unwrap_or_else(|| array.as_binary_view().clone()).iter().flatten().map(<[u8]>::to_vec).collect()
}

#[test]
fn strings_of_every_length_are_read_exactly_and_are_text_only_if_all_are_utf8() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let longest = [1, 14, 70, 300, 200_000][seed as usize % 5];
        let mut string = || ["é", "a"][usize::from(random.random_ratio(9, 10))].repeat(random.random_range(0..longest));
        let mut strings: Vec<_> = (0..(400_000 / longest).min(2000)).map(|_| string().into_bytes()).collect();
        // Together these two are UTF-8, and apart they are not.
        let halves = [[&b"a".repeat(longest)[..], b"\xc3"].concat(), [b"\xa9", &b"a".repeat(longest)[..]].concat()];
        let at = random.random_range(0..strings.len());
        strings.splice(at..at, halves.into_iter().filter(|_| seed % 2 == 0));
        let (block, mut framed) = (block_of(&strings), Vec::new());
        write_frames(&block, [Compression::None, Compression::Lz4, Compression::Zstd][seed as usize % 3], &mut framed);
        for file in [block, framed] {
            let array = second_column(file).unwrap();
            assert!(strings_of(&array) == strings, "seed {seed}");
            assert_eq!(array.as_string_view_opt().is_some(), seed % 2 == 1, "seed {seed}");
        }
    }
}

#[test]
fn a_length_may_take_more_bytes_than_it_needs() {
    let file = b"\x02\x01\x01a\x06String\x81\x00x\x01b\x06String\x82\x80\x00yz".to_vec();
    assert_eq!(strings_of(&second_column(file).unwrap()), [b"yz"]);
}

#[test]
fn any_damage_to_frames_is_found() {
    let mut sound = Vec::new();
    write_frames(&block_of(&vec![b"some text".to_vec(); 20]), Compression::Lz4, &mut sound);
    for at in 0..sound.len() {
        let mut file = sound.clone();
        file[at] ^= 0x10;
        assert!(second_column(file).is_err() && second_column(sound[..at].to_vec()).is_err(), "byte {at}");
    }
}

#[test]
fn a_count_beyond_the_limit_allocates_nothing() {
    for ty in ["String", "UInt8", "Nullable(Date)"] {
        let file = [&b"\x01\xff\xff\xff\xff\xff\x01\x01a"[..], &[ty.len() as u8], ty.as_bytes()].concat();
        let block = Reader::new(Cursor::new(file), 1 << 20).unwrap().next_block(|_| true);
        assert!(matches!(block, Err(Error::BlockTooLarge)), "{ty}");
    }
}
