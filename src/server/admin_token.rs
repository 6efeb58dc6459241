//! The token for `/api`: given, or made at first start and kept in a file.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{setting::Secrets, store::open_private};

const VARIABLE: &str = "CULVERT_ADMIN_TOKEN";

pub fn find(given: Option<String>, folder: &Path) -> Result<Secrets, String> {
    let file = folder.join("admin-token");
    let token = match given.or_else(|| std::env::var(VARIABLE).ok()) {
        Some(token) => token,
        None => {
            tracing::info!(file = %file.display(), "the admin token is in a file");
            read_or_make(&file).map_err(|error| {
                format!(
                    "cannot keep the admin token in {}: {error}; set {VARIABLE}",
                    file.display()
                )
            })?
        }
    };
    Secrets::new([token]).map_err(|why| format!("the admin token: {why}"))
}

fn read_or_make(path: &Path) -> io::Result<String> {
    let mut file = open_private(path)?;
    // Nodes that start together in one folder agree on one token.
    file.lock()?;
    let mut token = String::new();
    (&file).take(4096).read_to_string(&mut token)?;
    if token.trim().is_empty() {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        token = BASE64_URL_SAFE_NO_PAD.encode(random);
        writeln!(file, "{token}")?;
        file.sync_all()?;
    }
    Ok(token.trim_start_matches('\u{feff}').to_owned())
}
