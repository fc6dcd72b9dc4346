//! A row group: rows in key order, stored as a chunk for each column.

use std::sync::OnceLock;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_store::{Children, Chunk, ChunkWriter, Decoder, Encoder, Malformed, Node};
use coppice_types::{Value, key, repeat_value};
use roaring::RoaringBitmap;

use super::{FieldReader, StoredColumn, Summary};
use crate::format::kind;
use crate::keys::{Keys, partition_point};
use crate::shape::{Field, Shape};
use crate::{ColumnId, KeyRange, Result};

pub(crate) const GROUP_ROWS_MAX: usize = 65_536;
/// Every so many rows the group records a key, so that a search touches one page of each key column.
const FENCE_ROWS: usize = 1024;
/// A group this small keeps its keys in memory once searched. Most small groups are searched in vain.
const RESIDENT_KEY_ROWS_MAX: usize = 8192;

/// Kill lists name a group by this. It is random, and stays when one of the group's columns is replaced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId(pub [u8; 16]);

/// What a run says about a group. The group's own chunk is read on first use.
pub(crate) struct Group {
    pub id: GroupId,
    pub row_count: usize,
    pub first_key: Box<[u8]>,
    pub last_key: Box<[u8]>,
    pub chunk: Chunk,
    body: OnceLock<Body>,
    resident_keys: OnceLock<Keys>,
}

#[derive(Clone)]
struct Body {
    fences: Keys,
    /// Ordered by id.
    columns: Vec<StoredColumn>,
    /// False outside shallow and lazy clones.
    may_borrow: bool,
}

impl Body {
    fn new(fences: Keys, columns: Vec<StoredColumn>) -> Self {
        Self { may_borrow: columns.iter().any(|column| column.borrowable_chunk().is_some()), fences, columns }
    }

    fn put(mut self, writer: &ChunkWriter) -> Result<(Chunk, OnceLock<Self>)> {
        self.columns.sort_by_key(|column| column.id);
        let mut node = Node::new(kind::GROUP);
        node.head
            .list((0..self.fences.len()).map(|fence| self.fences.get(fence)), Encoder::bytes)
            .size(self.columns.len());
        self.columns.iter().for_each(|column| column.put(&mut node));
        Ok((node.put(writer)?, self.into()))
    }
}

impl Group {
    pub fn write(keys: &Keys, columns: Vec<StoredColumn>, writer: &ChunkWriter) -> Result<Self> {
        assert!((1..=GROUP_ROWS_MAX).contains(&keys.len()), "a group of {} rows", keys.len());
        let fences = keys.iter().step_by(FENCE_ROWS).skip(1).collect();
        let (chunk, body) = Body::new(fences, columns).put(writer)?;
        let (first_key, last_key) = (keys.get(0).into(), keys.last().into());
        let id = GroupId(rand::random());
        Ok(Self { id, row_count: keys.len(), first_key, last_key, chunk, body, resident_keys: OnceLock::new() })
    }

    /// The same rows without the columns `removed` and with `added`.
    pub fn with_columns(&self, removed: &[ColumnId], added: Vec<StoredColumn>, writer: &ChunkWriter) -> Result<Self> {
        let mut body = self.body()?.clone();
        body.columns.retain(|column| !removed.contains(&column.id) && added.iter().all(|new| new.id != column.id));
        body.columns.extend(added);
        let (chunk, body) = body.put(writer)?;
        let (first_key, last_key) = (self.first_key.clone(), self.last_key.clone());
        Ok(Self { first_key, last_key, chunk, body, resident_keys: OnceLock::new(), ..*self })
    }

    pub fn put_entry(&self, node: &mut Node) {
        node.child(&self.chunk).fixed(&self.id.0).size(self.row_count).bytes(&self.first_key).bytes(&self.last_key);
    }

    pub fn read_entry(input: &mut Decoder, children: &mut Children) -> Result<Self, Malformed> {
        let (id, row_count) = (GroupId(input.fixed()?), input.number()?);
        if !(1..=GROUP_ROWS_MAX).contains(&row_count) {
            return Err(Malformed("a row group's size is out of range"));
        }
        let (first_key, last_key, chunk) = (input.bytes()?.into(), input.bytes()?.into(), children.one()?);
        Ok(Self { id, row_count, first_key, last_key, chunk, body: OnceLock::new(), resident_keys: OnceLock::new() })
    }

    fn body(&self) -> Result<&Body> {
        if let Some(body) = self.body.get() {
            return Ok(body);
        }
        let body = self.chunk.decode(kind::GROUP, |input, children| {
            let fences: Keys = input.list(Decoder::bytes)?.into_iter().collect();
            if fences.len() != (self.row_count - 1) / FENCE_ROWS {
                return Err(Malformed("a row group has the wrong number of fences"));
            }
            Ok(Body::new(fences, input.list(|input| StoredColumn::read(input, children, self.row_count))?))
        })?;
        Ok(self.body.get_or_init(|| body))
    }

    pub fn columns(&self) -> Result<&[StoredColumn]> {
        Ok(&self.body()?.columns)
    }

    #[inline]
    pub fn column(&self, id: ColumnId) -> Result<Option<&StoredColumn>> {
        let columns = self.columns()?;
        Ok(columns.binary_search_by_key(&id, |column| column.id).ok().map(|found| &columns[found]))
    }

