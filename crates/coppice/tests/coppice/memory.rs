//! `--memory-limit`: the same answers from less memory, or a refusal that names the limit.

use crate::support::Shop;

/// 4,000 rows of 5 KB each, which is more than the least limit allows.
const WIDE: &str = "(SELECT id, concat(repeat('x', 5000), id * 7 % 4000) AS text FROM numbers)";

fn shop() -> Shop {
    let shop = Shop::new();
    let rows: Vec<_> = (0..4000).map(|id| format!("({id})")).collect();
    shop.sql(&format!("CREATE TABLE numbers (id INT PRIMARY KEY); INSERT INTO numbers VALUES {}", rows.join(",")));
    shop
}

fn limited(query: &str) -> [String; 7] {
    let script = format!("SET coppice_query_path = 'analytic'; {query}");
    ["sql", "--memory-limit", "16MiB", "-r", "csv", "-q", &script].map(str::to_owned)
}

#[test]
fn a_sort_and_a_join_spill() {
    let shop = shop();
    let run = |query: String| shop.run(&limited(&query).each_ref().map(String::as_str));
    assert_eq!(run(format!("SELECT id FROM {WIDE} AS w ORDER BY text DESC LIMIT 1 OFFSET 3998")), "id\n1143\n");
    let joined = "sum(a.id = b.id) AS n, max(length(concat(a.text, b.text))) AS longest";
    assert_eq!(
        run(format!("SELECT {joined} FROM {WIDE} AS a JOIN {WIDE} AS b USING (text)")),
        "n,longest\n4000,10008\n"
    );
}

#[test]
fn what_cannot_spill_names_the_limit() {
    let shop = shop();
    let window = format!("SELECT max(other) FROM (SELECT lag(text) OVER (ORDER BY id) AS other FROM {WIDE} AS w) AS v");
    let recursion = format!(
        "WITH RECURSIVE r AS (SELECT * FROM {WIDE} AS w UNION ALL SELECT * FROM r WHERE id < 0) SELECT max(text) FROM r"
    );
    for (query, cause) in [(window, "one partition of a window"), (recursion, "a common table expression")] {
        let refusal = shop.refusal(&limited(&query).each_ref().map(String::as_str));
        assert!(refusal.contains("limit of 16.0 MiB (--memory-limit)") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_bad_limit_is_refused() {
    let shop = Shop::new();
    assert!(shop.refusal(&["sql", "--memory-limit", "1KB", "-q", "SELECT 1"]).contains("the least is 16.0 MiB"));
    assert!(shop.refusal(&["sql", "--memory-limit", "plenty", "-q", "SELECT 1"]).contains("--memory-limit"));
}
