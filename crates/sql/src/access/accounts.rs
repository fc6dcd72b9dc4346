//! The users of a served folder, and the file that keeps them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use coppice_wire::PasswordHashes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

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

/// `PasswordHashes`, in hex.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredPassword {
    sha1: String,
    sha256: String,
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
    root_password: ArcSwapOption<PasswordHashes>,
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

impl StoredPassword {
    /// `None` for the empty password.
    pub(super) fn of(password: &str) -> Option<Self> {
        let PasswordHashes { sha1, sha256 } = PasswordHashes::of(password.as_bytes());
        (!password.is_empty()).then(|| Self { sha1: hex::encode(sha1), sha256: hex::encode(sha256) })
    }

    fn hashes(&self) -> Result<PasswordHashes, hex::FromHexError> {
        Ok(PasswordHashes { sha1: hex::FromHex::from_hex(&self.sha1)?, sha256: hex::FromHex::from_hex(&self.sha256)? })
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
        }
    }

    /// Takes the place of root's stored password until the process ends, or that is changed.
    pub fn set_root_password(&self, password: &str) {
        self.root_password.store(Some(Arc::new(PasswordHashes::of(password.as_bytes()))));
    }

    pub fn root_lacks_password(&self) -> Result<bool> {
        let lacks = self.read()?.iter().any(|account| account.id.user == ROOT && account.password.is_none());
        Ok(lacks && self.root_password.load().is_none())
    }

    /// `is_proved` is given the account's password, or `None` if it has none.
    pub fn log_in(
        &self,
        name: &str,
        peer: IpAddr,
        limits: Arc<Limits>,
        is_proved: impl FnOnce(Option<&PasswordHashes>) -> bool,
    ) -> Result<Option<User>> {
        let (accounts, peer) = (self.read()?, peer.to_canonical());
        let candidates = accounts.iter().filter(|account| account.id.user == name);
        let closest = candidates
            .filter_map(|account| Some((account.id.closeness_to(peer)?, account)))
            .max_by_key(|(closeness, _)| *closeness);
        let Some((_, account)) = closest else { return Ok(None) };
        let stored =
            account.password.as_ref().map(StoredPassword::hashes).transpose().map_err(|error| self.fault(error))?;
        let given = self.root_password.load_full().filter(|_| name == ROOT);
        let standing = Standing::Account { id: account.id.clone(), serial: account.serial, limits };
        Ok(is_proved(given.as_deref().or(stored.as_ref())).then(|| User::at(name, peer, standing)))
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
