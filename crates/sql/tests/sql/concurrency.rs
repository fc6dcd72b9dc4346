//! Several sessions at once: snapshots, locks, deadlocks and KILL.

use std::io::{self, Read, Seek, SeekFrom};
use std::net::Ipv4Addr;
use std::thread;

use coppice_sql::{Outcome, Session};

use crate::support::{TestEngine, error_code, run, run_all, try_run};

fn accounts() -> (TestEngine, Session, Session) {
    let engine = TestEngine::new();
    let (mut first, second) = (engine.session(), engine.session());
    run(&mut first, "CREATE TABLE t (id INT PRIMARY KEY, n INT, owner INT, KEY (n))");
    run(&mut first, "INSERT INTO t (id, n) VALUES (1, 0), (2, 0)");
    (engine, first, second)
}

fn wait_until_running(observer: &mut Session, id: u32) {
    let query = format!("SELECT 1 FROM information_schema.processlist WHERE id = {id} AND command = 'Query'");
    while run(observer, &query).is_empty() {
        thread::yield_now();
    }
}

/// Runs `work` in four sessions at once, and gathers what it returns.
fn in_four_sessions<T: Send>(engine: &TestEngine, work: impl Fn(&mut Session) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|_| scope.spawn(|| work(&mut engine.session()))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn concurrent_increments_all_count() {
    let (engine, mut session, _) = accounts();
    in_four_sessions(&engine, |session| {
        for _ in 0..10 {
            run(session, "UPDATE t SET n = n + 1 WHERE id = 1");
            run(session, "INSERT INTO t (id, n) VALUES (1, 0) ON DUPLICATE KEY UPDATE n = n + 1");
            run(session, "UPDATE t JOIN t AS twin USING (id) SET t.n = twin.n + 1 WHERE id = 1");
            run(session, "BEGIN");
            let n: u32 = run(session, "SELECT n FROM t WHERE id = 1 FOR UPDATE")[0].parse().unwrap();
            run(session, &format!("UPDATE t SET n = {} WHERE id = 1", n + 1));
            run(session, "COMMIT");
        }
    });
    assert_eq!(run(&mut session, "SELECT id, n FROM t WHERE n > 0"), ["1 160"]);
}

#[test]
fn each_job_of_a_queue_is_taken_once() {
    let (engine, mut session, _) = accounts();
    (3..=40).for_each(|id| drop(run(&mut session, &format!("INSERT INTO t (id) VALUES ({id})"))));
    in_four_sessions(&engine, |session| {
        for _ in 0..10 {
            run(session, "UPDATE t SET owner = CONNECTION_ID() WHERE owner IS NULL ORDER BY id LIMIT 1");
            assert_eq!(run(session, "SELECT ROW_COUNT()"), ["1"]);
        }
    });
    assert_eq!(run(&mut session, "SELECT COUNT(*) FROM t GROUP BY owner"), ["10"; 4]);
}

#[test]
fn the_rows_of_one_insert_get_consecutive_ids() {
    let (engine, mut session, _) = accounts();
    run(&mut session, "CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, place INT)");
    in_four_sessions(&engine, |session| {
        for _ in 0..5 {
            run(session, "INSERT INTO log (place) VALUES (0), (1), (2)");
            let own = "SELECT id - LAST_INSERT_ID() = place FROM log WHERE id BETWEEN LAST_INSERT_ID() AND LAST_INSERT_ID() + 2";
            assert_eq!(run(session, own), ["1"; 3]);
        }
    });
}

#[test]
fn reads_see_a_snapshot_and_writes_the_latest_rows() {
    let (_engine, mut reader, mut writer) = accounts();
    run(&mut reader, "BEGIN");
    assert_eq!(run(&mut reader, "SELECT SUM(n) FROM t"), ["0"]);
    run(&mut writer, "UPDATE t SET n = 5");
    assert_eq!(run(&mut reader, "SELECT SUM(n) FROM t"), ["0"]);
    run(&mut reader, "UPDATE t SET n = n + 1 WHERE id = 1");
    assert_eq!(run(&mut reader, "SELECT id, n FROM t WHERE n >= 0 ORDER BY n"), ["2 0", "1 6"]);
    assert_eq!(run(&mut writer, "SELECT n FROM t"), ["5", "5"]);
    run(&mut reader, "COMMIT");
    assert_eq!(run(&mut writer, "SELECT n FROM t ORDER BY id"), ["6", "5"]);

    run(&mut reader, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED");
    run(&mut reader, "BEGIN");
    assert_eq!(run(&mut reader, "SELECT COUNT(*) FROM t"), ["2"]);
    run(&mut writer, "DELETE FROM t");
    assert_eq!(run(&mut reader, "SELECT COUNT(*) FROM t"), ["0"]);
}

#[test]
fn a_deadlock_rolls_back_exactly_one_transaction() {
    let (_engine, mut first, mut second) = accounts();
    for (session, id) in [(&mut first, 1), (&mut second, 2)] {
        run(session, "BEGIN");
        run(session, &format!("UPDATE t SET n = n + 1 WHERE id = {id}"));
    }
    let cross = |session: &mut Session, id: u32| {
        let code = try_run(session, &format!("UPDATE t SET n = n + 1 WHERE id = {id}")).err().map(|error| error.code());
        assert_eq!(session.in_transaction(), code.is_none());
        run(session, "COMMIT");
        code
    };
    let mut codes = thread::scope(|scope| {
        let other = scope.spawn(|| cross(&mut second, 1));
        [cross(&mut first, 2), other.join().unwrap()]
    });
    codes.sort();
    assert_eq!(codes, [None, Some(1213)]);
    assert_eq!(run(&mut first, "SELECT n FROM t"), ["1", "1"]);
}

#[test]
fn a_lock_timeout_undoes_only_its_statement() {
    let (_engine, mut holder, mut waiter) = accounts();
    run(&mut holder, "BEGIN");
    run(&mut holder, "SELECT * FROM t WHERE id = 2 FOR UPDATE");
    run(&mut waiter, "SET autocommit = 0, innodb_lock_wait_timeout = 0");
    run(&mut waiter, "INSERT INTO t (id, n) VALUES (3, 0)");
    assert_eq!(error_code(&mut waiter, "UPDATE t SET n = 9"), 1205);
    assert_eq!(error_code(&mut waiter, "SELECT * FROM t WHERE id = 2 FOR UPDATE NOWAIT"), 3572);
    assert_eq!(run(&mut waiter, "SELECT id FROM t ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED"), ["1", "3"]);
    run(&mut waiter, "COMMIT");
    assert_eq!(run(&mut waiter, "SELECT n FROM t"), ["0"; 3]);
}

#[test]
fn kill_stops_a_lock_wait_and_a_long_query() {
    let (_engine, mut killer, mut victim) = accounts();
    run(&mut killer, "BEGIN");
    run(&mut killer, "DELETE FROM t WHERE id = 1");
    run(&mut victim, "SET cte_max_recursion_depth = 1000000000");
    let endless = "WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) SELECT MAX(i) FROM r";
    for statement in ["DELETE FROM t WHERE id = 1", endless] {
        let id = victim.id();
        thread::scope(|scope| {
            let code = scope.spawn(|| error_code(&mut victim, statement));
            wait_until_running(&mut killer, id);
            run(&mut killer, &format!("KILL QUERY {id}"));
            assert_eq!(code.join().unwrap(), 1317);
        });
    }
    assert_eq!(run(&mut victim, "SELECT COUNT(*) FROM t"), ["2"]);
}

#[test]
fn inserts_survive_changes_of_schema_beside_them() {
    let (engine, mut session, _) = accounts();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut inserter = engine.session();
            (3..60).for_each(|id| drop(run(&mut inserter, &format!("INSERT INTO t (id, n) VALUES ({id}, {id})"))));
        });
        for round in 0..8 {
            run(&mut session, &format!("ALTER TABLE t ADD c{round} VARCHAR(5) DEFAULT 'x' FIRST"));
        }
    });
    assert_eq!(run(&mut session, "SELECT COUNT(*) FROM t WHERE id = n AND c0 = 'x' AND c7 = 'x'"), ["57"]);
}