    /// Whether any of its columns may be at a remote.
    #[inline]
    pub fn may_borrow(&self) -> Result<bool> {
        Ok(self.body()?.may_borrow)
    }

    /// The chunks of these fields that may be at a remote, with their sizes before compression.
    pub fn borrowable<'a>(&self, fields: impl IntoIterator<Item = &'a Field>) -> Result<Vec<(&Chunk, u64)>> {
        let mut chunks = Vec::new();
        for field in fields {
            chunks.extend(
                self.column(field.id)?.and_then(|column| Some((column.borrowable_chunk()?, column.encoded_bytes))),
            );
        }
        Ok(chunks)
    }

    /// In a lazy clone, fetches the columns of a row that is about to be read in one round trip.
    #[inline]
    pub fn fetch(&self, shape: &Shape, positions: &[usize]) -> Result<()> {
        self.fetch_fields(positions.iter().map(|position| &shape.fields[*position]))
    }

    #[inline]
    pub fn fetch_fields<'a>(&self, fields: impl IntoIterator<Item = &'a Field>) -> Result<()> {
        if !self.may_borrow()? {
            return Ok(());
        }
        // One that is open has been fetched, and asking again for each row would slow every lookup.
        let is_new = |field: &&Field| matches!(self.column(field.id), Ok(Some(column)) if !column.is_open());
        Ok(Chunk::fetch_all(self.borrowable(fields.into_iter().filter(is_new))?.into_iter().map(|(chunk, _)| chunk))?)
    }

    pub fn value(&self, field: &Field, row: usize) -> Result<Value> {
        self.column(field.id)?.map_or_else(|| Ok(field.fill.clone()), |column| column.value(row, field, &self.chunk))
    }

    pub fn reader(&self, field: &Field) -> Result<FieldReader> {
        self.column(field.id)?
            .map_or_else(|| Ok(FieldReader::of_fill(field)), |column| column.reader(field, &self.chunk))
    }

    /// The whole column, or the selected rows of it.
    pub fn read(&self, field: &Field, selection: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        self.reader(field)?.read(0..self.row_count, selection)
    }

    pub fn summary(&self, field: &Field) -> Result<Summary> {
        let Some(column) = self.column(field.id)? else {
            return Ok(Summary::of_constant(&repeat_value(&field.fill, &field.ty, 1), self.row_count));
        };
        column.summary(&field.ty).map_or_else(|| Ok(Summary::of(&self.read(field, None)?)), Ok)
    }

    /// The keys of all rows, or of the selected ones.
    pub fn read_keys(&self, shape: &Shape, selection: Option<&BooleanBuffer>) -> Result<Keys> {
        let columns = shape.key.iter().map(|position| self.read(&shape.fields[*position], selection));
        let row_count = selection.map_or(self.row_count, BooleanBuffer::count_set_bits);
        Ok(Keys::of_columns(&columns.collect::<Result<Vec<_>>>()?, row_count))
    }

    fn resident_keys(&self, shape: &Shape) -> Result<Option<&Keys>> {
        if self.row_count <= RESIDENT_KEY_ROWS_MAX && self.resident_keys.get().is_none() {
            let keys = self.read_keys(shape, None)?;
            self.resident_keys.get_or_init(|| keys);
        }
        Ok(self.resident_keys.get())
    }

    /// Replaces `out` with the key of a row.
    pub fn key_at(&self, shape: &Shape, row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        if let Some(keys) = self.resident_keys.get() {
            out.extend_from_slice(keys.get(row));
            return Ok(());
        }
        for field in shape.key.iter().map(|position| &shape.fields[*position]) {
            match self.column(field.id)? {
                Some(column) => column.push_key(row, &self.chunk, out)?,
                None => key::push_value(&field.fill, out),
            }
        }
        Ok(())
    }

    /// The rows whose keys lie in the ranges.
    pub fn rows_in(&self, shape: &Shape, ranges: &[KeyRange]) -> Result<RoaringBitmap> {
        let (mut rows, mut scratch) = (RoaringBitmap::new(), Vec::new());
        for range in ranges.iter().filter(|range| *range.start <= *self.last_key && *self.first_key < *range.end) {
            let mut row_at = |key| self.search(shape, key, &mut scratch).map(|(row, _)| row as u32);
            rows.insert_range(row_at(&range.start)?..row_at(&range.end)?);
        }
        Ok(rows)
    }

    /// The first row whose key is not below `key`, and whether its key is equal.
    pub fn search(&self, shape: &Shape, key: &[u8], scratch: &mut Vec<u8>) -> Result<(usize, bool)> {
        if key <= &*self.first_key || key > &*self.last_key {
            return Ok(if key > &*self.last_key { (self.row_count, false) } else { (0, *key == *self.first_key) });
        }
        self.fetch(shape, &shape.key)?;
        if let Some(keys) = self.resident_keys(shape)? {
            let row = keys.count_while(|candidate| candidate < key);
            return Ok((row, row < keys.len() && keys.get(row) == key));
        }
        let start = self.body()?.fences.count_while(|fence| fence <= key) * FENCE_ROWS;
        let mut is_found = false;
        let row = partition_point(start..self.row_count.min(start + FENCE_ROWS), |row| {
            self.key_at(shape, row, scratch)?;
            is_found |= scratch == key;
            Ok::<_, crate::Error>(scratch.as_slice() < key)
        })?;
        Ok((row, is_found))
    }
}
