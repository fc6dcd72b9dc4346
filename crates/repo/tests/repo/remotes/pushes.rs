//! What travels, and what a push may do to refs.

use coppice_repo::Error;

use super::*;

#[test]
fn only_missing_chunks_travel() {
    let wire = Wire::new();
    let founder = wire.founder();
    commit_noise(&founder, 0..20_000);
    push(&founder).unwrap();
    let clone = wire.clone_with(&CloneOptions::default());
    commit_row(&founder, 7, 1);
    let (_, pushed) = wire.measure(|| push(&founder).unwrap());
    let (_, fetched) = wire.measure(|| fetch(&clone).unwrap());
    assert!(pushed.sent_bytes < 4000 && pushed.read_bytes == 0, "{pushed:?}");
    assert!(fetched.read_bytes < 4000 && fetched.requests == 3, "{fetched:?}");
    assert_eq!(wire.measure(|| (push(&founder).unwrap(), fetch(&clone).unwrap())).1.requests, 2);
}

#[test]
fn many_small_pushes_leave_few_files_to_read() {
    let wire = Wire::new();
    let founder = wire.founder();
    commit_noise(&founder, 0..300);
    push(&founder).unwrap();
    let early = wire.clone_with(&lazy());
    for id in 0..150 {
        commit_row(&founder, id, 1);
        push(&founder).unwrap();
    }
    let (clone, traffic) = wire.measure(|| wire.clone_with(&CloneOptions::default()));
    assert!(traffic.requests < 45, "{traffic:?}");
    assert_eq!((log_length(&clone), assert_sound(&clone)), (153, 0));
    assert_eq!(rows_at(&early, "HEAD", "t").unwrap(), rows_at(&clone, "HEAD~150", "t").unwrap());
}

#[test]
fn a_push_moves_all_of_its_refs_or_none() {
    let wire = Wire::new();
    let founder = wire.founder();
    let tag = |revision: &str| {
        let retag = |draft: &mut coppice_repo::Draft| {
            let _ = draft.delete_tag("v1");
            draft.create_tag("v1", revision, &author(), "")
        };
        begin(&founder).operate_and_commit(retag).unwrap();
    };
    let told = |updates: Result<Vec<RefUpdate>>| {
        updates
            .unwrap()
            .iter()
            .map(|update| format!("{} {}", &update.to_string()[..1], update.reference))
            .collect::<Vec<_>>()
    };
    tag("HEAD");
    assert_eq!(
        told(push_refs(&founder, &["main", "v1", "HEAD~1:old"])),
        ["* refs/heads/main", "* refs/tags/v1", "* refs/heads/old"]
    );
    let clone = wire.clone_with(&CloneOptions::default());
    commit_row(&founder, 1, 1);
    tag("HEAD");
    assert!(matches!(push_refs(&founder, &["main", "v1"]), Err(Error::RemoteTagExists(_))));
    assert!(matches!(push_refs(&founder, &["main:old", "HEAD~2:main"]), Err(Error::RemoteIsAhead(_))));
    assert!(matches!(push_refs(&founder, &["main", ":absent"]), Err(Error::UnknownRemoteBranch(_))));
    assert!(matches!(push_refs(&founder, &["main:a..b"]), Err(Error::InvalidName(_))));
    assert_eq!(fetch(&clone).unwrap(), []);
    assert_eq!(
        told(push_refs(&founder, &["main", "+v1", ":old"])),
        ["  refs/heads/main", "+ refs/tags/v1", "- refs/heads/old"]
    );
    assert_eq!(told(fetch(&clone)), ["  refs/heads/main", "! refs/tags/v1", "- refs/heads/old"]);
}
