//! The admin token, the second address, and the OpenAPI document.

use crate::support::*;

const SPEC: &str = include_str!("../../openapi/openapi.json");

fn operations() -> Vec<(String, String, Value)> {
    let spec: Value = serde_json::from_str(SPEC).unwrap();
    let paths = spec["paths"].as_object().unwrap().iter();
    let each = |(path, item): (&String, &Value)| {
        item.as_object()
            .unwrap()
            .iter()
            .map(|(method, it)| (method.to_uppercase(), path.clone(), it.clone()))
            .collect::<Vec<_>>()
    };
    paths.flat_map(each).collect()
}

/// The example config, on a port that it knows so that it can post to itself.
pub fn example_site(store: Store) -> Site {
    let mut site = Site::new(store, include_str!("../../culvert.yaml"));
    site.variables.push(("CULVERT_LISTEN", format!("127.0.0.1:{}", free_port())));
    site
}

/// The request that Swagger UI makes if nothing is edited.
fn example_request(path: &str, operation: &Value) -> (String, String) {
    let (mut path, mut query) = (path.to_owned(), Vec::new());
    for parameter in operation["parameters"].as_array().into_iter().flatten() {
        match (parameter["name"].as_str().unwrap(), parameter["example"].as_str()) {
            (name, Some(example)) if parameter["in"] == "path" => {
                path = path.replace(&format!("{{{name}}}"), example)
            }
            (name, Some(example)) => query.push(format!("{name}={example}")),
            _ => assert_ne!(parameter["required"], true, "{path}: {parameter} has no example"),
        }
    }
    let content = operation["requestBody"]["content"]
        .as_object()
        .and_then(|it| it.get("application/json").or(it.values().next_back()));
    let body = content.map(|it| {
        it.get("example").unwrap_or_else(|| {
            &it["examples"].as_object().unwrap().values().next().unwrap()["value"]
        })
    });
    (
        format!("{path}?{}", query.join("&")),
        body.map(|it| it.as_str().map_or(it.to_string(), str::to_owned)).unwrap_or_default(),
    )
}

#[tokio::test]
async fn the_committed_spec_is_the_served_one() {
    let site = example_site(Store::Sqlite);
    let served = site.start().await.send("GET", "/openapi.json", &[], "").await.expect(200);
    assert!(
        served == serde_json::from_str::<Value>(SPEC).unwrap(),
        "run: cargo run -- openapi > openapi/openapi.json"
    );
}

#[tokio::test]
async fn every_example_succeeds_and_every_api_route_needs_the_token() {
    let site = example_site(Store::Sqlite);
    let server = site.start().await;
    let all = operations();
    let (_, path, push) = all.iter().find(|(_, path, _)| path.starts_with("/push")).unwrap();
    let order = example_request(path, push).1;
    for (method, path, operation) in &all {
        assert_eq!(server.push_and_wait(order.clone()).await.expect(200)["status"], "dead");
        if path.contains("/jobs") {
            server.push_and_wait(order.clone()).await;
            server
                .api("POST", "dead-letters/replay?all=true", r#"{"rate": 0.001}"#)
                .await
                .expect(202);
        }
        let (target, body) = example_request(path, operation);
        if path.starts_with("/api") {
            server
                .send(method, &target, &[("authorization", "Bearer wrong")], body.clone())
                .await
                .expect_problem(401, "admin token");
            server
                .api(method, &format!("{}&typo=1", &target[8..]), body.clone())
                .await
                .expect_problem(400, "typo");
        }
        let reply = server
            .send(method, &target, &[("authorization", &format!("Bearer {ADMIN_TOKEN}"))], body)
            .await;
        assert!(
            reply.status < 300 && operation["responses"].get(reply.status.to_string()).is_some(),
            "{method} {target}: {reply:?}"
        );
    }
}

#[tokio::test]
async fn admin_listen_moves_all_but_push_and_health() {
    let address = format!("127.0.0.1:{}", free_port());
    let site = Site::new(Store::Sqlite, &format!("admin_listen: {address}\n{}", channel(LOG)));
    let (senders, operators) = (site.start().await, Client::new(&format!("http://{address}")));
    for (path, for_senders, for_operators) in [
        ("/readyz", 200, 200),
        ("/docs/", 404, 200),
        ("/api/v1/channels", 404, 401),
        ("/push/orders", 405, 404),
    ] {
        assert_eq!(
            [
                senders.send("GET", path, &[], "").await.status,
                operators.send("GET", path, &[], "").await.status
            ],
            [for_senders, for_operators]
        );
    }
}
