//! Each sender's rules.

mod bodies;
pub mod contract;
mod events;
mod google;
mod refusals;
pub mod sns;
mod vectors;

use crate::support::*;

/// A server whose channel has one source, and the receiver that it sends to.
pub struct Rig {
    pub server: Culvert,
    pub sink: Sink,
    pub site: Site,
}

impl Rig {
    pub async fn new(source: &str) -> Self {
        Self::with(Store::Sqlite, source, |_, config| config).await
    }

    pub async fn with(
        store: Store,
        source: &str,
        adjust: impl FnOnce(&mut Site, String) -> String,
    ) -> Self {
        let (sink, mut site) = (Sink::answering(200).await, Site::new(store, ""));
        let config = adjust(&mut site, fed_by(source, &sink));
        site.configure(&config);
        Self { server: site.start().await, sink, site }
    }

    pub async fn post(&self, headers: &[(&str, &str)], body: impl Into<bytes::Bytes>) -> Reply {
        self.server.send("POST", "/push/orders", headers, body).await
    }

    /// The message that a push stored, once it is no longer pending.
    pub async fn outcome(&self, reply: &Reply) -> Value {
        let path = format!("messages/{}", reply.id());
        let finished =
            async || Some(self.server.get(&path).await).filter(|it| it["status"] != "pending");
        eventually("an outcome", finished).await
    }

    pub async fn counts(&self) -> Value {
        self.server.until_count("pending", 0).await
    }

    /// Asserts that the push got `status`, and that only the operator was told why.
    pub async fn assert_refused(&self, reply: Reply, status: u16, detail: &str) {
        reply.expect(status);
        let refusals = self.server.get("channels/orders").await["refusals"].to_string();
        assert!(
            refusals.contains(detail) && !reply.text().contains(detail),
            "{detail}: {refusals}"
        );
    }
}
