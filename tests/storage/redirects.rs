//! Where redirects lead, how often they are followed, and which server sees which header.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::WholeFiles;
use batchline::storage::Remote;

use crate::common::assert_says;
use crate::memory::{PART, kilobytes, read};
use crate::secrets::clean_message;
use crate::server::{Reply, Server};

fn text_server() -> Server {
    Server::new(|request| Reply::file(request, "text"))
}

fn redirecting(status: u16, location: String) -> Server {
    Server::new(move |_| Reply::new(status, "").with("Location", &location))
}

/// The value of a header in each request, with repeats left out.
fn seen(server: &Server, name: &str) -> Vec<Option<String>> {
    let requests = server.requests();
    let mut values = Vec::from_iter(requests.iter().map(|it| it.header(name).map(String::from)));
    values.dedup();
    values
}

#[test]
fn a_redirect_is_followed_once_for_all_parts() {
    let (expected, text) = kilobytes(0, 3 * PART / 1024);
    let store = Server::new(move |request| Reply::file(request, &text));
    let hub = redirecting(302, store.url("/blob?sig=1"));
    assert!(read(hub.url("/a").into()).unwrap() == expected);
    assert_eq!(hub.requests().len(), 1);
}

#[tokio::test]
async fn a_signed_url_that_has_expired_is_resolved_again_and_costs_no_try() {
    // The last is a login form.
    for status in [400, 403, 404, 410, 200] {
        let (valid, text) = (Arc::new(AtomicUsize::new(0)), kilobytes(0, 3 * PART / 1024).1);
        let (checked, issued, content) = (valid.clone(), valid.clone(), text.clone());
        let store = Server::new(move |request| {
            match request.target == format!("/blob?sig={}", checked.load(SeqCst)) {
                true => Reply::file(request, &content),
                false => Reply::new(status, "expired"),
            }
        });
        let blob = store.url("/blob");
        let hub = Server::new(move |_| {
            Reply::new(302, "").with("Location", &format!("{blob}?sig={}", issued.load(SeqCst)))
        });
        let files = Files::from(hub.url("/a")).remote(Remote::new().retries(0));
        let whole = WholeFiles::open(files).unwrap();
        for round in 1..=2 {
            valid.store(round, SeqCst);
            assert!(whole.get(0).await.unwrap().bytes() == &text, "{status}");
            assert_eq!(hub.requests().len(), 1 + round);
        }
    }
}

#[test]
fn a_mirror_that_turns_silent_or_busy_is_left_for_the_next() {
    for is_silent in [true, false] {
        let failing = Server::new(move |request| match request.is_probe() {
            true => Reply::file(request, "text"),
            false if is_silent => loop {
                std::thread::park();
            },
            false => Reply::new(503, ""),
        });
        let mirrors = [failing.url("/a"), text_server().url("/a")];
        let hub = Server::new(move |request| {
            Reply::new(302, "").with("Location", &mirrors[request.number.min(1)])
        });
        let remote = Remote::new().idle_timeout(std::time::Duration::from_secs(1)).retries(2);
        assert_eq!(read(Files::from(hub.url("/a")).remote(remote)).unwrap(), ["text"]);
    }
}

#[test]
fn headers_and_the_query_do_not_follow_a_redirect_to_another_origin() {
    for status in [301, 302, 303, 307, 308] {
        let other = text_server();
        let location = other.url("/c");
        let first = Server::new(move |request| {
            let is_first = request.target.starts_with("/a");
            Reply::new(status, "").with("Location", if is_first { "/b" } else { &location })
        });
        let remote = Remote::new().header("Authorization", "SECRET").header("X-Key", "SECRET");
        let files = Files::from(first.url("/a?sig=SECRET")).remote(remote);
        assert_eq!(read(files).unwrap(), ["text"]);
        assert_eq!(seen(&first, "x-key"), [Some("SECRET".into())]);
        assert!(!format!("{:?}", other.requests()).contains("SECRET"));
    }
}

#[test]
fn a_header_with_no_origin_is_refused_for_several_servers_before_any_request() {
    let servers = [text_server(), text_server()];
    let urls = servers.each_ref().map(|server| server.url("/a?sig=SECRET"));
    let error = read(Files::new(urls).remote(Remote::new().header("X-Key", "SECRET"))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    let advice = format!("`Remote::header_for(\"{}\", \"x-key\", VALUE)`", servers[0].url(""));
    assert_says(clean_message(error), &[&servers[1].url(""), &advice]);
    assert!(servers.iter().all(|server| server.requests().is_empty()));
}

#[test]
fn a_header_for_an_origin_goes_there_alone() {
    let [named, plain, behind] = [(); 3].map(|()| text_server());
    let hub = redirecting(302, behind.url("/a"));
    let remote = Remote::new()
        .header_for(&named.url(""), "X-Key", "one")
        .header_for(&behind.url("/"), "X-Key", "two")
        .header("User-Agent", "trainer");
    let files = Files::new([&named, &plain, &hub].map(|server| server.url("/a"))).remote(remote);
    assert_eq!(read(files).unwrap(), ["text"; 3]);
    for (server, key) in [(named, Some("one")), (plain, None), (hub, None), (behind, Some("two"))] {
        assert_eq!(seen(&server, "x-key"), [key.map(String::from)]);
        assert_eq!(seen(&server, "user-agent"), [Some("trainer".into())]);
    }
}

#[test]
fn an_origin_with_a_path_or_without_a_scheme_is_refused() {
    let server = text_server();
    for origin in [server.url("/SECRET"), server.url("?SECRET"), server.host.clone()] {
        let remote = Remote::new().header_for(&origin, "X-Key", "SECRET");
        let error = read(Files::from(server.url("/a")).remote(remote)).unwrap_err();
        assert_says(clean_message(error), &["x-key", "needs an origin"]);
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_takes_a_header_with_or_without_an_origin() {
    let cat = |servers: &[&Server], header: &str| {
        let mut cat = std::process::Command::new(env!("CARGO_BIN_EXE_batchline"));
        cat.env_clear().args(["cat", "--http-header", header]);
        cat.args(servers.iter().map(|server| server.url("/a.txt"))).output().unwrap().status.code()
    };
    let (first, second) = (text_server(), text_server());
    let value = "http://a=b:c";
    assert_eq!(cat(&[&first, &second], &format!("X-Key:{value}")), Some(1));
    assert_eq!(cat(&[&first], &format!("X-Key:{value}")), Some(0));
    assert_eq!(cat(&[&first, &second], &format!("{}=X-Key: {value}", first.url(""))), Some(0));
    assert_eq!(seen(&first, "x-key"), [Some(value.into())]);
    assert_eq!(seen(&second, "x-key"), [None]);
}
