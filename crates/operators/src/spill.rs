//! Batches on disk, in a temporary file that has no name and so cannot outlive the process.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use coppice_kernels::columns::trim;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::operator::{Batches, record_batch};

/// Makes its file when it is first written to.
#[derive(Clone, Default)]
pub(crate) struct SpillFile(Arc<Mutex<Option<File>>>);

/// One batch in a file, which it keeps open.
pub(crate) struct Spilled {
    file: SpillFile,
    start: u64,
    length: usize,
}

impl SpillFile {
    pub fn write(&self, batch: &RecordBatch) -> Result<Spilled> {
        let columns = batch.columns().iter().map(trim).collect();
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&record_batch(batch.schema_ref(), columns, batch.num_rows())?)?;
        let bytes = writer.into_inner()?;
        let start = self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes).map(|()| start)
        })?;
        Ok(Spilled { file: self.clone(), start, length: bytes.len() })
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let result = match &mut *self.0.lock() {
            Some(file) => work(file),
            none => tempfile::tempfile().and_then(|file| work(none.insert(file))),
        };
        result.map_err(|error| {
            let folder = std::env::temp_dir();
            DataFusionError::External(format!("Cannot spill rows to {}: {error}", folder.display()).into())
        })
    }
}

impl Spilled {
    pub fn read(&self) -> Result<RecordBatch> {
        let mut bytes = vec![0; self.length];
        self.file.with_file(|file| file.seek(SeekFrom::Start(self.start)).and_then(|_| file.read_exact(&mut bytes)))?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is missing"))
    }
}

pub(crate) fn read_back(batches: Vec<Spilled>) -> Batches {
    let read = async |batch: Spilled| {
        tokio::task::coop::consume_budget().await;
        batch.read()
    };
    stream::iter(batches).then(read).boxed()
}
