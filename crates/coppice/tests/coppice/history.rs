use insta::assert_snapshot;

use crate::support::Shop;
use crate::version_control::diverged;

fn without_hashes(text: &str) -> String {
    let is_hash = |word: &str| word.len() == 32 && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.lines()
        .map(|line| line.split(' ').filter(|word| !is_hash(word)).collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

#[test]
fn the_log_draws_merges_and_takes_ranges() {
    let shop = diverged(false);
    shop.run(&["tag", "v1"]);
    shop.run(&["merge", "sale"]);
    assert_snapshot!(without_hashes(&shop.run(&["log", "--oneline", "--graph"])), @r"
    * (HEAD -> main) Merge branch 'sale' into main
    |\
    * | (tag: v1) ours
    | * (sale) theirs
    |/
    * base
    * Initialize data repository
    ");
    assert_eq!(without_hashes(&shop.run(&["log", "--oneline", "v1..sale"])), "(sale) theirs\n");
    let hash = &shop.run(&["log", "--oneline", "-n", "1", "HEAD^2"])[..7];
    assert!(shop.run(&["show", hash, "--stat"]).contains("\ttheirs\n"));
}

#[test]
fn commits_take_authors_and_dates_and_can_be_amended() {
    let shop = diverged(false);
    shop.run(&["config", "--add", "user.name", "Second"]);
    assert_eq!(shop.run(&["config", "--get", "user.name"]), "Second\n");
    let text = shop.run(&[
        "commit",
        "--amend",
        "-m",
        "reworded",
        "--author",
        "A B <ab@example.com>",
        "--date",
        "2020-02-03T04:05:06+01:00",
    ]);
    assert_snapshot!(without_hashes(&text), @r"
    commit (HEAD -> main)
    Author: A B <ab@example.com>
    Date:  Mon Feb 03 03:05:06 +0000 2020

    	reworded
    ");
    assert_eq!(shop.run(&["log", "--oneline"]).lines().count(), 3);
}

#[test]
fn the_reflog_keeps_a_lost_commit_through_gc_until_it_expires() {
    let shop = diverged(false);
    shop.run(&["branch", "-D", "sale"]);
    shop.run(&["gc"]);
    let hash = shop.run(&["reflog", "sale"])[..32].to_owned();
    assert_eq!(shop.sql(&format!("SELECT max(id) AS m FROM price AS OF '{hash}'")), "m\n4\n");
    shop.run(&["gc", "--expire-reflog", "0"]);
    assert!(shop.refusal(&["show", &hash]).contains("unknown revision"));
}

#[test]
fn a_rebase_stops_at_a_conflict_and_goes_on() {
    let shop = diverged(true);
    shop.commit_sql("INSERT INTO price VALUES (5, 500, NULL)", "later");
    let before = shop.run(&["log"]);
    shop.refusal(&["rebase", "sale"]);
    shop.run(&["rebase", "--abort"]);
    assert_eq!(shop.run(&["log"]), before);
    shop.refusal(&["rebase", "sale"]);
    shop.run(&["conflicts", "resolve", "--theirs", "."]);
    shop.run(&["rebase", "--continue"]);
    assert_eq!(
        without_hashes(&shop.run(&["log", "--oneline", "-n", "3"])),
        "(HEAD -> main) later\nours\n(sale) theirs\n"
    );
    shop.run(&["revert", "HEAD"]);
    assert_eq!(shop.sql("SELECT id, cents FROM price ORDER BY id"), "id,cents\n1,110\n2,200\n4,400\n");
    let blame = shop.run(&["blame", "price"]);
    assert_eq!(
        blame.lines().filter_map(|line| line.rsplit('|').nth(1)).map(str::trim).collect::<Vec<_>>(),
        ["message", "ours", "base", "theirs"]
    );
}

#[test]
fn a_dump_loads_into_another_repository() {
    let (shop, copy) = (diverged(false), Shop::new());
    shop.sql("CREATE VIEW b_all AS SELECT * FROM price; CREATE VIEW a_few AS SELECT id FROM b_all WHERE id > 1");
    shop.run(&["dump"]);
    copy.run(&["sql", "-f", shop.path().join("coppicedump.sql").to_str().unwrap()]);
    assert_eq!(copy.run(&["dump", "--file-name", "-"]), shop.run(&["dump", "--file-name", "-"]));
    assert_eq!(copy.sql("SELECT count(*) AS n FROM a_few"), "n\n2\n");
}

#[test]
fn an_interactive_rebase_rewords_joins_and_drops() {
    let shop = diverged(true);
    (5..8).for_each(|id| shop.commit_sql(&format!("INSERT INTO price (id) VALUES ({id})"), &format!("add {id}")));
    // The first commit moves after the second and joins it, by way of a conflict.
    let script = shop.write(
        "edit.sed",
        "1{s/^pick/squash/;h;d;}\n2{s/^pick\\(.*\\) add 5/reword\\1 five/;G;}\n3s/^pick/drop/\n4s/^pick/fixup/\n",
    );
    let editor = format!("sh -c 'sed -f {} \"$0\" > plan && cat plan > \"$0\"'", script.display());
    assert_eq!(shop.command(&["rebase", "-i", "sale"]).env("VISUAL", editor).output().unwrap().status.code(), Some(1));
    shop.run(&["conflicts", "resolve", "--theirs", "."]);
    shop.run(&["rebase", "--continue"]);
    assert_eq!(shop.sql("SELECT message FROM dolt_log('sale..main')"), "message\n\"five\n\nours\"\n");
    assert_eq!(shop.sql("SELECT id, cents FROM price ORDER BY id"), "id,cents\n1,110\n2,200\n4,400\n5,\n7,\n");
}
