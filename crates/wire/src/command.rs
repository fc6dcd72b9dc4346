//! What a client that has logged in can ask.

use crate::encoding::Reader;
use crate::{Capabilities, Login, ProtocolError};

#[derive(Debug, PartialEq, Eq)]
pub enum Command<'a> {
    Quit,
    UseDatabase(&'a [u8]),
    Query(&'a [u8]),
    ListFields {
        table: &'a [u8],
    },
    Refresh,
    Statistics,
    Kill {
        connection_id: u32,
    },
    Ping,
    ChangeUser(Login),
    Prepare(&'a [u8]),
    /// `parameters` is for `Parameters::read`.
    Execute {
        statement: u32,
        parameters: &'a [u8],
    },
    /// A piece of one parameter. It gets no answer.
    LongData {
        statement: u32,
        parameter: usize,
        bytes: &'a [u8],
    },
    /// It gets no answer.
    CloseStatement(u32),
    ResetStatement(u32),
    AllowMultiStatements(bool),
    ResetConnection,
    Unknown,
}

impl<'a> Command<'a> {
    pub fn read(payload: &'a [u8], capabilities: Capabilities) -> Result<Self, ProtocolError> {
        let mut reader = Reader(payload);
        Ok(match reader.integer(1)? {
            0x01 => Self::Quit,
            0x02 => Self::UseDatabase(reader.0),
            0x03 => Self::Query(reader.0),
            0x04 => Self::ListFields { table: reader.terminated_bytes() },
            0x07 => Self::Refresh,
            0x09 => Self::Statistics,
            0x0c => Self::Kill { connection_id: reader.integer(4)? as u32 },
            0x0e => Self::Ping,
            0x11 => Self::ChangeUser(Login::read(&mut reader, capabilities, true)?),
            0x16 => Self::Prepare(reader.0),
            0x17 => {
                let statement = reader.integer(4)? as u32;
                // A server may decline a cursor and send all the rows, and the count of iterations is always one.
                reader.bytes(5)?;
                Self::Execute { statement, parameters: reader.0 }
            }
            0x18 => Self::LongData {
                statement: reader.integer(4)? as u32,
                parameter: reader.integer(2)? as usize,
                bytes: reader.0,
            },
            0x19 => Self::CloseStatement(reader.integer(4)? as u32),
            0x1a => Self::ResetStatement(reader.integer(4)? as u32),
            0x1b => Self::AllowMultiStatements(reader.integer(2)? == 0),
            0x1f => Self::ResetConnection,
            _ => Self::Unknown,
        })
    }
}
