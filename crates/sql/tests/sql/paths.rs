//! The row path, its cached plans and the analytic path give the same answers and make the same changes.

use coppice_sql::Session;
use coppice_types::Value;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{TestEngine, error_code, lines_of, run, try_run};

/// Each column, with values that it may hold and then others that it is only compared with.
const COLUMNS: &[(&str, &[&str], &[&str])] = &[
    ("a", &["0", "1", "2", "3", "-1"], &["1.5", "'2'", "NULL", "99999999999", "2e0"]),
    ("b", &["''", "'a'", "'ab'", "'b'", "'B'", "'1'"], &["'a '", "0", "NULL", "'abcdefgh'"]),
    ("c", &["0", "1", "7", "255", "NULL"], &["-1", "256", "6.5", "'7x'"]),
    ("d", &["'2024-01-01'", "'2024-02-29'", "NULL"], &["'2024-01-01 10:00:00'", "20240229", "'2024-1-1'"]),
    ("e", &["1.50", "-2.25", "0", "NULL"], &["1.5", "1.501", "1", "1.5e0"]),
];

struct Generator(StdRng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    fn row(&mut self) -> String {
        format!("({})", COLUMNS.iter().map(|(_, values, _)| self.pick(values)).collect::<Vec<_>>().join(", "))
    }

    fn comparison(&mut self) -> String {
        let (name, held, others) = COLUMNS.choose(&mut self.0).unwrap();
        let values = [*held, *held, *others].concat();
        let (first, second) = (self.pick(&values), self.pick(&values));
        match self.0.random_range(0..8) {
            0 => format!("t.{name} IN ({first}, {second})"),
            1 => format!("t.{name} BETWEEN {first} AND {second}"),
            2 => format!("(t.{name} = {first} OR t.{name} = {second})"),
            3 => format!("t.{name} {}", self.pick(&["IS NULL", "IS NOT NULL"])),
            _ => format!("t.{name} {} {first}", self.pick(&["=", "=", "=", "<", "<=", ">", ">=", "<=>", "<>"])),
        }
    }

    fn statement(&mut self) -> String {
        let filter = (0..self.0.random_range(1..3)).map(|_| self.comparison()).collect::<Vec<_>>().join(" AND ");
        let order =
            self.pick(&["a, b", "a DESC, b DESC", "c, a, b", "c DESC, a DESC, b DESC", "d, e, b, a", "b DESC, a"]);
        let link = self.pick(&["u.a = t.c", "u.c = t.a", "u.a = t.a AND u.b > t.b", "u.d <=> t.d", "u.e = t.a"]);
        match self.0.random_range(0..12) {
            0 | 1 => format!("SELECT * FROM t WHERE {filter}"),
            2 | 3 => format!("SELECT * FROM t WHERE {filter} ORDER BY {order} LIMIT 1, 3"),
            4 => format!(
                "SELECT {} FROM t WHERE {filter}",
                self.pick(&["MIN(a)", "MAX(c)", "MIN(c)", "MAX(b)", "COUNT(*)"])
            ),
            5 => format!("SELECT c, COUNT(DISTINCT b), SUM(e) FROM t WHERE {filter} GROUP BY c"),
            6 => format!("SELECT * FROM t {} JOIN t u ON {link} WHERE {filter}", self.pick(&["", "LEFT", "RIGHT"])),
            7 => format!(
                "SELECT a, b FROM t WHERE {filter} AND {} EXISTS (SELECT 1 FROM t u WHERE {link})",
                self.pick(&["", "NOT"])
            ),
            8 => format!(
                "UPDATE t SET c = {}, e = c / 100 WHERE {filter} ORDER BY {order} LIMIT 4",
                self.pick(COLUMNS[2].1)
            ),
            9 => format!("DELETE FROM t WHERE {filter} ORDER BY {order} LIMIT 2"),
            _ => format!("REPLACE INTO t VALUES {}, {}", self.row(), self.row()),
        }
    }
}

fn answer(session: &mut Session, sql: &str) -> Result<Vec<String>, u16> {
    let mut rows = try_run(session, sql).map_err(|error| error.code())?;
    if !sql.contains("ORDER BY") {
        rows.sort();
    }
    Ok(rows)
}

#[test]
fn generated_statements_agree_on_both_paths() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator(StdRng::seed_from_u64(seed));
    let engines = [TestEngine::new(), TestEngine::new()];
    let [mut rows, mut analytic] = [engines[0].session(), engines[1].session()];
    let values: Vec<_> = (0..40).map(|_| generator.row()).collect();
    for (session, path) in [(&mut rows, "ROWS"), (&mut analytic, "ANALYTIC")] {
        run(session, &format!("SET coppice_query_path = {path}"));
        run(
            session,
            "CREATE TABLE t (a INT, b VARCHAR(4), c TINYINT UNSIGNED, d DATE, e DECIMAL(4,2), PRIMARY KEY (a, b))",
        );
        run(session, &format!("INSERT IGNORE INTO t VALUES {}", values.join(", ")));
        run(session, "ALTER TABLE t ADD KEY (c), ADD KEY (d, e), ADD KEY (b)");
        run(session, "BEGIN");
    }
    for _ in 0..600 {
        let sql = generator.statement();
        let expected = answer(&mut analytic, &sql);
        // The third run of a query is the first with a cached plan.
        for _ in 0..if sql.starts_with("SELECT") { 3 } else { 1 } {
            assert_eq!(answer(&mut rows, &sql), expected, "seed {seed}: {sql}");
        }
    }
    assert_eq!(answer(&mut rows, "SELECT * FROM t"), answer(&mut analytic, "SELECT * FROM t"));
}

