//! A root: the tables and views of one version of the database.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use coppice_store::{Chunk, ChunkId, ChunkWriter, Decoder, Encoder, Node};
use coppice_table::{Table, TableId};
use coppice_types::quote_identifier;
use imbl::OrdMap;

use crate::format::kind;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The SELECT.
    pub sql: String,
    /// Empty if the view takes the SELECT's names.
    pub columns: Vec<String>,
}

impl View {
    pub fn create_statement(&self, name: &str) -> String {
        let columns: Vec<_> = self.columns.iter().map(|column| quote_identifier(column)).collect();
        let columns = if columns.is_empty() { String::new() } else { format!(" ({})", columns.join(",")) };
        format!("CREATE VIEW {}{columns} AS {}", quote_identifier(name), self.sql)
    }
}

/// False proves that `sql` does not use this name.
pub(crate) fn may_name(sql: &str, name: &str) -> bool {
    let (sql, name) = (sql.to_lowercase().replace('`', " "), name.to_lowercase());
    let is_word_part = |character: char| character.is_alphanumeric() || character == '_';
    let stands_alone =
        |(at, _)| !sql[..at].ends_with(is_word_part) && !sql[at + name.len()..].starts_with(is_word_part);
    name.contains('`') || sql.match_indices(&name).any(stands_alone)
}

/// Cheap to clone. Names are case-sensitive, and a table is read when it is first used.
#[derive(Clone, Default)]
pub struct Root {
    pub(crate) tables: OrdMap<String, Slot>,
    pub(crate) views: OrdMap<String, View>,
}

#[derive(Clone)]
pub(crate) struct Slot {
    stored: Arc<Stored>,
    /// Changes unless the change was a row transaction of this process, whose locks keep it apart from others.
    pub epoch: u64,
    /// Changes with the table's contents.
    pub stamp: u64,
}

struct Stored {
    id: TableId,
    /// The tables that its foreign keys name, so that finding a table's children reads no other table.
    parents: Vec<String>,
    chunk: Option<Chunk>,
    table: OnceLock<Table>,
}

pub(crate) fn new_stamp() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Slot {
    pub fn new(table: Table) -> Self {
        let parents = table.schema().foreign_keys.iter().map(|key| key.parent_table.clone()).collect();
        Self::of(Arc::new(Stored { id: table.id(), parents, chunk: table.chunk().cloned(), table: table.into() }))
    }

    fn of(stored: Arc<Stored>) -> Self {
        let stamp = new_stamp();
        Self { stored, epoch: stamp, stamp }
    }

    /// The same table, as a change to the root that it is put in.
    pub fn copy(&self) -> Self {
        Self::of(self.stored.clone())
    }

    /// The same contents, stored another way.
    pub fn rearranged(&self, table: Table) -> Self {
        Self { epoch: self.epoch, stamp: self.stamp, ..Self::new(table) }
    }

    pub fn id(&self) -> TableId {
        self.stored.id
    }

    /// `None` if the table has changed since it was saved.
    pub fn chunk(&self) -> Option<&Chunk> {
        self.stored.chunk.as_ref()
    }

    pub fn parents(&self) -> &[String] {
        &self.stored.parents
    }

    pub fn table(&self) -> Result<&Table> {
        if let (None, Some(chunk)) = (self.stored.table.get(), &self.stored.chunk) {
            let table = Table::load(chunk)?;
            self.stored.table.get_or_init(|| table);
        }
        Ok(self.stored.table.get().expect("a slot has a chunk or a table"))
    }

    /// True proves that the tables are equal. False proves nothing: compaction changes chunks.
    pub fn is_stored_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.stored, &other.stored)
            || (self.stored.chunk.is_some() && self.stored.chunk == other.stored.chunk)
    }

    pub fn save(&mut self, writer: &ChunkWriter) -> Result<Chunk> {
        if let Some(chunk) = &self.stored.chunk {
            return Ok(chunk.clone());
        }
        let mut table = self.table()?.clone();
        let chunk = table.save(writer)?;
        *self = self.rearranged(table);
        Ok(chunk)
    }
}

impl Root {
    /// Slots carry their stamps along, and a root that is handed out anew must have its own.
    pub(crate) fn with_new_stamps(self) -> Self {
        Self { tables: self.tables.iter().map(|(name, slot)| (name.clone(), slot.copy())).collect(), ..self }
    }

    pub fn table(&self, name: &str) -> Result<Option<Table>> {
        self.tables.get(name).map(|slot| slot.table().cloned()).transpose()
    }

    pub fn existing_table(&self, name: &str) -> Result<Table> {
        self.table(name)?.ok_or_else(|| Error::UnknownTable(name.to_owned()))
    }

