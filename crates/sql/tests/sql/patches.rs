//! In seeded random histories, the patch between any two revisions must turn one into the other.
//!
//! `SEEDS=100..500 cargo test patches` plays others.

use coppice_sql::Session;
use rand::prelude::*;

use crate::support::{TestEngine, run_all, try_run};

const TABLES: &str = "CREATE TABLE keyed (id INT PRIMARY KEY, a INT UNIQUE, b VARCHAR(9), UNIQUE (b, id)); \
    CREATE TABLE bag (id INT, a FLOAT, b TEXT); \
    CREATE TABLE child (id INT AUTO_INCREMENT PRIMARY KEY, a INT, c INT, \
        FOREIGN KEY (a) REFERENCES keyed (a) ON DELETE CASCADE ON UPDATE CASCADE); \
    INSERT INTO keyed VALUES (1, 1, 'x'), (2, 2, NULL), (3, 3, '3'); INSERT INTO child VALUES (1, 1, 1), (2, 2, 1); \
    INSERT INTO bag VALUES (1, 0.1, ''), (1, 0.1, ''), (3, 3, '3')";

const TYPES: [&str; 11] = [
    "INT",
    "BIGINT NOT NULL",
    "INT DEFAULT 2",
    "VARCHAR(9) DEFAULT '3'",
    "DECIMAL(6,2)",
    "FLOAT",
    "TEXT",
    "ENUM('2','1')",
    "INT AS (id + a)",
    "BIGINT AS (c * 2) STORED",
    "INT DEFAULT (b + 1)",
];

/// Many are refused, which changes nothing.
fn random_script(random: &mut StdRng) -> String {
    let mut any = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let [table, other_table] = [(); 2].map(|()| any(&["keyed", "keyed", "bag", "child", "spare"]));
    let [column, other] = [(); 2].map(|()| any(&["a", "a", "b", "c", "`d e`"]));
    let (ty, value, id) = (any(&TYPES), any(&["1", "2", "1.1", "NULL", r"'it''s\\'"]), any(&["1", "2", "3", "4"]));
    let (place, kind) = (any(&["", "", "FIRST", "AFTER id"]), any(&["INDEX", "UNIQUE"]));
    let alter = format!("ALTER TABLE {table}");
    match random.random_range(0..31) {
        0..3 => format!("INSERT INTO {table} (id, {column}) VALUES ({id}, {value})"),
        3..6 => format!("UPDATE {table} SET {column} = {value} WHERE id >= {id} LIMIT 2"),
        6 => format!("DELETE FROM {table} WHERE id = {id} LIMIT 1"),
        7..10 => format!("{alter} ADD {column} {ty} {place}"),
        10 => format!("{alter} DROP {column}"),
        11..13 => format!("{alter} MODIFY {column} {ty} {place}"),
        13 => format!("{alter} RENAME COLUMN {column} TO {other}"),
        14 => format!("{alter} RENAME COLUMN {column} TO {other}, RENAME COLUMN {other} TO {column}"),
        15 => format!("{alter} ADD {kind} by_{id} ({column})"),
        16 => format!("{alter} DROP INDEX by_{id}"),
        17 => format!("{alter} ADD CONSTRAINT rule_{id} CHECK ({column} <> {id} + 1)"),
        18 => format!("{alter} DROP CONSTRAINT rule_{id}"),
        19 => format!("{alter} ADD CONSTRAINT link_{id} FOREIGN KEY ({column}) REFERENCES {other_table} (id)"),
        20 => format!("{alter} DROP FOREIGN KEY link_{id}; {alter} DROP FOREIGN KEY child_ibfk_1"),
        21 => format!("RENAME TABLE {table} TO {other_table}"),
        22 => format!("RENAME TABLE {table} TO aside, {other_table} TO {table}, aside TO {other_table}"),
        23 => format!("{alter} {}", if id == "1" { "DROP PRIMARY KEY" } else { "ADD PRIMARY KEY (id)" }),
        24..27 => format!("UPDATE {table} SET {column} = {column} + 10; UPDATE {table} SET {column} = 14 - {column}"),
        27 => format!("UPDATE {table} SET id = 0 WHERE id = {id}"),
        28 => format!("DROP TABLE {table}; CREATE TABLE {other_table} (id INT PRIMARY KEY, a INT)"),
        29 => format!("CREATE OR REPLACE VIEW shown AS SELECT {id} AS n"),
        _ => "CREATE VIEW above AS SELECT n FROM shown".to_owned(),
    }
}

/// The next AUTO_INCREMENT value is left out, since it never goes back.
fn contents(session: &mut Session) -> Vec<String> {
    let mut all = Vec::new();
    for table in run_all(session, "SHOW TABLES") {
        let definition = run_all(session, &format!("SHOW CREATE TABLE {table}")).concat();
        all.push(
            definition.split(" AUTO_INCREMENT=").next().unwrap().split(" DEFAULT CHARSET").next().unwrap().to_owned(),
        );
        let mut rows = run_all(session, &format!("SELECT * FROM {table}"));
        rows.sort();
        all.extend(rows);
    }
    all
}

#[test]
fn a_patch_turns_one_revision_into_the_other() {
    let given = std::env::var("SEEDS").ok();
    let given = given.as_ref().and_then(|text| text.split_once(".."));
    for seed in given.map_or(0..12, |(start, end)| start.parse().unwrap()..end.parse().unwrap()) {
        let (test, mut random) = (TestEngine::new(), StdRng::seed_from_u64(seed));
        let session = &mut test.session();
        run_all(session, TABLES);
        let mut versions = Vec::new();
        for version in 0..3 {
            for _ in 0..if version == 0 { 6 } else { 18 } {
                random_script(&mut random).split("; ").for_each(|sql| drop(try_run(session, sql)));
            }
            run_all(
                session,
                &format!("CALL coppice_commit('--allow-empty', '-Am', 'step'); CALL coppice_tag('v{version}')"),
            );
            versions.push(contents(session));
        }
        for (from, to) in [(0, 1), (1, 2), (2, 0), (2, 1)] {
            let patch = run_all(session, &format!("SELECT statement FROM coppice_patch('v{from}', 'v{to}')"));
            run_all(session, &format!("CALL coppice_checkout('-b', 'v{from}_to_v{to}', 'v{from}')"));
            let story = format!("seed {seed}, from {:#?} by {patch:#?}", versions[from]);
            for sql in &patch {
                try_run(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}, in {story}"));
            }
            assert_eq!(contents(session), versions[to], "{story}");
        }
    }
}
