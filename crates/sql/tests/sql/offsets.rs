//! An OFFSET that skips row groups by their bounds gives the rows of the whole sort.

use crate::support::{TestEngine, try_run};

#[test]
fn skipping_groups_keeps_the_ranks() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    let mut run = |sql: &str| try_run(&mut session, sql).unwrap();
    run("CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(20))");
    // Each commit adds a group too small to be merged with the last. Their values overlap, and some are NULL.
    for (ids, least) in [(0..2000, 0), (2000..2300, 190), (2300..2340, 300), (2340..2345, 100)] {
        let value =
            |id: i32| if id % 17 == 0 && id > 2300 { "NULL".to_owned() } else { (least + id * 7 % 200).to_string() };
        let rows: Vec<_> = ids.map(|id| format!("({id}, {}, lpad({}, 4, '0'))", value(id), value(id))).collect();
        run(&format!("INSERT INTO t VALUES {}", rows.join(",")));
        run("CALL dolt_commit('-Am', 'add')");
    }
    run("DELETE FROM t WHERE id % 11 = 0");
    run("INSERT INTO t VALUES (5000, 999, '0999'), (5001, 998, '0998')");
    run("SET coppice_query_path = 'analytic'");
    let mut narrowed_count = 0;
    for order in ["n, id", "n DESC, id", "s, id DESC", "s DESC, id", "id", "id DESC"] {
        let all = run(&format!("SELECT * FROM t ORDER BY {order}"));
        for offset in [1, 2, 3, 40, 300, 1000, 1800, 1900, 2080, 2100, all.len() - 2, all.len(), 9000] {
            let query = format!("SELECT * FROM t ORDER BY {order} LIMIT 30 OFFSET {offset}");
            assert_eq!(run(&query), Vec::from_iter(all.iter().skip(offset).take(30).cloned()), "{query}");
            let plan = run(&format!("EXPLAIN {query}")).concat();
            narrowed_count += usize::from(plan.contains("Sort") && !plan.contains(&format!("rows {offset}..")));
        }
    }
    assert!(narrowed_count > 20, "{narrowed_count}");
}
