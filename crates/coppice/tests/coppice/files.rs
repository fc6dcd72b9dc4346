//! `table import` and `table export`.

use std::fs::{self, File};
use std::path::Path;

use crate::support::Shop;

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
    for file in ["t.csv", "t.tsv", "t.json", "t.jsonl", "t.parquet"] {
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
