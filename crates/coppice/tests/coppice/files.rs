//! `table import`, exports, and files that are queried or compared in place.

use std::fs::{self, File};
use std::path::Path;

use coppice_types::sql_literal;
use rand::prelude::*;

use crate::support::Shop;

#[path = "../../../formats/tests/formats/samples.rs"]
mod samples;

/// Runs `table import FLAGS t rows.csv`, which must succeed, and gives its output and then its warnings.
#[track_caller]
fn import(shop: &Shop, flags: &str, csv: &str) -> String {
    shop.write("rows.csv", csv);
    let output = shop.output(&format!("table import {flags} t rows.csv").split(' ').collect::<Vec<_>>());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap().replace("Import completed successfully.\n", "")
}

/// The error of an import that must fail and change nothing.
#[track_caller]
fn refusal(shop: &Shop, flags: &str, csv: &str) -> String {
    shop.write("rows.csv", csv);
    let before = shop.run(&["diff"]);
    let message = shop.refusal(&format!("table import {flags} t rows.csv").split(' ').collect::<Vec<_>>());
    assert_eq!(shop.run(&["diff"]), before);
    message.lines().next().unwrap().trim_start_matches("Error: ").trim_start_matches("rows.csv: ").to_owned()
}

#[test]
fn every_case_gives_its_table_or_its_refusal() {
    let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/import")).unwrap();
    let folders: Vec<_> = cases.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let case: serde_json::Value = serde_json::from_reader(File::open(folder.join("case.json")).unwrap()).unwrap();
        let words = |key: &str| case[key].as_array().into_iter().flatten().map(|word| word.as_str().unwrap());
        let input = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(|path| !path.ends_with("case.json"))
            .unwrap();
        let shop = Shop::new();
        let output =
            shop.command(&["table", "import", "-c"]).args(words("flags")).arg("t").arg(input).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            words("refuse_mentions").chain(words("warn_mentions")).all(|word| said.contains(word)),
            "{folder:?}: {said}"
        );
        assert_eq!(output.status.code(), Some(case["query"].is_null().into()), "{folder:?}: {said}");
        match case["query"].as_str() {
            Some(query) => assert_eq!(shop.sql(query), case["expect_csv"], "{folder:?}"),
            None => assert_eq!(shop.sql("SHOW TABLES").lines().count(), 1, "{folder:?}"),
        }
    }
}

#[test]
fn each_mode_treats_existing_rows_in_its_way() {
    let shop = Shop::new();
    assert_eq!(refusal(&shop, "-u", "id\n1\n"), "table 't' doesn't exist");
    assert_eq!(
        refusal(&shop, "-c --pk di", "id\n1\n"),
        "the file has no column 'di', which is part of the primary key; it has: id"
    );
    import(&shop, "-c --pk ID", "id,name,n\n1,ash,1\n2,elm,2\n");
    assert_eq!(refusal(&shop, "-c", "id\n1\n"), "table 't' already exists");
    assert_eq!(refusal(&shop, "-a", "id\n3\n2\n"), "line 3: duplicate entry '2' for primary key (id)");
    assert_eq!(refusal(&shop, "-u", "id\n2\n2\n"), "line 3: duplicate entry '2' for primary key (id)");
    assert_eq!(refusal(&shop, "-r", "id,n\n5,5\n6,x\n"), "line 3, column 'n': 'x' is not a valid bigint");
    assert_eq!(
        import(&shop, "-u", " N ,extra,Id\n1,x,1\n7,x,2\n3,x,3\n"),
        "Rows Processed: 3, Additions: 1, Modifications: 1, Had No Effect: 1\n\
         Warning: skipped the columns that the table lacks: extra\n\
         Warning: the file lacks these columns of the table: name\n"
    );
    assert_eq!(shop.sql("SELECT * FROM t"), "id,name,n\n1,ash,1\n2,elm,7\n3,,3\n");
    let counts = "Rows Processed: 1, Additions: 0, Modifications: 0, Had No Effect: 1, Deletions: 2\n";
    assert_eq!(import(&shop, "-r", "id,name,n\n2,elm,7\n"), counts);
    import(&shop, "-c -f", "word\nsame\nsame\n");
    assert_eq!(shop.sql("SELECT * FROM t"), "word\nsame\nsame\n");
}

