//! Batches set aside in a temporary file, which is deleted when they are dropped.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};

pub(crate) struct Spilling {
    file: Arc<dyn SpillFile>,
    writer: Box<dyn SpillWriter>,
    written_bytes: u64,
}

/// A finished file, whose batches can be read in any order on any thread.
pub(crate) struct Spilled(Arc<dyn SpillFile>);

impl Spilling {
    pub fn new(context: &TaskContext, purpose: &str) -> Result<Self> {
        let file = context.runtime_env().disk_manager.create_tmp_file(purpose)?;
        Ok(Self { writer: file.open_writer()?, file, written_bytes: 0 })
    }

    /// Returns where the batch is. Every buffer that its strings point into is written whole.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<u64> {
        let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        stream.write(batch)?;
        let (bytes, offset) = (stream.into_inner()?, self.written_bytes);
        self.writer.write_all(&bytes)?;
        self.written_bytes += bytes.len() as u64;
        Ok(offset)
    }

    pub fn finish(mut self) -> Result<Spilled> {
        self.writer.flush()?;
        self.writer.finish()?;
        Ok(Spilled(self.file))
    }
}

impl Spilled {
    pub fn read(&self, offset: u64) -> Result<RecordBatch> {
        let mut file = File::open(self.0.path().ok_or_else(|| internal_datafusion_err!("a spill file has no path"))?)?;
        file.seek(SeekFrom::Start(offset))?;
        let batch = StreamReader::try_new(BufReader::new(file), None)?.next();
        Ok(batch.ok_or_else(|| internal_datafusion_err!("a spill file is cut short"))??)
    }
}
