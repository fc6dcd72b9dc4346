//! Arrow's IPC files as other programs write them, and batches in memory.

use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use coppice_formats::{Format, ReadOptions, Source};

use crate::{load, load_from};

fn batch(labels: [&str; 2]) -> RecordBatch {
    let times = DictionaryArray::<Int8Type>::new(vec![0, 0].into(), Arc::new(TimestampSecondArray::from(vec![60])));
    let columns: [ArrayRef; 2] = [Arc::new(DictionaryArray::<Int32Type>::from_iter(labels)), Arc::new(times)];
    RecordBatch::try_from_iter(["label", "at"].into_iter().zip(columns)).unwrap()
}

fn compressed_file(batch: &RecordBatch) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn each_batch_is_read_with_the_dictionary_of_its_time() {
    let batches = vec![batch(["a", "b"]), batch(["c", "c"])];
    let mut writer = StreamWriter::try_new(Vec::new(), &batches[0].schema()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    let expected = ["a", "b", "c", "c"].map(|label| format!("{label}|1970-01-01 00:01:00"));
    let lines = |file| load(file, Format::Arrow, ReadOptions::default(), &[]).unwrap().lines();
    assert_eq!(lines(writer.into_inner().unwrap()), expected);
    assert_eq!(lines(compressed_file(&batches[0])), expected[..2]);
    let in_memory = Source::from_batches(batches[0].schema(), batches, ReadOptions::default());
    assert_eq!(load_from(in_memory, &[]).unwrap().lines(), expected);
}

#[test]
fn a_buffer_that_claims_too_much_is_refused_before_it_is_expanded() {
    let text: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(54_321)]));
    let mut file = compressed_file(&RecordBatch::try_from_iter([("s", text)]).unwrap());
    let claim = file.windows(8).rposition(|bytes| bytes == 54_321_u64.to_le_bytes()).unwrap();
    file[claim + 5] = 1;
    let refusal = load(file, Format::Arrow, ReadOptions::default(), &[]).unwrap_err();
    assert_eq!(refusal, "a batch expands to more than 4 GiB, or 128 MiB a row");
}