fn numbers(session: &mut Session) {
    run(session, "CREATE TABLE digit (i INT)");
    run(session, "INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)");
    run(
        session,
        "CREATE VIEW number AS SELECT a.i + 10 * b.i + 100 * c.i + 1000 * d.i AS i FROM digit a, digit b, digit c, digit d WHERE d.i < 5",
    );
}

#[test]
fn bulk_writes_do_what_row_writes_do() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    numbers(&mut session);
    let mut outcomes = Vec::new();
    for (path, key) in [("ROWS", "PRIMARY KEY"), ("AUTO", "PRIMARY KEY"), ("AUTO", "UNIQUE")] {
        run(&mut session, &format!("SET coppice_query_path = {path}"));
        run(&mut session, "DROP TABLE IF EXISTS t");
        let columns =
            "i INT, n SMALLINT NOT NULL DEFAULT 7 CHECK (n <> 13), s VARCHAR(9), twice INT AS (2 * n), KEY (n)";
        run(&mut session, &format!("CREATE TABLE t (id INT AUTO_INCREMENT {key}, {columns})"));
        let mut seen = Vec::new();
        for statement in [
            "INSERT INTO t (i, s) SELECT i, i / 4 FROM number ORDER BY i",
            "UPDATE t SET n = i % 9, s = CONCAT(n, '-', LEFT(s, 2)) WHERE i % 3 > 0",
            "UPDATE t SET n = 7 WHERE i < 4000",
            "UPDATE t JOIN digit ON digit.i > t.n SET s = DEFAULT",
            "UPDATE t SET n = i * 10",
            "UPDATE t SET n = i",
            "UPDATE t SET n = NULLIF(i + 20, 4000)",
            "INSERT INTO t (id, i) SELECT i + 5000, i FROM number",
            "INSERT IGNORE INTO t (id, i, n) SELECT 4990 + i DIV 2, 2 * i + 1, i * 20 FROM number ORDER BY i",
            "INSERT INTO t (id, i) SELECT i + 9000, 1 FROM number",
            "DELETE FROM t WHERE i % 2 = 1",
        ] {
            let result = try_run(&mut session, statement).map_err(|error| error.code());
            seen.push(format!("{statement}: {result:?} {:?}", run(&mut session, "SELECT ROW_COUNT()")));
        }
        seen.extend(run(&mut session, "SELECT * FROM t ORDER BY id"));
        seen.extend(run(&mut session, "SELECT COUNT(*) FROM t WHERE n = 2"));
        outcomes.push(seen);
    }
    assert_eq!(outcomes[0].len(), 11 + 2500 + 1);
    outcomes[1..].iter().flat_map(|bulk| bulk.iter().zip(&outcomes[0])).for_each(|(bulk, rows)| assert_eq!(bulk, rows));
}

#[test]
fn a_bulk_insert_ignore_keeps_the_first_row_of_each_key() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    numbers(&mut session);
    run(&mut session, "CREATE TABLE t (id INT PRIMARY KEY, i INT, small TINYINT NOT NULL)");
    run(&mut session, "INSERT INTO t VALUES (7, -1, 0)");
    run(&mut session, "INSERT IGNORE INTO t SELECT i % 2000, i, NULLIF(i, 3) FROM number ORDER BY i");
    assert_eq!(
        run(&mut session, "SELECT ROW_COUNT(), COUNT(*), SUM(i = id), MAX(small) FROM t"),
        ["1999 2000 1999 127"]
    );
    assert_eq!(run(&mut session, "SELECT i, small FROM t WHERE id IN (3, 7)"), ["3 0", "-1 0"]);
}

#[test]
fn an_update_may_read_an_older_version_of_its_own_table() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    run(&mut session, "CREATE TABLE t (id INT PRIMARY KEY, v INT)");
    run(&mut session, "INSERT INTO t VALUES (1, 10)");
    run(&mut session, "CALL dolt_commit('-Am', 'ten')");
    run(&mut session, "UPDATE t SET v = 20");
    run(&mut session, "UPDATE t JOIN t AS OF 'HEAD' old USING (id) SET t.v = old.v + 1");
    assert_eq!(run(&mut session, "SELECT v FROM t"), ["11"]);
}