#[test]
fn absent_columns_get_defaults_ids_and_generated_values() {
    let shop = Shop::new();
    shop.write(
        "t.sql",
        "DROP TABLE IF EXISTS other; CREATE TABLE other (id INT AUTO_INCREMENT PRIMARY KEY, n INT, m INT DEFAULT (n + 1),
         note VARCHAR(5) NOT NULL DEFAULT 'new', total INT AS (n + m), at DATETIME DEFAULT CURRENT_TIMESTAMP)",
    );
    import(&shop, "-c -s t.sql", "n\n10\n20\n");
    import(&shop, "-u", "id,n,total\n1,100,0\n,1,0\n7,2,0\n");
    shop.sql("INSERT INTO t (n) VALUES (3)");
    assert_eq!(
        shop.sql("SELECT id, n, m, note, total FROM t WHERE at IS NOT NULL"),
        "id,n,m,note,total\n1,100,11,new,111\n2,20,21,new,41\n7,2,3,new,5\n8,1,2,new,3\n9,3,4,new,7\n"
    );
}

#[test]
fn a_broken_rule_names_its_line_and_continue_skips_every_such_row() {
    let shop = Shop::new();
    shop.sql(
        "CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1);
         CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL UNIQUE, p INT, CONSTRAINT small CHECK (code < 100),
         CONSTRAINT known FOREIGN KEY (p) REFERENCES p (id))",
    );
    let faults = [
        ("2,,1", ", column 'code': the value is missing, and the column cannot be NULL"),
        ("3,x,1", ", column 'code': 'x' is not a valid int"),
        ("4", ": the row has 1 field, but the header has 3"),
        ("5,500,1", ": check constraint 'small' is violated"),
        ("6,1,1", ": duplicate entry '1' for key 't.code'"),
        ("7,7,9", ": cannot add or update a child row"),
        ("1,8,1", ": duplicate entry '1' for "),
    ];
    for (row, message) in faults {
        let refused = refusal(&shop, "-u", &format!("id,code,p\n1,1,1\n{row}\n9,9,1\n"));
        assert!(refused.starts_with(&format!("line 3{message}")), "{refused}");
    }
    let without_keys = [&faults[..4], &faults[6..]].concat();
    for (mode, faults) in [("-u", &faults[..]), ("-r", &faults), ("-r", &without_keys)] {
        let rows: String = faults.iter().map(|(row, _)| format!("{row}\n")).collect();
        let said = import(&shop, &format!("{mode} --continue"), &format!("id,code,p\n1,1,1\n{rows}9,9,1\n"));
        assert!(said.contains(&format!("Lines skipped: {}\n", faults.len())), "{said}");
        for (line, (_, message)) in (3..).zip(faults) {
            assert!(said.contains(&format!("skipped line {line}{message}")), "{said}");
        }
        assert_eq!(shop.sql("SELECT * FROM t ORDER BY id"), "id,code,p\n1,1,1\n9,9,1\n");
    }
}

#[test]
fn importing_an_export_changes_nothing() {
    let shop = Shop::new();
    shop.commit_sql(
        r#"CREATE TABLE t (s TEXT, b BLOB, x DOUBLE, d DECIMAL(6,3), at TIMESTAMP(3), j JSON, twice DOUBLE AS (x * 2));
           INSERT INTO t (s, b, x, d, at, j) VALUES ('NA', x'00ff', 1e-7, 1.099, '2024-02-29 01:02:03.004', '{"a": [1]}'),
           ('', '', 0, 0, NULL, '"a"'), (NULL, NULL, NULL, NULL, NULL, NULL), (NULL, NULL, NULL, NULL, NULL, NULL)"#,
        "fill",
    );
    for file in ["t.csv", "t.json", "t.xlsx"] {
        shop.run(&["table", "export", "t", file]);
        assert!(shop.refusal(&["table", "export", "t", file]).contains("already exists"));
        shop.run(&["table", "export", "-f", "t", file]);
        assert!(shop.run(&["table", "import", "-r", "t", file]).contains("Had No Effect: 4\n"), "{file}");
        assert_eq!(shop.run(&["diff"]), "");
    }
    let piped = File::open(shop.write("piped", shop.run(&["table", "export", "--delim", "|", "t"]))).unwrap();
    assert!(shop.command(&["table", "import", "-a", "t"]).stdin(piped).output().unwrap().status.success());
    assert_eq!(shop.sql("SELECT COUNT(*) AS n, COUNT(DISTINCT b) AS kinds FROM t"), "n,kinds\n8,2\n");
}

