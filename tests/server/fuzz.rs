//! Seeded mutations of valid input, for each parser of our own. `FUZZ_ROUNDS` and `FUZZ_SEED` make a long run.
//!
//! Any refusal will do, but no 5xx, no panic, and nothing stored that cannot be shown.

use fastrand::Rng;

use crate::{
    senders::contract::{SECRET, rows},
    support::*,
};

const PIECES: [&str; 26] = [
    "\0", "\\u0000", "\\ud800", "é", "\u{feff}", "😀", "\"", "\\", "{", "}}", "{{", "[", "]", ",",
    ":", "=", "%", "%00", " ", "\n", "null", "-", "${", "&a ", "*a", "..",
];
const NUMBERS: [&str; 9] = [
    "0",
    "-1",
    "9999",
    "1e999",
    "4294967295",
    "253402300800000",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
];

fn start() -> (Rng, std::ops::Range<u64>) {
    (Rng::with_seed(setting("FUZZ_SEED", 1)), 0..setting("FUZZ_ROUNDS", 100))
}

fn mutated(rng: &mut Rng, valid: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = valid.as_ref().to_vec();
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..=bytes.len());
        let end = (at + rng.usize(..12)).min(bytes.len());
        let after = |from: usize, digits: bool| {
            from + bytes[from..].iter().take_while(|it| it.is_ascii_digit() == digits).count()
        };
        let (range, with): (_, Vec<u8>) = match rng.u8(..7) {
            0 => (at..end, Vec::new()),
            1 => (at..at, bytes[at..end].repeat(rng.usize(..40))),
            2 => (at..(at + 1).min(end), vec![rng.u8(..)]),
            3 => (at..at, rng.choice(PIECES).unwrap().into()),
            4 => (at..end, rng.choice(PIECES).unwrap().into()),
            _ => (
                after(at, false)..after(after(at, false), true),
                rng.choice(NUMBERS).unwrap().into(),
            ),
        };
        bytes.splice(range, with);
    }
    bytes
}

fn mutated_text(rng: &mut Rng, valid: &str) -> String {
    String::from_utf8_lossy(&mutated(rng, valid)).into_owned()
}

#[track_caller]
fn check(reply: &Reply, input: impl AsRef<[u8]>) {
    assert!(reply.status < 500, "{}\n{}", reply.text(), input.as_ref().escape_ascii());
}

async fn signature_headers_and_envelopes(store: Store) {
    let (mut rng, rounds) = start();
    for row in rows() {
        let rig = row.rig(store, "").await;
        for round in rounds.clone() {
            let mut body =
                format!(r#"{{"id":"m{round}","event_id":"m{round}","type":"paid","n":1}}"#);
            let part = rng.u8(..3);
            if part == 0 {
                body = mutated_text(&mut rng, &body);
            }
            let mut request = (row.request)(SECRET, &format!("m{round}"), body.as_bytes());
            match rng.choice(&mut request.headers) {
                _ if part == 0 => {}
                Some((_, value)) if part == 1 => {
                    *value = mutated_text(&mut rng, value).replace(char::is_control, "");
                }
                _ => request.body = mutated(&mut rng, &request.body),
            }
            let (reply, sent) = (request.send(&rig.server).await, format!("{:?}", request.headers));
            check(&reply, [sent.as_bytes(), &request.body].concat());
            if let Some(id) =
                serde_json::from_slice::<Value>(&reply.body).unwrap_or_default()["id"].as_str()
            {
                assert_eq!(rig.server.api("GET", &format!("messages/{id}"), "").await.status, 200);
            }
        }
        assert_ne!(rig.counts().await["delivered"], 0, "{}", row.source);
    }
}

async fn server_with_a_letter(store: Store) -> (Site, Culvert, String) {
    let site = Site::new(store, &one(&Sink::answering(422).await, ""));
    let server = site.start().await;
    let key = [("idempotency-key", "k1")];
    let id = server.send("POST", "/push/orders?wait=50s", &key, r#"{"n":1,"s":"a/b"}"#).await.id();
    server.api("POST", "dead-letters/latest/replay", r#"{"patch": ".n = 2"}"#).await.expect(200);
    (site, server, id)
}

async fn cursors_and_filters(store: Store) {
    let ((mut rng, rounds), (_site, server, id)) = (start(), server_with_a_letter(store).await);
    let valid = [
        ("cursor", &*id),
        ("id", &id),
        ("since", "2027-01-31T09:30:00+01:00"),
        ("until", "2027-01-31"),
        ("since", "2h"),
        ("limit", "10"),
        ("key", "k1"),
        ("q", "HTTP 422"),
        ("cause", "0a1b"),
        ("where", r#".n > 1 and (.s[1:2] | test("b{2}"))"#),
    ];
    for (name, value) in rounds.flat_map(|_| valid) {
        let value: String = form_urlencoded::byte_serialize(&mutated(&mut rng, value)).collect();
        let route = rng.choice(["dead-letters", "messages", "causes", "timeline", "jobs"]).unwrap();
        let path = format!("{route}?{name}={value}");
        check(&server.api("GET", &path, "").await, path);
    }
}

async fn imports(store: Store) {
    let ((mut rng, rounds), (_site, server, _)) = (start(), server_with_a_letter(store).await);
    let (export, mut imported) = (server.api("GET", "dead-letters/export", "").await.text(), 0);
    // Found by a long run: a NUL, which Postgres cannot store, in any content type.
    let places = export.match_indices("application/json").map(|(at, _)| export.split_at(at));
    let found = Vec::from_iter(
        places.map(|(before, after)| format!("{before}\\u0000{after}").into_bytes()),
    );
    for line in found.into_iter().chain((0..rounds.end * 4).map(|_| mutated(&mut rng, &export))) {
        server.api("DELETE", "dead-letters?all=true&purge=true", "").await.expect(200);
        let reply = server.api("POST", "dead-letters/import", line.clone()).await;
        check(&reply, &line);
        if reply.status == 200 {
            imported += 1;
            for path in [
                "dead-letters",
                "dead-letters/latest",
                "dead-letters/latest/body",
                "dead-letters/export",
                "causes",
                "timeline",
                "channels",
            ] {
                check(&server.api("GET", path, "").await, &line);
            }
            check(&server.api("POST", "dead-letters/latest/replay", "").await, &line);
        }
    }
    assert!(imported > 0);
}

/// A rehearsal reads the config and fills in its templates, and sends nothing.
async fn configs_and_templates(store: Store) {
    let ((mut rng, rounds), (_site, server, _)) = (start(), server_with_a_letter(store).await);
    let valid = channel(
        r#"retain: 7d
destinations:
  a:
    http:
      url: 'http://127.0.0.1:1/{{ .s }}/${A:-b}?n={{ {n: {m: .n}} | tojson }}'
      headers: { X-N: '{{ .n * 2 }}é', Content-Type: application/json }
      text: '{"s": "{{ .s[1:] }}"}'
    rate: 1.5
    retry: { attempts: 3, delay: 1s, factor: 2, on: [5xx] }"#,
    );
    let mut rehearsed = 0;
    for _ in 0..rounds.end * 2 {
        let body = json!({"dry_run": true, "config": mutated_text(&mut rng, &valid)}).to_string();
        let reply = server.api("POST", "dead-letters/latest/replay", body.clone()).await;
        check(&reply, body);
        rehearsed += usize::from(reply.status == 200);
    }
    assert!(rehearsed > 0);
}

on_both_stores!(
    signature_headers_and_envelopes,
    cursors_and_filters,
    imports,
    configs_and_templates
);
