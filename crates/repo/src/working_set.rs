//! A branch's uncommitted state: its working and staged roots, and a merge that waits to be finished.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use coppice_store::{Chunk, ChunkWriter, Decoder, Encoder, Malformed, Node};
use coppice_table::{Conflicts, Table};

use crate::format::kind;
use crate::operations::Rebase;
use crate::root::new_stamp;
use crate::{Commit, Error, Result, Root, SchemaClash, Unresolved};

#[derive(Clone)]
pub(crate) struct WorkingSet {
    pub root: Root,
    pub index: Arc<Index>,
}

/// All but the working root, which is all that row writes touch.
#[derive(Clone)]
pub(crate) struct Index {
    pub staged: Root,
    pub operation: Option<Operation>,
    /// The violations that a check on request has recorded, as in `Unresolved::violations`.
    pub findings: BTreeMap<String, Table>,
    /// How many rows this branch's commits may still rewrite in compaction. A new branch starts with none, so
    /// that many forks do not each repeat one large compaction.
    pub compaction_budget_rows: u64,
    /// Changes with the rest.
    pub stamp: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    Merge,
    Squash,
    CherryPick,
    Revert,
    Rebase,
    Stash,
}

const KINDS: [OperationKind; 6] = {
    use OperationKind::*;
    [Merge, Squash, CherryPick, Revert, Rebase, Stash]
};

impl fmt::Display for OperationKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Merge | Self::Squash | Self::Stash => "merge",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Rebase => "rebase",
        })
    }
}

/// A three-way merge that is in the working root and in no commit yet.
#[derive(Clone)]
pub struct Operation {
    pub kind: OperationKind,
    /// The commit that is merged, picked or reverted, and how the user named it.
    pub source: Commit,
    pub source_name: String,
    /// For the commit that finishes it.
    pub message: String,
    /// The tables and views that it changed, which had no uncommitted changes before.
    pub touched: Vec<String>,
    pub unresolved: Unresolved,
    pub(crate) rebase: Option<Rebase>,
}

impl WorkingSet {
    pub fn clean(root: Root) -> Self {
        let index = Index {
            staged: root.clone(),
            operation: None,
            findings: BTreeMap::new(),
            compaction_budget_rows: 0,
            stamp: new_stamp(),
        };
        Self { root: root.with_new_stamps(), index: Arc::new(index) }
    }

    pub fn change_index(&mut self) -> &mut Index {
        let index = Arc::make_mut(&mut self.index);
        index.stamp = new_stamp();
        index
    }

    pub fn unresolved_tables(&self) -> Vec<String> {
        self.index.operation.iter().flat_map(|operation| operation.unresolved.table_names()).collect()
    }

    pub fn check_idle(&self) -> Result<()> {
        self.index.operation.as_ref().map_or(Ok(()), |operation| Err(Error::InProgress(operation.kind)))
    }

    pub fn save(&mut self, writer: &ChunkWriter) -> Result<Chunk> {
        let index = Arc::make_mut(&mut self.index);
        let mut node = Node::new(kind::WORKING_SET);
        node.child(&self.root.save(writer)?);
        node.child(&index.staged.save(writer)?).number(index.compaction_budget_rows);
        node.children(&index.operation.as_ref().map(|operation| operation.save(writer)).transpose()?);
        if !index.findings.is_empty() {
            save_violations(&index.findings, &mut node, writer)?;
        }
        Ok(node.put(writer)?)
    }

    pub fn load(chunk: &Chunk) -> Result<Self> {
        let (root, staged, compaction_budget_rows, operation, findings) =
            chunk.decode(kind::WORKING_SET, |input, children| {
                let (root, staged, budget) = (children.one()?, children.one()?, input.number()?);
                let operation = children.counted(input)?.pop();
                let findings = (!input.is_empty()).then(|| input.list(|input| Ok((input.text()?, children.one()?))));
                Ok((root, staged, budget, operation, findings.transpose()?.unwrap_or_default()))
            })?;
        let operation = operation.as_ref().map(Operation::load).transpose()?;
        let index = Index {
            staged: Root::load(&staged)?,
            operation,
            findings: load_violations(findings)?,
            compaction_budget_rows,
            stamp: new_stamp(),
        };
        Ok(Self { root: Root::load(&root)?, index: Arc::new(index) })
    }

