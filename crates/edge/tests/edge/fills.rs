//! Misses that stream, and origins that fail or change on the way.

use std::thread;

use crate::support::{FRESH, Gate, KIB, MIB, RECHECKED, Site, content};

/// An origin that sends 1,000 bytes of its first answer, waits for the gate, and then sends the rest or dies.
fn pausing(length: usize, dies: bool, later_version: u64) -> (Site, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |call| {
        if call.number > 0 {
            return call.send_file(later_version, &content(later_version, length));
        }
        let (bytes, _) = (content(1, length), call.send_file_head(1, length));
        call.send(&bytes[..1000]);
        held.wait();
        call.send(&bytes[1000..if dies { length / 2 } else { length }]);
    });
    (site, gate)
}

#[test]
fn a_crowd_gets_bytes_as_they_arrive_from_one_fill() {
    let ((site, gate), whole) = (pausing(5 * MIB, false, 1), content(1, 5 * MIB));
    let mut crowd: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..8).map(|_| scope.spawn(|| site.begin("/a", &[]))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    crowd.iter_mut().for_each(|download| download.take(1000));
    assert_eq!(site.get("/a", &["range: bytes=10-19"]).body, whole[10..20]);
    gate.open();
    // They finish one by one, so the first is not held back by those that read nothing.
    assert!(crowd.into_iter().all(|download| download.finish().body == whole));
    assert!(site.get("/a", &[]).is_hit());
    assert_eq!(site.calls().len(), 1);
}

#[test]
fn a_range_far_ahead_of_a_fill_does_not_wait_for_it() {
    let (site, gate) = pausing(6 * MIB, false, 1);
    let download = site.begin("/a", &[]);
    assert_eq!(site.get("/a", &["range: bytes=-10"]).body, content(1, 6 * MIB)[6 * MIB - 10..]);
    gate.open();
    assert!(download.finish().body == content(1, 6 * MIB));
}

#[test]
fn only_the_missing_slices_are_fetched() {
    let whole = content(1, 4 * MIB);
    let site = Site::new(move |call| call.send_file(1, &content(1, 4 * MIB)));
    for (range, expected) in
        [("100-199", 100..200), ("2000000-2000009", 2_000_000..2_000_010), ("1999000-2001000", 1_999_000..2_001_001)]
    {
        let response = site.get("/a", &[&format!("range: bytes={range}")]);
        assert_eq!(response.head.field("content-range"), Some(format!("bytes {range}/4194304").as_str()));
        assert!(response.status() == 206 && response.body == whole[expected]);
        site.await_metric("fills", 0);
    }
    let asked: Vec<_> = site.calls().iter().map(|call| call.field("range").unwrap().to_owned()).collect();
    assert_eq!(asked, ["bytes=100-199", "bytes=1966080-2031615"]);
    assert!(site.get("/a", &[]).body == whole);
    assert!(site.metric("origin_bytes_total") <= 4 * MIB + 64 * KIB + 100);
}

#[test]
fn a_fill_whose_origin_dies_is_resumed() {
    let (site, gate) = pausing(3 * MIB, true, 1);
    let download = site.begin("/a", &[]);
    gate.open();
    assert!(download.finish().body == content(1, 3 * MIB));
    assert_eq!(site.calls()[1].field("range"), Some("bytes=1572864-3145727"));
    assert_eq!(site.calls()[1].field("if-range"), Some("\"1\""));
}

#[test]
fn an_object_that_changes_mid_fill_is_cut_short_and_never_mixed() {
    let (mut site, gate) = pausing(3 * MIB, true, 2);
    let download = site.begin("/a", &[]);
    gate.open();
    let cut = download.finish();
    assert!(!cut.is_whole && content(1, 3 * MIB).starts_with(&cut.body));
    site.restart();
    assert!(site.get("/a", &[]).body == content(2, 3 * MIB));
}

#[test]
fn a_file_overwritten_while_the_origin_sends_it_is_not_kept() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |call| match (call.number, call.head.word(0)) {
        (0, _) => {
            call.send_file_head(1, MIB);
            call.send(&content(1, MIB / 2));
            held.wait();
            call.send(&content(2, MIB)[MIB / 2..]);
        }
        (_, "HEAD") => drop(call.send_file_head(2, MIB)),
        _ => call.send_file(2, &content(2, MIB)),
    });
    let mut download = site.begin(RECHECKED, &[]);
    download.take(1);
    thread::sleep(std::time::Duration::from_millis(300));
    gate.open();
    download.finish();
    assert!(site.get(RECHECKED, &[]).body == content(2, MIB));
}

