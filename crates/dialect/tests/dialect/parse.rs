//! MySQL's lexing and precedence, the limits on a statement, scripts and shapes.

use coppice_dialect::parse::{ParseError, Script, Shape, Statement, parse_expr, parse_query, parse_statement};
use sqlparser::ast::{Expr, SelectItem};

/// The expression with each operator's operands in brackets.
fn grouped(expr: &Expr) -> String {
    match expr {
        Expr::BinaryOp { left, op, right } => format!("[{} {op} {}]", grouped(left), grouped(right)),
        Expr::UnaryOp { op, expr } => format!("[{op} {}]", grouped(expr)),
        Expr::IsNull(expr) => format!("[{} IS NULL]", grouped(expr)),
        other => other.to_string(),
    }
}

#[test]
fn expressions_are_read_as_mysql_reads_them() {
    for (text, expected) in [
        ("a || b && c XOR d", "[a OR [[b AND c] XOR d]]"),
        ("!a = b", "[[NOT a] = b]"),
        ("NOT a = b AND c", "[[NOT [a = b]] AND c]"),
        ("7 DIV 2 + 1 MOD 3", "[[7 DIV 2] + [1 % 3]]"),
        ("-2 ^ 3 * 4", "[[[- 2] ^ 3] * 4]"),
        ("1 | 2 & 3 << 4 + 5", "[1 | [2 & [3 << [4 + 5]]]]"),
        ("a = b IS NULL", "[[a = b] IS NULL]"),
        ("a = b IN (1)", "[a = b IN (1)]"),
        ("j->'$.n' > 5", "[[j -> '$.n'] > 5]"),
        ("5--2 # rest", "[5 - [- 2]]"),
        ("1 /*!40100 + 2 */ /*!999999 + 3 */ /* + 4 */ -- + 5", "[1 + 2]"),
        ("'a' \"b\" 'c'", "'abc'"),
        ("_utf8mb4'a'", "'a'"),
        ("_binary 'a'", "CAST(X'61' AS BINARY)"),
        ("0xF + b'100000001'", "[X'0F' + X'0101']"),
        ("t.1st + .5e1 + t.order", "[[t.1st + .5e1] + t.order]"),
        ("@a := @`b c` + @@global.d", "[@a := [@b c + @@global.d]]"),
        ("d + INTERVAL (1 + ?) hour_minute", "[d + INTERVAL (1 + ?0) HOUR_MINUTE]"),
        ("SUBSTRING(top FROM 2 FOR start)", "SUBSTRING(top, 2, start)"),
    ] {
        assert_eq!(grouped(&parse_expr(text).unwrap()), expected, "{text}");
    }
}

#[test]
fn select_items_are_named_after_their_text() {
    let query = parse_query("SELECT DISTINCT a,  1+ f(2,3), 'x', (SELECT 1 FROM u), (b), 2 AS c FROM t").unwrap();
    let names = query.body.as_select().unwrap().projection.iter().map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } => alias.value.clone(),
        _ => "-".to_owned(),
    });
    assert_eq!(names.collect::<Vec<_>>(), ["-", "1+ f(2,3)", "x", "(SELECT 1 FROM u)", "b", "c"]);
}

#[test]
fn what_clients_and_dumps_send_is_accepted() {
    for text in [
        "SELECT /*!40001 SQL_NO_CACHE */ * FROM `t` AS OF 'HEAD~1' x CROSS JOIN u ON 1 GROUP BY a WITH ROLLUP",
        "SELECT 1 INTO OUTFILE '/x'",
        "SELECT a INTO OUTFILE '/x' FIELDS TERMINATED BY ',' FROM t",
        "SELECT 1 > ANY ((SELECT 1) UNION (TABLE t)), 1 NOT IN ((SELECT 1), 2), (VALUES ROW(1)), EXISTS (TABLE t)",
        "SELECT * FROM (a, d.b x, c) LEFT JOIN (e, f AS g) ON 1 WHERE (a, b) IS DISTINCT FROM (c, d)",
        "SELECT * FROM a LEFT JOIN b JOIN c ON p ON q",
        "SELECT a, b INTO @a, @b FROM t LOCK IN SHARE MODE",
        "SELECT 1 FROM DUAL WHERE ((SELECT 1) UNION (SELECT 1)) = 1",
        "/*!50001 CREATE ALGORITHM=UNDEFINED */ /*!50013 DEFINER=`root`@`localhost` SQL SECURITY DEFINER */ /*!50001 VIEW `v` AS select 1 AS `a` */",
        "SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'x', NAMES 'utf8mb4' COLLATE 'utf8mb4_0900_ai_ci', autocommit = OFF",
        "CREATE TABLE t (a FLOAT(53) NOT NULL DEFAULT -1, b TEXT COLLATE utf8mb4_bin, KEY k (b(9) DESC)) /*! ENGINE = innodb */",
        "ALTER TABLE t ADD (a INT, b INT), CHANGE c d INT AFTER a, DROP PRIMARY KEY, DISABLE KEYS",
        "INSERT INTO t () VALUES (), () AS new ON DUPLICATE KEY UPDATE t.a = VALUES(a), b = DEFAULT",
        "WITH c AS (SELECT 1) DELETE a.*, b FROM a JOIN b USING (k)",
        "GRANT SELECT, CREATE VIEW ON db.* TO 'ann'@'%' WITH GRANT OPTION",
        "LOAD DATA LOCAL INFILE 'f' INTO TABLE t FIELDS TERMINATED BY ',' IGNORE 1 LINES (a, @b) SET c = @b",
    ] {
        parse_statement(text.as_bytes()).unwrap_or_else(|error| panic!("{text}: {error}"));
    }
    assert!(matches!(parse_statement(b"/* only */ ;").unwrap().statement, Statement::Empty));
}

