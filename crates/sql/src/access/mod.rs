//! Who may do what.

use std::path::Path;

use coppice_dialect::parse::AccountStatement;

use crate::{Error, Outcome, Result, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Insert,
    Update,
    Delete,
    Create,
    Drop,
    Alter,
    /// Version control.
    Write,
}

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub host: String,
}

impl User {
    /// Whoever runs the command line, and so owns the files.
    pub fn operator() -> Self {
        Self { name: "root".to_owned(), host: "localhost".to_owned() }
    }
}

pub struct Accounts;

impl Accounts {
    pub(crate) fn open(_folder: &Path) -> Result<Self> {
        Ok(Self)
    }
}

impl Session {
    /// `database` may carry a revision, as in `db/branch`.
    pub(crate) fn require(&self, _database: &str, _access: Access) -> Result<()> {
        Ok(())
    }

    pub(crate) fn is_administrator(&self) -> bool {
        true
    }

    pub(crate) fn account_statement(&mut self, _statement: &AccountStatement) -> Result<Outcome> {
        Err(Error::unsupported("accounts"))
    }
}
