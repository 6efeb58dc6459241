//! Paths, queries and bodies that refuse what they do not know: a mistyped filter must not select everything.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use super::{Problem, Shared, body};
use crate::{
    channel::{Content, Format, MessageId},
    push::metadata,
};

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Shared> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        let path = axum::extract::Path::from_request_parts(request, app).await;
        path.map(|it| Self(it.0)).map_err(|rejection| Problem::not_found(rejection.body_text()))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Id {
    /// An id, or `latest`.
    #[param(example = "latest")]
    id: String,
}

impl Id {
    /// `None` for the latest.
    pub fn exact(&self) -> Result<Option<MessageId>, Problem> {
        (self.id != "latest").then(|| self.id.parse().map_err(Problem::not_found)).transpose()
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Nothing {}

/// The query, read as two groups of parameters.
pub struct Query<A = Nothing, B = Nothing>(pub A, pub B);

impl<A, B> FromRequestParts<Shared> for Query<A, B>
where
    A: DeserializeOwned + IntoParams,
    B: DeserializeOwned + IntoParams,
{
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        let valid = A::into_params(|| None).into_iter().chain(B::into_params(|| None));
        let valid: Vec<_> = valid.map(|parameter| parameter.name).collect();
        for (name, value) in metadata::query(request) {
            if !valid.contains(&name) {
                let valid = if valid.is_empty() { "none".to_owned() } else { valid.join(", ") };
                return Err(Problem::bad_request(format!(
                    "unknown parameter {name:?}; this route takes {valid}"
                )));
            }
            if value.trim().is_empty() || value.contains('\0') {
                return Err(Problem::bad_request(format!(
                    "{name}: the value is empty or holds NUL"
                )));
            }
        }
        let query = request.uri.query().unwrap_or_default();
        Ok(Self(parse(query)?, parse(query)?))
    }
}

fn parse<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs).map_err(Problem::bad_request)
}

/// A JSON body that may be left out. Its Content-Type does not matter, so `curl -d` works.
pub struct OptionalJson<T>(pub T);

impl<T: DeserializeOwned + Default> FromRequest<Shared> for OptionalJson<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Shared) -> Result<Self, Problem> {
        let (head, body) = request.into_parts();
        let (bytes, _) = body::read(&head.headers, body, &app.limits, |_| Ok(())).await?;
        let json =
            Content::new(Format::Json, bytes, None).to_json().map_err(Problem::bad_request)?;
        match json.trim_ascii() {
            [] => Ok(Self(T::default())),
            [b'{', ..] => serde_json::from_slice(&json)
                .map(Self)
                .map_err(|it| Problem::bad_request(format!("the body: {it}"))),
            _ => Err(Problem::bad_request("the body must be a JSON object")),
        }
    }
}
