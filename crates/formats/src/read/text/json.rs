//! JSON Lines and JSON documents, cut into rows and cells. Numbers keep the digits that they were written with.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::chunks::{Chunk, Chunks, Cutter, after_last_line_end, count_line_ends, sample};
use super::{TextFile, TextFormat};
use crate::read::input::Input;
use crate::read::{COLUMNS_MAX, pipeline};
use crate::typing::{Cell, CellKind, Cells};
use crate::{Cause, Format, Place, ReadError, ReadOptions, RowFault};

#[derive(Clone)]
struct Json {
    /// Whether the rows are in one array, and not one to a line.
    is_document: bool,
    /// The column of each key.
    columns: HashMap<String, usize>,
}

/// Finds every key in the file, which takes a pass.
pub(super) fn open(input: Input, format: Format, options: &ReadOptions) -> Result<TextFile, ReadError> {
    let mut json = Json::new(&sample(input.text(options.encoding)?, 0, 0)?.0.bytes, format);
    let (mut names, layout) = (Vec::new(), json.clone());
    let parts = Chunks::new(input.text(options.encoding)?, 1, json.cutter()).map(move |chunk| {
        let layout = layout.clone();
        pipeline::part(move || layout.keys(&chunk?))
    });
    pipeline::run(Box::new(parts), |(keys, fault)| {
        for key in keys {
            json.columns.entry(key).or_insert_with_key(|key| {
                names.push(key.clone());
                names.len() - 1
            });
        }
        match fault {
            Some(fault) if !options.skip_faulty_rows => Err(fault.into()),
            _ if names.len() > COLUMNS_MAX => Err(ReadError::TooManyColumns),
            _ => Ok(()),
        }
    })?;
    let format = Box::new(json);
    Ok(TextFile { input, encoding: options.encoding, format, start: (0, 1), names, has_semicolons: false })
}

impl TextFormat for Json {
    fn cutter(&self) -> Cutter {
        if !self.is_document {
            return Box::new(|chunk, _| Ok(after_last_line_end(&chunk.bytes).unwrap_or(0)));
        }
        let mut frame = Frame { expected: Expected::Opening, is_wrapped: false };
        Box::new(move |chunk, is_last| frame.blank_out(chunk, is_last))
    }

    fn cells(&self, chunk: &Chunk) -> Result<Cells, ReadError> {
        let mut cells = Cells::new(self.columns.len());
        for (line, record) in self.records(chunk)? {
            let row_start = cells.cells.len();
            match members(record).and_then(|members| self.push_row(&members, &mut cells)) {
                Ok(()) => cells.lines.push(line),
                Err(problem) => {
                    cells.cells.truncate(row_start);
                    cells.faults.push(RowFault { place: Place::line(line), column: None, cause: Cause::Json(problem) });
                }
            }
        }
        Ok(cells)
    }
}

impl Json {
    /// Both layouts are found under both names, so `start` decides. Only a row with a `rows` key could be either.
    fn new(start: &[u8], named: Format) -> Self {
        let tokens: Vec<u8> = start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(16).collect();
        let is_document = tokens.starts_with(b"[") || (named == Format::Json && tokens.starts_with(b"{\"rows\":["));
        Self { is_document, columns: HashMap::default() }
    }

    /// The keys of a chunk in order of appearance, and the first row that is no object.
    fn keys(&self, chunk: &Chunk) -> Result<(Vec<String>, Option<RowFault>), ReadError> {
        let (mut keys, mut seen, mut first_fault) = (Vec::new(), foldhash::HashSet::default(), None);
        for (line, record) in self.records(chunk)? {
            match members(record) {
                Ok(members) => {
                    let new = members.into_iter().filter(|(key, _)| seen.insert(key.0.clone()));
                    keys.extend(new.map(|(key, _)| key.0.into_owned()));
                }
                Err(problem) => {
                    first_fault.get_or_insert(RowFault {
                        place: Place::line(line),
                        column: None,
                        cause: Cause::Json(problem),
                    });
                }
            }
        }
        Ok((keys, first_fault))
    }

