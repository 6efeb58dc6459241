//! Serves the browser console, a client of the REST API whose files are inside the binary.

use axum::{
    Router,
    http::header,
    response::{IntoResponse, Redirect},
    routing::get,
};

use super::Shared;

/// No inline code, nothing from elsewhere, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../console/", $name)))),*] };
}

pub fn router() -> Router<Shared> {
    let files = files![
        "index.html",
        "style.css",
        "icon.svg",
        "main.js",
        "api.js",
        "dom.js",
        "json.js",
        "format.js",
        "overview.js",
        "causes.js",
        "letters.js",
        "bulk.js",
        "message.js",
        "rehearsal.js",
        "jobs.js",
    ];
    let routes = files.into_iter().map(|(name, text)| {
        let (path, content_type) = match name.rsplit('.').next() {
            Some("html") => ("/console".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("/console/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/console/{name}"), "image/svg+xml"),
            _ => (format!("/console/{name}"), "text/javascript; charset=utf-8"),
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        (path, get(async move || (headers, text).into_response()))
    });
    let router = Router::new().route("/console/", get(async || Redirect::permanent("../console")));
    routes.fold(router, |router, (path, route)| router.route(&path, route))
}
