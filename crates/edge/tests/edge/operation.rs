//! Purging, warming and watching an edge.

use coppice_edge::{Selection, Wanted, purge, warm};

use crate::support::{FRESH, Gate, MIB, Site, content};

const TARGETS: [&str; 4] = ["/a", "/a?page=2", "/b/1", "/b/2"];

#[test]
fn purges_work_running_or_stopped_and_last() {
    let mut site = Site::new(|call| call.reply(200, &[FRESH], b"body"));
    let hits = |site: &Site| TARGETS.map(|target| site.get(target, &[]).is_hit());
    hits(&site);
    for is_running in [true, false] {
        for (selection, expected) in [
            (Selection::Targets(vec!["/a".into(), "/none".into()]), [false, true, true, true]),
            (Selection::Prefixes(vec!["/b/".into()]), [true, true, false, false]),
            (Selection::All, [false; 4]),
        ] {
            if !is_running {
                site.stop();
            }
            assert_eq!(purge(site.folder(), &selection).unwrap(), expected.iter().filter(|hit| !**hit).count() as u64);
            site.restart();
            assert_eq!(hits(&site), expected);
        }
    }
    purge(site.folder(), &Selection::Prefixes(vec!["/".into()])).unwrap();
    site.await_metric("stored_bytes", 0);
    assert_eq!(hits(&site), [false; 4]);
}

#[test]
fn an_answer_asked_for_before_a_purge_is_not_stored_after_it() {
    let (arrived, purged) = (Gate::default(), Gate::default());
    let gates = (arrived.clone(), purged.clone());
    let site = Site::new(move |call| {
        if call.number == 0 {
            gates.0.open();
            gates.1.wait();
        }
        call.reply(200, &[FRESH], call.number.to_string().as_bytes());
    });
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(site.get("/a", &[]).text(), "0"));
        arrived.wait();
        purge(site.folder(), &Selection::All).unwrap();
        purged.open();
    });
    assert_eq!(site.get("/a", &[]).text(), "1");
}

#[test]
fn the_public_port_gives_every_path_and_method_to_the_origin() {
    let site = Site::new(|call| call.reply(if call.head.word(0) == "GET" { 200 } else { 405 }, &[FRESH], b"origin"));
    assert_eq!(site.get("/metrics", &[]).text(), "origin");
    assert!(site.exchange("PURGE /metrics HTTP/1.0\r\n\r\n").contains(" 405 "));
    assert!(site.get("/metrics", &[]).is_hit());
    let counts =
        ["hit", "miss", "pass"].map(|outcome| site.metric(&format!("requests_total{{outcome=\"{outcome}\"}}")));
    assert_eq!((counts, site.metric("origin_requests_total"), site.metric("sent_bytes_total")), ([1; 3], 2, 12));
}

#[test]
fn a_folder_filled_from_one_origin_does_not_answer_for_another() {
    let mut site = Site::new(|call| call.reply(200, &[FRESH], call.head.word(1).as_bytes()));
    site.get("/a", &[]);
    site.origin += "/other";
    site.restart();
    assert_eq!(site.get("/a", &[]).text(), "/other/a");
}

#[test]
fn a_body_altered_on_disk_is_fetched_again() {
    for length in [5000, MIB] {
        let mut site = Site::new(move |call| call.send_file(1, &content(1, length)));
        site.get("/a", &[]);
        site.stop();
        let (path, expected) = (site.folder().join("cache.data"), content(1, length));
        let mut data = std::fs::read(&path).unwrap();
        let position = data.windows(16).position(|window| window == &expected[800..816]).unwrap();
        data[position] ^= 1;
        std::fs::write(path, data).unwrap();
        site.restart();
        assert!(site.get("/a", &[]).body == expected);
        assert_eq!(site.metric("damaged_units_total"), 1);
    }
}

#[test]
fn warming_loads_objects_and_ranges_and_names_what_it_cannot() {
    let site = Site::new(|call| match call.head.word(1) {
        "/missing" => call.reply(404, &[], b""),
        "/private" => call.reply(200, &["cache-control: private"], b""),
        _ => call.send_file(1, &content(1, MIB)),
    });
    let wanted =
        [("/a", None), ("/b", Some(10..20)), ("/c", Some(1000..u64::MAX)), ("/missing", None), ("/private", None)];
    let (wanted, mut results) = (wanted.map(|(target, range)| Wanted { target: target.into(), range }), Vec::new());
    let url = format!("http://{}", site.address);
    let warming = warm(&url, wanted.into(), 1.try_into().unwrap(), |_, warmed| results.push(warmed));
    tokio::runtime::Runtime::new().unwrap().block_on(warming).unwrap();
    let failed = |reason: &str| Err(reason.to_owned());
    assert_eq!(
        results,
        [
            Ok(1 << 20),
            Ok(10),
            Ok((1 << 20) - 1000),
            failed("404 Not Found"),
            failed("the origin's answer may not be stored")
        ]
    );
    assert!(site.get("/a", &[]).is_hit() && site.get("/b", &["range: bytes=10-19"]).is_hit());
}
