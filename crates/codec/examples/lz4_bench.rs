//! Times LZ4 decoding: `cargo run --release -p coppice-codec --example lz4_bench -- FILE...`
//!
//! Each file is cut into 64 KiB blocks, which are decoded four at a time, as a scan does. Every round runs liblz4's
//! safe decoder, each variant and the adaptive choice over the whole file, in shuffled order; the median round counts.
//! The adaptive choice starts each file knowing nothing.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use coppice_codec::lz4::{Block, PADDING_BYTES, Tuner, Variant, compress};
use rand::seq::SliceRandom;

const BLOCK_BYTES: usize = 64 << 10;
const BATCH_BLOCKS: usize = 4;
const ROUNDS: usize = 21;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

enum Decoder {
    Liblz4,
    Fixed(&'static Variant),
    Adaptive(Tuner),
}

struct Sample<'a> {
    raw: &'a [u8],
    compressed: Vec<u8>,
}

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.is_empty() {
        return Err("usage: lz4_bench FILE...".into());
    }
    let names: Vec<String> = Variant::all().iter().map(Variant::to_string).chain(["adaptive".into()]).collect();
    let headings: String = names.iter().map(|name| format!(" {name}")).collect();
    println!("{:28} {:>6} {:>12}{headings}", "file", "ratio", "liblz4 GB/s");
    let mut log_sums = vec![0.0; names.len()];
    for path in &paths {
        let speedups = measure_file(path).map_err(|error| format!("{}: {error}", path.display()))?;
        for ((speedup, name), log_sum) in speedups.iter().zip(&names).zip(&mut log_sums) {
            print!(" {speedup:width$.2}", width = name.len());
            *log_sum += speedup.ln();
        }
        println!();
    }
    for (name, log_sum) in names.iter().zip(log_sums) {
        println!("{name}/liblz4 {:.3}", (log_sum / paths.len() as f64).exp());
    }
    Ok(())
}

/// Starts the file's line, and returns how many times faster than liblz4 each other decoder is.
fn measure_file(path: &Path) -> Result<Vec<f64>> {
    let bytes = std::fs::read(path)?;
    if bytes.is_empty() {
        return Err("the file is empty".into());
    }
    let mut room = vec![0; 2 * BLOCK_BYTES];
    let mut samples = Vec::new();
    for raw in bytes.chunks(BLOCK_BYTES) {
        let size = compress(raw, &mut room).ok_or("liblz4 could not compress a block")?;
        samples.push(Sample { raw, compressed: room[..size].to_vec() });
    }

    let mut decoders = vec![Decoder::Liblz4];
    decoders.extend(Variant::all().iter().map(Decoder::Fixed));
    decoders.push(Decoder::Adaptive(Tuner::default()));
    let mut outputs = vec![vec![0; BLOCK_BYTES + PADDING_BYTES]; BATCH_BLOCKS];
    let mut times = vec![Vec::new(); decoders.len()];
    let mut order: Vec<usize> = (0..decoders.len()).collect();
    for round in 0..ROUNDS {
        order.shuffle(&mut rand::rng());
        for &index in &order {
            times[index].push(decoders[index].run(&samples, &mut outputs, round == 0)?);
        }
    }
    let medians: Vec<f64> =
        times.iter_mut().map(|times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64()).collect();

    let name = path.file_name().unwrap_or_default().display().to_string();
    let ratio = bytes.len() as f64 / samples.iter().map(|sample| sample.compressed.len()).sum::<usize>() as f64;
    print!("{name:28} {ratio:6.1} {:12.2}", bytes.len() as f64 / medians[0] / 1e9);
    Ok(medians[1..].iter().map(|median| medians[0] / median).collect())
}

impl Decoder {
    fn run(&self, samples: &[Sample], outputs: &mut [Vec<u8>], verify: bool) -> Result<Duration> {
        let start = Instant::now();
        for batch in samples.chunks(BATCH_BLOCKS) {
            match self {
                Self::Liblz4 => batch.iter().zip(&mut *outputs).try_for_each(|(sample, out)| liblz4(sample, out))?,
                Self::Fixed(variant) => variant.decode(&mut blocks(batch, outputs))?,
                Self::Adaptive(tuner) => tuner.decode(&mut blocks(batch, outputs))?,
            }
            if verify && !batch.iter().zip(&*outputs).all(|(sample, output)| output.starts_with(sample.raw)) {
                return Err("a decoder gave wrong bytes".into());
            }
        }
        Ok(start.elapsed())
    }
}

fn blocks<'a>(batch: &'a [Sample], outputs: &'a mut [Vec<u8>]) -> Vec<Block<'a>> {
    let pairs = batch.iter().zip(outputs);
    pairs.map(|(sample, out)| Block::new(&sample.compressed, &mut out[..sample.raw.len() + PADDING_BYTES])).collect()
}

fn liblz4(sample: &Sample, output: &mut [u8]) -> Result<()> {
    let (input, room) = (&sample.compressed, output.len() as i32);
    // SAFETY: the lengths are those of the two slices. liblz4 is given the padding too.
    let size = unsafe {
        lz4_sys::LZ4_decompress_safe(input.as_ptr().cast(), output.as_mut_ptr().cast(), input.len() as i32, room)
    };
    if size == sample.raw.len() as i32 { Ok(()) } else { Err("liblz4 could not decode a block".into()) }
}
