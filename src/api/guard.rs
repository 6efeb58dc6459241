//! Lets only those with a token through to the operators' routes.

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};

use super::{Problem, Shared, note_authorized};

/// A request extension: whether the token may change things and reveal redacted fields.
#[derive(Clone, Copy)]
pub struct IsAdmin(pub bool);

pub async fn require_token(
    State(app): State<Shared>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let is_admin = app.admin_token.authorize(request.headers());
    if !is_admin && !app.read_token.as_ref().is_some_and(|token| token.authorize(request.headers()))
    {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "the admin token is missing or wrong; send it as `Authorization: Bearer`",
        ));
    }
    if !is_admin && !request.method().is_safe() {
        return Err(Problem::read_only());
    }
    note_authorized(request.extensions());
    request.extensions_mut().insert(IsAdmin(is_admin));
    let mut response = next.run(request).await;
    response.headers_mut().insert(
        axum::http::header::CACHE_CONTROL,
        axum::http::HeaderValue::from_static("no-store"),
    );
    Ok(response)
}
