//! `file`: appends each message as one line of JSON, and succeeds once that line is on disk.
//!
//! Lines that arrive during a sync share the next one. The file is opened anew for each group, so
//! it can be rotated by renaming.

use std::{
    fs::{self, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::oneshot;

use crate::channel::{Context, Deliver, Preview, Receipt, StepError};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "FileDestination")]
pub struct Settings {
    pub path: PathBuf,
}

pub struct File(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// `None` while no thread is writing.
    waiting: Mutex<Option<Vec<Line>>>,
}

struct Line {
    bytes: Vec<u8>,
    done: oneshot::Sender<Result<(), StepError>>,
}

impl File {
    pub fn new(path: PathBuf) -> Self {
        Self(Arc::new(Shared { path, waiting: Mutex::default() }))
    }
}

#[async_trait]
impl Deliver for File {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        let mut bytes = cx.message().content().to_json()?.to_vec();
        // In JSON these can only be space between tokens.
        bytes.retain(|byte| !matches!(byte, b'\r' | b'\n'));
        bytes.push(b'\n');
        let (done, written) = oneshot::channel();
        {
            let mut waiting = self.0.waiting.lock();
            if waiting.is_none() {
                let shared = self.0.clone();
                tokio::task::spawn_blocking(move || shared.write_while_lines_come());
            }
            let lines = waiting.get_or_insert_default();
            // Those that timed out behind a stuck disk will be retried.
            lines.retain(|line| !line.done.is_closed());
            lines.push(Line { bytes, done });
        }
        written.await?.map(|()| Receipt::default())
    }

    async fn preview(&self, cx: &Context) -> Result<Preview, StepError> {
        cx.message().content().to_json()?;
        Ok(Preview { url: Some(self.0.path.display().to_string()), ..Preview::default() })
    }
}

impl Shared {
    fn write_while_lines_come(&self) {
        loop {
            let mut waiting = self.waiting.lock();
            let Some(lines) = waiting.take().filter(|lines| !lines.is_empty()) else { return };
            *waiting = Some(Vec::new());
            drop(waiting);
            let result = self.append(&lines);
            for line in lines {
                line.done.send(result.clone()).ok();
            }
        }
    }

    fn append(&self, lines: &[Line]) -> Result<(), StepError> {
        let describe = |error: io::Error| format!("cannot write {}: {error}", self.path.display());
        let (mut file, mut bytes) =
            open(&self.path).map_err(|it| StepError::transient(describe(it)))?;
        lines.iter().for_each(|line| bytes.extend_from_slice(&line.bytes));
        let written = file.write_all(&bytes).and_then(|()| file.sync_data());
        written.map_err(|error| StepError::unknown(describe(error)))
    }
}

/// Also gives what must be written first: a line break, if a crash left half a line.
fn open(path: &Path) -> io::Result<(fs::File, Vec<u8>)> {
    let folder = path.parent().unwrap_or(path);
    let open = || OpenOptions::new().read(true).append(true).create(true).open(path);
    let mut file = open().or_else(|_| fs::create_dir_all(folder).and_then(|()| open()))?;
    let mut last = [b'\n'];
    if file.metadata()?.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    } else if cfg!(unix) {
        // A new file is durable only once its folder is.
        fs::File::open(folder)?.sync_all()?;
    }
    Ok((file, if last == [b'\n'] { Vec::new() } else { vec![b'\n'] }))
}
