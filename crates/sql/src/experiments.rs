//! The table function `experiment_dye`.

use std::sync::Arc;

use coppice_dialect::bind::{Batches, Parts, Relation, TableData, VirtualTable};
use coppice_experiments_tables::{DyeOptions, Dyeing, Error as DyeError, compile};
use coppice_expr::Expr;
use coppice_repo::Revision;
use coppice_rows::sql_error;
use coppice_table::Schema;
use coppice_types::Value;

use crate::session::Sight;
use crate::versioning::parse_words;
use crate::{Error, Result, Session};

pub(crate) const DYE_FUNCTION: &str = "experiment_dye";

impl Session {
    pub(crate) fn experiment_dye(&mut self, args: &[Value], sight: Sight) -> Result<Arc<dyn VirtualTable>> {
        if args.iter().any(Value::is_null) {
            return Err(Error::wrong_arguments(DYE_FUNCTION));
        }
        let options: DyeOptions = parse_words(DYE_FUNCTION, &args.iter().map(Value::to_string).collect::<Vec<_>>())?;
        let database = self.database_or_current(None)?;
        let Relation::Table(TableData::Stored(units)) = self.relation(&database, &options.table, None, sight)? else {
            return Err(Error::unsupported("dyeing a view or a system table; copy it into a temporary table first"));
        };
        let root = self.root_as_of(&database, &options.revision.as_str().into())?;
        let image = compile(&Revision { name: options.revision.clone(), root, commit: None }).map_err(failure)?;
        let (dyeing, warnings) = Dyeing::new(Arc::new(image), &units, &options).map_err(failure)?;
        warnings.into_iter().for_each(|warning| self.report("Warning", failure(warning)));
        Ok(Arc::new(Dyed(Arc::new(dyeing))))
    }
}

fn failure(error: DyeError) -> Error {
    match error {
        DyeError::Repository(error) => sql_error(error),
        DyeError::UnknownColumn { .. } => Error::new(1054, "42S22", error.to_string()),
        _ => Error::other(error),
    }
}

struct Dyed(Arc<Dyeing>);

impl VirtualTable for Dyed {
    fn schema(&self) -> Arc<Schema> {
        self.0.schema().clone()
    }

    fn read(&self, positions: &[usize], filters: &[Expr]) -> Result<Batches> {
        Ok(Box::new(self.read_parts(positions, filters)?.flatten()))
    }

    fn read_parts(&self, positions: &[usize], _: &[Expr]) -> Result<Parts> {
        let (dyeing, positions) = (self.0.clone(), positions.to_vec());
        Ok(Box::new((0..dyeing.part_count()).map(move |part| -> Batches {
            Box::new(dyeing.clone().read_part(part, positions.clone()).map(|batch| batch.map_err(failure)))
        })))
    }

    fn estimated_rows(&self) -> Option<u64> {
        Some(self.0.estimated_rows())
    }
}