    pub fn table_names(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    pub fn view(&self, name: &str) -> Option<&View> {
        self.views.get(name)
    }

    pub fn views(&self) -> impl Iterator<Item = (&str, &View)> {
        self.views.iter().map(|(name, view)| (name.as_str(), view))
    }

    /// Each after those whose names are words of its text, and so after those that it reads.
    pub fn views_in_order(&self) -> Vec<(&str, &View)> {
        let (mut waiting, mut ordered): (Vec<_>, _) = (self.views().collect(), Vec::new());
        while !waiting.is_empty() {
            let is_ready = |(name, view): &(&str, &View)| {
                waiting.iter().all(|(other, _)| other == name || !may_name(&view.sql, other))
            };
            ordered.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or(0)));
        }
        ordered
    }

    /// Whether it has a table or a view of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.tables.contains_key(name) || self.views.contains_key(name)
    }

    /// The tables with a foreign key to `parent`.
    pub fn children_of<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = &'a str> {
        self.tables
            .iter()
            .filter(move |(_, slot)| slot.parents().iter().any(|name| name == parent))
            .map(|(name, _)| name.as_str())
    }

    /// The hash of how it is stored. Equal hashes mean equal contents, but not the reverse.
    pub fn hash(&self, table: Option<&str>) -> Result<ChunkId> {
        let (mut root, writer) = (self.clone(), ChunkWriter::in_memory());
        Ok(match table {
            Some(name) => {
                root.tables.get_mut(name).ok_or_else(|| Error::UnknownTable(name.to_owned()))?.save(&writer)?.id()
            }
            None => root.save(&writer)?.id(),
        })
    }

    pub(crate) fn set_table(&mut self, name: &str, table: Option<Table>) {
        self.set_slot(name, table.map(Slot::new));
    }

    pub(crate) fn set_slot(&mut self, name: &str, slot: Option<Slot>) {
        match slot {
            Some(slot) => drop(self.tables.insert(name.to_owned(), slot)),
            None => drop(self.tables.remove(name)),
        }
    }

    pub(crate) fn set_view(&mut self, name: &str, view: Option<View>) {
        match view {
            Some(view) => drop(self.views.insert(name.to_owned(), view)),
            None => drop(self.views.remove(name)),
        }
    }

    pub(crate) fn stores_alike(&self, other: &Self, name: &str) -> bool {
        self.views.get(name) == other.views.get(name)
            && match (self.tables.get(name), other.tables.get(name)) {
                (Some(ours), Some(theirs)) => ours.is_stored_as(theirs),
                (ours, theirs) => ours.is_none() && theirs.is_none(),
            }
    }

    /// Makes the table or view of this name what it is in `source`, or absent.
    pub(crate) fn copy_from(&mut self, source: &Self, name: &str) {
        if !self.stores_alike(source, name) {
            self.set_slot(name, source.tables.get(name).map(Slot::copy));
            self.set_view(name, source.views.get(name).cloned());
        }
    }

    /// The names of the tables and views that the two do not store alike.
    pub(crate) fn names_stored_apart(&self, other: &Self) -> Vec<String> {
        let names = [self, other].into_iter().flat_map(|root| root.tables.keys().chain(root.views.keys()));
        let names: std::collections::BTreeSet<_> = names.collect();
        names.into_iter().filter(|name| !self.stores_alike(other, name)).cloned().collect()
    }

    /// The name here of a table of `other`: by its id, or else by its name if neither root knows the other's id,
    /// as when it was dropped and made again.
    pub(crate) fn counterpart(&self, name: &str, other: &Self) -> Option<&str> {
        fn named_by_id(root: &Root, id: TableId) -> Option<&str> {
            root.tables.iter().find(|(_, slot)| slot.id() == id).map(|(name, _)| name.as_str())
        }
        let id = other.tables.get(name)?.id();
        let namesake = self.tables.get_key_value(name);
        match namesake {
            Some((name, slot)) if slot.id() == id => Some(name),
            _ => named_by_id(self, id).or(namesake
                .filter(|(_, slot)| named_by_id(other, slot.id()).is_none())
                .map(|(name, _)| name.as_str())),
        }
    }

    pub(crate) fn save(&mut self, writer: &ChunkWriter) -> Result<Chunk> {
        let mut node = Node::new(kind::ROOT);
        node.head.size(self.tables.len());
        for (name, mut slot) in self.tables.clone() {
            let was_saved = slot.stored.chunk.is_some();
            node.child(&slot.save(writer)?)
                .text(&name)
                .word(slot.id().0)
                .list(slot.parents(), |out, parent| out.text(parent));
            if !was_saved {
                self.tables.insert(name, slot);
            }
        }
        node.head.list(&self.views, |out, (name, view)| {
            out.text(name).text(&view.sql).list(view.columns.iter().map(String::as_str), Encoder::text)
        });
        Ok(node.put(writer)?)
    }

    pub(crate) fn load(chunk: &Chunk) -> Result<Self> {
        Ok(chunk.decode(kind::ROOT, |input, children| {
            let tables = input.list(|input| {
                let (name, id, parents) = (input.text()?, TableId(input.word()?), input.list(Decoder::text)?);
                Ok((
                    name,
                    Slot::of(Arc::new(Stored { id, parents, chunk: Some(children.one()?), table: OnceLock::new() })),
                ))
            })?;
            let views = input
                .list(|input| Ok((input.text()?, View { sql: input.text()?, columns: input.list(Decoder::text)? })))?;
            Ok(Self { tables: tables.into_iter().collect(), views: views.into_iter().collect() })
        })?)
    }
}
