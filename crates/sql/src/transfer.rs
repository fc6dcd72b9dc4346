//! LOAD DATA and SELECT ... INTO OUTFILE.

use coppice_dialect::parse::{LoadData, TextLayout};

use crate::{Error, Outcome, Result, Session};

impl Session {
    pub(crate) fn load_data(&mut self, _load: &LoadData) -> Result<Outcome> {
        Err(Error::unsupported("LOAD DATA"))
    }

    pub(crate) fn select_into_file(&mut self, _rows: Outcome, _path: &str, _layout: &TextLayout) -> Result<Outcome> {
        Err(Error::unsupported("INTO OUTFILE"))
    }
}