#[test]
fn an_export_of_every_type_in_every_format_gives_an_empty_diff() {
    let (shop, types, mut random) = (Shop::new(), samples::types(), StdRng::seed_from_u64(8));
    let columns: Vec<_> = types.iter().enumerate().map(|(position, ty)| format!("c{position} {ty}")).collect();
    let mut literal = |ty| match samples::random_value(ty, &mut random) {
        coppice_types::Value::Double(number) if number.is_infinite() => "NULL".to_owned(),
        value => sql_literal(&value, ty),
    };
    let mut row = |id| format!("({id}, NULL, {})", types.iter().map(&mut literal).collect::<Vec<_>>().join(", "));
    let rows: Vec<_> = (0..100).map(&mut row).collect();
    let (columns, rows) = (columns.join(", "), rows.join(", "));
    shop.write(
        "t.sql",
        format!("CREATE TABLE t (id INT PRIMARY KEY, unset INT DEFAULT 5, {columns}); INSERT INTO t VALUES {rows}"),
    );
    shop.run(&["sql", "-f", "t.sql"]);
    shop.run(&["commit", "-Am", "fill"]);
    for format in ["csv", "tsv.gz", "json", "jsonl.zst", "parquet", "arrow", "arrows.lz4", "xlsx", "native"] {
        let file = &format!("t.{format}");
        shop.sql("DELETE FROM t WHERE id % 2 = 0");
        shop.run(&["table", "export", "--as-of", "HEAD", "t", file]);
        assert!(shop.run(&["table", "import", "-r", "t", file]).contains("Additions: 50, Modifications: 0"), "{file}");
        assert_eq!(shop.run(&["diff"]), "", "{file}");
    }
}

#[test]
fn a_dry_run_shows_the_schema_and_the_counts_and_changes_nothing() {
    let shop = Shop::new();
    let said = import(&shop, "-c --pk id --dry-run", "id,price\n1,2.50\n2,3\n");
    assert!(said.starts_with("CREATE TABLE `t` (\n  `id` bigint NOT NULL,\n  `price` decimal(18,2)"), "{said}");
    assert_eq!(shop.sql("SHOW TABLES").lines().count(), 1);
    import(&shop, "-c --pk id", "id,price\n1,2.50\n2,3\n3,4\n");
    let counts = "Additions: 1, Modifications: 1, Had No Effect: 1, Deletions: 1\nDry run: nothing was changed.\n";
    assert!(import(&shop, "-r --dry-run", "id,price\n1,2.50\n2,9\n4,5\n").ends_with(counts));
    assert!(
        import(&shop, "-c -f --dry-run", "other\n1\n")
            .contains("Additions: 1, Modifications: 0, Had No Effect: 0, Deletions: 3")
    );
    assert_eq!(shop.sql("SELECT * FROM t"), "id,price\n1,2.50\n2,3.00\n3,4.00\n");
}

#[test]
fn several_files_are_one_import() {
    let shop = Shop::new();
    shop.write("a.csv", "id\n1\n2\n");
    shop.write("b.csv", "id\n3\n1\n");
    let refusal = shop.refusal(&["table", "import", "-c", "--pk", "id", "t", "*.csv"]);
    assert!(refusal.starts_with("Error: *.csv: line 3 of b.csv: duplicate entry '1'"), "{refusal}");
    shop.run(&["table", "import", "-c", "t", "b.csv", "a.csv"]);
    assert_eq!(shop.sql("SELECT * FROM t"), "id\n3\n1\n1\n2\n");
}

