//! Everything that one address answers, when the server listens itself.

use axum::{
    Router,
    body::Body,
    http::Request,
    response::{IntoResponse, Response},
};
use hyper::body::Incoming;
use tower::Service;

use super::{Audience, Problem, Shared, push};

pub struct Site {
    app: Shared,
    audience: Audience,
    router: Router,
}

impl Site {
    pub fn new(app: Shared, audience: Audience) -> Self {
        // Not in `router`, so that an app which mounts that keeps its own fallback.
        let no_such_route = async || Problem::not_found("there is no such route; /docs lists them");
        // `with_state` turns handlers into routes once, not on each request.
        let router = super::router(app.clone(), audience).fallback(no_such_route).with_state(());
        Self { app, audience, router }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response {
        // Nearly every request is a push, and need not pay for the router's allocations.
        let channel = request.uri().path().strip_prefix("/push/");
        let channel = channel.filter(|_| self.audience != Audience::Operators);
        match channel.and_then(|it| self.app.inlet(it)) {
            Some(inlet) => {
                push::to_inlet(&self.app, &inlet, request.map(Body::new)).await.into_response()
            }
            None => self.router.clone().call(request).await.into_response(),
        }
    }
}
