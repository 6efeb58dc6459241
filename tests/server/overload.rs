//! Slow, idle and unwelcome clients.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::*;

async fn connect(server: &Client, request: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(request).await.ok();
    stream
}

async fn read_to_close(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    timeout(DEADLINE, stream.read_to_string(&mut answer)).await.expect("never closed").ok();
    answer
}

fn config(limits: &str) -> String {
    let open = "source: { http: { public: true } }, destinations: { out: { log: {} } }";
    let guarded = open.replace("public: true", "token: secret");
    format!("limits: {{ {limits} }}\nchannels: {{ orders: {{ {guarded} }}, open: {{ {open} }} }}")
}

#[tokio::test]
async fn slow_and_idle_clients_are_closed() {
    let site = Site::new(Store::Sqlite, &config("read_timeout: 300ms"));
    let server = site.start().await;
    read_to_close(connect(&server, b"").await).await;
    read_to_close(connect(&server, b"POST /push/open HTTP/1.1\r\nHost").await).await;
    let answer = read_to_close(
        connect(&server, b"POST /push/open HTTP/1.1\r\nContent-Length: 9\r\n\r\n12").await,
    )
    .await;
    assert!(answer.contains("408") && answer.contains("limits.read_timeout"), "{answer}");
    let huge_head = format!("GET /healthz HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(200_000));
    assert!(read_to_close(connect(&server, huge_head.as_bytes()).await).await.contains("431"));

    let mut cut_short =
        connect(&server, b"POST /push/open HTTP/1.1\r\nContent-Length: 9\r\n\r\n12").await;
    cut_short.shutdown().await.unwrap();
    assert!(!read_to_close(cut_short).await.contains("200 OK"));
    assert_eq!(server.get("channels/open").await["counts"]["accepted"], 0);
}

#[tokio::test]
async fn strangers_cannot_crowd_out_senders() {
    let site = Site::new(Store::Sqlite, &config("connections: 16, read_timeout: 1h"));
    let server = site.start().await;
    let request = b"POST /push/orders?token=secret HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}";
    let mut regular = connect(&server, request).await;
    let mut answer = [0; 1024];
    assert!(regular.read(&mut answer).await.unwrap() > 0);

    let mut strangers = Vec::new();
    for round in 0..200 {
        let attempts: [&[u8]; _] = [
            b"",
            b"POST /push/orders HTTP/1.1\r\nContent-Length: 999\r\n\r\n",
            b"GET /healthz HTTP/1.1\r\n\r\n",
        ];
        strangers.push(connect(&server, attempts[round % 3]).await);
    }
    Client::new(&server.url).send("POST", "/push/orders?token=secret", &[], "{}").await.expect(200);
    read_to_close(strangers.remove(0)).await;
    regular.write_all(request).await.unwrap();
    assert!(regular.read(&mut answer).await.unwrap() > 0 && answer.starts_with(b"HTTP/1.1 200"));
}

#[tokio::test]
async fn a_flooded_channel_leaves_memory_for_the_others() {
    let site = Site::new(Store::Sqlite, &config("body: 1MiB, memory: 3MiB, read_timeout: 1h"));
    let server = site.start().await;
    let almost_whole = format!(
        "POST /push/open HTTP/1.1\r\nContent-Length: 1000001\r\n\r\n{}",
        " ".repeat(1_000_000)
    );
    let large = format!("{}1", " ".repeat(1_000_000));
    // The two race for the room, so the hog may be the one that is refused.
    let (hog, refused) = eventually("a refusal", async || {
        let hog = connect(&server, almost_whole.as_bytes()).await;
        let reply = server.try_send("POST", "/push/open", &[], large.clone()).await?;
        (reply.status != 200).then_some((hog, reply))
    })
    .await;
    refused.expect_problem(503, "limits.memory");
    assert_eq!(refused.headers["connection"], "close");
    server.send("POST", "/push/orders?token=secret", &[], large.clone()).await.expect(200);
    drop(hog);
    eventually("room again", async || {
        (server.send("POST", "/push/open", &[], large.clone()).await.status == 200).then_some(())
    })
    .await;
}
