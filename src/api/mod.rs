//! The HTTP interface. Each route and its OpenAPI entry are one declaration.

mod body;
mod causes;
mod channels;
mod clear;
mod console;
mod dead_letters;
mod export;
mod extract;
mod filter;
mod guard;
mod health;
mod import;
mod inject;
mod jobs;
mod messages;
mod metrics;
mod paging;
mod period;
mod problem;
mod push;
mod push_reply;
mod reload;
mod replay;
mod site;
mod spec;
mod unread;
mod view;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{self, Next},
};
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::SwaggerUi;

pub use push::Inlet;
pub use reload::{Reload, Reloaded};
pub use site::Site;
pub use spec::spec;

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

fn operator_routes() -> Routes {
    let all = [
        dead_letters::routes(),
        replay::routes(),
        clear::routes(),
        export::routes(),
        import::routes(),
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

/// Every route, for an app that listens itself.
pub fn mountable(app: Shared) -> Router {
    let close = |request: Request, next: Next| unread::close_if_unread(request, |it| next.run(it));
    router(app, Audience::Everyone).route_layer(middleware::from_fn(close))
}

fn router(app: Shared, audience: Audience) -> Router {
    let mut router: Router<Shared> = health::routes().into();
    if audience != Audience::Operators {
        // Some senders use other methods than the POST that the spec describes.
        router = router.route("/push/{channel}", axum::routing::any(push::push));
    }
    if audience != Audience::Senders {
        let guard = middleware::from_fn_with_state(app.clone(), guard::require_token);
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
