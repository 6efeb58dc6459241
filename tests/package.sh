#!/usr/bin/env bash
# Checks the crate as it would be published, from a program that uses it with default features off.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=$PWD/target
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --quiet --locked --allow-dirty --no-verify
mkdir -p "$scratch/culvert" "$scratch/user/src"
tar -xzf target/package/culvert-*.crate --strip-components 1 -C "$scratch/culvert"
cargo check --quiet --locked --manifest-path "$scratch/culvert/Cargo.toml"

cd "$scratch/user"
cp ../culvert/examples/library.rs src/main.rs
cp ../culvert/Cargo.lock .
cat >Cargo.toml <<'END'
[package]
name = "user"
edition = "2024"

[dependencies]
culvert = { path = "../culvert", default-features = false }
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
END
cargo run --quiet
if cargo tree --prefix none | grep -E '^(axum|sqlx|hyper) '; then
  echo "The library alone must not need these."
  exit 1
fi
