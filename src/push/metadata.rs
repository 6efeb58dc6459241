//! A request's headers and query as a message's metadata, without their credentials.

use std::borrow::Cow;

use hyper::{HeaderMap, http::request::Parts};
use indexmap::IndexMap;
use serde::Serialize;

use crate::{
    channel::{Facts, Fields},
    setting::is_credential,
};

#[derive(Serialize)]
struct Metadata<'a> {
    #[serde(flatten)]
    facts: &'a Facts,
    headers: Headers<'a>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    query: IndexMap<String, String>,
}

struct Headers<'a>(&'a HeaderMap, &'a [String]);

impl Serialize for Headers<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Proxies copy the URL, and so a `?token=`, into headers of many names.
        let shown = |value| match String::from_utf8_lossy(value) {
            url if url.contains("token=") => {
                url.split('?').next().unwrap_or_default().to_owned().into()
            }
            other => other,
        };
        let names = self.0.keys().filter(|name| {
            !is_credential(name.as_str()) && !self.1.iter().any(|it| it == name.as_str())
        });
        serializer.collect_map(names.map(|name| {
            let values = self.0.get_all(name).iter().map(|value| shown(value.as_bytes()));
            (name.as_str(), values.reduce(|all, next| Cow::from(format!("{all}, {next}"))))
        }))
    }
}

pub fn query(request: &Parts) -> Vec<(String, String)> {
    form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
        .into_owned()
        .collect()
}

pub fn of(request: &Parts, facts: &Facts, hidden: &[String]) -> Fields {
    let query =
        query(request).into_iter().filter(|(name, _)| !is_credential(name) && name != "wait");
    let metadata =
        Metadata { facts, headers: Headers(&request.headers, hidden), query: query.collect() };
    serde_json::to_string(&metadata).map(|json| Fields::from_json(&json)).unwrap_or_default()
}