#[test]
fn a_change_between_ranges_is_found_before_the_response_starts() {
    let site = Site::new(|call| {
        let version = call.number.min(1) as u64;
        call.send_file(version, &content(version, MIB));
    });
    site.get("/a", &["range: bytes=0-99999"]);
    let response = site.get("/a", &[]);
    assert!(response.head.field("etag") == Some("\"1\"") && response.body == content(1, MIB));
}

#[test]
fn a_body_that_is_cut_and_cannot_be_resumed_is_not_kept() {
    let cuts: [(&[&str], &[u8]); 4] = [
        (&[FRESH, "content-length: 10"], b"short"),
        (&[FRESH, "content-length: 10", "etag: W/\"weak\""], b"short"),
        (&[FRESH, "transfer-encoding: chunked", "etag: \"1\""], b"5\r\nshort\r\n"),
        (&[FRESH, "etag: \"1\""], b"short"),
    ];
    for (fields, bytes) in cuts {
        let mut site = Site::new(move |call| match call.number {
            0 => {
                call.send_head(200, fields);
                call.send(bytes);
            }
            _ => call.reply(200, &[FRESH], b"whole body"),
        });
        let has_framing = !fields[1].starts_with("etag");
        assert_eq!(site.get("/a", &[]).is_whole, !has_framing, "{fields:?}");
        site.restart();
        assert_eq!(site.get("/a", &[]).text(), "whole body", "{fields:?}");
    }
}

#[test]
fn a_chunked_body_is_stored_with_its_length() {
    let mut site = Site::new(|call| {
        call.send_head(200, &[FRESH, "transfer-encoding: chunked"]);
        for chunk in content(1, 2 * MIB).chunks(700) {
            call.send(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        call.send(b"0\r\n\r\n");
    });
    let first = site.get("/a", &[]);
    assert!(first.is_whole && first.body == content(1, 2 * MIB));
    site.restart();
    let second = site.get("/a", &[]);
    assert!(second.is_hit() && second.head.field("content-length") == Some("2097152") && second.body == first.body);
}

#[test]
fn an_origin_without_ranges_is_read_once_for_many_of_them() {
    let site = Site::new(|call| call.reply(200, &[FRESH, "etag: \"1\""], &content(1, 8 * MIB)));
    let whole = content(1, 8 * MIB);
    for start in [3 * MIB, 0, 7 * MIB] {
        let response = site.get("/a", &[&format!("range: bytes={start}-{}", start + 9)]);
        assert_eq!((response.status(), &response.body[..]), (206, &whole[start..start + 10]));
    }
    assert_eq!(site.calls().len(), 1);
}

#[test]
fn an_object_larger_than_the_cache_passes_through_whole() {
    let site = Site::sized(MIB, |call| call.reply(200, &[FRESH], &content(1, 6 * MIB)));
    assert!((0..2).all(|_| site.get("/a", &[]).body == content(1, 6 * MIB)));
}

#[test]
fn a_large_fill_stops_when_its_last_reader_leaves() {
    let site = Site::sized(1024 * MIB, |call| {
        call.send_file_head(1, 200 * MIB);
        (0..200).for_each(|_| call.send(&vec![0; MIB]));
    });
    site.begin("/a", &[]).take(10);
    site.await_metric("fills", 0);
    assert!(site.metric("origin_bytes_total") < 100 * MIB);
}

#[test]
fn a_part_that_is_not_the_one_asked_for_is_not_joined() {
    for part in ["bytes 70000-70009/200000", "bytes 65536-65545/300000", "bytes 65536-99999/200000", "nonsense"] {
        let site = Site::new(move |call| match call.number {
            1 => call.reply(206, &[FRESH, "etag: \"1\"", &format!("content-range: {part}")], b"0123456789"),
            _ => call.send_file(1, &content(1, 200_000)),
        });
        site.get("/a", &["range: bytes=0-9"]);
        assert_eq!(site.get("/a", &["range: bytes=65536-65545"]).body, content(1, 200_000)[65536..65546], "{part}");
    }
}
