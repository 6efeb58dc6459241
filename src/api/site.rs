//! Everything that one address answers, when the server listens itself.

use axum::{
    Router,
    extract::Request,
    response::{IntoResponse, Response},
};
use hyper::body::Incoming;
use tower::Service;

use super::{Audience, Problem, Shared, push, unread};

pub struct Site {
    app: Shared,
    audience: Audience,
    router: Router,
}

impl Site {
    pub fn new(app: Shared, audience: Audience) -> Self {
        let hint = match audience {
            Audience::Everyone => "/docs lists them",
            Audience::Senders => "this address takes only /push/{channel}",
            Audience::Operators => "/docs lists them, but pushes go to the `listen` address",
        };
        // Not in `router`, so that an app which mounts that keeps its own fallback.
        let no_such_route =
            move || async move { Problem::not_found(format!("there is no such route; {hint}")) };
        // `with_state` turns handlers into routes once, not on each request.
        let router = super::router(app.clone(), audience).fallback(no_such_route).with_state(());
        Self { app, audience, router }
    }

    pub fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Response> {
        unread::close_if_unread(request, |it| self.route(it))
    }

    async fn route(&self, request: Request) -> Response {
        // Nearly every request is a push, and need not pay for the router's allocations.
        let channel = request.uri().path().strip_prefix("/push/");
        let channel = channel.filter(|_| self.audience != Audience::Operators);
        match channel.and_then(|it| self.app.inlet(it)) {
            Some(inlet) => push::to_inlet(&self.app, &inlet, request).await.into_response(),
            None => self.router.clone().call(request).await.into_response(),
        }
    }
}
