//! Rules for the statements that manage users and their privileges.

use sqlparser::tokenizer::Token;

use super::grammar::{Grammar, Result, unsupported};
use super::statement::*;

impl Grammar<'_> {
    pub(super) fn account_statement(&mut self) -> Result<Option<AccountStatement>> {
        let verbs = ["CREATE USER", "ALTER USER", "DROP USER", "SET PASSWORD", "GRANT", "REVOKE", "SHOW GRANTS"];
        let Some(verb) = self.eat_any(&verbs) else { return Ok(None) };
        Ok(Some(match verb {
            "CREATE USER" => AccountStatement::CreateUsers {
                if_not_exists: self.eat("IF NOT EXISTS"),
                users: self.list(Self::credentials)?,
            },
            "ALTER USER" => {
                AccountStatement::AlterUsers { if_exists: self.eat("IF EXISTS"), users: self.list(Self::credentials)? }
            }
            "DROP USER" => {
                AccountStatement::DropUsers { if_exists: self.eat("IF EXISTS"), accounts: self.list(Self::account)? }
            }
            "SET PASSWORD" => {
                let account = self.after("FOR", Self::account)?.unwrap_or(AccountName::Current);
                self.expect("=")?;
                let user = Credentials { account, plugin: None, password: Some(self.string()?) };
                AccountStatement::AlterUsers { users: vec![user], if_exists: false }
            }
            "GRANT" => AccountStatement::Grant(self.grant("TO")?),
            "REVOKE" => AccountStatement::Revoke(self.grant("FROM")?),
            _ => AccountStatement::ShowGrants(self.after("FOR", Self::account)?.unwrap_or(AccountName::Current)),
        }))
    }

    pub(super) fn account(&mut self) -> Result<AccountName> {
        if self.eat_any(&["CURRENT_USER ( )", "CURRENT_USER", "USER ( )"]).is_some() {
            return Ok(AccountName::Current);
        }
        let user = self.word()?;
        let host = match self.token(0) {
            Token::Word(word) if word.value.starts_with('@') => self.word()?[1..].to_owned(),
            _ => "%".to_owned(),
        };
        Ok(AccountName::Named { user, host })
    }

    fn credentials(&mut self) -> Result<Credentials> {
        let mut credentials = Credentials { account: self.account()?, plugin: None, password: None };
        if self.eat("IDENTIFIED") {
            credentials.plugin = self.after("WITH", Self::word)?;
            credentials.password = self.after("BY", Self::string)?;
        }
        match self.eat_any(&["AS", "REQUIRE", "PASSWORD", "ACCOUNT", "WITH", "DEFAULT ROLE"]) {
            Some(option) => unsupported(format!("The account option {option}")),
            None => Ok(credentials),
        }
    }

    fn grant(&mut self, preposition: &str) -> Result<Grant> {
        let mut privileges = self.list(|grammar| {
            let mut words = vec![grammar.word()?.to_uppercase()];
            while !grammar.sees_any(&[",", "ON", "(", preposition]) {
                words.push(grammar.word()?.to_uppercase());
            }
            if grammar.sees("(") {
                return unsupported("A privilege on columns");
            }
            words.retain(|word| word != "PRIVILEGES");
            Ok(words.join(" "))
        })?;
        let scope = match self.after("ON", Self::grant_scope)? {
            Some(scope) => scope,
            None if preposition == "FROM" && privileges[0] == "ALL" => GrantScope::Everything,
            None => return unsupported("A role"),
        };
        self.expect(preposition)?;
        let accounts = self.list(Self::account)?;
        if self.eat("WITH GRANT OPTION") {
            privileges.push("GRANT OPTION".to_owned());
        }
        Ok(Grant { privileges, scope, accounts })
    }

    fn grant_scope(&mut self) -> Result<GrantScope> {
        self.eat("TABLE");
        if self.eat("* . *") {
            Ok(GrantScope::Everything)
        } else if self.eat("*") {
            Ok(GrantScope::Database(None))
        } else if *self.token(2) == Token::Mul {
            let database = self.name()?;
            self.expect(". *").map(|()| GrantScope::Database(Some(database)))
        } else {
            self.table_name().map(GrantScope::Table)
        }
    }
}
