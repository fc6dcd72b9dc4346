use std::fs;

use crate::support::Shop;

const TOTAL: &str = "SELECT sum(n) AS s, max(word) AS w FROM t";

fn with_rows() -> Shop {
    let shop = Shop::new();
    let rows: String =
        (0..5_000_u64).map(|id| format!("{id},{},word {}\n", id * id % 9973, id * 7919 % 5003)).collect();
    shop.write("t.csv", format!("id,n,word\n{rows}"));
    shop.run(&["table", "import", "-c", "--pk", "id", "t", "t.csv"]);
    shop.run(&["commit", "-Am", "load"]);
    shop.run(&["gc"]);
    shop
}

#[test]
fn a_damaged_page_is_an_error_that_names_the_file() {
    let shop = with_rows();
    assert!(shop.run(&["fsck"]).contains("No problems found"));
    let mut paths = fs::read_dir(shop.path().join(".coppice")).unwrap().map(|entry| entry.unwrap().path());
    let pack = paths.find(|path| path.extension().is_some_and(|extension| extension == "pack")).unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&pack, bytes).unwrap();
    for words in [&["sql", "-q", TOTAL][..], &["fsck"], &["gc"]] {
        assert!(
            shop.refusal(words).contains(&format!("{} is damaged", pack.file_name().unwrap().display())),
            "{words:?}"
        );
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let shop = Shop::new();
    let mut manifest = fs::read(shop.path().join(".coppice/manifest")).unwrap();
    manifest[8] = 9;
    shop.write(".coppice/manifest", manifest);
    for words in [&["status"][..], &["sql", "-q", "SHOW TABLES"]] {
        assert!(shop.refusal(words).contains("manifest has format version 9"), "{words:?}");
    }
}

#[test]
fn recompressing_changes_no_commit_and_no_answer() {
    let shop = with_rows();
    let before = (shop.run(&["log"]), shop.sql(TOTAL));
    shop.run(&["gc", "--recompress", "zstd"]);
    assert_eq!((shop.run(&["log"]), shop.sql(TOTAL)), before);
}

#[test]
fn processes_that_write_at_once_lose_nothing() {
    let shop = Shop::new();
    shop.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..8).for_each(|_| drop(shop.sql("UPDATE t SET n = n + 1"))));
        }
        for _ in 0..4 {
            shop.run(&["commit", "-A", "--allow-empty", "-m", "meanwhile"]);
            shop.run(&["gc"]);
        }
    });
    assert_eq!(shop.sql("SELECT n FROM t"), "n\n24\n");
}
