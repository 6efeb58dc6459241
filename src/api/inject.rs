//! `POST /api/v1/channels/{channel}/messages`.

use axum::{
    Json,
    extract::{Request, State},
    http::header,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared, body,
    extract::{Path, Query},
    push_reply::PushReply,
};
use crate::{
    channel::{
        Content, Context, Facts, Message,
        intake::{Incoming, Intake},
    },
    expr,
    push::metadata,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(add_message))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Labels {
    /// For `$metadata.event_type`.
    event_type: Option<String>,
}

/// Add a message, past the channel's source
///
/// For trying a channel whose sender cannot be imitated. The body is the message itself, with no envelope.
#[utoipa::path(
    post, path = "/api/v1/channels/{channel}/messages", tag = "channels",
    params(("channel" = String, Path, example = "orders"), Labels),
    request_body(content = serde_json::Value, example = json!({"order_id": 4712, "status": "open"})),
    responses(
        (status = 200, description = "Stored", body = PushReply),
        (status = 404, description = "There is no such channel"),
        (status = 413, description = "The body is too large"),
    ),
)]
async fn add_message(
    State(app): State<Shared>,
    Path(channel): Path<String>,
    Query(Labels { event_type }, _): Query<Labels>,
    request: Request,
) -> Result<Json<PushReply>, Problem> {
    let (format, (mut head, body)) = (app.engine.format_of(&channel)?, request.into_parts());
    let mut memory = app.engine.reserve(&channel, 1)?;
    let reserve = |bytes| Ok(app.engine.reserve(&channel, bytes).map(|more| memory.merge(more))?);
    let (bytes, _) = body::read(&head.headers, body, &app.limits, reserve).await?;
    let content = Content::new(
        format,
        bytes,
        head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()),
    );
    expr::decode(&content, &app.limits.expression).await?;
    head.uri = Default::default();
    let metadata = metadata::of(&head, &Facts { event_type, ..Facts::default() }, &[]);
    let context = Context::new(Message::on(channel.into(), content, metadata));
    let accepted =
        app.engine.accept(vec![Incoming { context, sender_id: None, wait: None, memory }]).await?;
    Ok(Json(PushReply::new(accepted, false)))
}
