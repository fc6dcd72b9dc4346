//! Version control that one session's script cannot show: other users, and patches applied to their own base.

use std::net::Ipv4Addr;

use coppice_sql::Session;
use rand::prelude::*;

use crate::support::{TestEngine, try_run};

fn run_all(session: &mut Session, script: &str) -> Vec<String> {
    let run = |sql| try_run(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    script.split("; ").map(run).last().unwrap()
}

fn refusal(session: &mut Session, sql: &str) -> String {
    try_run(session, sql).expect_err(sql).message().to_owned()
}

fn log_in(test: &TestEngine, name: &str) -> Session {
    run_all(&mut test.session(), &format!("CREATE USER {name}; GRANT ALL ON test.* TO {name}"));
    let user = test.engine.accounts().log_in(name, Ipv4Addr::LOCALHOST.into(), Default::default(), |_| true);
    let mut session = test.engine.session(user.unwrap().unwrap());
    session.use_database("test").unwrap();
    session
}

#[test]
fn a_protected_branch_takes_only_merges_from_granted_users() {
    let test = TestEngine::new();
    let (mut owner, mut editor, mut reviewer) = (test.session(), log_in(&test, "editor"), log_in(&test, "reviewer"));
    run_all(&mut owner, "CREATE TABLE t (id INT PRIMARY KEY); CALL coppice_commit('-Am', 'base')");
    assert!(refusal(&mut editor, "CALL coppice_branch('--protect', 'main', 'editor')").contains("administrators"));
    run_all(&mut owner, "CALL coppice_branch('--protect', 'main', 'reviewer')");
    assert_eq!(run_all(&mut editor, "SELECT * FROM coppice_protected_branches"), ["main reviewer"]);

    run_all(
        &mut editor,
        "CALL coppice_checkout('-b', 'fix'); INSERT INTO t VALUES (1); CALL coppice_commit('-am', 'one')",
    );
    assert_eq!(run_all(&mut reviewer, "SELECT active_branch(), COUNT(*) FROM t"), ["main 0"]);
    for sql in ["CALL coppice_branch('-f', 'main', 'fix')", "CALL coppice_branch('-m', 'main', 'old')"] {
        assert!(refusal(&mut editor, sql).contains("protected"), "{sql}");
    }
    run_all(&mut editor, "CALL coppice_checkout('main')");
    assert!(refusal(&mut editor, "CALL coppice_merge('fix')").contains("protected"));
    for sql in [
        "INSERT INTO t VALUES (2)",
        "DROP TABLE t",
        "CALL coppice_commit('--amend', '-m', 'other')",
        "CALL coppice_reset('--hard', 'fix')",
        "CALL coppice_cherry_pick('fix')",
    ] {
        assert!(refusal(&mut reviewer, sql).contains("protected"), "{sql}");
    }
    run_all(&mut reviewer, "CALL coppice_merge('--no-ff', 'fix')");
    let signatures = run_all(&mut owner, "SELECT email FROM coppice_log LIMIT 3");
    assert_eq!(signatures, ["reviewer@localhost", "editor@localhost", "ann@example.com"]);

    run_all(&mut owner, "CALL coppice_branch('--unprotect', 'main')");
    assert_eq!(run_all(&mut editor, "INSERT INTO t VALUES (2); SELECT COUNT(*) FROM t"), ["2"]);
}

#[test]
fn a_session_can_leave_a_branch_that_another_deleted() {
    let test = TestEngine::new();
    let (mut stranded, mut other) = (test.session(), test.session());
    run_all(&mut stranded, "CALL coppice_checkout('-b', 'doomed'); CREATE TABLE t (id INT)");
    assert!(refusal(&mut other, "CALL coppice_branch('-d', 'doomed')").contains("'-D'"));
    run_all(&mut other, "CALL coppice_branch('-D', 'doomed')");
    assert!(refusal(&mut stranded, "INSERT INTO t VALUES (1)").contains("doomed"));
    assert_eq!(run_all(&mut stranded, "CALL coppice_checkout('main'); SELECT active_branch()"), ["main"]);
}

/// Many are refused, which changes nothing.
fn random_statement(random: &mut StdRng) -> String {
    let types = ["INT", "BIGINT NOT NULL", "INT DEFAULT 2", "VARCHAR(9) DEFAULT '3'", "DECIMAL(6,2)", "FLOAT", "TEXT"];
    let mut any = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let [table, other_table] = [(); 2].map(|()| any(&["keyed", "keyed", "bag", "spare"]));
    let [column, other] = [(); 2].map(|()| any(&["a", "b", "c", "`d e`"]));
    let (ty, value, id) = (any(&types), any(&["1", "2", "1.1", "NULL", r"'it''s\\'"]), any(&["1", "2", "3", "4"]));
    let place = any(&["", "", "FIRST", "AFTER id"]);
    match random.random_range(0..20) {
        0..3 => format!("INSERT INTO {table} (id, {column}) VALUES ({id}, {value})"),
        3..6 => format!("UPDATE {table} SET {column} = {value} WHERE id >= {id} LIMIT 2"),
        6 => format!("DELETE FROM {table} WHERE id = {id} LIMIT 1"),
        7..10 => format!("ALTER TABLE {table} ADD {column} {ty} {place}"),
        10 => format!("ALTER TABLE {table} DROP {column}"),
        11..13 => format!("ALTER TABLE {table} MODIFY {column} {ty} {place}"),
        13 => format!("ALTER TABLE {table} RENAME COLUMN {column} TO {other}"),
        14 => format!("ALTER TABLE {table} ADD INDEX by_{id} ({column})"),
        15 => format!("ALTER TABLE {table} DROP INDEX by_{id}"),
        16 => format!("ALTER TABLE {table} ADD CONSTRAINT {table}_{id} CHECK (id <> {id})"),
        17 => format!("RENAME TABLE {table} TO {other_table}"),
        18 => format!(
            "ALTER TABLE {table} {} PRIMARY KEY {}",
            if id == "1" { "DROP" } else { "ADD" },
            if id == "1" { "" } else { "(id)" }
        ),
        _ => format!("CREATE OR REPLACE VIEW shown AS SELECT {id}"),
    }
}

/// Keys and constraints in any order.
fn contents(session: &mut Session) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for table in run_all(session, "SHOW TABLES") {
        let definition = run_all(session, &format!("SHOW CREATE TABLE {table}")).concat();
        all.push(definition.lines().map(|line| line.trim_end_matches(',').to_owned()).collect::<Vec<_>>());
        all.push(run_all(session, &format!("SELECT * FROM {table}")));
    }
    all.iter_mut().for_each(|lines| lines.sort());
    all
}

