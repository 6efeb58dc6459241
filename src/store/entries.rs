//! The JSON in `outcomes.entries`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::DbError;
use crate::channel::{Attempt, DeliveryStatus, Event, time};

/// One item of an `outcomes` row.
#[derive(Default, Serialize, Deserialize)]
pub struct Entry<'a> {
    pub to: Cow<'a, str>,
    /// Set when the part is finished. Until then its row has its status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<DeliveryStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub attempts: Cow<'a, [Attempt]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Box<Event>>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored<Text, Whole> {
    /// Nearly every entry, in a quarter of the bytes: `[to, at, duration_ms, http_status]`.
    Delivered(Text, i64, u64, Option<u16>),
    Other(Whole),
}

pub fn write(entries: &[Entry]) -> String {
    let stored = entries.iter().map(|entry| match (entry, &entry.attempts[..]) {
        (
            Entry {
                to,
                status: Some(DeliveryStatus::Delivered),
                filter: None,
                attempts: _,
                event: None,
            },
            &[
                Attempt {
                    at,
                    duration_ms,
                    http_status,
                    response: None,
                    error: None,
                    url: None,
                    headers_digest: None,
                },
            ],
        ) => Stored::Delivered(to, at.as_millisecond(), duration_ms, http_status),
        _ => Stored::Other(entry),
    });
    serde_json::to_string(&Vec::from_iter(stored)).unwrap_or_default()
}

pub fn read(json: &str) -> Result<impl Iterator<Item = Entry<'static>>, DbError> {
    let stored: Vec<Stored<String, Entry>> =
        serde_json::from_str(json).map_err(DbError::unreadable)?;
    Ok(stored.into_iter().map(|it| match it {
        Stored::Delivered(to, at, duration_ms, http_status) => {
            let (at, (response, error, url, headers_digest)) =
                (time::from_millis(at), Default::default());
            let attempt =
                Attempt { at, duration_ms, http_status, response, error, url, headers_digest };
            let status = Some(DeliveryStatus::Delivered);
            Entry { to: to.into(), status, attempts: vec![attempt].into(), ..Entry::default() }
        }
        Stored::Other(entry) => entry,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_success_is_shortened_and_nothing_is_lost() {
        let attempt = r#""at":"2027-01-01T00:00:00.123Z","duration_ms":4"#;
        let entry = |status: &str, attempts: String| {
            format!(r#"[{{"to":"a","status":"{status}","attempts":[{attempts}]}}]"#)
        };
        for (whole, short) in [
            (
                entry("delivered", format!(r#"{{{attempt},"http_status":204}}"#)),
                Some(r#"[["a",1798761600123,4,204]]"#),
            ),
            (entry("delivered", format!("{{{attempt}}}")), Some(r#"[["a",1798761600123,4,null]]"#)),
            (entry("delivered", format!(r#"{{{attempt},"response":"ok"}}"#)), None),
            (entry("delivered", format!("{{{attempt}}},{{{attempt}}}")), None),
            (entry("skipped", format!("{{{attempt}}}")), None),
        ] {
            let stored = write(&Vec::from_iter(read(&whole).unwrap()));
            assert_eq!(stored, short.unwrap_or(&whole));
            let again = Vec::from_iter(read(&stored).unwrap());
            assert_eq!(serde_json::to_string(&again).unwrap(), whole);
        }
    }
}
