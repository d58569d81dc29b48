//! What `allot usage` and `allot rightsize` say to wrong flags, wrong files and wrong servers.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use crate::support::{Outcome, TempDirectory};

const TOKEN: &str = "s3cr3t.t0ken";

/// The URL of a loopback port that was free a moment ago.
fn nowhere() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    format!("http://{}", listener.local_addr().unwrap())
}

/// Runs `allot usage` against a server that gives one answer, and returns the request's head too.
fn answered(flags: &str, status: &str, body: &str) -> (Outcome, String) {
    let folder = TempDirectory::new();
    folder.write("token", format!("\u{feff}{TOKEN}\r\n"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/prefix/", listener.local_addr().unwrap());
    let answer = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let server = thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut head).unwrap(), 0);
        }
        stream.get_mut().write_all(answer.as_bytes()).unwrap();
        // To close it with the body unread would reset the connection.
        let _ = stream.read_to_end(&mut Vec::new());
        head
    });
    let outcome = folder.allot(&format!("usage --month 2025-03 --prometheus {url} {flags}"));
    assert!(outcome.stderr.contains("Prometheus at"), "{outcome:?}");
    (outcome, server.join().unwrap())
}

#[test]
fn a_token_is_sent_and_never_shown() {
    let echo = format!(r#"{{"status": "error", "error": "{TOKEN} has expired"}}"#);
    let (outcome, head) = answered("--prometheus-token-file token", "400 Bad Request", &echo);
    assert!(head.starts_with("POST /prefix/api/v1/query "), "{head}");
    assert!(
        head.contains(&format!("authorization: Bearer {TOKEN}\r\n")),
        "{head}"
    );
    outcome.fails(1, "refused a query: TOKEN has expired");

    let address = nowhere().replace("http://", "");
    for (flags, code, message) in [
        (
            format!("http://me:{TOKEN}@{address}"),
            2,
            "cannot hold a user or a password",
        ),
        (
            format!("http://{address}?token={TOKEN}"),
            2,
            "must end before any ?",
        ),
        (format!("me:{TOKEN}@{address}"), 2, "must be a URL such as"),
        (
            format!("http://{address} --prometheus-token-file {TOKEN}"),
            1,
            "cannot read the --prometheus-token-file",
        ),
    ] {
        let outcome =
            TempDirectory::new().allot(&format!("usage --month 2025-03 --prometheus {flags}"));
        outcome.fails(code, message);
        assert!(!outcome.stderr.contains(TOKEN), "{outcome:?}");
    }
}

#[test]
fn a_server_that_gives_no_whole_answer_gets_one_sentence() {
    let partial =
        r#"{"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}"#;
    let not_a_number = r#"{"data": {"result": [{"metric": {}, "value": [1, "NaN"]}]}}"#;
    for (status, body, message) in [
        (
            "401 Unauthorized",
            "",
            "pass a token with --prometheus-token-file",
        ),
        (
            "302 Found\r\nLocation: /login?state=1",
            "",
            r#"the redirect to "/login" is not followed"#,
        ),
        (
            "200 OK",
            "<html>",
            "did not answer as Prometheus' query API does",
        ),
        (
            "200 OK",
            partial,
            "its answer may be incomplete: a store is down",
        ),
        ("200 OK", not_a_number, "has the value NaN"),
        ("502 Bad Gateway", "<html>", "answered 502 Bad Gateway"),
    ] {
        let (outcome, _) = answered("", status, body);
        outcome.fails(1, message);
        assert_eq!((outcome.stderr.lines().count(), &*outcome.stdout), (1, ""));
    }
    TempDirectory::new()
        .allot(&format!("usage --month 2025-03 --prometheus {}", nowhere()))
        .fails(1, "cannot be reached: Connection refused");
}

#[test]
fn a_bad_price_file_is_refused_with_its_cause() {
    let folder = TempDirectory::new();
    let command = format!(
        "usage --month 2025-03 --prometheus {} --prices prices.yaml",
        nowhere()
    );
    folder
        .allot(&command)
        .fails(1, "prices.yaml: cannot be read");
    let large = "#".repeat((1 << 20) + 1);
    for (text, message) in [
        ("", "it needs a price for each resource"),
        ("cpu,0.03", "it needs a price for each resource"),
        (
            "price: {cpu: 1}",
            r#""price" is neither currency nor prices; did you mean "prices"?"#,
        ),
        ("prices: {memroy: 1}", "memory"),
        (
            "prices:\n  cpu: 0,03",
            r#"the price of cpu is "0,03", and must be a number"#,
        ),
        ("prices: {cpu: $3}", r#"the price of cpu is "$3""#),
        ("prices: {cpu: -1}", "the price of cpu is -1"),
        ("prices: {cpu: 'NaN'}", r#"the price of cpu is "NaN""#),
        (
            "prices: {cpu: 1, requests.cpu: 2}",
            "requests.cpu has two prices",
        ),
        (
            "prices:\n  cpu: 1\n  cpu: 2",
            r#"prices.yaml:3: the key "cpu" appears twice"#,
        ),
        (
            "prices: {cpu: 1}\n---\nprices: {cpu: 2}",
            "a second document starts here",
        ),
        ("currency: [a]\nprices: {cpu: 1}", "currency must be a word"),
        (&large, "larger than the limit of 1 MiB"),
    ] {
        folder.write("prices.yaml", text);
        folder.allot(&command).fails(1, message);
    }

    // This one is read, so the command gets as far as the server.
    let saved_on_windows = "\u{feff}# March\r\n\"prices\":\r\n  cpu: '0.03'\r\n".encode_utf16();
    let bytes: Vec<_> = saved_on_windows.flat_map(u16::to_le_bytes).collect();
    folder.write("prices.yaml", bytes);
    folder.allot(&command).fails(1, "cannot be reached");
}

#[test]
fn a_wrong_period_or_window_is_wrong_usage() {
    for (flags, message) in [
        ("usage --month March", "write a month such as 2026-03"),
        ("usage --month 9999-01", "starts in the future"),
        ("usage --month 9999-12", "out of range"),
        (
            "usage --from 03/01/2025",
            r#"--from "03/01/2025" is no date such as"#,
        ),
        (
            "usage --from 2025-03-02 --to 2025-03-01",
            "must end at least five minutes after",
        ),
        (
            "usage --from 2020-01-01 --to 2025-01-01",
            "longer than the limit of 400 days",
        ),
        ("usage --time-zone Mars/Olympus", "write a time zone"),
        (
            "usage --by label:",
            "write tenant, namespace, or a label's key",
        ),
        (
            "usage --prometheus-label a}=b",
            "write a label and its value",
        ),
        ("rightsize --window 6h", "write a duration from 1d to 400d"),
        ("rightsize --headroom lots", "write a whole percentage"),
    ] {
        TempDirectory::new()
            .allot(&format!("{flags} --prometheus {}", nowhere()))
            .fails(2, message);
    }
}
