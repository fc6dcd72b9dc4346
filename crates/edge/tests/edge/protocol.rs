//! Requests as they are on the wire, and where they may lead.

use crate::support::{FRESH, Site};

fn echoing() -> Site {
    Site::new(|call| call.reply(200, &[FRESH], format!("<{}>", call.head.word(1)).as_bytes()))
}

#[test]
fn requests_on_one_connection_are_answered_in_order() {
    let site = echoing();
    let text = site.exchange(
        "GET /a HTTP/1.1\r\nHost: e\r\n\r\nHEAD /a HTTP/1.1\r\nHost: e\r\n\r\nHEAD /b HTTP/1.1\r\nHost: e\r\n\r\n\
         GET /c HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nGET /a HTTP/1.0\r\n\r\n",
    );
    let responses: Vec<_> = text.split("HTTP/1.1 200 OK\r\n").skip(1).collect();
    let bodies: Vec<_> = responses.iter().map(|response| response.split_once("\r\n\r\n").unwrap().1).collect();
    assert_eq!(bodies, ["</a>", "", "", "</c>", "</a>"]);
    assert!(responses.iter().all(|response| response.contains("content-length: 4\r\n")));
}

#[test]
fn bad_requests_are_refused_and_reach_no_origin() {
    let site = echoing();
    for (request, status) in [
        ("nonsense\r\n\r\n".to_owned(), 400),
        ("GET /a HTTP/1.1\r\n\r\n".to_owned(), 400),
        ("GET /a HTTP/1.1\r\nhost: e\r\nbad name: 1\r\n\r\n".to_owned(), 400),
        ("GET a HTTP/1.0\r\n\r\n".to_owned(), 400),
        ("POST /a HTTP/1.1\r\nhost: e\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab".to_owned(), 400),
        (format!("CONNECT {} HTTP/1.1\r\nhost: e\r\n\r\n", site.address), 501),
        (format!("GET /a HTTP/1.1\r\nhost: e\r\na: {}\r\n\r\n", "x".repeat(40_000)), 431),
        (format!("GET /a HTTP/1.1\r\nhost: e\r\n{}\r\n", "a: 1\r\n".repeat(101)), 431),
        (format!("GET /a HTTP/1.0\r\n{}\r\n", "via: 1.1 coppice\r\n".repeat(8)), 508),
    ] {
        assert_eq!(site.exchange(&request).split(' ').nth(1), Some(status.to_string().as_str()), "{request:.80}");
    }
    assert!(site.calls().is_empty());
}

#[test]
fn only_the_origin_is_ever_asked() {
    let other = echoing();
    let elsewhere = other.origin.clone();
    let site = Site::new(move |call| call.reply(302, &[&format!("location: {elsewhere}/x")], b""));
    let host = other.origin.trim_start_matches("http://");
    for target in [format!("{}/a", other.origin), format!("//{host}/a"), format!("/@{host}/a")] {
        let response = site.get(&target, &[]);
        assert_eq!(
            (response.status(), response.head.field("location")),
            (302, Some(format!("{}/x", other.origin).as_str()))
        );
    }
    assert!(site.calls().iter().all(|call| site.origin.ends_with(call.field("host").unwrap())));
    assert!(other.calls().is_empty());
}

#[test]
fn an_origins_path_confines_requests_and_leaves_its_redirects() {
    let mut site = Site::new(|call| {
        call.reply(
            301,
            &[&format!("location: http://{}{}/", call.head.field("host").unwrap(), call.head.word(1))],
            b"",
        );
    });
    site.origin += "/public/";
    site.restart();
    assert_eq!(site.get("/a..b", &[]).head.field("location"), Some("/a..b/"));
    for target in ["/../secret", "/a/%2E%2e/%2e./secret", "/..%2fsecret", "/..%5csecret", "/..;/secret"] {
        assert_eq!(site.get(target, &[]).status(), 400, "{target}");
    }
    assert_eq!(site.calls().iter().map(|call| call.word(1)).collect::<Vec<_>>(), ["/public/a..b"]);
}

#[test]
fn fields_of_one_connection_go_no_further() {
    let site =
        Site::new(|call| call.reply(200, &[FRESH, "connection: a", "a: 1", "keep-alive: timeout=5", "b: 2"], b""));
    let response = site.get("/a", &["connection: c", "c: 3", "proxy-authorization: x", "d: 4"]);
    assert_eq!(["a", "keep-alive", "b"].map(|name| response.head.field(name)), [None, None, Some("2")]);
    let call = &site.calls()[0];
    assert_eq!(["c", "proxy-authorization", "d"].map(|name| call.field(name)), [None, None, Some("4")]);
}
