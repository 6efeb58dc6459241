//! Reads a request's body within the limits on size and time.

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use bytes::Bytes;
use bytesize::ByteSize;
use http_body_util::BodyExt;

use super::Problem;
use crate::config::Limits;

/// `reserve` is asked before each piece is kept, so a sender pays for what it sent, not what it announced.
pub async fn read(
    headers: &HeaderMap,
    mut body: Body,
    limits: &Limits,
    mut reserve: impl FnMut(usize) -> Result<(), Problem>,
) -> Result<Bytes, Problem> {
    let too_large = || {
        let detail =
            format!("the body is larger than {} (limits.body)", ByteSize(limits.body as u64));
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    if body.size_hint().lower() > limits.body as u64 {
        return Err(too_large());
    }
    if headers
        .get(header::CONTENT_ENCODING)
        .is_some_and(|it| !it.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the body without a Content-Encoding",
        ));
    }
    // A copy, since a piece would keep the connection's whole buffer alive.
    let mut bytes = Vec::new();
    let read = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                Problem::bad_request(format!("the body is incomplete: {error}"))
            })?;
            let piece = frame.into_data().unwrap_or_default();
            if bytes.len() + piece.len() > limits.body {
                return Err(too_large());
            }
            reserve(piece.len())?;
            bytes.extend_from_slice(&piece);
        }
        Ok(())
    };
    tokio::time::timeout(limits.read_timeout, read).await.map_err(|_| {
        let detail = format!(
            "the body did not arrive within {:?} (limits.read_timeout)",
            limits.read_timeout
        );
        Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
    })??;
    Ok(bytes.into_boxed_slice().into())
}
