//! CREATE, ALTER and DROP USER, GRANT, REVOKE and SHOW GRANTS.

use std::net::IpAddr;

use coppice_dialect::parse::{AccountName, AccountStatement, Credentials, Grant, GrantScope};
use coppice_types::quote_identifier;
use coppice_wire::AuthMethod;

use super::accounts::{Account, AccountId};
use super::passwords::StoredPassword;
use super::{Privileges, Standing};
use crate::listing::{Listing, row};
use crate::session::split_revision;
use crate::{Error, Outcome, Result, Session};

const USER_CHARACTERS_MAX: usize = 32;

impl Session {
    pub(crate) fn account_statement(&mut self, statement: &AccountStatement) -> Result<Outcome> {
        match statement {
            AccountStatement::ShowGrants(name) => return self.show_grants(&self.account_id(name)),
            AccountStatement::CreateUsers { users, if_not_exists } => self.create_users(users, *if_not_exists),
            AccountStatement::AlterUsers { users, if_exists } => self.alter_users(users, *if_exists),
            AccountStatement::DropUsers { accounts, if_exists } => self.drop_users(accounts, *if_exists),
            AccountStatement::Grant(grant) => self.change_privileges(grant, true),
            AccountStatement::Revoke(grant) => self.change_privileges(grant, false),
        }
        .map(|()| Outcome::done())
    }

    fn account_id(&self, name: &AccountName) -> AccountId {
        match (name, &self.user.standing) {
            (AccountName::Named { user, host }, _) => AccountId { user: user.clone(), host: host.to_lowercase() },
            (AccountName::Current, Standing::Account { id, .. }) => id.clone(),
            (AccountName::Current, _) => AccountId { user: self.user.name.clone(), host: "%".to_owned() },
        }
    }

    /// Anyone may see their own grants and change their own password.
    fn require_own_or_manager(&self, account: Option<&Account>) -> Result<()> {
        match (&self.user.standing, account) {
            (Standing::Account { id, serial, .. }, Some(account)) if (id, *serial) == (&account.id, account.serial) => {
                Ok(())
            }
            _ => self.require_privileges(Privileges::CREATE_USER, None),
        }
    }

    fn change_accounts(&self, edit: impl FnOnce(&mut Vec<Account>) -> Result<()>) -> Result<()> {
        self.require_writable_server()?;
        self.engine.accounts().change(edit)
    }

    fn create_users(&self, users: &[Credentials], if_not_exists: bool) -> Result<()> {
        self.require_privileges(Privileges::CREATE_USER, None)?;
        self.change_accounts(|accounts| {
            for credentials in users {
                let id = self.account_id(&credentials.account);
                check_name(&id)?;
                match accounts.iter().any(|account| account.id == id) {
                    true if if_not_exists => {}
                    true => return Err(failed("CREATE USER", &id)),
                    false => {
                        accounts.push(Account { password: self.password_of(credentials, None)?, ..Account::new(id) })
                    }
                }
            }
            Ok(())
        })
    }

    fn alter_users(&self, users: &[Credentials], if_exists: bool) -> Result<()> {
        let mut changed = Vec::new();
        self.change_accounts(|accounts| {
            for credentials in users {
                let id = self.account_id(&credentials.account);
                let account = accounts.iter_mut().find(|account| account.id == id);
                self.require_own_or_manager(account.as_deref())?;
                let password = self.password_of(credentials, account.as_deref())?;
                match (account, password) {
                    (Some(account), password) if credentials.password.is_some() => {
                        account.password = password;
                        changed.push(id.user);
                    }
                    (None, _) if !if_exists => return Err(failed("ALTER USER", &id)),
                    _ => {}
                }
            }
            Ok(())
        })?;
        changed.iter().for_each(|user| self.engine.accounts().password_changed(user));
        Ok(())
    }

    /// An account keeps its method unless another is named.
    fn password_of(&self, credentials: &Credentials, account: Option<&Account>) -> Result<Option<StoredPassword>> {
        let method = match &credentials.plugin {
            Some(name) => AuthMethod::named(name.as_bytes())
                .ok_or_else(|| Error::new(1524, "HY000", format!("Plugin '{name}' is not loaded")))?,
            None => account.and_then(|it| it.password.as_ref()).map_or(AuthMethod::CachingSha2, StoredPassword::method),
        };
        Ok(credentials.password.as_ref().and_then(|password| self.engine.accounts().hash_password(method, password)))
    }

