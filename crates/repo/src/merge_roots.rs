//! Three-way merge of whole roots: which tables correspond, and what is left unresolved.
//!
//! Invariant: nothing here moves a branch.

use std::collections::BTreeMap;

use coppice_store::ChunkWriter;
use coppice_table::{Column, Conflicts, Diff, MergedTable, Resolution, Schema, Table};
use coppice_types::{SqlType, Value};

use crate::constraints::Audit;
use crate::delta::paired_names;
use crate::generated::regenerate;
use crate::graph::merge_bases;
use crate::renames::{Clash, follow_columns, follow_parents, follow_tables};
use crate::root::Slot;
use crate::{Commit, Error, Host, Result, Root, Rule, Violation};

/// What keeps a merge from being committed, by table.
#[derive(Clone, Default)]
pub struct Unresolved {
    pub conflicts: BTreeMap<String, Conflicts>,
    pub schema_clashes: BTreeMap<String, SchemaClash>,
    /// Keyless tables of the rule's kind, the offending row's columns, and a description of the rule in JSON.
    pub violations: BTreeMap<String, Table>,
}

#[derive(Clone)]
pub struct SchemaClash {
    pub description: String,
    /// The base, our and their definition. Empty where there is none.
    pub statements: [String; 3],
}

impl Unresolved {
    pub(crate) fn statuses(&self) -> BTreeMap<&str, &'static str> {
        let violations = self.violations.keys().map(|name| (name.as_str(), "constraint violation"));
        let conflicts = self.conflicts.keys().map(|name| (name.as_str(), "conflict"));
        violations
            .chain(conflicts)
            .chain(self.schema_clashes.keys().map(|name| (name.as_str(), "schema conflict")))
            .collect()
    }

    pub fn table_names(&self) -> Vec<String> {
        self.statuses().into_keys().map(str::to_owned).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.statuses().is_empty()
    }
}

pub struct MergedRoot {
    pub root: Root,
    pub unresolved: Unresolved,
}

/// The root to merge `ours` and `theirs` from. Several best common ancestors are first merged with each other.
pub(crate) fn common_root(ours: &[Commit], theirs: &Commit, host: &dyn Host, writer: &ChunkWriter) -> Result<Root> {
    let bases = merge_bases(ours, theirs)?;
    let mut root = bases.first().ok_or(Error::NoCommonAncestor)?.root()?;
    for (count, base) in bases.iter().enumerate().skip(1) {
        let merged =
            merge_tables([&common_root(&bases[..count], base, host, writer)?, &root, &base.root()?], host, writer)?;
        root = merged.root;
        // Where the ancestors conflict, the row before either changed it favours neither side's resolution.
        for (name, conflicts) in
            merged.unresolved.conflicts.into_iter().filter(|(_, conflicts)| !conflicts.base.schema().is_keyless())
        {
            let undone = Conflicts { theirs: conflicts.base.clone(), ..conflicts };
            root.set_table(&name, Some(undone.resolve(&root.existing_table(&name)?, Resolution::Theirs, writer)?));
        }
    }
    Ok(root)
}

pub(crate) fn merge_roots(
    base: &Root,
    ours: &Root,
    theirs: &Root,
    host: &dyn Host,
    writer: &ChunkWriter,
) -> Result<MergedRoot> {
    let MergedRoot { mut root, mut unresolved } = merge_tables([base, ours, theirs], host, writer)?;
    for name in root.names_stored_apart(ours) {
        let earlier = ours.counterpart(&name, &root).filter(|_| !root.stores_alike(theirs, &name));
        if let Some(earlier) = earlier.map(|name| ours.existing_table(name)).transpose()? {
            root.set_table(&name, Some(regenerate(root.existing_table(&name)?, &earlier, host, writer)?));
        }
    }
    let merged = root.clone();
    for (name, slot) in merged.tables.iter().filter(|(name, _)| !unresolved.schema_clashes.contains_key(*name)) {
        // A side keeps its own constraints, so the merged table is checked against the side that it is nearer to.
        let is_like =
            |side: &Root| std::iter::once(name).chain(slot.parents()).all(|name| side.stores_alike(&merged, name));
        if is_like(ours) || is_like(theirs) {
            continue;
        }
        let before =
            if ours.stores_alike(&merged, name) || !theirs.stores_alike(&merged, name) { ours } else { theirs };
        let violations =
            Audit { before, after: &merged, host, limit: usize::MAX, checks_foreign_keys: true }.table(name)?;
        if violations.is_empty() {
            continue;
        }
        let mut table = slot.table()?.clone();
        for violation in violations.iter().filter(|violation| matches!(violation.rule, Rule::NotNull(_))) {
            table.write_row(table.get_row(&table.key_of(&violation.row))?.as_ref(), None);
        }
        table.save(writer)?;
        unresolved.violations.insert(name.clone(), violation_table(table.schema(), violations)?);
        root.set_table(name, Some(table));
    }
    Ok(MergedRoot { root, unresolved })
}