#[test]
fn a_cached_plan_does_not_keep_the_time() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    run(
        &mut session,
        "CREATE TABLE t (id INT PRIMARY KEY, a DATETIME(6) DEFAULT NOW(6), b DATETIME(6), u CHAR(36) DEFAULT (UUID()))",
    );
    let mut times = std::collections::BTreeSet::new();
    for id in 0..5 {
        run(&mut session, &format!("INSERT INTO t (id) VALUES ({id})"));
        run(&mut session, &format!("UPDATE t SET b = NOW(6) WHERE id = {id}"));
        times.extend(run(&mut session, "SELECT NOW(6) FROM t WHERE id = 0"));
    }
    assert_eq!(times.len(), 5);
    assert_eq!(run(&mut session, "SELECT COUNT(DISTINCT a), COUNT(DISTINCT b), COUNT(DISTINCT u) FROM t"), ["5 5 5"]);
}

#[test]
fn small_queries_take_the_row_path_and_large_ones_do_not() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    numbers(&mut session);
    run(&mut session, "CREATE TABLE t (PRIMARY KEY (id), KEY (k)) SELECT i AS id, i DIV 2 AS k FROM number");
    for (query, expected) in [
        ("* FROM t WHERE id IN (1, 2)", "Read t: lookup in PRIMARY"),
        ("* FROM t WHERE k BETWEEN 3 AND 9", "Read t: range of k"),
        ("* FROM t ORDER BY k DESC LIMIT 3", "Limit Read t: all of k, backwards"),
        ("MAX(id) FROM t", "Group Limit Read t: all of PRIMARY, backwards"),
        ("* FROM t JOIN t u ON u.id = t.k WHERE u.id = 5", "Lookup join"),
    ] {
        let plan = run(&mut session, &format!("EXPLAIN SELECT {query}")).join(" ");
        assert!(plan.split_whitespace().collect::<Vec<_>>().join(" ").contains(expected), "{query}: {plan}");
    }
    for query in ["SELECT SUM(k) FROM t", "SELECT * FROM t WHERE id > 10", "SELECT * FROM t WHERE k + id < 0 LIMIT 1"] {
        assert!(matches!(session.execute(query.as_bytes()), Ok(coppice_sql::Outcome::Batches(_))), "{query}");
    }
}

#[test]
fn a_prepared_statement_follows_its_tables_and_parameters() {
    let engine = TestEngine::new();
    let (mut session, mut other) = (engine.session(), engine.session());
    run(&mut session, "CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(5,2))");
    let mut insert = session.prepare(b"INSERT INTO t (id, v) VALUES (?, ? + 1)").unwrap();
    let mut select = session.prepare(b"SELECT *, ROUND(v, ?) FROM t WHERE id = ? LIMIT ?").unwrap();
    assert_eq!((select.parameter_count(), select.columns().len()), (3, 3));
    let mut round_trip = |id: i64, value: Value, digits: i64| {
        session.execute_prepared(&mut insert, &[id.into(), value]).unwrap();
        let outcome = session.execute_prepared(&mut select, &[digits.into(), id.into(), 1_i64.into()]);
        lines_of(outcome.unwrap()).unwrap().concat()
    };
    assert_eq!(round_trip(1, 0.26.into(), 1), "1 1.26 1.3");
    assert_eq!(round_trip(2, Value::Null, 1), "2 NULL NULL");
    assert_eq!(round_trip(3, "2.5".into(), 0), "3 3.50 4");
    run(&mut other, "ALTER TABLE t ADD s CHAR(1) DEFAULT 'x' FIRST");
    assert_eq!(round_trip(4, "2.5".into(), 2), "x 4 3.50 3.50");
    assert_eq!(session.prepare(b"SELECT nothing FROM t WHERE id = ?").err().map(|error| error.code()), Some(1054));
    run(&mut other, "DROP DATABASE test");
    assert_eq!(error_code(&mut session, "SELECT * FROM t WHERE id = 1"), 1049);
    run(&mut other, "CREATE DATABASE test");
    assert_eq!(
        session.execute_prepared(&mut insert, &[5_i64.into(), "1".into()]).err().map(|it| it.code()),
        Some(1146)
    );
}

#[test]
fn the_deepest_statements_accepted_need_no_large_stack() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    run(&mut session, "CREATE TABLE t (a INT PRIMARY KEY)");
    run(&mut session, "INSERT INTO t VALUES (1)");
    for path in ["ROWS", "ANALYTIC"] {
        run(&mut session, &format!("SET coppice_query_path = {path}"));
        assert_eq!(run(&mut session, &format!("SELECT {}a FROM t", "a + ".repeat(489))), ["490"]);
        assert_eq!(run(&mut session, &format!("SELECT {}a{} FROM t", "ABS(".repeat(99), ")".repeat(99))), ["1"]);
        assert_eq!(run(&mut session, &format!("SELECT a FROM t WHERE {}a = 1", "a + 1 = 0 OR ".repeat(3000))), ["1"]);
        assert_eq!(run(&mut session, &format!("SELECT a FROM t{}", " UNION SELECT a FROM t".repeat(150))), ["1"]);
    }
    assert_eq!(error_code(&mut session, &format!("SELECT {}a FROM t", "a + ".repeat(501))), 1473);
}
