//! Runs the scripts of `tests/browser` in Chromium against a real server.

use crate::{admin::example_site, support::*};

async fn run_script(name: &str, server: &Client) {
    let mut node = tokio::process::Command::new("node");
    node.arg(name).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser"));
    let output = node
        .env("CULVERT_URL", &server.url)
        .env("CULVERT_ADMIN_TOKEN", ADMIN_TOKEN)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in tests/browser"]
async fn swagger_ui_lists_inspects_replays_and_clears() {
    let site = example_site();
    let server = site.start().await;
    run_script("swagger.mjs", &server).await;
    let counts = &server.get("channels/orders").await["counts"];
    assert_eq!([&counts["accepted"], &counts["delivered"], &counts["cleared"]], [2, 1, 1]);
}
