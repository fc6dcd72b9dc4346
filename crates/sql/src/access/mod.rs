//! Who may do what.
//!
//! Invariant: privileges are looked up for every statement, so a change takes effect in open sessions too.

mod accounts;
mod passwords;
mod privileges;
mod statements;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use self::accounts::AccountId;
pub use self::accounts::Accounts;
pub use self::passwords::Password;
pub(crate) use self::privileges::Privileges;
use crate::engine::is_information_schema;
use crate::session::split_revision;
use crate::{Error, Result, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Making it the current database, for which any privilege will do.
    Use,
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

/// What a server's operator allows its clients, whatever their privileges.
#[derive(Debug, Default)]
pub struct Limits {
    pub is_read_only: bool,
    /// Canonical paths of the folders whose files SQL may touch.
    pub file_folders: Vec<PathBuf>,
    /// SQL may reach the remotes at or below these.
    pub remote_places: Vec<coppice_repo::Address>,
}

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub host: String,
    standing: Standing,
}

#[derive(Clone, Debug)]
enum Standing {
    Operator,
    Unknown,
    Account { id: AccountId, serial: u32, limits: Arc<Limits> },
}

impl User {
    /// Whoever runs the command line, and so owns the files.
    pub fn operator() -> Self {
        Self { name: "root".to_owned(), host: "localhost".to_owned(), standing: Standing::Operator }
    }

    /// A client that has not logged in, and may do nothing.
    pub fn unknown(peer: IpAddr) -> Self {
        Self::at("unauthenticated user", peer, Standing::Unknown)
    }

    fn at(name: &str, peer: IpAddr, standing: Standing) -> Self {
        let host = if peer.is_loopback() { "localhost".to_owned() } else { peer.to_string() };
        Self { name: name.to_owned(), host, standing }
    }

    /// As `CURRENT_USER()` gives it: with the account's host, not the client's.
    pub fn account(&self) -> String {
        let host = if let Standing::Account { id, .. } = &self.standing { &id.host } else { &self.host };
        format!("{}@{host}", self.name)
    }

    pub(crate) fn is_operator(&self) -> bool {
        matches!(self.standing, Standing::Operator)
    }

    pub(crate) fn limits(&self) -> Option<&Limits> {
        if let Standing::Account { limits, .. } = &self.standing { Some(limits) } else { None }
    }
}

impl Session {
    /// `database` may carry a revision, as in `db/branch`.
    pub(crate) fn require(&self, database: &str, access: Access) -> Result<()> {
        let needed = match access {
            Access::Use => Privileges::NONE,
            Access::Read => Privileges::SELECT,
            Access::Insert => Privileges::INSERT,
            Access::Update => Privileges::UPDATE,
            Access::Delete => Privileges::DELETE,
            Access::Create => Privileges::CREATE,
            Access::Drop => Privileges::DROP,
            Access::Alter => Privileges::ALTER,
            Access::Write => Privileges::INSERT.with(Privileges::UPDATE).with(Privileges::DELETE),
        };
        match access {
            Access::Use | Access::Read if is_information_schema(database) => return Ok(()),
            Access::Use | Access::Read => {}
            _ => self.require_writable_server()?,
        }
        let (held, User { name, host, .. }) = (self.privileges(Some(split_revision(database).0)), &self.user);
        if !held.concern_databases() {
            return Err(Error::new(
                1044,
                "42000",
                format!("Access denied for user '{name}'@'{host}' to database '{database}'"),
            ));
        }
        let Some(missing) = needed.without(held).names().next() else { return Ok(()) };
        Err(Error::new(
            1142,
            "42000",
            format!("{missing} command denied to user '{name}'@'{host}' for database '{database}'"),
        ))
    }

    pub(crate) fn is_administrator(&self) -> bool {
        self.privileges(None).has(Privileges::SUPER)
    }

    /// On `database`, or else on the whole server.
    pub(crate) fn require_privileges(&self, needed: Privileges, database: Option<&str>) -> Result<()> {
        let Some(missing) = needed.without(self.privileges(database)).names().next() else { return Ok(()) };
        Err(Error::new(1227, "42000", format!("Access denied; you need the {missing} privilege for this operation")))
    }

    pub(crate) fn require_writable_server(&self) -> Result<()> {
        if self.user.limits().is_some_and(|limits| limits.is_read_only) {
            return Err(Error::new(
                1290,
                "HY000",
                "The server is running with the --readonly option so it cannot execute this statement",
            ));
        }
        Ok(())
    }

    fn privileges(&self, database: Option<&str>) -> Privileges {
        match &self.user.standing {
            Standing::Operator => Privileges::EVERYTHING,
            Standing::Unknown => Privileges::NONE,
            Standing::Account { id, serial, .. } => self.engine.accounts().privileges(id, *serial, database),
        }
    }
}