#[test]
fn errors_say_where_and_what() {
    let message = |text: &str| parse_statement(text.as_bytes()).unwrap_err().to_string();
    assert!(message("SELECT 1,\n FROM t").ends_with("expected an expression near 'FROM t' at line 2"));
    assert!(message("SELECT 'open").ends_with("not closed near ''open' at line 1"));
    assert_eq!(message("CREATE TRIGGER x"), "CREATE TRIGGER is not supported");
    assert!(matches!(parse_statement(b"select $$"), Err(ParseError::Syntax { .. })));
}

#[test]
fn depth_is_limited_but_not_the_length_of_a_list() {
    for link in ["(", "1+", "NOT ", "- ", "CASE WHEN ", "1 UNION SELECT ", "1 BETWEEN 1 AND ", "@a:=", "1 XOR "] {
        let text = format!("SELECT {}1", link.repeat(50_000));
        assert_eq!(parse_statement(text.as_bytes()).unwrap_err(), ParseError::TooDeep, "{link}");
    }
    assert!(parse_expr(&format!("{}1", "1+".repeat(490))).is_ok());
    assert!(parse_statement(format!("SELECT {}1", "a = 1 OR ".repeat(5_000)).as_bytes()).unwrap().depth < 10);
    let backtracking = format!("SELECT 1 FROM {}", "((SELECT 1 FROM ".repeat(45));
    assert!(parse_statement(backtracking.as_bytes()).is_err());
}

#[test]
fn a_script_splits_alike_however_its_bytes_arrive() {
    let text = b"-- a;\nSELECT ';\\';', `;`; ;\n/* ; */ SELECT 5--2 -- ;\n;/*!40101 SET a=1 */;# ;\nDO 1";
    for size in 1..text.len() {
        let (mut script, mut found) = (Script::default(), Vec::new());
        for chunk in text.chunks(size).map(Some).chain([None]) {
            match chunk {
                Some(chunk) => script.push(chunk).unwrap(),
                None => script.finish(),
            }
            while let Some(statement) = script.next_statement() {
                found.push((statement.line, String::from_utf8_lossy(statement.text).into_owned()));
            }
        }
        let expected = [
            (2, "-- a;\nSELECT ';\\';', `;`"),
            (3, "/* ; */ SELECT 5--2 -- ;"),
            (4, "/*!40101 SET a=1 */"),
            (5, "# ;\nDO 1"),
        ];
        assert_eq!(found, expected.map(|(line, text)| (line, text.to_owned())), "chunks of {size}");
    }
}

#[test]
fn literals_are_lifted_only_where_a_parameter_means_the_same() {
    for (text, template) in [
        (
            "SELECT 1, a = 2 FROM t WHERE b = 3 ORDER BY 1 LIMIT 4",
            "SELECT 1, a = 2 FROM t WHERE b = ? ORDER BY 1 LIMIT 4",
        ),
        (
            "DELETE FROM t WHERE (a IN (1,'x') OR b BETWEEN -2 AND 3)",
            "DELETE FROM t WHERE (a IN (?,?) OR b BETWEEN -? AND ?)",
        ),
        (
            "UPDATE t SET a = a + 1, b = 1.5 * b, c = ROUND(c, -2)",
            "UPDATE t SET a = a + ?, b = 1.5 * b, c = ROUND(c, -2)",
        ),
        (
            "INSERT INTO t (a) VALUES (1, DATE '2024-01-01', f(2)), ('a' 'b')",
            "INSERT INTO t (a) VALUES (?, DATE '2024-01-01', f(2)), ('a' 'b')",
        ),
        ("SELECT a FROM t WHERE a IN (SELECT b, 1 FROM u)", "SELECT a FROM t WHERE a IN (SELECT b, 1 FROM u)"),
    ] {
        let mut shape = Shape::default();
        assert!(shape.lift(text.as_bytes()));
        assert_eq!(String::from_utf8_lossy(&shape.template), template);
        assert_eq!(shape.values.len(), template.matches('?').count());
    }
}
