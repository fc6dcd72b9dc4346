//! Version control that one session's script cannot show: other users.

use std::net::Ipv4Addr;

use coppice_sql::Session;

use crate::support::{TestEngine, run_all, try_run};

fn refusal(session: &mut Session, sql: &str) -> String {
    try_run(session, sql).expect_err(sql).message().to_owned()
}

fn log_in(test: &TestEngine, name: &str) -> Session {
    run_all(&mut test.session(), &format!("CREATE USER {name}; GRANT ALL ON test.* TO {name}"));
    let user = test.engine.accounts().log_in(name, Ipv4Addr::LOCALHOST.into(), Default::default(), |_| true);
    let mut session = test.engine.session(user.unwrap().unwrap());
    session.use_database("test").unwrap();
    session
}

#[test]
fn a_protected_branch_takes_only_merges_from_granted_users() {
    let test = TestEngine::new();
    let (mut owner, mut editor, mut reviewer) = (test.session(), log_in(&test, "editor"), log_in(&test, "reviewer"));
    run_all(&mut owner, "CREATE TABLE t (id INT PRIMARY KEY); CALL coppice_commit('-Am', 'base')");
    assert!(refusal(&mut editor, "CALL coppice_branch('--protect', 'main', 'editor')").contains("administrators"));
    run_all(&mut owner, "CALL coppice_branch('--protect', 'main', 'reviewer')");
    assert_eq!(run_all(&mut editor, "SELECT * FROM coppice_protected_branches"), ["main reviewer"]);

    run_all(
        &mut editor,
        "CALL coppice_checkout('-b', 'fix'); INSERT INTO t VALUES (1); CALL coppice_commit('-am', 'one')",
    );
    assert_eq!(run_all(&mut reviewer, "SELECT active_branch(), COUNT(*) FROM t"), ["main 0"]);
    for sql in ["CALL coppice_branch('-f', 'main', 'fix')", "CALL coppice_branch('-m', 'main', 'old')"] {
        assert!(refusal(&mut editor, sql).contains("protected"), "{sql}");
    }
    run_all(&mut editor, "CALL coppice_checkout('main')");
    assert!(refusal(&mut editor, "CALL coppice_merge('fix')").contains("protected"));
    for sql in [
        "INSERT INTO t VALUES (2)",
        "DROP TABLE t",
        "CALL coppice_commit('--amend', '-m', 'other')",
        "CALL coppice_reset('--hard', 'fix')",
        "CALL coppice_cherry_pick('fix')",
    ] {
        assert!(refusal(&mut reviewer, sql).contains("protected"), "{sql}");
    }
    run_all(&mut reviewer, "CALL coppice_merge('--no-ff', 'fix')");
    let signatures = run_all(&mut owner, "SELECT email FROM coppice_log LIMIT 3");
    assert_eq!(signatures, ["reviewer@localhost", "editor@localhost", "ann@example.com"]);

    run_all(&mut owner, "CALL coppice_branch('--unprotect', 'main')");
    assert_eq!(run_all(&mut editor, "INSERT INTO t VALUES (2); SELECT COUNT(*) FROM t"), ["2"]);
}

#[test]
fn a_session_can_leave_a_branch_that_another_deleted() {
    let test = TestEngine::new();
    let (mut stranded, mut other) = (test.session(), test.session());
    run_all(&mut stranded, "CALL coppice_checkout('-b', 'doomed'); CREATE TABLE t (id INT)");
    assert!(refusal(&mut other, "CALL coppice_branch('-d', 'doomed')").contains("'-D'"));
    run_all(&mut other, "CALL coppice_branch('-D', 'doomed')");
    assert!(refusal(&mut stranded, "INSERT INTO t VALUES (1)").contains("doomed"));
    assert_eq!(run_all(&mut stranded, "CALL coppice_checkout('main'); SELECT active_branch()"), ["main"]);
}
