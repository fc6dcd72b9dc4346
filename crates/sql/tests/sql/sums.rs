//! The short cuts of a grouping give what the long way gives: sums in 64 bits, and keys in the table's order.

use crate::support::{TestEngine, try_run};

#[test]
fn sums_of_decimals_are_exact_in_64_bits_and_beyond() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    let mut run = |sql: &str| try_run(&mut session, sql).unwrap();
    run("CREATE TABLE t (id INT PRIMARY KEY, g INT, price DECIMAL(10,2), rate DECIMAL(4,3), big DECIMAL(30,2))");
    let row = |id: i64| {
        let rate = if id % 13 == 0 { "NULL".to_owned() } else { format!("0.{:03}", id * 7 % 1000) };
        format!("({id}, {}, {}.{:02}, {rate}, {}.07)", id % 3, id * 7919 % 9001 - 4000, id % 100, id << 45)
    };
    run(&format!("INSERT INTO t VALUES {}", Vec::from_iter((0..600).map(row)).join(",")));
    run("CALL dolt_commit('-Am', 'add')");
    // Stored values at an older scale, a column that old rows lack, and rows in the overlay.
    run("ALTER TABLE t MODIFY price DECIMAL(14,4), ADD fee DECIMAL(5,2) DEFAULT 1.25");
    run("INSERT INTO t VALUES (900, 1, 0.0001, -9.999, -1, NULL)");
    let terms = [
        ("price", true),
        ("price * (1 - rate) + fee", true),
        ("id * rate - 0.5", true),
        ("big", true),
        ("big + big", true),
        ("big * 5", false),
        ("big * rate", false),
        ("price / 3", false),
    ];
    for (term, is_narrow) in terms {
        for query in [
            format!("SELECT g, SUM({term}), AVG({term}), MAX(price) FROM t WHERE rate < 0.9 GROUP BY g ORDER BY g"),
            format!("SELECT SUM(DISTINCT {term}), SUM({term}), STDDEV(g) > 0 FROM t WHERE id > 1000"),
            format!(
                "SELECT SUM(x) FROM (SELECT id AS n FROM t) a LEFT JOIN (SELECT id, {term} AS x FROM t) b ON b.id = n * 2"
            ),
        ] {
            run("SET coppice_query_path = 'rows'");
            let expected = run(&query);
            run("SET coppice_query_path = 'analytic'");
            assert_eq!(run(&query), expected, "{query}");
        }
        // Only a sum of unscaled values is multiplied afterwards.
        let plan = run(&format!("EXPLAIN SELECT SUM({term}) FROM t")).concat();
        assert_eq!(plan[..plan.find("GroupBy").unwrap()].contains(" * 0.0"), is_narrow, "{term}: {plan}");
    }
}

#[test]
fn a_grouping_by_the_start_of_the_key_streams_while_the_table_is_in_order() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    let mut run = |sql: &str| try_run(&mut session, sql).unwrap();
    run("CREATE TABLE n (i INT PRIMARY KEY)");
    run(&format!("INSERT INTO n VALUES {}", Vec::from_iter((0..270).map(|i| format!("({i})"))).join(",")));
    run("CREATE TABLE t (a INT, b INT, v INT, PRIMARY KEY (a, b))");
    run("INSERT INTO t SELECT x.i, y.i, x.i * y.i % 7 FROM n x, n y");
    run("SET coppice_query_path = 'analytic'");
    let mut check = |change: &str, condition: &str, streams: bool| {
        run(change);
        let query =
            |key| format!("SELECT {key}, COUNT(*), SUM(v), MIN(b) FROM t WHERE {condition} GROUP BY 1 ORDER BY 1");
        assert_eq!(run(&query("a")), run(&query("a + 0")), "{condition}");
        assert_eq!(run(&format!("EXPLAIN {}", query("a"))).concat().contains("GroupBySorted"), streams, "{condition}");
    };
    check("DO 0", "TRUE", true);
    check("DELETE FROM t WHERE b = 9", "v > 2", true);
    check("DO 0", "v * 2147483647 * 2 > 9", false);
    check("UPDATE t SET v = 50 WHERE b = 7", "TRUE", false);
}
