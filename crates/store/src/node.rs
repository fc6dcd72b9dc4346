//! Nodes: chunks with no pages, whose head is a kind byte and fields, and whose fields take children in order.

use crate::{Chunk, ChunkWriter, Decoder, Encoder, Malformed, Result};

pub struct Node {
    pub head: Encoder,
    children: Vec<Chunk>,
}

impl Node {
    pub fn new(kind: u8) -> Self {
        Self { head: Encoder(vec![kind]), children: Vec::new() }
    }

    pub fn child(&mut self, child: &Chunk) -> &mut Encoder {
        self.children.push(child.clone());
        &mut self.head
    }

    /// The count goes in the head.
    pub fn children<'a>(&mut self, children: impl IntoIterator<Item = &'a Chunk>) -> &mut Encoder {
        let before = self.children.len();
        self.children.extend(children.into_iter().cloned());
        self.head.size(self.children.len() - before)
    }

    pub fn put(self, writer: &ChunkWriter) -> Result<Chunk> {
        writer.put(self.head.0, self.children, &Vec::<Vec<u8>>::new())
    }
}

pub struct Children(std::vec::IntoIter<Chunk>);

impl Children {
    pub fn one(&mut self) -> Result<Chunk, Malformed> {
        self.0.next().ok_or(Malformed("a child is missing"))
    }

    /// The inverse of `Node::children`.
    pub fn counted(&mut self, input: &mut Decoder) -> Result<Vec<Chunk>, Malformed> {
        (0..input.number::<usize>()?).map(|_| self.one()).collect()
    }
}

impl Chunk {
    pub fn is_kind(&self, kind: u8) -> Result<bool> {
        Ok(self.head()?.first() == Some(&kind))
    }

    /// Reads a node, which must be of `kind` and hold nothing that `decode` leaves.
    pub fn decode<T>(
        &self,
        kind: u8,
        decode: impl FnOnce(&mut Decoder, &mut Children) -> Result<T, Malformed>,
    ) -> Result<T> {
        let mut input =
            Decoder(self.head()?.strip_prefix(&[kind]).ok_or_else(|| self.damaged("it is of the wrong kind"))?);
        let mut children = Children(self.children()?.into_iter());
        let decoded = decode(&mut input, &mut children).map_err(|reason| self.damaged(reason))?;
        if input.is_empty() && children.0.len() == 0 { Ok(decoded) } else { Err(self.damaged("it has unknown fields")) }
    }
}
