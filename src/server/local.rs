//! Files beside the config by which the command line finds the server and its admin token.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, Ipv6Addr},
    path::Path,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{setting::Secrets, store::open_private};

const VARIABLE: &str = "CULVERT_ADMIN_TOKEN";

pub const TOKEN_FILE: &str = "admin-token";
pub const ADDRESS_FILE: &str = "address";
pub const PUSH_ADDRESS_FILE: &str = "push-address";

/// How this machine reaches `address`.
pub fn url(scheme: &str, mut address: std::net::SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("{scheme}://{address}")
}

/// The admin URL and the one for pushes. Only a convenience, so a folder that cannot be written is no error.
pub fn publish_addresses(folder: &Path, urls: [String; 2]) {
    for (name, url) in [ADDRESS_FILE, PUSH_ADDRESS_FILE].into_iter().zip(urls) {
        let file = open_private(&folder.join(name));
        file.and_then(|mut file| file.set_len(0).and_then(|()| writeln!(file, "{url}"))).ok();
    }
}

/// The token that was given, or else the one made at first start.
pub fn admin_token(given: Option<String>, folder: &Path) -> Result<Secrets, String> {
    let file = folder.join(TOKEN_FILE);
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