pub(crate) fn violation_table(schema: &Schema, violations: Vec<Violation>) -> Result<Table> {
    let mut columns = vec![Column::new("#type", SqlType::LONGTEXT)];
    columns.extend(schema.columns.iter().map(|column| Column::new(&column.name, column.ty.clone())));
    columns.push(Column::new("#info", SqlType::Json));
    let mut table = Table::create(Schema::new(columns, &[]))?;
    for (number, Violation { rule, row, .. }) in (0..).zip(violations) {
        let info = match &rule {
            Rule::NotNull(column) => serde_json::json!({"Columns": [column]}),
            Rule::Unique(index) => serde_json::json!({"Name": index.name, "Columns": schema.names(&index.columns)}),
            Rule::Check(check) => serde_json::json!({"Name": check.name, "Expression": check.sql}),
            Rule::ForeignKey(key) => serde_json::json!({
                "ForeignKey": key.name,
                "Columns": schema.names(&key.columns),
                "ReferencedTable": key.parent_table,
                "ReferencedColumns": key.parent_columns,
            }),
        };
        let cells = [rule.kind().into()].into_iter().chain(row.into_iter().take(schema.columns.len()));
        table.write_row(
            None,
            Some(cells.chain([coppice_types::json::to_text(&info).into(), Value::Int(number)]).collect()),
        );
    }
    Ok(table)
}

/// A table's name and contents in one of the three roots.
type Version<'a> = Option<(&'a str, &'a Slot)>;

impl MergedRoot {
    /// The table stays as our side has it.
    fn add_table_clash(&mut self, versions: [Version; 3], description: Clash) -> Result<()> {
        let statement = |side: usize| {
            versions[side]
                .map_or(Ok(String::new()), |(name, slot)| slot.table().map(|table| table.create_statement(name)))
        };
        let name = versions[1].or(versions[2]).or(versions[0]).map_or("", |(name, _)| name);
        let clash = SchemaClash { description, statements: [statement(0)?, statement(1)?, statement(2)?] };
        self.unresolved.schema_clashes.insert(name.to_owned(), clash);
        versions[1].into_iter().for_each(|(name, slot)| self.root.set_slot(name, Some(slot.clone())));
        Ok(())
    }

    /// The view stays as our side has it.
    fn add_view_clash(&mut self, name: &str, roots: [&Root; 3], description: Clash) {
        let statements = roots.map(|root| root.view(name).map(|view| view.sql.clone()).unwrap_or_default());
        self.unresolved.schema_clashes.insert(name.to_owned(), SchemaClash { description, statements });
        self.root.set_view(name, roots[1].view(name).filter(|_| !self.root.tables.contains_key(name)).cloned());
    }

    fn follow_renames(&mut self, roots: [&Root; 3], host: &dyn Host, writer: &ChunkWriter) -> Result<()> {
        let (tables, sides) = (self.root.clone(), [roots[1], roots[2]]);
        for (name, slot) in tables.tables.iter().filter(|(_, slot)| !slot.parents().is_empty()) {
            // A table with a conflict is not what the other side's definitions will meet in the end.
            if slot.parents().iter().chain([name]).any(|name| self.unresolved.schema_clashes.contains_key(name)) {
                continue;
            }
            match follow_parents(name, &tables, sides, writer)? {
                Ok(followed) => followed.into_iter().for_each(|table| self.root.set_table(name, Some(table))),
                Err(description) => {
                    self.root.set_table(name, None);
                    self.unresolved.conflicts.remove(name);
                    let versions =
                        roots.map(|root| root.counterpart(name, &tables).map(|own| (own, &root.tables[own])));
                    self.add_table_clash(versions, description)?;
                }
            }
        }
        if self.unresolved.schema_clashes.is_empty() {
            for (name, description) in follow_tables(&mut self.root, sides, host) {
                self.add_view_clash(&name, roots, description);
            }
        }
        Ok(())
    }
}

