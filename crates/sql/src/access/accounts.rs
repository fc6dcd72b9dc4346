//! The users of a served folder, and the file that keeps them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwap, ArcSwapOption};
use coppice_wire::{AuthMethod, PasswordHashes};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::passwords::{Password, StoredPassword};
use super::{Limits, Privileges, Standing, User};
use crate::{Error, Result};

const FOLDER: &str = ".coppicecfg";
const FILE: &str = "accounts.json";
const FORMAT_VERSION: u32 = 1;
const ROOT: &str = "root";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AccountId {
    pub(super) user: String,
    /// `localhost`, or an address in which `%` stands for anything.
    pub(super) host: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Account {
    #[serde(flatten)]
    pub(super) id: AccountId,
    /// Tells an account from an earlier one of the same name, whose sessions may still be open.
    pub(super) serial: u32,
    pub(super) password: Option<StoredPassword>,
    pub(super) global: Privileges,
    pub(super) databases: BTreeMap<String, Privileges>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    accounts: Vec<Account>,
}

pub struct Accounts {
    folder: PathBuf,
    /// As last read. Other processes' changes show from the next login or account statement.
    current: ArcSwap<Vec<Account>>,
    /// Keeps an older reading from replacing a newer one.
    reading: Mutex<()>,
    root_password: ArcSwapOption<OnceLock<PasswordHashes>>,
    seen_passwords: Mutex<HashMap<StoredPassword, Arc<OnceLock<PasswordHashes>>>>,
}

impl AccountId {
    /// Higher is more specific. `None` if the account is not for that address.
    fn closeness_to(&self, peer: IpAddr) -> Option<usize> {
        let address = peer.to_string();
        match self.host.strip_suffix('%') {
            Some(prefix) => address.starts_with(prefix).then_some(prefix.len()),
            None => (self.host == address || (self.host == "localhost" && peer.is_loopback())).then_some(usize::MAX),
        }
    }
}

impl Account {
    pub(super) fn new(id: AccountId) -> Self {
        Self { id, serial: rand::random(), password: None, global: Privileges::NONE, databases: BTreeMap::new() }
    }

    /// Those on the whole server, and on `database` if one is given.
    pub(super) fn privileges(&self, database: Option<&str>) -> Privileges {
        database.and_then(|name| self.databases.get(name)).map_or(self.global, |own| own.with(self.global))
    }
}

impl Accounts {
    /// Reads nothing yet: the command line has no need of accounts.
    pub(crate) fn new(served_folder: &Path) -> Self {
        Self {
            folder: served_folder.join(FOLDER),
            current: ArcSwap::default(),
            reading: Mutex::default(),
            root_password: ArcSwapOption::empty(),
            seen_passwords: Mutex::default(),
        }
    }

    /// Takes the place of root's stored password until the process ends, or that is changed.
    pub fn set_root_password(&self, password: &str) {
        self.root_password.store(Some(Arc::new(PasswordHashes::of(password.as_bytes()).into())));
    }

    pub fn root_lacks_password(&self) -> Result<bool> {
        let lacks = self.read()?.iter().any(|account| account.id.user == ROOT && account.password.is_none());
        Ok(lacks && self.root_password.load().is_none())
    }

    /// `None` if the account has none, or there is no such account.
    pub fn password(&self, name: &str, peer: IpAddr) -> Result<Option<Password>> {
        Ok(self.closest(name, peer)?.and_then(|account| self.password_of(&account)))
    }

    /// `is_proved` is given the account's password as it is now, or `None` if it has none.
    pub fn log_in(
        &self,
        name: &str,
        peer: IpAddr,
        limits: Arc<Limits>,
        is_proved: impl FnOnce(Option<Password>) -> bool,
    ) -> Result<Option<User>> {
        let Some(account) = self.closest(name, peer)? else { return Ok(None) };
        let standing = Standing::Account { id: account.id.clone(), serial: account.serial, limits };
        Ok(is_proved(self.password_of(&account)).then(|| User::at(name, peer.to_canonical(), standing)))
    }

    fn closest(&self, name: &str, peer: IpAddr) -> Result<Option<Account>> {
        let accounts = self.read()?;
        let candidates = accounts.iter().filter(|account| account.id.user == name);
        let closest = candidates
            .filter_map(|account| Some((account.id.closeness_to(peer.to_canonical())?, account)))
            .max_by_key(|(closeness, _)| *closeness);
        Ok(closest.map(|(_, account)| account.clone()))
    }

    fn password_of(&self, account: &Account) -> Option<Password> {
        if let Some(seen) = self.root_password.load_full().filter(|_| account.id.user == ROOT) {
            return Some(Password { stored: None, seen });
        }
        let stored = account.password.clone()?;
        Some(Password {
            seen: self.seen_passwords.lock().entry(stored.clone()).or_default().clone(),
            stored: Some(stored),
        })
    }

    /// `None` for the empty password.
    pub(super) fn hash_password(&self, method: AuthMethod, password: &str) -> Option<StoredPassword> {
        let password = Some(password.as_bytes()).filter(|bytes| !bytes.is_empty())?;
        let stored = StoredPassword::new(method, password);
        self.seen_passwords.lock().entry(stored.clone()).or_default().get_or_init(|| PasswordHashes::of(password));
        Some(stored)
    }

    pub(super) fn privileges(&self, id: &AccountId, serial: u32, database: Option<&str>) -> Privileges {
        let accounts = self.current.load();
        let account = accounts.iter().find(|account| account.serial == serial && account.id == *id);
        account.map_or(Privileges::NONE, |account| account.privileges(database))
    }

    pub(super) fn password_changed(&self, user: &str) {
        if user == ROOT {
            self.root_password.store(None);
        }
    }

    pub(super) fn read(&self) -> Result<Arc<Vec<Account>>> {
        let _reading = self.reading.lock();
        let accounts = match fs::read(self.folder.join(FILE)) {
            Ok(bytes) => self.decode(&bytes)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let root = Account::new(AccountId { user: ROOT.to_owned(), host: "%".to_owned() });
                vec![Account { serial: 0, global: Privileges::EVERYTHING, ..root }]
            }
            Err(error) => return Err(self.fault(error)),
        };
        self.current.store(Arc::new(accounts));
        Ok(self.current.load_full())
    }

    fn decode(&self, bytes: &[u8]) -> Result<Vec<Account>> {
        let document: serde_json::Value = serde_json::from_slice(bytes).map_err(|error| self.fault(error))?;
        if document["version"] != FORMAT_VERSION {
            return Err(self.fault(format_args!(
                "its format is {}, and this release reads {FORMAT_VERSION}",
                document["version"]
            )));
        }
        Stored::deserialize(document).map(|stored| stored.accounts).map_err(|error| self.fault(error))
    }

    /// Stores all that `edit` does, durably, or none of it.
    pub(super) fn change(&self, edit: impl FnOnce(&mut Vec<Account>) -> Result<()>) -> Result<()> {
        let folder = self.lock_folder().map_err(|error| self.fault(error))?;
        let mut accounts = self.read()?.to_vec();
        edit(&mut accounts)?;
        let replace = || {
            // A temporary file can be read by its owner alone.
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec_pretty(&Stored { version: FORMAT_VERSION, accounts })?)?;
            file.as_file().sync_all()?;
            file.persist(self.folder.join(FILE))?;
            folder.sync_all()?;
            File::open(self.folder.join(".."))?.sync_all()
        };
        replace().map_err(|error| self.fault(error))?;
        self.read().map(drop)
    }

    fn lock_folder(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let folder = File::open(&self.folder)?;
        folder.lock().map(|()| folder)
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::other(format_args!("Cannot use the accounts in {FOLDER}/{FILE}: {cause}"))
    }
}
