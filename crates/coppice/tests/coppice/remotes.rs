use insta::assert_snapshot;

use crate::support::Shop;

/// A repository with a table, which has pushed `main` and `sale` to the folder `hub` inside it.
fn published() -> (Shop, String) {
    let shop = Shop::new();
    shop.commit_sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)", "base");
    shop.run(&["branch", "sale"]);
    shop.run(&["remote", "add", "origin", "hub"]);
    shop.run(&["push", "-u", "--all"]);
    let url = format!("file://{}/hub", shop.path().canonicalize().unwrap().display());
    (shop, url)
}

fn cloned(url: &str, flags: &[&str]) -> Shop {
    let clone = Shop::bare();
    clone.run(&[&["clone", url, "."], flags].concat());
    clone
}

fn sign(shop: &Shop) {
    shop.run(&["config", "--add", "user.name", "Second"]);
    shop.run(&["config", "--add", "user.email", "second@example.com"]);
}

fn standing(shop: &Shop) -> String {
    shop.run(&["status"]).lines().nth(1).unwrap().to_owned()
}

#[test]
fn a_push_that_is_behind_is_told_to_pull() {
    let (shop, url) = published();
    let clone = cloned(&url, &[]);
    sign(&clone);
    shop.commit_sql("UPDATE t SET v = 10 WHERE id = 1", "ours");
    assert_eq!(standing(&shop), "Your branch is ahead of 'origin/main' by 1 commit.");
    shop.run(&["push"]);
    clone.commit_sql("UPDATE t SET v = 20 WHERE id = 2", "theirs");
    assert_snapshot!(clone.refusal(&["push"]), @r"
    Error: the push is rejected as non-fast-forward: 'origin/main' has commits that this branch lacks
    Hint: Run `coppice pull`, then push again. `--force` would drop the remote's commits.
    ");
    clone.run(&["fetch"]);
    assert!(standing(&clone).contains("have diverged"));
    assert!(clone.run(&["pull"]).contains("Merge branch 'origin/main' into main"));
    clone.run(&["push"]);
    assert!(shop.run(&["pull", "--ff-only"]).starts_with("Fast-forward"));
    assert_eq!(shop.sql("SELECT v FROM t ORDER BY id"), "v\n10\n20\n");
    assert_eq!(standing(&shop), "Your branch is up to date with 'origin/main'.");
    assert_eq!(shop.run(&["push"]), "Everything up-to-date\n");
}

#[test]
fn a_reader_needs_no_name_and_checks_out_the_remotes_branches() {
    let (shop, url) = published();
    let clone = cloned(&url, &["--lazy"]);
    assert_snapshot!(clone.run(&["branch", "-a"]), @r"
    * main
      remotes/origin/main
      remotes/origin/sale
    ");
    assert_eq!(clone.run(&["remote", "-v"]), format!("origin {url}\n"));
    shop.commit_sql("INSERT INTO t VALUES (3, 3)", "more");
    shop.run(&["push", "origin", "main:sale"]);
    clone.run(&["checkout", "sale"]);
    clone.run(&["pull"]);
    assert_eq!(clone.sql("SELECT count(*) AS n FROM t"), "n\n3\n");
    shop.run(&["push", "origin", "-d", "sale"]);
    assert_eq!(clone.run(&["fetch", "-p"]), format!("From {url}\n - [deleted branch] sale\n"));
    assert_eq!(standing(&clone), "Your branch tracks 'origin/sale', which is gone.");
}

#[test]
fn a_lazy_clone_answers_from_its_cache_and_says_what_it_lacks() {
    let (shop, url) = published();
    let rows: String = (0..20_000_u64).map(|id| format!("{id},{},{}\n", id * id % 9973, id * id % 7919)).collect();
    shop.write("wide.csv", format!("id,a,b\n{rows}"));
    shop.run(&["table", "import", "-c", "--pk", "id", "wide", "wide.csv"]);
    shop.run(&["commit", "-Am", "wide"]);
    shop.run(&["push"]);
    let clone = cloned(&url, &["--lazy"]);
    // The filter passes no row, so the column that the query would return stays at the remote.
    let (sum, none) = ("SELECT sum(a) FROM wide", "SELECT sum(b) FROM wide WHERE a = 5");
    let expected = [shop.sql(sum), shop.sql(none)];
    assert_eq!([clone.sql(sum), clone.sql(none)], expected);
    std::fs::rename(shop.path().join("hub"), shop.path().join("moved")).unwrap();
    assert_eq!(clone.sql(sum), expected[0]);
    let refusal = clone.refusal(&["sql", "-q", "SELECT sum(b) FROM wide"]);
    assert!(refusal.contains("left at its remote") && refusal.contains(".pack is missing"), "{refusal}");
    clone.run(&["remote", "set-url", "origin", &url.replace("/hub", "/moved")]);
    clone.run(&["prefetch", "HEAD", "wide"]);
    std::fs::remove_dir_all(shop.path().join("moved")).unwrap();
    assert_eq!(clone.sql("SELECT sum(b) FROM wide"), shop.sql("SELECT sum(b) FROM wide"));
}

#[test]
fn sql_has_the_same_operations() {
    let (shop, url) = published();
    let home = Shop::new();
    home.sql(&format!("CALL dolt_clone('--depth', '1', '{url}', 'copy')"));
    let in_copy = |sql: &str| home.sql(&format!("USE copy; {sql}"));
    assert_eq!(in_copy("SELECT message, refs FROM dolt_log"), "message,refs\nbase,\"HEAD -> main, origin/main\"\n");
    assert_eq!(in_copy("SELECT name, remote, branch FROM dolt_branches"), "name,remote,branch\nmain,origin,main\n");
    assert_eq!(in_copy("SELECT name, url FROM dolt_remotes"), format!("name,url\norigin,{url}\n"));
    in_copy(
        "CALL dolt_fetch('origin', 'sale'); CALL dolt_checkout('sale'); DELETE FROM t WHERE id = 1; CALL dolt_commit('-am', 'less'); CALL dolt_push()",
    );
    assert_eq!(in_copy("SELECT name FROM coppice_remote_branches"), "name\nremotes/origin/main\nremotes/origin/sale\n");
    assert_eq!(shop.sql("CALL dolt_pull('origin', 'sale')"), "fast_forward,conflicts,message\n1,0,merge successful\n");
    assert_eq!(shop.sql("SELECT id FROM t AS OF 'origin/sale'"), "id\n2\n");
}

#[test]
fn a_failed_clone_leaves_nothing_behind() {
    let (shop, url) = published();
    let here = Shop::bare();
    assert!(here.refusal(&["clone", &format!("{url}/absent")]).contains("there is no Coppice remote at"));
    assert!(here.refusal(&["clone", shop.path().to_str().unwrap(), "copy"]).contains("is a repository, not a remote"));
    assert!(here.refusal(&["clone", "-b", "absent", &url]).contains("has no branch named 'absent'"));
    let mut files = std::fs::read_dir(shop.path().join("hub")).unwrap().map(|entry| entry.unwrap().path());
    let bundle = files.find(|path| path.extension().is_some_and(|extension| extension == "bundle")).unwrap();
    std::fs::write(&bundle, "short").unwrap();
    assert!(here.refusal(&["clone", &url]).contains(bundle.file_name().unwrap().to_str().unwrap()));
    assert_eq!(std::fs::read_dir(here.path()).unwrap().count(), 0);
    for words in
        [&["remote", "add", "other", "https://me:secret@127.0.0.1/x"][..], &["push", "https://me:secret@127.0.0.1/x"]]
    {
        assert!(!shop.refusal(words).contains("secret"));
    }
}
