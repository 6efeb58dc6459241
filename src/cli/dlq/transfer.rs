//! Export and import, streamed.

use std::{
    io::{BufWriter, IsTerminal, Write},
    path::PathBuf,
};

use axum::body::Body;
use http_body_util::BodyExt;
use hyper::Method;
use tokio_util::io::ReaderStream;

use super::{Filter, flag, given};
use crate::{
    cli::{
        Failure,
        client::Client,
        terminal::{line, note},
    },
    store::open_private,
};

#[derive(clap::Args)]
pub struct Export {
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Export the trash instead
    #[arg(long)]
    trash: bool,
    /// Include redacted fields, which is recorded in each letter's history
    #[arg(long)]
    reveal: bool,
    /// For the history
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

impl Export {
    pub async fn run(self, client: &Client) -> Result<(), Failure> {
        if self.output.is_none() && std::io::stdout().is_terminal() {
            return Err(
                "an export is not for the terminal; name a file with -o, or use a pipe".into()
            );
        }
        let options = given([
            ("trash", flag(self.trash)),
            ("reveal", flag(self.reveal)),
            ("reason", self.reason),
        ]);
        let mut body = client
            .stream(
                Method::GET,
                "dead-letters/export",
                &[self.filter.parameters(), options].concat(),
                Body::empty(),
            )
            .await?;
        // It gets its name only once it is whole.
        let partial = self.output.as_ref().map(|path| path.with_added_extension("partial"));
        let file = partial
            .as_deref()
            .map(|path| open_private(path).map_err(|it| format!("{}: {it}", path.display())))
            .transpose()?;
        file.iter().try_for_each(|file| file.set_len(0))?;
        let output: Box<dyn Write> =
            file.as_ref().map_or(Box::new(std::io::stdout()), |file| Box::new(file));
        let (mut output, mut letters) = (BufWriter::new(output), 0);
        while let Some(frame) = body.frame().await {
            let lines = frame
                .map_err(|error| format!("the export broke off: {error}"))?
                .into_data()
                .unwrap_or_default();
            letters += lines.iter().filter(|byte| **byte == b'\n').count();
            output.write_all(&lines)?;
        }
        output.flush()?;
        file.iter().try_for_each(std::fs::File::sync_all)?;
        partial
            .zip(self.output)
            .into_iter()
            .try_for_each(|(partial, path)| std::fs::rename(partial, path))?;
        note(&format!("Exported {letters}."));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Import {
    /// An export; `-` for standard input
    file: PathBuf,
    /// For the history
    #[arg(long)]
    reason: Option<String>,
}

impl Import {
    pub async fn run(self, client: &Client) -> Result<(), Failure> {
        const PIECE_BYTES: usize = 64 << 10;
        let input: Box<dyn tokio::io::AsyncRead + Send + Unpin> = if self.file == *"-" {
            Box::new(tokio::io::stdin())
        } else {
            Box::new(
                tokio::fs::File::open(&self.file)
                    .await
                    .map_err(|it| format!("{}: {it}", self.file.display()))?,
            )
        };
        let body = Body::from_stream(ReaderStream::with_capacity(input, PIECE_BYTES));
        let reply = client
            .call(Method::POST, "dead-letters/import", &given([("reason", self.reason)]), body)
            .await?;
        client.show(&reply, |reply| {
            line(&format!(
                "Imported {}; {} were already there.",
                reply.text("imported"),
                reply.text("skipped")
            ))
        })
    }
}