fn merge_tables(roots: [&Root; 3], host: &dyn Host, writer: &ChunkWriter) -> Result<MergedRoot> {
    let [base, ours, theirs] = roots;
    let mut merged = MergedRoot { root: Root::default(), unresolved: Unresolved::default() };
    let from_base =
        base.table_names().map(|name| [Some(name), ours.counterpart(name, base), theirs.counterpart(name, base)]);
    let new_in = |side: &Root, name: Option<&str>| name.is_some_and(|name| base.counterpart(name, side).is_none());
    let added = paired_names(ours, theirs).into_iter().map(|(our_name, their_name)| {
        [None, our_name.filter(|_| new_in(ours, our_name)), their_name.filter(|_| new_in(theirs, their_name))]
    });
    for names in from_base.chain(added) {
        let versions: [Version; 3] =
            std::array::from_fn(|side| names[side].map(|name| (name, &roots[side].tables[name])));
        let outcome = merge_table(versions, host, writer)?.and_then(|outcome| match outcome {
            Some((name, ..)) if merged.root.tables.contains_key(name) => {
                Err(format!("each side gave another table the name `{name}`"))
            }
            outcome => Ok(outcome),
        });
        match outcome {
            Ok(None) => {}
            Ok(Some((name, slot, conflicts))) => {
                merged.root.set_slot(name, Some(slot));
                merged.unresolved.conflicts.extend(conflicts.map(|conflicts| (name.to_owned(), conflicts)));
            }
            Err(description) => merged.add_table_clash(versions, description)?,
        }
    }
    for name in ours.views.keys().chain(theirs.views.keys()) {
        let views = roots.map(|root| root.view(name));
        let view = if views[0] == views[1] { views[2] } else { views[1] };
        let clashes_with_table = view.is_some() && merged.root.tables.contains_key(name);
        if clashes_with_table || (views[0] != views[1] && views[0] != views[2] && views[1] != views[2]) {
            merged.add_view_clash(name, roots, format!("the two sides define `{name}` differently"));
        } else {
            merged.root.set_view(name, view.cloned());
        }
    }
    merged.follow_renames(roots, host, writer)?;
    Ok(merged)
}

type Outcome<'a> = Result<Option<(&'a str, Slot, Option<Conflicts>)>, Clash>;

fn merge_table<'a>(
    [base, ours, theirs]: [Version<'a>; 3],
    host: &dyn Host,
    writer: &ChunkWriter,
) -> Result<Outcome<'a>> {
    let is_unchanged = |slot: &Slot| -> Result<bool> {
        let Some((_, base)) = base else { return Ok(false) };
        Ok(slot.is_stored_as(base)
            || (base.table()?.schema().looks_like(slot.table()?.schema())
                && Diff::new(Some(base.table()?), Some(slot.table()?))?.is_empty()?))
    };
    let ((our_name, ours), (their_name, theirs)) = match (ours, theirs) {
        (Some(ours), Some(theirs)) => (ours, theirs),
        (None, None) => return Ok(Ok(None)),
        (Some((name, slot)), None) | (None, Some((name, slot))) => {
            return Ok(match base {
                None => Ok(Some((name, slot.clone(), None))),
                Some((base_name, _)) if base_name == name && is_unchanged(slot)? => Ok(None),
                Some(_) => Err("one side dropped the table and the other changed it".to_owned()),
            });
        }
    };
    let name = match base.map(|(name, _)| name) {
        Some(base_name) if base_name == our_name => their_name,
        base_name if base_name == Some(their_name) || our_name == their_name => our_name,
        _ => return Ok(Err(format!("our side renamed the table to `{our_name}` and their side to `{their_name}`"))),
    };
    // Equal changes to a keyless table still conflict, so equal results prove nothing there.
    if is_unchanged(theirs)? || (ours.is_stored_as(theirs) && !ours.table()?.schema().is_keyless()) {
        return Ok(Ok(Some((name, ours.clone(), None))));
    } else if is_unchanged(ours)? {
        return Ok(Ok(Some((name, theirs.clone(), None))));
    }
    let base = base.map(|(_, slot)| slot.table()).transpose()?;
    let (ours, theirs) = (ours.table()?, theirs.table()?);
    let MergedTable { table, conflicts } = match coppice_table::merge(base, ours, theirs, writer)? {
        Ok(merged) => merged,
        Err(conflict) => return Ok(Err(conflict.0)),
    };
    Ok(match follow_columns(table.schema(), [ours.schema(), theirs.schema()], host) {
        Ok(schema) if schema == **table.schema() => Ok(Some((name, Slot::new(table), conflicts))),
        Ok(schema) => Ok(Some((name, Slot::new(table.altered(schema, writer)?), conflicts))),
        Err(clash) => Err(clash),
    })
}
