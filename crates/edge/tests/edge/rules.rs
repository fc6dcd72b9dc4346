//! What may be stored and reused.

use crate::support::{FRESH, Site};

const LONG_AGO: &str = "last-modified: Wed, 01 Jan 2020 00:00:00 GMT";
const SECRET: &str = "authorization: Bearer hunter2";

/// The first request's fields, the response's status and fields, the second request's fields, and whether it hits.
type Case = (&'static [&'static str], u16, &'static [&'static str], &'static [&'static str], bool);

const CASES: &[Case] = &[
    (&[], 200, &[FRESH], &[], true),
    (&[], 200, &[], &[], false),
    (&[], 200, &[LONG_AGO], &[], true),
    (&[], 404, &[LONG_AGO], &[], true),
    (&[], 500, &[LONG_AGO], &[], false),
    (&[], 302, &[FRESH], &[], true),
    (&[], 412, &[FRESH], &[], false),
    (&[], 599, &["cache-control: max-age=60, must-understand"], &[], false),
    (&[], 200, &["expires: Fri, 01 Jan 2100 00:00:00 GMT"], &[], true),
    (&[], 200, &["expires: 0", LONG_AGO], &[], false),
    (&[], 200, &["cache-control: MAX-AGE=\"99999999999999999999999\""], &[], true),
    (&[], 200, &["cache-control: max-age=3600, s-maxage=0"], &[], false),
    (&[], 200, &["cache-control: x=\"a\\\", max-age=3600\""], &[], false),
    (&[], 200, &[FRESH, "age: 3601"], &[], false),
    (&[], 200, &["cache-control: max-age=4000000000", "age: soon"], &[], false),
    (&[], 200, &[FRESH, "date: Wed, 01 Jan 2020 00:00:00 GMT"], &[], false),
    (&[], 200, &[FRESH, "cache-control: no-store"], &[], false),
    (&[], 200, &[FRESH, "cache-control: no-cache"], &[], false),
    (&[], 200, &[FRESH, "cache-control: private"], &[], false),
    (&[], 200, &[FRESH, "set-cookie: session=1"], &[], false),
    (&[], 200, &[FRESH, "set-cookie: theme=1", "cache-control: public"], &[], true),
    (&[SECRET], 200, &[FRESH], &[], false),
    (&[SECRET], 200, &[FRESH], &[SECRET], false),
    (&[], 404, &[FRESH], &[SECRET], false),
    (&[SECRET], 200, &["cache-control: s-maxage=3600"], &[], true),
    (&["cache-control: no-store"], 200, &[FRESH], &[], false),
    (&[], 200, &[FRESH], &["cache-control: no-cache"], false),
    (&[], 200, &[FRESH], &["cache-control: max-age=0"], false),
    (&[], 200, &[FRESH], &["cache-control: min-fresh=4000"], false),
    (&[], 200, &[FRESH, "age: 4000"], &["cache-control: max-stale"], true),
    (&[], 200, &[FRESH, "age: 4000", "cache-control: must-revalidate"], &["cache-control: max-stale"], false),
    (&[], 200, &[FRESH], &["if-match: \"1\""], false),
    (&["a: 1"], 200, &[FRESH, "vary: A"], &["a: 1", "b: 2"], true),
    (&["a: 1"], 200, &[FRESH, "vary: b", "vary: a"], &["a: 2"], false),
    (&["a: 1"], 200, &[FRESH, "vary: a, b"], &["b: 1"], false),
    (&["a: "], 200, &[FRESH, "vary: a"], &[], false),
    (&["a: 1", "connection: a"], 200, &[FRESH, "vary: a"], &["a: 1"], false),
    (&["accept-encoding: GZIP,br"], 200, &[FRESH, "vary: accept-encoding"], &["accept-encoding: gzip, br"], true),
    (&[], 200, &[FRESH, "vary: a, *"], &[], false),
];

#[test]
fn responses_are_reused_as_their_fields_allow_even_after_a_restart() {
    let mut site = Site::new(|call| {
        let (_, status, fields, ..) = CASES[call.head.word(1).split('/').nth(1).unwrap().parse::<usize>().unwrap()];
        call.reply(status, fields, b"body");
    });
    for way in ["running", "restarted"] {
        for (number, (first, ..)) in CASES.iter().enumerate() {
            site.get(&format!("/{number}/{way}"), first);
        }
        if way == "restarted" {
            site.restart();
        }
        for (number, case @ &(_, status, _, second, hits)) in CASES.iter().enumerate() {
            let (calls, response) = (site.calls().len(), site.get(&format!("/{number}/{way}"), second));
            assert_eq!(
                (response.status(), response.text(), site.calls().len() == calls),
                (status, "body", hits),
                "{case:?}"
            );
        }
    }
}

#[test]
fn variants_live_side_by_side_and_their_request_fields_stay_off_the_disk() {
    let site = Site::new(|call| {
        call.reply(
            200,
            &["cache-control: public, max-age=60", "vary: authorization"],
            call.number.to_string().as_bytes(),
        );
    });
    let texts = [&[SECRET][..], &[], &[SECRET], &[]].map(|fields| site.get("/a", fields).text().to_owned());
    assert_eq!(texts, ["0", "1", "0", "1"]);
    let data = std::fs::read(site.folder().join("cache.data")).unwrap();
    assert!(String::from_utf8_lossy(&data).contains("vary") && !String::from_utf8_lossy(&data).contains("hunter2"));
}

