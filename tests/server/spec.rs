//! Others' tools, given nothing but the OpenAPI document.

use crate::{admin::example_site, support::*};

const SPEC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/openapi.json");
const REFUSED: &str = r#"{"order_id":1,"status":"paid","total":25,"region":"ue"}"#;

async fn run(command: &mut tokio::process::Command) {
    let output = command.output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

async fn schemathesis_finds_no_fault_and_no_reply_that_departs_from_the_spec(store: Store) {
    const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
        response_headers_conformance,response_schema_conformance,ignored_auth";
    let site = example_site(store);
    let server = site.start().await;
    for _ in 0..20 {
        server.push_and_wait(REFUSED).await;
    }
    let examples = setting("SPEC_EXAMPLES", 50).to_string();
    let seed = setting("FUZZ_SEED", 1_u64).to_string();
    run(sdk_command(".venv/bin/schemathesis")
        .args([
            "run",
            SPEC,
            "--url",
            &server.url,
            "--checks",
            CHECKS,
            "--seed",
            &seed,
            "--max-examples",
            &examples,
        ])
        .args(["--header", &format!("Authorization: Bearer {ADMIN_TOKEN}")])
        .current_dir(&site.folder))
    .await;
}

async fn a_generated_client_replays_a_letter(store: Store) {
    let site = example_site(store);
    let server = site.start().await;
    server.push_and_wait(REFUSED).await;
    std::fs::write(site.path("generator.yaml"), "post_hooks: []").unwrap();
    run(sdk_command(".venv/bin/openapi-python-client")
        .args([
            "generate",
            "--path",
            SPEC,
            "--meta",
            "none",
            "--config",
            "generator.yaml",
            "--output-path",
            "culvert_client",
        ])
        .current_dir(&site.folder))
    .await;
    run(sdk_command(".venv/bin/python")
        .args(["replay.py", &server.url, ADMIN_TOKEN])
        .env("PYTHONPATH", site.path("")))
    .await;
    assert_eq!(server.get("channels/orders").await["counts"]["delivered"], 1);
}

on_both_stores!(
    #[ignore = "needs the packages of tests/sdk"]
    schemathesis_finds_no_fault_and_no_reply_that_departs_from_the_spec,
    #[ignore = "needs the packages of tests/sdk"]
    a_generated_client_replays_a_letter,
);