    /// Applies the row writes of one transaction. `chunk` is the working set's, to name in an error.
    pub fn replay(&mut self, note: &[u8], chunk: &Chunk) -> Result<()> {
        let damaged = |reason: Malformed| chunk.damaged(format_args!("a journal note on it: {reason}"));
        let mut input = Decoder(note);
        while !input.is_empty() {
            let name = input.text().map_err(damaged)?;
            let mut table = self.root.table(&name)?.ok_or_else(|| damaged(Malformed("its table is missing")))?;
            // Out of the root, the table has no other owner and changes in place.
            self.root.set_table(&name, None);
            table.replay(&mut input).map_err(damaged)?;
            self.root.set_table(&name, Some(table));
        }
        Ok(())
    }

    /// For a working set that was read again, unchanged, so that transactions in flight go on.
    pub fn take_stamps_of(&mut self, earlier: &Self) {
        for (name, old) in &earlier.root.tables {
            if let Some(slot) = self.root.tables.get_mut(name) {
                (slot.epoch, slot.stamp) = (old.epoch, old.stamp);
            }
        }
        Arc::make_mut(&mut self.index).stamp = earlier.index.stamp;
    }
}

impl Operation {
    fn save(&self, writer: &ChunkWriter) -> Result<Chunk> {
        let Unresolved { conflicts, schema_clashes, violations } = &self.unresolved;
        let mut node = Node::new(kind::OPERATION);
        node.child(self.source.chunk())
            .size(KINDS.iter().position(|kind| *kind == self.kind).expect("every kind is listed"));
        node.head
            .text(&self.source_name)
            .text(&self.message)
            .list(self.touched.iter().map(String::as_str), Encoder::text);
        node.children(&self.rebase.as_ref().map(|rebase| rebase.save(writer)).transpose()?).size(conflicts.len());
        for (name, conflicts) in conflicts {
            node.child(&conflicts.save(writer)?).text(name);
        }
        node.head.list(schema_clashes, |out, (name, clash)| {
            clash.statements.iter().fold(out.text(name).text(&clash.description), |out, statement| out.text(statement))
        });
        save_violations(violations, &mut node, writer)?;
        Ok(node.put(writer)?)
    }

    fn load(chunk: &Chunk) -> Result<Self> {
        let (source, kind, texts, touched, rebase, conflicts, clashes, violations) =
            chunk.decode(kind::OPERATION, |input, children| {
                let clash = |input: &mut Decoder| {
                    Ok((
                        input.text()?,
                        SchemaClash {
                            description: input.text()?,
                            statements: [input.text()?, input.text()?, input.text()?],
                        },
                    ))
                };
                Ok((
                    children.one()?,
                    *KINDS.get(input.number::<usize>()?).ok_or(Malformed("an operation is of an unknown kind"))?,
                    (input.text()?, input.text()?),
                    input.list(Decoder::text)?,
                    children.counted(input)?,
                    input.list(|input| Ok((input.text()?, children.one()?)))?,
                    input.list(clash)?,
                    input.list(|input| Ok((input.text()?, children.one()?)))?,
                ))
            })?;
        let unresolved = Unresolved {
            conflicts: conflicts
                .into_iter()
                .map(|(name, chunk)| Ok((name, Conflicts::load(&chunk)?)))
                .collect::<Result<_>>()?,
            schema_clashes: clashes.into_iter().collect(),
            violations: load_violations(violations)?,
        };
        let (source, rebase) = (Commit::load(&source)?, rebase.first().map(Rebase::load).transpose()?);
        Ok(Self { kind, source, source_name: texts.0, message: texts.1, touched, unresolved, rebase })
    }
}

fn save_violations(violations: &BTreeMap<String, Table>, node: &mut Node, writer: &ChunkWriter) -> Result<()> {
    node.head.size(violations.len());
    for (name, rows) in violations {
        node.child(&rows.clone().save(writer)?).text(name);
    }
    Ok(())
}

fn load_violations(chunks: Vec<(String, Chunk)>) -> Result<BTreeMap<String, Table>> {
    chunks.into_iter().map(|(name, chunk)| Ok((name, Table::load(&chunk)?))).collect()
}
