//! The values that a client binds to a prepared statement.

use coppice_types::temporal::{MICROS_PER_DAY, MICROS_PER_SECOND, days_from_civil};
use coppice_types::{Decimal, Value};
use mysql_common::constants::ColumnType::{self, *};

use crate::ProtocolError;
use crate::encoding::Reader;

/// What one prepared statement remembers between packets.
pub struct Parameters {
    count: usize,
    /// A type and an unsigned flag for each parameter. Clients send them only when they change.
    types: Vec<u8>,
    long_data: Vec<(usize, Vec<u8>)>,
    /// Long data gets no answer, so a fault in it is reported by the next execution.
    long_data_fault: Option<ProtocolError>,
}

impl Parameters {
    pub fn new(count: usize) -> Self {
        Self { count, types: Vec::new(), long_data: Vec::new(), long_data_fault: None }
    }

    pub fn long_data_bytes(&self) -> usize {
        self.long_data.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    /// Refuses the bytes if there are more than `room`.
    pub fn append_long_data(&mut self, parameter: usize, bytes: &[u8], room: usize) {
        match self.long_data.iter_mut().find(|(held, _)| *held == parameter) {
            _ if parameter >= self.count => self.long_data_fault = Some(ProtocolError::Malformed),
            _ if bytes.len() > room => self.long_data_fault = Some(ProtocolError::TooLarge),
            Some((_, held)) => held.extend_from_slice(bytes),
            None => self.long_data.push((parameter, bytes.to_vec())),
        }
    }

    pub fn forget_long_data(&mut self) {
        (self.long_data, self.long_data_fault) = (Vec::new(), None);
    }

    /// Replaces `values` with those of one execution.
    pub fn read(&mut self, packet: &[u8], values: &mut Vec<Value>) -> Result<(), ProtocolError> {
        values.clear();
        let long_data = std::mem::take(&mut self.long_data);
        self.long_data_fault.take().map_or(Ok(()), Err)?;
        if self.count == 0 {
            return Ok(());
        }
        let mut reader = Reader(packet);
        let nulls = reader.bytes(self.count.div_ceil(8))?;
        if reader.integer(1)? != 0 {
            reader.bytes(self.count * 2)?.clone_into(&mut self.types);
        }
        for (parameter, ty) in self.types.chunks_exact(2).enumerate() {
            let (ty, is_unsigned) =
                (ColumnType::try_from(ty[0]).map_err(|_| ProtocolError::Malformed)?, ty[1] & 0x80 != 0);
            values.push(match long_data.iter().find(|(held, _)| *held == parameter) {
                Some((_, bytes)) => string(bytes, ty),
                None if nulls[parameter / 8] >> (parameter % 8) & 1 == 1 => Value::Null,
                None => value(&mut reader, ty, is_unsigned)?,
            });
        }
        if values.len() == self.count { Ok(()) } else { Err(ProtocolError::Malformed) }
    }
}

fn value(reader: &mut Reader<'_>, ty: ColumnType, is_unsigned: bool) -> Result<Value, ProtocolError> {
    let mut integer = |width: usize| {
        let (bits, spare) = (reader.integer(width)?, 64 - width * 8);
        Ok(match i64::try_from(bits) {
            Ok(number) if is_unsigned => Value::Int(number),
            Err(_) if is_unsigned => Value::UInt(bits),
            _ => Value::Int((bits << spare) as i64 >> spare),
        })
    };
    let finite =
        |number: f64| if number.is_finite() { Ok(Value::Double(number)) } else { Err(ProtocolError::Malformed) };
    match ty {
        MYSQL_TYPE_NULL => Ok(Value::Null),
        MYSQL_TYPE_TINY => integer(1),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(2),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => integer(4),
        MYSQL_TYPE_LONGLONG => integer(8),
        MYSQL_TYPE_FLOAT => finite(f32::from_bits(reader.integer(4)? as u32).into()),
        MYSQL_TYPE_DOUBLE => finite(f64::from_bits(reader.integer(8)?)),
        MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Ok(date(reader.counted_bytes()?, ty)),
        MYSQL_TYPE_TIME => time(reader.counted_bytes()?),
        _ => Ok(string(reader.counted_bytes()?, ty)),
    }
}

fn string(bytes: &[u8], ty: ColumnType) -> Value {
    match (ty, str::from_utf8(bytes)) {
        (MYSQL_TYPE_TINY_BLOB | MYSQL_TYPE_BLOB | MYSQL_TYPE_MEDIUM_BLOB | MYSQL_TYPE_LONG_BLOB, _) | (_, Err(_)) => {
            bytes.into()
        }
        (MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL, Ok(text)) => {
            Decimal::parse(text).map_or_else(|| text.into(), Value::from)
        }
        (_, Ok(text)) => text.into(),
    }
}

/// Fields that are zero may be left off the end. A date that no calendar has becomes text, which SQL then refuses.
fn date(bytes: &[u8], ty: ColumnType) -> Value {
    let mut reader = Reader(bytes);
    let [year, month, day, hour, minute, second, micros] =
        [2, 1, 1, 1, 1, 1, 4].map(|width| reader.integer(width).unwrap_or(0) as i64);
    match days_from_civil(year as i32, month as u32, day as u32) {
        Some(days) if ty == MYSQL_TYPE_DATE => Value::Date(days),
        Some(days) if hour < 24 && minute < 60 && second < 60 && micros < MICROS_PER_SECOND => Value::DateTime(
            i64::from(days) * MICROS_PER_DAY + (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + micros,
        ),
        _ => format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}").into(),
    }
}

fn time(bytes: &[u8]) -> Result<Value, ProtocolError> {
    let mut reader = Reader(bytes);
    let [negative, days, hour, minute, second, micros] =
        [1, 4, 1, 1, 1, 4].map(|width| reader.integer(width).unwrap_or(0) as i64);
    let seconds = days * 86_400 + hour * 3600 + minute * 60 + second;
    let micros = seconds
        .checked_mul(MICROS_PER_SECOND)
        .and_then(|whole| whole.checked_add(micros))
        .ok_or(ProtocolError::Malformed)?;
    Ok(Value::Time(if negative == 0 { micros } else { -micros }))
}
