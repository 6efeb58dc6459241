//! The OpenAPI document, from the routes' own declarations.

use utoipa::{
    OpenApi,
    openapi::{
        self,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::routes;

use super::{Routes, health, operator_routes, problem, push};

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
    [
        Routes::new().routes(routes!(push::push)).into_openapi(),
        operators,
        health::routes().into_openapi(),
    ]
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
