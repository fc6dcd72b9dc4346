//! The server's answers, other than rows.

use coppice_types::SqlType;

use crate::encoding::{put_count, put_counted_bytes};
use crate::{Capabilities, Channel, Column, Status};

const OK: u8 = 0x00;
const LOCAL_FILE: u8 = 0xfb;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;

/// How a statement ended.
#[derive(Clone, Copy, Default)]
pub struct Completion<'a> {
    pub affected_rows: u64,
    pub last_insert_id: u64,
    pub status: Status,
    pub warning_count: u16,
    /// Such as `Rows matched: 1  Changed: 1  Warnings: 0`.
    pub info: &'a str,
}

impl Channel {
    pub fn send_ok(&mut self, completion: &Completion<'_>) {
        self.send(|out| {
            out.push(OK);
            put_count(completion.affected_rows, out);
            put_count(completion.last_insert_id, out);
            out.extend_from_slice(&completion.status.bits().to_le_bytes());
            out.extend_from_slice(&completion.warning_count.to_le_bytes());
            if !completion.info.is_empty() {
                put_counted_bytes(completion.info.as_bytes(), out);
            }
        });
    }

    /// May also take the place of a row, and then ends the result.
    pub fn send_error(&mut self, (number, state): (u16, &str), message: &str) {
        self.send(|out| {
            out.push(ERROR);
            out.extend_from_slice(&number.to_le_bytes());
            out.push(b'#');
            out.extend_from_slice(state.as_bytes());
            out.extend_from_slice(message.as_bytes());
        });
    }

    /// Starts a result. Rows follow, then `send_end`.
    pub fn send_columns<'a>(&mut self, columns: impl ExactSizeIterator<Item = Column<'a>>, status: Status) {
        self.send(|out| put_count(columns.len() as u64, out));
        self.send_definitions(columns, status);
    }

    fn send_definitions<'a>(&mut self, columns: impl ExactSizeIterator<Item = Column<'a>>, status: Status) {
        let needs_end = columns.len() > 0 && !self.capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF);
        columns.for_each(|column| self.send(|out| column.write(out)));
        if needs_end {
            self.send_end(status, 0);
        }
    }

    pub fn send_end(&mut self, status: Status, warning_count: u16) {
        let ([status_low, status_high], [count_low, count_high]) =
            (status.bits().to_le_bytes(), warning_count.to_le_bytes());
        match self.capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF) {
            true => {
                self.send(|out| out.extend_from_slice(&[EOF, 0, 0, status_low, status_high, count_low, count_high]))
            }
            false => self.send(|out| out.extend_from_slice(&[EOF, count_low, count_high, status_low, status_high])),
        }
    }

    pub fn send_prepared<'a>(
        &mut self,
        statement: u32,
        parameter_count: u16,
        columns: impl ExactSizeIterator<Item = Column<'a>>,
        status: Status,
    ) {
        self.send(|out| {
            out.push(OK);
            out.extend_from_slice(&statement.to_le_bytes());
            out.extend_from_slice(&(columns.len() as u16).to_le_bytes());
            out.extend_from_slice(&parameter_count.to_le_bytes());
            out.extend_from_slice(&[0; 3]); // Filler, and no warnings.
        });
        // Values come with their own types, so these only need to be a type that no client converts to.
        let parameter = Column::computed("?", &SqlType::VarChar(16_383));
        self.send_definitions(std::iter::repeat_n(parameter, parameter_count.into()), status);
        self.send_definitions(columns, status);
    }

    /// The answer to `Command::ListFields`.
    pub fn send_field_list<'a>(&mut self, columns: impl Iterator<Item = Column<'a>>, status: Status) {
        const NO_DEFAULT: u8 = 0xfb;
        for column in columns {
            self.send(|out| {
                column.write(out);
                out.push(NO_DEFAULT);
            });
        }
        self.send_end(status, 0);
    }

    /// The answer to `Command::Statistics`.
    pub fn send_text(&mut self, text: &str) {
        self.send(|out| out.extend_from_slice(text.as_bytes()));
    }

    /// The client answers with the file's bytes in any number of packets, then an empty one.
    pub fn send_local_file_request(&mut self, path: &str) {
        self.send(|out| {
            out.push(LOCAL_FILE);
            out.extend_from_slice(path.as_bytes());
        });
    }
}