    fn drop_users(&self, names: &[AccountName], if_exists: bool) -> Result<()> {
        self.require_privileges(Privileges::CREATE_USER, None)?;
        self.change_accounts(|accounts| {
            for id in names.iter().map(|name| self.account_id(name)) {
                if accounts.extract_if(.., |account| account.id == id).count() == 0 && !if_exists {
                    return Err(failed("DROP USER", &id));
                }
            }
            Ok(())
        })
    }

    fn change_privileges(&self, grant: &Grant, gives: bool) -> Result<()> {
        let database = match &grant.scope {
            GrantScope::Everything => None,
            GrantScope::Database(name) => Some(self.database_or_current(name.as_deref())?),
            GrantScope::Table(_) => {
                return Err(Error::unsupported("privileges on a table; grant them on its database"));
            }
        };
        if database.as_deref().is_some_and(|name| split_revision(name).1.is_some() || name.contains('%')) {
            return Err(Error::unsupported("privileges on a branch, or on a pattern of databases"));
        }
        let privileges = Privileges::named(&grant.privileges, database.is_none())?;
        self.require_privileges(privileges.with(Privileges::GRANT_OPTION), database.as_deref())?;
        self.change_accounts(|accounts| {
            for id in grant.accounts.iter().map(|name| self.account_id(name)) {
                let account = match accounts.iter_mut().find(|account| account.id == id) {
                    Some(account) => account,
                    None if gives => {
                        return Err(Error::new(1410, "42000", "You are not allowed to create a user with GRANT"));
                    }
                    None => return Err(no_such_grant(&id)),
                };
                let held = match &database {
                    // Its privileges on the whole server would stay, which a revoker must hear.
                    Some(name) if !gives => account.databases.get_mut(name).ok_or_else(|| no_such_grant(&id))?,
                    Some(name) => account.databases.entry(name.clone()).or_default(),
                    None => &mut account.global,
                };
                *held = if gives { held.with(privileges) } else { held.without(privileges) };
                let takes_all = !gives && database.is_none() && grant.privileges.iter().any(|name| name == "ALL");
                account.databases.retain(|_, held| *held != Privileges::NONE && !takes_all);
            }
            Ok(())
        })
    }

    fn show_grants(&self, id: &AccountId) -> Result<Outcome> {
        let accounts = self.engine.accounts().read()?;
        let account = accounts.iter().find(|account| account.id == *id);
        self.require_own_or_manager(account)?;
        let account = account.ok_or_else(|| no_such_grant(id))?;
        let name = format!("{}@{}", quote_identifier(&id.user), quote_identifier(&id.host));
        let databases =
            account.databases.iter().map(|(database, held)| (format!("{}.*", quote_identifier(database)), *held));
        let scopes = std::iter::once(("*.*".to_owned(), account.global)).chain(databases);
        let rows = scopes.map(|(scope, held)| row![held.grant_statement(&scope, &name)]).collect();
        Ok(Listing::new("Grants", rows).titled(format!("Grants for {}@{}", id.user, id.host)).into_outcome())
    }
}

fn check_name(AccountId { user, host }: &AccountId) -> Result<()> {
    let is_address_part = |character: char| character.is_ascii_hexdigit() || matches!(character, '.' | ':');
    let is_prefix = host.strip_suffix('%').is_some_and(|prefix| prefix.chars().all(is_address_part));
    if !(1..=USER_CHARACTERS_MAX).contains(&user.chars().count()) {
        return Err(Error::new(1470, "HY000", format!("A user's name has 1 to {USER_CHARACTERS_MAX} characters")));
    }
    if !(is_prefix || host == "localhost" || host.parse::<IpAddr>().is_ok()) {
        return Err(Error::unsupported(format_args!(
            "the host '{host}'; use localhost, an address, or its start and %"
        )));
    }
    Ok(())
}

fn failed(operation: &str, AccountId { user, host }: &AccountId) -> Error {
    Error::new(1396, "HY000", format!("Operation {operation} failed for '{user}'@'{host}'"))
}

fn no_such_grant(AccountId { user, host }: &AccountId) -> Error {
    Error::new(1141, "42000", format!("There is no such grant defined for user '{user}' on host '{host}'"))
}