    /// The text of each row, with the line that it starts on.
    fn records<'a>(&self, chunk: &'a Chunk) -> Result<Vec<(u64, &'a str)>, ReadError> {
        let (mut rest, mut line, mut records) = (chunk.text()?, chunk.first_line, Vec::new());
        loop {
            let record = rest.trim_ascii_start();
            if record.is_empty() {
                return Ok(records);
            }
            line += count_line_ends(&rest.as_bytes()[..rest.len() - record.len()]);
            let length = match self.is_document {
                true => value_length(record.as_bytes()).ok(),
                false => memchr::memchr2(b'\n', b'\r', record.as_bytes()),
            };
            let (record, after) = record.split_at(length.unwrap_or(record.len()));
            records.push((line, record));
            line += count_line_ends(record.as_bytes());
            rest = after;
        }
    }

    fn push_row(&self, members: &[Member<'_>], cells: &mut Cells) -> Result<(), String> {
        let row_start = cells.cells.len();
        cells.cells.resize(row_start + self.columns.len(), Cell::NULL);
        for (Text(key), value) in members {
            let column = self.columns.get(key.as_ref()).ok_or("the file changed while it was being read")?;
            if cells.cells[row_start + column].kind() != CellKind::Null {
                return Err(format!("the key '{key}' is repeated"));
            }
            let value = value.get();
            let (text, kind) = match value.as_bytes()[0] {
                b'n' => continue,
                b'"' => (serde_json::from_str::<Text>(value).map_err(|error| describe(&error))?.0, CellKind::String),
                b'{' | b'[' => (value.into(), CellKind::Document),
                b't' | b'f' => (value.into(), CellKind::Truth),
                _ => (value.into(), CellKind::Exact),
            };
            cells.cells[row_start + column] = cells.store(&text, kind);
        }
        Ok(())
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type Member<'a> = (Text<'a>, &'a RawValue);

fn members(record: &str) -> Result<Vec<Member<'_>>, String> {
    struct Members;
    impl<'a> Visitor<'a> for Members {
        type Value = Vec<Member<'a>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let mut parser = serde_json::Deserializer::from_str(record);
    let members = parser.deserialize_map(Members);
    members.and_then(|members| parser.end().map(|()| members)).map_err(|error| describe(&error))
}

/// Without serde's position, which counts from the start of the row.
fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem) {
        "expected value" => "not a valid JSON row: expected a value; JSON has no NaN, Infinity or comments".to_owned(),
        problem => format!("not a valid JSON row: {problem}"),
    }
}

/// The length of the value that `bytes` starts with.
fn value_length(bytes: &[u8]) -> Result<usize, serde_json::Error> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    values.next().transpose().map(|_| values.byte_offset())
}

/// The array around a document's rows.
struct Frame {
    expected: Expected,
    /// Whether the array is in `{"rows": ...}`.
    is_wrapped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Opening,
    RowsKey,
    Colon,
    Array,
    FirstRow,
    Row,
    Comma,
    ClosingBrace,
    Nothing,
}

impl Frame {
    /// Overwrites the frame with spaces, which leaves the rows on their lines. Gives the end of the last whole row.
    fn blank_out(&mut self, chunk: &mut Chunk, is_last: bool) -> Result<usize, ReadError> {
        const ROWS_KEY: &[u8] = b"\"rows\"";
        let refusal = |line: u64, problem: &str| ReadError::JsonDocument { line, problem: problem.to_owned() };
        let mut end = 0;
        loop {
            let rest = chunk.bytes[end..].trim_ascii_start();
            let start = chunk.bytes.len() - rest.len();
            let (length, next) = match (self.expected, rest.first()) {
                (Expected::Nothing, None) => return Ok(end),
                (_, None) if is_last => return Err(refusal(chunk.line_at(end), "the JSON document ends too soon")),
                (_, None) => return Ok(end),
                (Expected::Opening, Some(b'{')) => {
                    self.is_wrapped = true;
                    (1, Expected::RowsKey)
                }
                (Expected::RowsKey, _) if rest.starts_with(ROWS_KEY) => (ROWS_KEY.len(), Expected::Colon),
                (Expected::Colon, Some(b':')) => (1, Expected::Array),
                (Expected::Opening | Expected::Array, Some(b'[')) => (1, Expected::FirstRow),
                (Expected::FirstRow | Expected::Comma, Some(b']')) => {
                    (1, if self.is_wrapped { Expected::ClosingBrace } else { Expected::Nothing })
                }
                (Expected::Comma, Some(b',')) => (1, Expected::Row),
                (Expected::ClosingBrace, Some(b'}')) => (1, Expected::Nothing),
                (Expected::FirstRow | Expected::Row, Some(b'{')) => match value_length(rest) {
                    Ok(length) => {
                        (end, self.expected) = (start + length, Expected::Comma);
                        continue;
                    }
                    // A number cut short is reported as invalid, so no error counts until a whole chunk has been seen.
                    Err(error) if !is_last && (end > 0 || error.is_eof()) => return Ok(end),
                    Err(error) => {
                        return Err(refusal(chunk.line_at(start) + error.line() as u64 - 1, &describe(&error)));
                    }
                },
                (Expected::Row, Some(b']')) => {
                    return Err(refusal(chunk.line_at(start), "a comma follows the last row"));
                }
                _ => {
                    let problem = "expected one array of objects, alone or as {\"rows\": [...]}";
                    return Err(refusal(chunk.line_at(start), problem));
                }
            };
            (end, self.expected) = (start + length, next);
            chunk.bytes[start..end].fill(b' ');
        }
    }
}