#[test]
fn a_patch_turns_one_revision_into_the_other() {
    for seed in 0..6 {
        let (test, mut random) = (TestEngine::new(), StdRng::seed_from_u64(seed));
        let session = &mut test.session();
        run_all(
            session,
            "CREATE TABLE keyed (id INT PRIMARY KEY, a INT, b VARCHAR(9)); CREATE TABLE bag (id INT, a FLOAT, b TEXT); \
             INSERT INTO keyed VALUES (1, 1, 'x'), (2, 2, NULL); INSERT INTO bag VALUES (1, 0.1, ''), (1, 0.1, ''), (3, 3, '3')",
        );
        let mut versions = Vec::new();
        for version in 0..3 {
            (0..14).for_each(|_| drop(try_run(session, &random_statement(&mut random))));
            run_all(
                session,
                &format!("CALL coppice_commit('--allow-empty', '-Am', 'step'); CALL coppice_tag('v{version}')"),
            );
            versions.push(contents(session));
        }
        for (from, to) in [(0, 1), (1, 2), (2, 0)] {
            let patch = run_all(session, &format!("SELECT statement FROM coppice_patch('v{from}', 'v{to}')"));
            run_all(session, &format!("CALL coppice_checkout('-b', 'from{from}', 'v{from}')"));
            for sql in &patch {
                try_run(session, sql).unwrap_or_else(|error| panic!("seed {seed}: {sql}: {error}, in {patch:#?}"));
            }
            assert_eq!(contents(session), versions[to], "seed {seed}: {patch:#?}");
        }
    }
}
