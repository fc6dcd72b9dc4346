//! Two files as two versions of one table, so that they can be compared as revisions are.

use coppice_formats::{ReadOptions, Source, common_type, names_match};
use coppice_repo::{Revision, Transaction};
use coppice_table::Column;
use coppice_types::SqlType;

use crate::mapping::{key_positions, schema_of};
use crate::{Error, Mode, NewColumns, Report, import};

/// Something of the older file, and the same of the newer.
pub type Sides<T> = [T; 2];
/// The side at fault, and why.
type Fault = (usize, Box<Error>);

/// Imports each file in turn as the table `name`.
///
/// A column that both files have gets one name, one place and one type, so that only values differ.
pub fn load_for_comparison(
    transaction: &mut Transaction,
    name: &str,
    mut sources: Sides<Source>,
    primary_key: &[String],
    options: &ReadOptions,
) -> Result<Sides<(Revision, Report)>, Fault> {
    let mut columns: Vec<(Column, Sides<bool>)> = Vec::new();
    for (side, source) in sources.iter_mut().enumerate() {
        key_positions(primary_key, source.names()).map_err(|error| (side, error.into()))?;
        for target in source.infer_open_columns().map_err(|error| (side, Error::from(error).into()))? {
            let name = &source.names()[target.column];
            match columns.iter_mut().find(|(column, _)| names_match(&column.name, name)) {
                Some((column, is_on)) => (column.ty, is_on[side]) = (common_type(&column.ty, &target.ty), true),
                None => columns.push((Column::new(name, target.ty), [side == 0, side == 1])),
            }
        }
    }
    for (column, _) in columns.iter_mut().filter(|(column, _)| column.ty == SqlType::Null) {
        column.ty = SqlType::LONGTEXT;
    }
    let mut load = |side: usize, source| -> crate::Result<_> {
        let own = columns.iter().filter(|(_, is_on)| is_on[side]).map(|(column, _)| column.clone());
        let columns = NewColumns::Given(schema_of(own.collect(), primary_key)?);
        let mode = Mode::Create { columns, replaces_table: true };
        let report = import(transaction, name, mode, options.clone(), |_| Ok(source))?;
        Ok((Revision { root: transaction.latest_root()?, ..Revision::empty() }, report))
    };
    let [old, new] = sources;
    Ok([load(0, old).map_err(|error| (0, error.into()))?, load(1, new).map_err(|error| (1, error.into()))?])
}