#[test]
fn queries_and_diffs_are_written_to_files_and_files_are_queried() {
    let shop = Shop::new();
    shop.commit_sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10), (2, 20)", "fill");
    shop.run(&["diff", "-o", "none.parquet"]);
    assert_eq!(shop.sql("SELECT COUNT(to_n) AS n FROM 'none.parquet'"), "n\n0\n");
    shop.sql("UPDATE t SET n = 21 WHERE id = 2");
    for format in ["csv.gz", "jsonl", "parquet", "arrow", "xlsx", "native"] {
        let (old, diff) = (format!("old.{format}"), format!("diff.{format}"));
        shop.run(&["sql", "-q", "SELECT * FROM t AS OF 'HEAD'", "-o", &old]);
        shop.run(&["diff", "HEAD", "-o", &diff]);
        let query = format!(
            "SELECT old.n, d.diff_type, t.n FROM '{old}' JOIN '{diff}' d ON from_id = old.id JOIN t USING (id)"
        );
        assert_eq!(shop.sql(&query), "n,diff_type,n\n20,modified,21\n", "{format}");
    }
    assert!(shop.refusal(&["sql", "-q", "SELECT 1", "-o", "old.xlsx"]).contains("already exists"));
    shop.refusal(&["sql", "-q", "SELECT (SELECT id FROM t) FROM t", "-o", "old.xlsx", "--force"]);
    assert_eq!(shop.sql("SELECT SUM(n) AS n FROM 'old.xlsx'"), "n\n30\n");
}

#[test]
fn a_file_is_queried_with_no_repository_in_its_own_order() {
    let (shop, numbers) = (Shop::bare(), (0..200_000).map(|number| format!("{number}\n")).collect::<String>());
    shop.write("long.csv", format!("n\n{numbers}"));
    assert!(shop.sql("SELECT n FROM 'long.csv'") == format!("n\n{numbers}"));
    assert_eq!(shop.sql("SELECT COUNT(*) AS c, SUM(n) AS s FROM 'l*.csv'"), "c,s\n200000,19999900000\n");
    shop.write("odd.txt", "day\n03/04/2024\n");
    let warned = shop.output(&["sql", "-q", "SELECT * FROM 'odd.txt'"]);
    assert!(String::from_utf8_lossy(&warned.stderr).contains("`--date-format` settles it"), "{warned:?}");
    assert_eq!(shop.sql("SELECT * FROM read_file('odd.txt', '--date-format', 'DD/MM/YYYY')"), "day\n2024-04-03\n");
    assert!(shop.refusal(&["sql", "-q", "SELECT * FROM 'absent.csv'"]).contains("File 'absent.csv' cannot be read"));
}

#[test]
fn two_files_are_compared_with_no_repository() {
    let shop = Shop::bare();
    shop.write("old.csv", "id,price,note\n1,2,\n2,3,\n3,4,\n");
    shop.write("new.jsonl", "{\"Price\": 2.0, \"id\": 1}\n{\"id\": 4, \"Price\": 5}\n{\"id\": 2, \"Price\": 3.5}\n");
    assert_eq!(
        shop.run(&["diff", "--pk", "id", "-r", "csv", "old.csv", "new.jsonl"]),
        "diff_type,from_id,from_price,from_note,to_id,to_price\nmodified,2,3.0,,2,3.5\nremoved,3,4.0,,,\nadded,,,,4,5.0\n"
    );
    shop.write("shuffled.csv", "note;price;id\n;4;3\n;2;1\n;3;2\n");
    assert_eq!(shop.run(&["diff", "--exit-code", "old.csv", "shuffled.csv"]), "");
    shop.write("twice.csv", "id\n1\n1\n");
    let refusal = shop.refusal(&["diff", "--pk", "id", "old.csv", "twice.csv"]);
    assert!(refusal.starts_with("Error: twice.csv: line 3: duplicate entry '1'"), "{refusal}");
}

#[test]
fn an_empty_row_that_could_be_a_row_of_nulls_gets_a_warning() {
    let (shop, csv) = (Shop::new(), "a,b\n1,2\n,\n");
    assert!(import(&shop, "-c", csv).contains("Warning: skipped 1 empty row"));
    assert!(import(&shop, "-r --skip-empty-rows", csv).contains("Additions: 0"));
    assert!(import(&shop, "-r", csv).contains("filled with NULLs 1 empty row; `--skip-empty-rows` overrides this"));
    assert_eq!(shop.sql("SELECT * FROM t"), csv);
}