#[test]
fn a_stale_response_is_revalidated_and_takes_the_new_fields() {
    let mut site = Site::new(|call| match call.head.field("if-none-match") {
        None => call.reply(200, &["cache-control: no-cache", "etag: \"1\"", LONG_AGO, "a: old", "b: old"], b"body"),
        Some(_) => call.send_head(304, &[FRESH, "etag: \"1\"", "a: new", "content-length: 0"]),
    });
    site.get("/a", &[]);
    assert_eq!(site.get("/a", &["if-none-match: \"0\""]).text(), "body");
    assert_eq!(site.calls()[1].field("if-none-match"), Some("\"1\""));
    site.restart();
    let hit = site.get("/a", &[]);
    assert_eq!(
        (hit.is_hit(), hit.text(), hit.head.field("a"), hit.head.field("b")),
        (true, "body", Some("new"), Some("old"))
    );
}

#[test]
fn a_304_for_another_version_does_not_freshen_ours() {
    let site = Site::new(|call| match call.number {
        0 => call.reply(200, &["cache-control: no-cache", "etag: \"1\""], b"old"),
        1 => call.send_head(304, &[FRESH, "etag: \"2\""]),
        _ => call.reply(200, &[FRESH, "etag: \"2\""], b"new"),
    });
    assert_eq!([site.get("/a", &[]).text(), site.get("/a", &[]).text()], ["old", "new"]);
}

#[test]
fn a_cookie_in_a_304_reaches_its_own_client_only() {
    let site = Site::new(|call| match call.number {
        1 => call.send_head(304, &[FRESH, "set-cookie: session=1"]),
        _ => call.reply(200, &["cache-control: no-cache", "etag: \"1\""], b"body"),
    });
    let cookies = [(); 3].map(|()| site.get("/a", &[]).head.field("set-cookie").is_some());
    assert_eq!(cookies, [false, true, false]);
}

#[test]
fn a_stale_response_stands_in_for_a_failing_origin_only_where_allowed() {
    for (directive, failure, expected) in [
        ("public", None, 200),
        ("must-revalidate", None, 502),
        ("public", Some(503), 503),
        ("stale-if-error=900", Some(503), 200),
    ] {
        let site = Site::new(move |call| match (call.number, failure) {
            (0, _) => call.reply(200, &[FRESH, "age: 4000", &format!("cache-control: {directive}")], b"body"),
            (_, Some(status)) => call.reply(status, &[], b""),
            (_, None) => {}
        });
        site.get("/a", &[]);
        assert_eq!(site.get("/a", &[]).status(), expected, "{directive}");
        assert_ne!(site.get("/a", &["cache-control: no-cache"]).status(), 200);
    }
}

#[test]
fn conditions_and_ranges_are_answered_from_the_cache() {
    let site = Site::new(|call| call.reply(200, &[FRESH, "etag: \"a,b\"", LONG_AGO], b"0123456789"));
    assert_eq!(site.get("/a", &["cache-control: only-if-cached"]).status(), 504);
    site.get("/a", &[]);
    for (fields, status, body) in [
        (&["if-none-match: \"x\", W/\"a,b\""][..], 304, ""),
        (&["if-none-match: *"], 304, ""),
        (&["if-none-match: \"x\"", "if-modified-since: Thu, 02 Jan 2020 00:00:00 GMT"], 200, "0123456789"),
        (&["if-modified-since: Wed, 01 Jan 2020 00:00:00 GMT"], 304, ""),
        (&["if-modified-since: Tue, 31 Dec 2019 00:00:00 GMT"], 200, "0123456789"),
        (&["range: bytes=2-4"], 206, "234"),
        (&["range: bytes=8-"], 206, "89"),
        (&["range: bytes=8-99999999999999999999999"], 206, "89"),
        (&["range: bytes=-3"], 206, "789"),
        (&["range: bytes=-30"], 206, "0123456789"),
        (&["range: bytes=10-"], 416, ""),
        (&["range: bytes=4-2"], 200, "0123456789"),
        (&["range: lines=1-2"], 200, "0123456789"),
        (&["range: bytes=2-4", "if-range: \"a,b\""], 206, "234"),
        (&["range: bytes=2-4", "if-range: Wed, 01 Jan 2020 00:00:00 GMT"], 206, "234"),
        (&["range: bytes=2-4", "if-range: W/\"a,b\""], 200, "0123456789"),
        (&["range: bytes=2-4", "if-range: \"x\""], 200, "0123456789"),
    ] {
        let response = site.get("/a", fields);
        assert_eq!((response.status(), response.text()), (status, body), "{fields:?}");
    }
    assert_eq!(site.calls().len(), 1);
}

#[test]
fn a_write_goes_through_and_invalidates_what_it_names() {
    let site = Site::new(|call| match call.head.word(0) {
        "GET" => call.reply(200, &[FRESH], b""),
        "PUT" => call.reply(201, &["location: /b"], &call.body),
        _ => call.reply(403, &[], b""),
    });
    let hits = || ["/a", "/b", "/c"].map(|target| site.get(target, &[]).is_hit());
    hits();
    let put =
        site.exchange("PUT /a HTTP/1.1\r\nhost: e\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n");
    assert!(put.starts_with("HTTP/1.1 201") && put.ends_with("\r\n\r\nabc"), "{put}");
    assert!(site.exchange("DELETE /c HTTP/1.1\r\nhost: e\r\n\r\n").starts_with("HTTP/1.1 403"));
    assert_eq!(hits(), [false, false, true]);
}
