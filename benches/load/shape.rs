//! The standard workload, and the ways in which a case departs from it.

use std::time::Duration;

use crate::support::channel;

pub const SECRET: &str = "secret";

#[derive(Clone, Copy)]
pub struct Shape {
    pub connections: usize,
    /// About how large an event is.
    pub bytes: usize,
    /// Whether its text is random, so that storing it compressed saves little.
    pub random_text: bool,
    pub destinations: usize,
    pub channels: usize,
    pub jq: bool,
    /// Whether senders add GitHub's headers: a signature, and a random id.
    pub signs: bool,
    /// Whether the source is `github`, which checks the one and dedupes on the other.
    pub github: bool,
    /// Whether senders add a random `Idempotency-Key`.
    pub keys: bool,
    pub query: &'static str,
    /// YAML for each destination.
    pub settings: &'static str,
    pub receiver_time: Duration,
    pub tls: bool,
    pub slow_sync: bool,
    pub distant_database: bool,
    /// Finished messages in the store at the start, of which a tenth are due to be pruned.
    pub receipts: usize,
    pub nodes: usize,
    pub scraped: bool,
}

impl Shape {
    pub const STANDARD: Self = Self {
        connections: 64,
        bytes: 1000,
        random_text: false,
        destinations: 2,
        channels: 1,
        jq: true,
        signs: false,
        github: false,
        keys: false,
        query: "",
        settings: "",
        receiver_time: Duration::ZERO,
        tls: false,
        slow_sync: false,
        distant_database: false,
        receipts: 0,
        nodes: 1,
        scraped: false,
    };
    pub const SIGNED: Self = Self { signs: true, github: true, ..Self::STANDARD };

    /// Destinations past the second share the third receiver.
    pub fn config(&self, urls: &[String; 3]) -> String {
        let processors = "processors:
  - { name: orders-only, filter: .type == \"order.created\" }
  - name: reshape
    transform: '{event_id: .id, kind: .type, email: .user.email, amount_cents: (.amount * 100 | round), items, note}'
";
        let destinations = ('a'..).zip(0..self.destinations).map(|(name, index)| {
            format!(
                "\n  {name}: {{ http: {{ url: '{}' }}, {} }}",
                urls[index.min(2)],
                self.settings
            )
        });
        let mut config = channel(&format!(
            "{}destinations:{}",
            if self.jq { processors } else { "" },
            String::from_iter(destinations)
        ));
        if self.github {
            config = config
                .replace("http: { public: true }", &format!("github: {{ secret: {SECRET} }}"));
        }
        let copies = (1..self.channels).map(|n| format!("  orders{n}: *orders\n"));
        let tls = if self.tls {
            "tls: { certificate: server.pem, key: server.key }\nadmin_listen: 127.0.0.1:0\n"
        } else {
            ""
        };
        config.replace("orders:", "orders: &orders") + &String::from_iter(copies) + tls
    }

    pub fn path(&self, number: usize) -> String {
        match number % self.channels {
            0 => format!("/push/orders{}", self.query),
            n => format!("/push/orders{n}{}", self.query),
        }
    }

    /// An order, split where its number goes. A larger one has more items.
    pub fn event(&self) -> (String, String) {
        let text = |words: &str| -> String {
            words
                .chars()
                .map(|it| if self.random_text { fastrand::alphanumeric() } else { it })
                .collect()
        };
        let item = |n| {
            let (sku, name) = (text("PART"), text("A part from the catalogue"));
            format!(r#"{{"sku":"{sku}-{n:04}","name":"{name} {n}","qty":{n},"price":19.5}}"#)
        };
        let (items, words) =
            if self.bytes < 1000 { (0, 0) } else { (6 + (self.bytes - 1000) / 80, 20) };
        let (items, note) = (
            (1..=items).map(item).collect::<Vec<_>>().join(","),
            text(&"leave at the door ".repeat(words)),
        );
        let user = r#"{"id":1001,"email":"buyer@example.test","name":"Example Buyer"}"#;
        let rest = format!(
            r#"","type":"order.created","ts":"2027-01-01T00:00:00Z","user":{user},"amount":409.5,"currency":"EUR","items":[{items}],"note":"{note}"}}"#
        );
        (format!(r#"{{"id":"{}"#, crate::traffic::MARK), rest)
    }
}
