//! A run: row groups in key order that do not overlap, and the rows that it kills in other groups.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coppice_store::{Chunk, ChunkWriter, Malformed, Node};
use roaring::RoaringBitmap;

use super::{Group, GroupId};
use crate::Result;
use crate::format::kind;

/// A longer run is a tree, so that replacing one group rewrites little.
const NODE_ENTRIES_MAX: usize = 256;

pub(crate) type Kills = BTreeMap<GroupId, RoaringBitmap>;

pub(crate) struct Run {
    pub groups: Vec<Arc<Group>>,
    pub kills: Kills,
    pub chunk: Chunk,
    /// Whether it is being compacted aside. This only saves work: the result is checked when it is put in place.
    is_claimed: AtomicBool,
}

impl Run {
    pub fn write(groups: Vec<Arc<Group>>, mut kills: Kills, writer: &ChunkWriter) -> Result<Arc<Self>> {
        kills.values_mut().for_each(|rows| _ = rows.optimize());
        let mut own_groups = groups.as_slice();
        let mut branches = Vec::new();
        if groups.len() > NODE_ENTRIES_MAX {
            let leaves = groups.chunks(NODE_ENTRIES_MAX).map(|groups| put_node(&[], groups, &Kills::new(), writer));
            (branches, own_groups) = (leaves.collect::<Result<_>>()?, &[]);
        }
        let chunk = put_node(&branches, own_groups, &kills, writer)?;
        Ok(Arc::new(Self { groups, kills, chunk, is_claimed: false.into() }))
    }

    pub fn is_claimed(&self) -> bool {
        self.is_claimed.load(Relaxed)
    }

    pub fn set_claimed(&self, is_claimed: bool) {
        self.is_claimed.store(is_claimed, Relaxed);
    }

    pub fn read(chunk: Chunk) -> Result<Arc<Self>> {
        let (mut groups, mut kills) = (Vec::new(), Kills::new());
        let mut waiting = vec![chunk.clone()];
        while let Some(node) = waiting.pop() {
            node.decode(kind::RUN, |input, children| {
                waiting.extend(children.counted(input)?.into_iter().rev());
                groups.extend(input.list(|input| Group::read_entry(input, children).map(Arc::new))?);
                kills.extend(input.list(|input| {
                    let id = GroupId(input.fixed()?);
                    RoaringBitmap::deserialize_from(input.bytes()?)
                        .map(|rows| (id, rows))
                        .map_err(|_| Malformed("a kill list is wrong"))
                })?);
                Ok(())
            })?;
        }
        Ok(Arc::new(Self { groups, kills, chunk, is_claimed: false.into() }))
    }
}

fn put_node(branches: &[Chunk], groups: &[Arc<Group>], kills: &Kills, writer: &ChunkWriter) -> Result<Chunk> {
    let mut node = Node::new(kind::RUN);
    node.children(branches).size(groups.len());
    groups.iter().for_each(|group| group.put_entry(&mut node));
    node.head.list(kills, |out, (id, rows)| {
        out.fixed(&id.0).size(rows.serialized_size());
        rows.serialize_into(&mut out.0).expect("a vector takes every write");
        out
    });
    Ok(node.put(writer)?)
}
