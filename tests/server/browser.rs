//! Swagger UI and the console, in Chromium against a real server.

use crate::{
    admin::example_site,
    support::{browser::run_script, *},
};

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in tests/browser"]
async fn swagger_ui_lists_inspects_replays_and_clears() {
    let site = example_site(Store::Sqlite);
    let server = site.start().await;
    run_script("swagger.mjs", &server).await;
    let counts = &server.get("channels/orders").await["counts"];
    assert_eq!([&counts["accepted"], &counts["delivered"], &counts["cleared"]], [2, 1, 1]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, and `npm ci` in tests/browser"]
async fn the_console_goes_from_overview_to_an_empty_list() {
    const MARKUP: &str = r#"<img src=x onerror="document.title='owned'"><script>alert(1)</script>"#;
    let sink =
        Sink::with(|it| Answer::saying(if it.json()["qty"] == -1 { 422 } else { 200 }, MARKUP))
            .await;
    let site = Site::new(
        Store::Sqlite,
        &one(&sink, "").replace("    destinations", "    key: .key\n    destinations"),
    );
    let server = site.start().await;
    for n in 0..30 {
        let note = json!(MARKUP);
        server
            .push_and_wait(format!(
                r#"{{"key":"<b>{n}</b>","qty":-1,"big":9007199254740993,"2":0.10,"note":{note}}}"#
            ))
            .await;
    }
    run_script("console.mjs", &server).await;
    assert_eq!(server.get("channels/orders").await["counts"]["delivered"], 30);
    let repaired =
        String::from_utf8(sink.received()[30].body.to_vec()).unwrap().replace([' ', '\n'], "");
    assert!(
        sink.count() == 62 && repaired.contains(r#""qty":7,"big":9007199254740993,"2":0.10"#),
        "{repaired}"
    );
}
