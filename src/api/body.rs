//! Reads a request's body within the limits on size and time.

use std::io::Read;

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use bytes::Bytes;
use bytesize::ByteSize;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;

use super::Problem;
use crate::config::Limits;

const INFLATE_STEP: u64 = 64 << 10;

/// The body, and also its bytes as they came if they were compressed.
///
/// `reserve` is asked for each piece, so a sender pays for what it sent, not what it announced.
pub async fn read(
    headers: &HeaderMap,
    mut body: Body,
    limits: &Limits,
    mut reserve: impl FnMut(usize) -> Result<(), Problem>,
) -> Result<(Bytes, Option<Bytes>), Problem> {
    if body.size_hint().lower() > limits.body as u64 {
        return Err(too_large(limits));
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
                return Err(too_large(limits));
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
    let bytes = Bytes::from(bytes.into_boxed_slice());
    let encoding = headers.get(header::CONTENT_ENCODING).filter(|_| !bytes.is_empty());
    let decoder: Box<dyn Read + Send> =
        match &encoding.map(|it| it.as_bytes().to_ascii_lowercase()).unwrap_or_default()[..] {
            // Some senders put their charset here.
            b"" | b"identity" | b"utf-8" => return Ok((bytes, None)),
            b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(&bytes[..])),
            b"deflate" => Box::new(ZlibDecoder::new(&bytes[..])),
            _ => {
                let detail = "the Content-Encoding must be gzip, deflate or none";
                return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
            }
        };
    Ok((inflate(decoder, limits, reserve).await?, Some(bytes)))
}

async fn inflate(
    mut decoder: impl Read,
    limits: &Limits,
    mut reserve: impl FnMut(usize) -> Result<(), Problem>,
) -> Result<Bytes, Problem> {
    let mut bytes = Vec::new();
    loop {
        let added = (&mut decoder).take(INFLATE_STEP).read_to_end(&mut bytes).map_err(|error| {
            Problem::bad_request(format!("the body does not match its Content-Encoding: {error}"))
        })?;
        if bytes.len() > limits.body {
            return Err(too_large(limits));
        }
        reserve(added)?;
        if (added as u64) < INFLATE_STEP {
            return Ok(bytes.into_boxed_slice().into());
        }
        tokio::task::yield_now().await;
    }
}

fn too_large(limits: &Limits) -> Problem {
    let detail = format!("the body is larger than {} (limits.body)", ByteSize(limits.body as u64));
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}
