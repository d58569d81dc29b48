//! Past each limit comes a clear refusal, and others are still served.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{Router, body::Body, http::Request};
use http_body_util::BodyExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{Echo, assert_answer, exchange, post, standalone};
use crate::server::{
    callers::Peer,
    listener::{Activity, Limits, Listener},
    reviews::{CONNECTIONS, LARGE_REVIEWS, MAX_IN_FLIGHT, MAX_REVIEW, Reviews},
};

const NEVER: Duration = Duration::from_hours(1);

fn routes(echo: &Arc<Echo>) -> Router {
    Reviews::new(echo.clone(), None, Arc::default(), CancellationToken::new()).routes()
}

/// A review with no socket under it, and the response as if there were one.
async fn call(routes: Router, body: String) -> String {
    let peer = Arc::new(Peer::new(
        Ipv4Addr::LOCALHOST.into(),
        Ipv4Addr::LOCALHOST.into(),
    ));
    let request = Request::post("/validate?timeout=30s")
        .extension(peer)
        .extension(Activity::new(NEVER));
    let (head, body) = routes
        .oneshot(request.body(Body::from(body)).unwrap())
        .await
        .unwrap()
        .into_parts();
    format!(
        "HTTP/1.1 {} {:?} {:?}",
        head.status,
        head.headers,
        body.collect().await.unwrap().to_bytes()
    )
}

/// Serves reviews over plain HTTP, and returns a way to connect.
fn listen(echo: &Arc<Echo>, limits: Limits) -> impl AsyncFn() -> TcpStream + use<> {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), limits).unwrap();
    let (address, routes) = (listener.address, routes(echo));
    tokio::spawn(async move {
        listener
            .serve(routes, None, &Arc::default(), &CancellationToken::new())
            .await;
    });
    async move || TcpStream::connect(address).await.unwrap()
}

async fn assert_closed(stream: &mut TcpStream) {
    let read = tokio::time::timeout(Duration::from_mins(1), stream.read(&mut [0]))
        .await
        .expect("it stays open");
    assert!(matches!(read, Ok(0) | Err(_)), "{read:?}");
}

#[tokio::test]
async fn a_review_may_be_8_mib_however_it_is_sent() {
    let (server, ca) = standalone("");
    let chunked = |body: &str| {
        format!(
            "POST /mutate HTTP/1.1\r\ntransfer-encoding: \
             chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
            body.len()
        )
    };
    let (most, too_large) = (" ".repeat(8 << 20), "larger than the limit of 8 MiB");
    for (request, code, words) in [
        (post("/mutate", &most), 200, "8388608 bytes"),
        (chunked(&most), 200, "8388608 bytes"),
        (chunked(&format!("{most} ")), 413, too_large),
        (
            "POST /mutate HTTP/1.1\r\ncontent-length: 8388609\r\n\r\n".into(),
            413,
            too_large,
        ),
        (
            "POST /mutate?timeout=50ms HTTP/1.1\r\ncontent-length: 9\r\n\r\n{".into(),
            408,
            "did not arrive within 50ms",
        ),
        (
            format!("{:a<32768}", "POST /mutate HTTP/1.1\r\nlong: "),
            431,
            "Request Header Fields Too Large",
        ),
    ] {
        let mut stream = server.connect(&ca, None).await.unwrap();
        assert_answer(&exchange(&mut stream, &request).await.unwrap(), code, words);
    }
}

#[tokio::test]
async fn large_reviews_share_their_memory_and_leave_small_ones_alone() {
    let echo = Echo::new();
    let (routes, count) = (routes(&echo), LARGE_REVIEWS / MAX_REVIEW);
    let large = || "hold".repeat(MAX_REVIEW / 4);
    let held: JoinSet<_> = (0..count).map(|_| call(routes.clone(), large())).collect();
    echo.until_holding(count).await;

    assert_answer(
        &call(routes.clone(), large()).await,
        429,
        "large reviews already take the 32 MiB",
    );
    assert_answer(
        &call(routes.clone(), " ".repeat(64 << 10)).await,
        200,
        "65536 bytes",
    );
    echo.release.cancel();
    held.join_all().await;
    assert_answer(&call(routes, large()).await, 200, "8388608 bytes");
}

#[tokio::test]
async fn a_review_past_the_most_in_flight_is_told_to_retry() {
    let echo = Echo::new();
    let routes = routes(&echo);
    let held: JoinSet<_> = (0..MAX_IN_FLIGHT)
        .map(|_| call(routes.clone(), "hold".into()))
        .collect();
    echo.until_holding(MAX_IN_FLIGHT).await;

    let refusal = call(routes.clone(), String::new()).await;
    assert_answer(&refusal, 429, "512 reviews are in flight");
    assert_answer(&refusal, 429, r#""retry-after": "1""#);
    echo.release.cancel();
    for response in held.join_all().await {
        assert_answer(&response, 200, "4 bytes");
    }
    assert_answer(&call(routes, String::new()).await, 200, "0 bytes");
}

#[tokio::test]
async fn a_new_connection_displaces_the_longest_silent_and_never_a_review() {
    let echo = Echo::new();
    let connect = listen(
        &echo,
        Limits {
            connections: 3,
            first_request: NEVER,
            idle: NEVER,
        },
    );
    let mut oldest = connect().await;
    let review = tokio::spawn(async move {
        exchange(&mut oldest, &post("/mutate", "hold"))
            .await
            .unwrap()
    });
    echo.until_holding(1).await;

    let (mut stalled, mut younger, mut newest) =
        (connect().await, connect().await, connect().await);
    assert_closed(&mut stalled).await;
    for stream in [&mut newest, &mut younger] {
        assert_answer(
            &exchange(stream, &post("/mutate", "")).await.unwrap(),
            200,
            "0 bytes",
        );
    }
    echo.release.cancel();
    assert_answer(&review.await.unwrap(), 200, "4 bytes");
}

#[tokio::test]
async fn a_client_that_falls_silent_is_closed() {
    let echo = Echo::new();
    let connect = listen(
        &echo,
        Limits {
            first_request: Duration::ZERO,
            idle: NEVER,
            ..CONNECTIONS
        },
    );
    let mut slow = connect().await;
    slow.write_all(b"POST /mu").await.unwrap();
    assert_closed(&mut slow).await;

    let connect = listen(
        &echo,
        Limits {
            first_request: NEVER,
            idle: Duration::ZERO,
            ..CONNECTIONS
        },
    );
    let mut idle = connect().await;
    exchange(&mut idle, &post("/mutate", "")).await.unwrap();
    assert_closed(&mut idle).await;
}
