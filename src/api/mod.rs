//! The HTTP interface. Each route and its OpenAPI entry are one declaration.

mod body;
mod causes;
mod channels;
mod clear;
mod console;
mod dead_letters;
mod extract;
mod filter;
mod health;
mod inject;
mod jobs;
mod messages;
mod metrics;
mod problem;
mod push;
mod push_reply;
mod reload;
mod replay;
mod transfer;
mod view;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::Response,
};
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use utoipa::{
    OpenApi,
    openapi::{
        self,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::SwaggerUi;

pub use push::Inlet;
pub use reload::{Reload, Reloaded};

use crate::{channel::Name, config::Limits, engine::Engine, pull::Health, setting::Secrets};
use problem::Problem;

pub struct App {
    pub engine: Arc<Engine>,
    pub inlets: RwLock<HashMap<Name, Arc<Inlet>>>,
    /// Each source's kind, and for a queue whether it can be reached.
    pub sources: RwLock<HashMap<Name, (String, Option<Health>)>>,
    pub reload: Arc<dyn Reload>,
    /// Bytes that bodies may hold until their signatures are checked.
    pub unproven: Arc<Semaphore>,
    pub limits: Limits,
    pub admin_token: Secrets,
    pub read_token: Option<Secrets>,
}

impl App {
    pub fn inlet(&self, channel: &str) -> Option<Arc<Inlet>> {
        self.inlets.read().get(channel).cloned()
    }
}

type Shared = Arc<App>;
type Routes = OpenApiRouter<Shared>;

/// A request extension, called once the request has shown that it may do what it asks.
#[derive(Clone)]
pub struct OnAuthorized(pub Arc<dyn Fn() + Send + Sync>);

fn note_authorized(extensions: &axum::http::Extensions) {
    extensions.get::<OnAuthorized>().into_iter().for_each(|it| it.0());
}

/// Which routes an address serves. The health routes are on all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    Senders,
    Operators,
}

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Culvert",
        description = "Push messages, follow them, and replay or clear the ones that failed.\n\n\
            Press **Authorize** and give the admin token: `CULVERT_ADMIN_TOKEN`, or the contents of \
            the file that the start-up lines name. The examples fit the example `culvert.yaml`. \
            Wherever a path takes an id, `latest` stands for the newest.",
    ),
    components(schemas(problem::ProblemBody)),
    tags(
        (name = "push", description = "For senders"),
        (name = "dead letters", description = "Messages at which a step failed for good"),
        (name = "causes", description = "Failures, grouped"),
        (name = "messages", description = "What became of a message"),
        (name = "channels", description = "Counts, pause and resume"),
        (name = "jobs", description = "Bulk replays"),
        (name = "server", description = "Reload and metrics"),
        (name = "health", description = "For load balancers and orchestrators"),
    ),
)]
struct Spec;

fn sender_routes() -> Routes {
    Routes::new().routes(routes!(push::push))
}

fn operator_routes() -> Routes {
    let all = [
        dead_letters::routes(),
        replay::routes(),
        clear::routes(),
        transfer::routes(),
        causes::routes(),
        messages::routes(),
        channels::routes(),
        inject::routes(),
        jobs::routes(),
        reload::routes(),
        metrics::routes(),
    ];
    all.into_iter().fold(Routes::new(), Routes::merge)
}

/// The OpenAPI document of every route.
pub fn spec() -> openapi::OpenApi {
    let mut operators = operator_routes().into_openapi();
    for item in operators.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.security = Some(vec![SecurityRequirement::new("admin_token", [""; 0])]);
            problem::document(operation, "400", "A parameter or field is unknown or not valid");
            problem::document(operation, "401", "The admin token is missing or wrong");
            problem::document(
                operation,
                "403",
                "The token can only read, or redacted fields were not asked for",
            );
            problem::document(operation, "503", "The database is unavailable");
        }
    }
    let mut spec = Spec::openapi();
    [sender_routes().into_openapi(), operators, health::routes().into_openapi()]
        .into_iter()
        .for_each(|it| spec.merge(it));
    for item in spec.paths.paths.values_mut() {
        [&mut item.get, &mut item.post, &mut item.delete]
            .into_iter()
            .flatten()
            .for_each(problem::complete);
    }
    let bearer = || SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    spec.components
        .get_or_insert_default()
        .add_security_schemes_from_iter([("admin_token", bearer()), ("channel_token", bearer())]);
    spec
}

pub fn router(app: Shared, audience: Audience) -> Router {
    let mut router: Router<Shared> = health::routes().into();
    if audience != Audience::Operators {
        // Some senders use other methods than the POST that the spec describes.
        router = router.route("/push/{channel}", axum::routing::any(push::push));
    }
    if audience != Audience::Senders {
        let guard = middleware::from_fn_with_state(app.clone(), require_token);
        let offline =
            utoipa_swagger_ui::Config::default().validator_url("none").try_it_out_enabled(true);
        let docs = SwaggerUi::new("/docs").url("/openapi.json", spec()).config(offline);
        router = router
            .merge(Router::from(operator_routes()).route_layer(guard))
            .merge(docs)
            .merge(console::router());
    }
    router.method_not_allowed_fallback(wrong_method).with_state(app)
}

async fn wrong_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method; see Allow")
}

/// Apart from [`router`], so that an app which mounts that keeps its own fallback.
pub async fn no_such_route() -> Problem {
    Problem::not_found("there is no such route; /docs lists them")
}

/// A request extension: whether the token may change things and reveal redacted fields.
#[derive(Clone, Copy)]
struct IsAdmin(bool);

async fn require_token(
    State(app): State<Shared>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let is_admin = app.admin_token.authorize(request.headers());
    if !is_admin && !app.read_token.as_ref().is_some_and(|token| token.authorize(request.headers()))
    {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "send the admin token as `Authorization: Bearer`",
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
