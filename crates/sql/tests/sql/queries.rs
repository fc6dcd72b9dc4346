//! What the cases cannot show: the plans that queries get, tables of several row groups, and the limits.

use coppice_sql::Session;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{TestEngine, try_run};

const FACT_COUNT: i64 = 140_000;

fn run(session: &mut Session, sql: &str) -> Vec<String> {
    try_run(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
}

fn analytic_session(engine: &TestEngine) -> Session {
    let mut session = engine.session();
    run(&mut session, "SET coppice_query_path = 'ANALYTIC'");
    session
}

/// The `day` of fact `id`. It rises with the key, so that row groups have narrow bounds.
fn day(id: i64) -> Option<i64> {
    (id % 11 != 0 || id > 70_000).then_some(id / 1000)
}

/// `facts` refers to `shops`, and `shops` to `towns`.
fn add_star(session: &mut Session) {
    for statement in [
        "CREATE TABLE shops (id INT PRIMARY KEY, town INT)",
        "INSERT INTO shops WITH RECURSIVE n AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 399) \
         SELECT i, i % 20 FROM n",
        "CREATE TABLE towns (id INT PRIMARY KEY, name VARCHAR(9))",
        "INSERT INTO towns SELECT DISTINCT town, CONCAT('town ', town) FROM shops",
        "CREATE TABLE facts (id INT PRIMARY KEY, day INT, shop INT)",
        "INSERT INTO facts SELECT i, IF(i % 11 <> 0 OR i > 70000, i DIV 1000, NULL), i % 400 \
         FROM (SELECT a.id * 400 + b.id AS i FROM shops a, shops b WHERE a.id < 350) n",
    ] {
        run(session, statement);
    }
}

type DayTest<'a> = &'a dyn Fn(Option<i64>) -> bool;

#[test]
fn large_tables_are_pruned_and_joined_as_a_plain_model_says() {
    let engine = TestEngine::new();
    let mut session = analytic_session(&engine);
    add_star(&mut session);
    let mut random = StdRng::seed_from_u64(1);
    // Row groups end near days 65 and 131.
    for low in [0, 64, 65, 66, 131, 139] {
        let high = low + random.random_range(0..80);
        let conditions: [(String, DayTest); 5] = [
            (format!("day BETWEEN {low} AND {high}"), &|day| day.is_some_and(|day| (low..=high).contains(&day))),
            (format!("NOT (day > {low}.5 AND day <> {high})"), &|day| day.is_some_and(|day| day <= low || day == high)),
            (format!("day IS NULL OR day < {low}"), &|day| day.is_none_or(|day| day < low)),
            (format!("NOT day <=> {high}"), &|day| day != Some(high)),
            (format!("day NOT IN ({low}, {high})"), &|day| day.is_some_and(|day| day != low && day != high)),
        ];
        for (condition, holds) in conditions {
            let count = (0..FACT_COUNT).filter(|id| holds(day(*id))).count();
            let found = run(&mut session, &format!("SELECT COUNT(*) FROM facts WHERE {condition}"));
            assert_eq!(found, [count.to_string()], "{condition}");
        }
    }

    let join = "SELECT COUNT(*), SUM(day) FROM facts f, towns t, shops s \
        WHERE f.shop = s.id AND s.town = t.id AND t.name = 'town 3'";
    let in_town = || (0..FACT_COUNT).filter(|id| id % 20 == 3);
    assert_eq!(run(&mut session, join), [format!("{} {}", in_town().count(), in_town().filter_map(day).sum::<i64>())]);
    // The small tables are joined with each other first, whatever the order of FROM.
    let plan = run(&mut session, &format!("EXPLAIN {join}"));
    let depth = |table: &str| plan.iter().find_map(|line| line.find(&format!("Scan: {table} "))).unwrap();
    assert_eq!(depth("shops"), depth("towns"), "{plan:#?}");

    // The facts are grouped by shop before the join. A shop with none is still a row.
    let totals = "SELECT town, COUNT(*), COUNT(day), SUM(day) FROM shops s \
        LEFT JOIN facts f ON f.shop = s.id AND f.shop <> 3 GROUP BY town HAVING COUNT(*) < 7000";
    let kept = || in_town().filter(|id| id % 400 != 3);
    let (days, sum) = (kept().filter_map(day).count(), kept().filter_map(day).sum::<i64>());
    assert_eq!(run(&mut session, totals), [format!("3 {} {days} {sum}", kept().count() + 1)]);
    let plan = run(&mut session, &format!("EXPLAIN {totals}"));
    assert_eq!(plan.iter().filter(|line| line.contains("GroupBy")).count(), 2, "{plan:#?}");

    assert_eq!(run(&mut session, "SELECT id FROM facts LIMIT 2 OFFSET 70000"), ["70000", "70001"]);
    assert_eq!(run(&mut session, "SELECT id FROM facts ORDER BY day DESC, id LIMIT 2"), ["139000", "139001"]);
    assert_eq!(run(&mut session, "SELECT id FROM facts ORDER BY day, id DESC LIMIT 1"), ["69993"]);
}

#[test]
fn conditions_reach_the_scans_and_unread_joins_vanish() {
    let engine = TestEngine::new();
    let mut session = analytic_session(&engine);
    run(&mut session, "CREATE TABLE a (id INT PRIMARY KEY, x INT)");
    run(&mut session, "CREATE TABLE b (id INT PRIMARY KEY, y INT)");
    let mut scans = |query: &str| {
        let mut plan = run(&mut session, &format!("EXPLAIN {query}"));
        plan.retain(|line| line.contains("Scan: "));
        plan
    };
    for query in [
        "SELECT * FROM a, b WHERE (a.id = b.id AND x = 1 AND y = 2) OR (a.id = b.id AND x = 3 AND y = 4)",
        "SELECT (SELECT COUNT(*) FROM b WHERE y = a.id) FROM a WHERE id = 7",
        "SELECT * FROM (SELECT x FROM a GROUP BY x UNION ALL SELECT y FROM b) u WHERE x > 5",
    ] {
        let scans = scans(query);
        assert!(scans.len() == 2 && scans.iter().all(|scan| scan.contains("where")), "{query}: {scans:#?}");
    }
    assert_eq!(scans("SELECT x FROM a LEFT JOIN b ON b.id = x").len(), 1);
    assert_eq!(scans("SELECT x FROM a LEFT JOIN b ON b.y = x").len(), 2);
}

#[test]
fn queries_that_would_grow_without_bound_are_refused() {
    let engine = TestEngine::new();
    let mut session = analytic_session(&engine);
    run(&mut session, "CREATE TABLE t (id INT PRIMARY KEY)");
    run(&mut session, "INSERT INTO t VALUES (1), (2)");
    let subqueries = |count: usize| {
        let items: Vec<_> =
            (0..count).map(|item| format!("(SELECT MAX(id) + {item} FROM t u WHERE u.id < t.id)")).collect();
        format!("SELECT COALESCE({}) FROM t ORDER BY id", items.join(", "))
    };
    assert_eq!(run(&mut session, &subqueries(30)), ["NULL", "1"]);
    assert_eq!(try_run(&mut session, &subqueries(300)).unwrap_err().code(), 1473);
}
