//! `culvert init`.

use std::{io::Write, path::Path};

use super::{Failure, terminal::print};
use crate::config;

/// Leaves files that exist as they are.
pub fn run(config_file: &Path) -> Result<(), Failure> {
    if config_file.exists() {
        return Err(format!(
            "{} exists already; name another with --config",
            config_file.display()
        )
        .into());
    }
    let beside = |name| config_file.with_file_name(name);
    std::fs::create_dir_all(beside(""))?;
    for (path, text) in [
        (config_file.to_owned(), include_str!("../../culvert.yaml")),
        (beside("culvert.test.yaml"), include_str!("../../culvert.test.yaml")),
        (beside("culvert.schema.json"), &format!("{:#}\n", config::schema())),
    ] {
        if !path.exists() {
            let written = std::fs::File::create_new(&path)
                .and_then(|mut file| file.write_all(text.as_bytes()));
            written.map_err(|error| {
                format!(
                    "cannot write {}: {error}; name another place with --config",
                    path.display()
                )
            })?;
            print(&format!("wrote {}", path.display()))?;
        }
    }
    print("Next: `culvert test`, then `culvert serve`")
}
