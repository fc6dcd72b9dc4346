//! MySQL's privileges, by name and as a set.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A privilege's bit is its place here. Only the names are stored.
const NAMES: [&str; 24] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "CREATE",
    "DROP",
    "REFERENCES",
    "INDEX",
    "ALTER",
    "CREATE TEMPORARY TABLES",
    "LOCK TABLES",
    "EXECUTE",
    "CREATE VIEW",
    "SHOW VIEW",
    "CREATE ROUTINE",
    "ALTER ROUTINE",
    "EVENT",
    "TRIGGER",
    // From here on, they apply only to the whole server.
    "RELOAD",
    "PROCESS",
    "FILE",
    "SHOW DATABASES",
    "SUPER",
    "CREATE USER",
];
const DATABASE_NAME_COUNT: usize = 18;
const GRANT_OPTION: &str = "GRANT OPTION";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub(crate) struct Privileges(u32);

impl Privileges {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const SELECT: Self = Self(1 << 0);
    pub(crate) const INSERT: Self = Self(1 << 1);
    pub(crate) const UPDATE: Self = Self(1 << 2);
    pub(crate) const DELETE: Self = Self(1 << 3);
    pub(crate) const CREATE: Self = Self(1 << 4);
    pub(crate) const DROP: Self = Self(1 << 5);
    pub(crate) const ALTER: Self = Self(1 << 8);
    pub(crate) const FILE: Self = Self(1 << 20);
    pub(crate) const SUPER: Self = Self(1 << 22);
    pub(crate) const CREATE_USER: Self = Self(1 << 23);
    pub(crate) const GRANT_OPTION: Self = Self(1 << NAMES.len());
    pub(crate) const EVERYTHING: Self = Self::all(true).with(Self::GRANT_OPTION);

    /// What `ALL` means on the whole server, or on one database.
    const fn all(is_global: bool) -> Self {
        Self((1 << if is_global { NAMES.len() } else { DATABASE_NAME_COUNT }) - 1)
    }

    pub(super) fn named(names: &[String], is_global: bool) -> Result<Self> {
        names.iter().try_fold(Self::NONE, |privileges, name| {
            Ok(privileges.with(match (name.as_str(), NAMES.iter().position(|known| known == name)) {
                ("USAGE", _) => Self::NONE,
                ("ALL", _) => Self::all(is_global),
                (GRANT_OPTION, _) => Self::GRANT_OPTION,
                (_, Some(bit)) if is_global || bit < DATABASE_NAME_COUNT => Self(1 << bit),
                (_, Some(_)) => {
                    return Err(Error::new(1221, "HY000", "Incorrect usage of DB GRANT and GLOBAL PRIVILEGES"));
                }
                (_, None) => return Err(Error::unsupported(format_args!("the privilege {name}"))),
            }))
        })
    }

    pub(crate) const fn with(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub(super) const fn without(self, fewer: Self) -> Self {
        Self(self.0 & !fewer.0)
    }

    pub(super) const fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    pub(super) const fn concern_databases(self) -> bool {
        self.0 & Self::all(false).0 != 0
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'static str> {
        let bits =
            std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1))).take_while(|rest| *rest != 0);
        bits.map(|rest| NAMES.get(rest.trailing_zeros() as usize).map_or(GRANT_OPTION, |name| name))
    }

    /// The statement that grants them. `scope` and `account` are SQL.
    pub(super) fn grant_statement(self, scope: &str, account: &str) -> String {
        let list = match self.without(Self::GRANT_OPTION) {
            Self::NONE => "USAGE".to_owned(),
            listed if listed == Self::all(scope == "*.*") => "ALL PRIVILEGES".to_owned(),
            listed => listed.names().join(", "),
        };
        format!(
            "GRANT {list} ON {scope} TO {account}{}",
            if self.has(Self::GRANT_OPTION) { " WITH GRANT OPTION" } else { "" }
        )
    }
}

impl From<Privileges> for Vec<String> {
    fn from(privileges: Privileges) -> Self {
        privileges.names().map(str::to_owned).collect()
    }
}

impl TryFrom<Vec<String>> for Privileges {
    type Error = Error;

    fn try_from(names: Vec<String>) -> Result<Self> {
        Self::named(&names, true)
    }
}
