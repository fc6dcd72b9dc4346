use std::sync::Arc;
use std::time::Duration;

use arrow_buffer::BooleanBuffer;
use coppice_repo::{BoxError, CommitOptions, Host, Identity, Repository, Result, Root, Staging, Transaction};
use coppice_table::{Batch, Column, Schema, Table};
use coppice_types::{SqlType, Value, key};

pub struct PlainHost;

impl Host for PlainHost {
    fn check(&self, _: &Schema, sql: &str, _: &Batch) -> Result<BooleanBuffer, BoxError> {
        Err(sql.into())
    }
}

/// Never waits for a lock.
pub struct Impatient;

impl Host for Impatient {
    fn check(&self, schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer, BoxError> {
        PlainHost.check(schema, sql, rows)
    }

    fn gives_up(&self, _: Duration) -> bool {
        true
    }
}

pub fn author() -> Identity {
    Identity { name: "Test".to_owned(), email: "test@example.com".to_owned() }
}

pub fn begin(repository: &Repository) -> Transaction {
    repository.begin("main", Arc::new(PlainHost)).unwrap()
}

/// (id, value), keyed by id.
pub fn pairs_schema() -> Schema {
    Schema::new(vec![Column::new("id", SqlType::BIGINT), Column::new("value", SqlType::BIGINT)], &[0])
}

pub fn create(repository: &Repository, name: &str, schema: Schema) -> Result<()> {
    let mut transaction = begin(repository);
    transaction.create_table(name, Table::create(schema)?)?;
    transaction.commit()
}

pub fn key_of(id: i64) -> Vec<u8> {
    key::of_values([&Value::Int(id)])
}

/// Adds to a row's value, making the row if it is absent.
pub fn add(transaction: &mut Transaction, table: &str, id: i64, amount: i64) -> Result<()> {
    match transaction.lock_row(table, &key_of(id))? {
        Some(row) => {
            transaction.update_row(table, &row, vec![id.into(), (row[1].as_integer().unwrap() as i64 + amount).into()])
        }
        None => transaction.insert_row(table, vec![id.into(), amount.into()]),
    }
}

pub fn pairs(root: &Root, table: &str) -> Vec<(i64, i64)> {
    let batches = root.existing_table(table).unwrap().sorted_batches(&[0, 1]).unwrap().map(Result::unwrap);
    let number = |value: &Value| value.as_integer().unwrap_or(-1) as i64;
    batches
        .flat_map(|batch| (0..batch.row_count).map(move |row| batch.row(row)))
        .map(|row| (number(&row[0]), number(&row[1])))
        .collect()
}

pub fn commit_all(transaction: &mut Transaction) -> Result<()> {
    let options = CommitOptions {
        message: Some("step".to_owned()),
        staging: Staging::All,
        allows_empty: true,
        ..Default::default()
    };
    transaction.operate_and_commit(|draft| draft.commit(&author(), &options)).map(drop)
}
