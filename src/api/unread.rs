//! Warns a client when its connection ends with the answer, because its body was not read.
//!
//! Otherwise it would send its next request there, and get no answer to that.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
};

use axum::{
    BoxError,
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderValue, header},
    response::Response,
};
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

pub async fn close_if_unread<B, Answer>(
    request: Request<B>,
    answer: impl FnOnce(Request) -> Answer,
) -> Response
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
    Answer: Future<Output = Response>,
{
    let ended = Arc::new(AtomicBool::new(request.body().is_end_stream()));
    let mut response =
        answer(request.map(|body| Body::new(Watched { body, ended: ended.clone() }))).await;
    if !ended.load(Ordering::Relaxed) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

struct Watched<B> {
    body: B,
    ended: Arc<AtomicBool>,
}

impl<B: HttpBody + Unpin> HttpBody for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.ended.store(frame.is_none(), Ordering::Relaxed);
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
