//! Errors as `application/problem+json` (RFC 9457).

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::{
    ToSchema,
    openapi::{ContentBuilder, Ref, ResponseBuilder, path::Operation},
};

use crate::{
    channel::intake::IntakeError,
    engine::EngineError,
    expr::DecodeError,
    store::{DbError, Refusal},
};

const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    title: &'static str,
    status: u16,
    /// The cause.
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn and(mut self, more: &str) -> Self {
        self.detail += more;
        self
    }

    pub fn read_only() -> Self {
        Self::new(StatusCode::FORBIDDEN, "this token can only read; this needs the admin token")
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail } = self;
        let body = ProblemBody {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail,
        };
        let mut response =
            (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(body)).into_response();
        let (name, value) = match status {
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

/// Adds an error that `operation` can answer with, unless it already describes that status.
pub fn document(operation: &mut Operation, status: &str, description: &str) {
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let response = ResponseBuilder::new().description(description).content(MEDIA_TYPE, content);
    operation.responses.responses.entry(status.to_owned()).or_insert(response.build().into());
}

/// Gives each error response that was declared with only a description its body.
pub fn complete(operation: &mut Operation) {
    let errors = operation
        .responses
        .responses
        .clone()
        .into_iter()
        .filter(|(status, _)| status.as_str() >= "400");
    for (status, response) in errors {
        if let utoipa::openapi::RefOr::T(response) = response {
            operation.responses.responses.remove(&status);
            document(operation, &status, &response.description);
        }
    }
}

impl From<DbError> for Problem {
    fn from(error: DbError) -> Self {
        match error {
            DbError::Data(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
            DbError::Conflict(_) => Self::new(StatusCode::CONFLICT, error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<EngineError> for Problem {
    fn from(error: EngineError) -> Self {
        let status = match error {
            EngineError::Database(error) => return error.into(),
            EngineError::Redacted => StatusCode::FORBIDDEN,
            EngineError::Invalid(_) => StatusCode::BAD_REQUEST,
            EngineError::JobEnded | EngineError::Paused(_) => StatusCode::CONFLICT,
            EngineError::NoSuchJob => StatusCode::NOT_FOUND,
            EngineError::Stopping => StatusCode::SERVICE_UNAVAILABLE,
            EngineError::Refused(_, Refusal::Busy | Refusal::NotApplicable) => StatusCode::CONFLICT,
            EngineError::Refused(_, Refusal::NoSuchMessage)
            | EngineError::NoSuchChannel(_)
            | EngineError::NoSuchDestination(_) => StatusCode::NOT_FOUND,
        };
        Self::new(status, error)
    }
}

impl From<IntakeError> for Problem {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::Unavailable(_) => Self::unavailable(error),
            IntakeError::KeyReused(_) | IntakeError::Unstorable(_) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
            }
        }
    }
}

impl From<DecodeError> for Problem {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Invalid(_) => Self::bad_request(error),
            DecodeError::Unavailable(_) => Self::unavailable(error),
        }
    }
}
