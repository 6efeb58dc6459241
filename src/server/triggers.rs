//! What asks a server to stop or to reload.

use std::{path::PathBuf, sync::Arc, time::Duration};

use crate::{api::App, setting::read_text};

const WATCH_INTERVAL: Duration = Duration::from_millis(300);

/// Reloads once the file has changed and then stood still, so that a half-saved one is not read.
pub async fn watch(app: Arc<App>, file: PathBuf, mut loaded: Option<String>) {
    let mut last = loaded.clone();
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let file = file.clone();
        let text =
            tokio::task::spawn_blocking(move || read_text(&file).ok()).await.unwrap_or_default();
        if text == last && text != loaded {
            app.reload.reload(&app).await.ok();
            loaded.clone_from(&text);
        }
        last = text;
    }
}

/// Ends at SIGTERM or Ctrl-C, and until then reloads at each SIGHUP.
#[cfg(unix)]
pub fn signals(app: Arc<App>) -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let reloads = async move {
        while hangup.recv().await.is_some() {
            app.reload.reload(&app).await.ok();
        }
    };
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, () = reloads => {} }
    })
}

#[cfg(not(unix))]
pub fn signals(_: Arc<App>) -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