#[test]
fn a_named_lock_has_one_holder_and_ends_with_its_session() {
    let (_engine, mut first, mut second) = accounts();
    assert_eq!(run(&mut first, "SELECT GET_LOCK('m', 0), GET_LOCK('m', 0), RELEASE_LOCK('m')"), ["1 1 1"]);
    assert_eq!(run(&mut second, "SELECT GET_LOCK('m', 0), RELEASE_LOCK('m'), IS_FREE_LOCK('m')"), ["0 0 0"]);
    drop(first);
    assert_eq!(run(&mut second, "SELECT RELEASE_LOCK('m'), GET_LOCK('m', 0)"), ["NULL 1"]);
}

#[test]
fn serializable_transactions_keep_what_they_read_from_changing() {
    let (_engine, mut first, mut second) = accounts();
    for session in [&mut first, &mut second] {
        run(session, "SET transaction_isolation = 'SERIALIZABLE', innodb_lock_wait_timeout = 0");
        run(session, "BEGIN");
        assert_eq!(run(session, "SELECT COUNT(*) FROM t WHERE n = 0"), ["2"]);
    }
    // Under snapshots each could change a row that the other counted on, or add one.
    assert_eq!(error_code(&mut first, "UPDATE t SET n = 1 WHERE id = 1"), 1205);
    assert_eq!(error_code(&mut second, "INSERT INTO t (id, n) VALUES (3, 0)"), 1205);
    run(&mut second, "COMMIT");
    run(&mut first, "UPDATE t SET n = 1 WHERE id = 1");
    assert_eq!(run(&mut second, "SELECT SUM(n) FROM t"), ["0"]);
    run(&mut second, "BEGIN");
    assert_eq!(error_code(&mut second, "SELECT SUM(n) FROM t"), 1205);
    run(&mut first, "COMMIT");
    assert_eq!(run(&mut second, "SELECT SUM(n) FROM t"), ["1"]);
}

/// The file of LOAD DATA LOCAL is read within the statement.
struct PanickingFile;

impl Read for PanickingFile {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("the file broke")
    }
}

impl Seek for PanickingFile {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Ok(0)
    }
}

#[test]
fn a_panic_fails_its_statement_alone() {
    let (engine, mut other, _) = accounts();
    let root = engine.engine.accounts().log_in("root", Ipv4Addr::LOCALHOST.into(), Default::default(), |_| true);
    let mut session = engine.engine.session(root.unwrap().unwrap());
    run_all(&mut session, "USE test; BEGIN; INSERT INTO t (id) VALUES (3)");
    let Ok(Outcome::LocalFile(load)) = session.execute(b"LOAD DATA LOCAL INFILE 'rows' INTO TABLE t") else {
        panic!("no file was asked for")
    };
    let error = session.load_local(&load, &mut PanickingFile).unwrap_err();
    assert_eq!((error.code(), error.message()), (1815, "Internal error: the file broke"));
    run_all(&mut session, "INSERT INTO t (id) VALUES (4); COMMIT");
    assert_eq!(run_all(&mut other, "UPDATE t SET n = 1; SELECT SUM(id * n) FROM t"), ["10"]);
}
