//! How `http` destinations prove themselves, and reach their receivers.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::rustls::{self, server::WebPkiClientVerifier};

use crate::{support::*, tls::Certificates};

fn site(url: &str, settings: &str) -> Site {
    let destination = format!(
        "destinations: {{ a: {{ http: {{ url: '{url}', {settings} }}, retry: {{ attempts: 1 }} }} }}"
    );
    Site::new(Store::Sqlite, &channel(&destination))
}

#[tokio::test]
async fn chosen_headers_a_password_and_a_signature_go_out() {
    let sink = Sink::with(|it| Answer::saying(403, &format!("{:?}", it.headers))).await;
    let settings = format!(
        "method: put, forward_headers: [X-Event, X-Absent], signing_secret: [whsec_{}, whsec_{}], \
         auth: {{ basic: {{ username: us, password: 'pass:wörd' }} }}",
        base64("old"),
        base64("new"),
    );
    let site = site(&sink.url, &settings);
    let server = site.start().await;
    server
        .send("POST", "/push/orders?wait=30s", &[("x-event", "paid"), ("x-other", "no")], "{}")
        .await;
    let request = &sink.received()[0];
    let header = |name: &str| request.headers[name].to_str().unwrap();
    assert_eq!(
        (&*request.method, header("x-event"), header("webhook-id")),
        ("PUT", "paid", request.key())
    );
    assert!(!request.headers.contains_key("x-other") && !request.headers.contains_key("x-absent"));
    assert_eq!(header("authorization"), format!("Basic {}", base64("us:pass:wörd")));
    let before = format!("{}.{}.", request.key(), header("webhook-timestamp"));
    let signatures =
        ["old", "new"].map(|key| format!("v1,{}", base64(hmac256(key, &before, b"{}"))));
    assert_eq!(header("webhook-signature"), signatures.join(" "));
    assert!(!server.get("dead-letters/latest").await.to_string().contains(&base64("us:pass:wörd")));
}

#[tokio::test]
async fn an_oauth2_token_is_shared_and_replaced_when_it_is_refused() {
    let mut issued = 0;
    let issuer = Sink::with(move |_| {
        issued += 1;
        Answer::saying(
            200,
            &json!({"access_token": format!("secret-token-{issued}"), "expires_in": "3600"})
                .to_string(),
        )
    })
    .await;
    let sink = Sink::answering(200).await;
    let grant = format!(
        "token_url: '{}/token', client_id: us, client_secret: 'a b', scope: [read, write]",
        issuer.url
    );
    let site = site(&sink.url, &format!("auth: {{ oauth2: {{ {grant} }} }}"));
    let server = site.start().await;
    server.push_numbers(0..50).await;
    server.until_count("delivered", 50).await;
    let [asked] = &issuer.received()[..] else { panic!("{} tokens", issuer.count()) };
    assert_eq!(asked.body, "grant_type=client_credentials&scope=read+write");
    assert_eq!(asked.headers["authorization"], format!("Basic {}", base64("us:a+b")));

    sink.behave(|it| {
        Answer::Status(if it.headers["authorization"] == "Bearer secret-token-2" {
            200
        } else {
            401
        })
    });
    assert_eq!(server.push_and_wait("{}").await.expect(200)["status"], "delivered");
    sink.behave(|it| Answer::saying(403, it.headers["authorization"].to_str().unwrap()));
    server.push_and_wait("{}").await;
    assert_eq!(
        server.get("dead-letters/latest").await["failures"][0]["error"],
        "HTTP 403: Bearer ***"
    );
}

#[tokio::test]
async fn a_private_authority_is_trusted_and_a_client_certificate_is_shown() {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let (theirs, ours) = (Certificates::new(), Certificates::new());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ours.authority.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "the same provider as the binary")]
    let verifier = WebPkiClientVerifier::builder(roots.into()).build().unwrap();
    #[allow(deprecated, reason = "the same provider as the binary")]
    let config = rustls::ServerConfig::builder().with_client_cert_verifier(verifier);
    let config = config.with_single_cert(
        vec![theirs.certificate.der().clone()],
        theirs.key.serialize_der().try_into().unwrap(),
    );
    let sink = Sink::start(Some(Arc::new(config.unwrap()).into()), |_| Answer::Status(200)).await;
    for (tls, status) in
        [("ca: ca.pem", "dead"), ("ca: ca.pem, certificate: us.pem, key: us.key", "delivered")]
    {
        let site = site(&sink.url, &format!("tls: {{ {tls} }}"));
        for (name, pem) in [
            ("ca.pem", &theirs.authority),
            ("us.pem", &ours.certificate.pem()),
            ("us.key", &ours.key.serialize_pem()),
        ] {
            std::fs::write(site.path(name), format!("\u{feff}{}", pem.replace('\n', "\r\n")))
                .unwrap();
        }
        assert_eq!(site.start().await.push_and_wait("{}").await.expect(200)["status"], status);
    }
}

#[tokio::test]
async fn the_proxy_variables_are_obeyed() {
    let (proxy, sink) = (Sink::answering(200).await, Sink::answering(200).await);
    let mut plain = site(&format!("{}/in?a=b", sink.url), "");
    plain.variables.push(("HTTP_PROXY", proxy.url.replace("://", "://us:pw@")));
    plain.start().await.push_and_wait("{}").await;
    assert_eq!(proxy.received()[0].target, format!("{}/in?a=b", sink.url));
    assert_eq!(
        proxy.received()[0].headers["proxy-authorization"],
        format!("Basic {}", base64("us:pw"))
    );
    let mut exempt = site(&sink.url, "");
    exempt.variables.extend([("http_proxy", proxy.url.clone()), ("no_proxy", "127.0.0.1".into())]);
    exempt.start().await.push_and_wait("{}").await;
    assert_eq!((proxy.count(), sink.count()), (1, 1));

    let certificates = Certificates::new();
    let sink = Sink::start(Some(certificates.acceptor()), |_| Answer::Status(200)).await;
    let (listener, mut secure) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        site(&sink.url, "tls: { ca: ca.pem }"),
    );
    std::fs::write(secure.path("ca.pem"), certificates.authority).unwrap();
    secure.variables.push(("HTTPS_PROXY", format!("http://{}", listener.local_addr().unwrap())));
    let server = secure.start().await;
    server.push("{}").await;
    let (mut client, mut head) =
        (BufReader::new(listener.accept().await.unwrap().0), String::new());
    while client.read_line(&mut head).await.unwrap() > 2 {}
    let address = sink.url.trim_start_matches("https://");
    assert!(head.starts_with(&format!("CONNECT {address} ")), "{head}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    let mut receiver = tokio::net::TcpStream::connect(address).await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut receiver).await });
    server.until_count("delivered", 1).await;
}
