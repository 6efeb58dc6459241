//! The URL at which a sender reaches a channel, which some signatures cover.

use super::{Push, Surroundings};
use crate::net::WebUrl;

pub struct PublicUrl(Option<WebUrl>);

impl PublicUrl {
    /// A source's `own` is the whole URL, unless it has no path. The server's is its start.
    pub fn new(own: Option<WebUrl>, around: &Surroundings) -> Result<Self, String> {
        if own.as_ref().is_some_and(|it| it.0.path() != "/") {
            return Ok(Self(own));
        }
        let whole = own.as_ref().or(around.public_url).map(|start| {
            let path = start.0.path().trim_end_matches('/');
            WebUrl::try_from(format!("{}{path}/push/{}", start.origin(), around.channel))
        });
        whole.transpose().map(Self)
    }

    pub fn configured(&self) -> Option<String> {
        self.0.as_ref().map(|url| url.origin() + &url.target())
    }

    /// What the sender of `push` may have called. With none configured, the Host header must do.
    pub fn of(&self, push: &Push) -> Vec<String> {
        let uri = &push.head.uri;
        let query = uri.query().or_else(|| self.0.as_ref()?.0.query());
        let query = query.map(|it| format!("?{it}")).unwrap_or_default();
        let host = push.header("host").unwrap_or_default();
        match &self.0 {
            Some(url) => vec![format!("{}{}{query}", url.origin(), url.0.path())],
            None => {
                ["https", "http"].map(|it| format!("{it}://{host}{}{query}", uri.path())).into()
            }
        }
    }

    /// For the operator, when a signature that covers the URL does not match.
    pub fn hint(&self, push: &Push) -> String {
        let url = self.of(push).into_iter().next().unwrap_or_default();
        let url = url.split('?').next().unwrap_or_default();
        format!("it was checked against {url}; if the sender calls another URL, set `public_url`")
    }
}
