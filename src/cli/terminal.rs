//! Output in which nothing that a sender or receiver wrote can act as a terminal code.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};

use super::Failure;

/// Writes control characters, and those that reorder text, as JSON would escape them.
pub fn plain(text: &str) -> String {
    let is_code =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().fold(String::new(), |mut plain, c| {
        if is_code(c) {
            plain += &format!("\\u{:04x}", u32::from(c))
        } else {
            plain.push(c)
        }
        plain
    })
}

/// Prints text that is already plain. A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Failure> {
    match writeln!(stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn line(text: &str) -> Result<(), Failure> {
    print(&plain(text))
}

/// For the person, not for a pipe.
pub fn note(text: &str) {
    writeln!(stderr(), "{}", plain(text)).ok();
}

pub fn table<const N: usize>(
    headers: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<(), Failure> {
    const WIDEST_CELL: usize = 160;
    let mut table = tabwriter::TabWriter::new(Vec::new());
    for row in [headers.map(str::to_uppercase)].into_iter().chain(rows) {
        writeln!(
            table,
            "{}",
            row.map(|cell| plain(&crate::channel::text::excerpt(&cell, WIDEST_CELL))).join("\t")
        )?;
    }
    print(String::from_utf8(table.into_inner().map_err(|error| error.to_string())?)?.trim_end())
}

/// Fails unless the person agrees.
pub fn confirm(question: &str) -> Result<(), Failure> {
    if !stdin().is_terminal() {
        return Err(format!(
            "{question} Nothing was done; add --yes to go ahead without a terminal"
        )
        .into());
    }
    write!(stderr(), "{} [y/N] ", plain(question))?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        Ok(())
    } else {
        Err("nothing was done".into())
    }
}
