//! Addresses. Transfers are tested with repositories, in that crate, and the transports with real servers, in tests/.

use coppice_remote::Address;

#[test]
fn addresses_are_normalised() {
    let here = std::env::current_dir().unwrap();
    for (text, shown, name) in [
        ("/data/my shop/", "file:///data/my%20shop", "my shop"),
        ("file:///data/../shop", "file:///shop", "shop"),
        ("HTTPS://Example.com:443/a/shop/", "https://example.com/a/shop", "shop"),
        ("s3://bucket", "s3://bucket", "bucket"),
        ("s3://bucket/shop?endpoint=http://127.0.0.1:1", "s3://bucket/shop?endpoint=http://127.0.0.1:1", "shop"),
    ] {
        let address = Address::parse(text).unwrap();
        assert_eq!((address.to_string().as_str(), address.last_part().as_deref()), (shown, Some(name)));
        assert_eq!(Address::parse(shown).unwrap(), address);
    }
    for relative in ["../shop", "file://../shop"] {
        assert_eq!(Address::parse(relative).unwrap().folder(), Some(here.parent().unwrap().join("shop")));
    }
}

#[test]
fn a_bad_address_is_refused_without_being_repeated() {
    for text in [
        "https://user:secret@example.com/shop",
        "https://secret@example.com/shop",
        "https://example.com/shop?token=secret",
        "s3://bucket/shop?key=secret",
        "s3://bucket?endpoint=http://user:secret@127.0.0.1",
        "s3:///secret",
        "ssh://secret/shop",
        "http://[secret",
        "",
    ] {
        assert!(!Address::parse(text).unwrap_err().to_string().contains("secret"), "{text}");
    }
}

#[test]
fn a_place_holds_only_what_is_below_it() {
    let is_within = |text, place| Address::parse(text).unwrap().is_within(&Address::parse(place).unwrap());
    for inside in ["https://host/team", "https://host/team/a/b", "https://HOST:443/other/../team/"] {
        assert!(is_within(inside, "https://host/team"), "{inside}");
    }
    for outside in [
        "https://host/teams",
        "https://host/team/../other",
        "https://host/team/%2e%2e/other",
        "https://host/team/..%2Fother",
        "https://host:8443/team",
        "https://host.example/team",
        "http://host/team",
    ] {
        assert!(!is_within(outside, "https://host/team"), "{outside}");
    }
    assert!(
        is_within("s3://bucket/a", "s3://bucket") && !is_within("s3://bucket/a?endpoint=http://host", "s3://bucket")
    );
}
