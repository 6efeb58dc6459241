//! What a case needs around the server: a certificate, a slow disk, a distant or a full database.

use std::{io::Write, os::unix::fs::PermissionsExt, path::PathBuf, process::Stdio};

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use crate::{support::*, traffic::Traffic};

const SLOW_SYNC: &str = "#include <sys/syscall.h>\n#include <unistd.h>\n\
    int fsync(int file) { usleep(2000); return syscall(SYS_fsync, file); }\n\
    int fdatasync(int file) { usleep(2000); return syscall(SYS_fdatasync, file); }";
/// An id is its milliseconds since 2025, shifted by this many bits.
const ID_SHIFT: u32 = 22;
const ID_EPOCH_MS: i64 = 1_735_689_600_000;

pub async fn arrange(site: &mut Site, traffic: &mut Traffic) -> Option<Cable> {
    let shape = traffic.shape;
    if shape.tls {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        std::fs::write(site.path("server.pem"), made.cert.pem()).unwrap();
        std::fs::write(site.path("server.key"), made.signing_key.serialize_pem()).unwrap();
        traffic.certificate = Some(made.cert);
    }
    if shape.receipts > 0 {
        site.start().await.stop().await;
        add_receipts(site, shape.receipts).await;
    }
    if shape.slow_sync {
        let library = slow_sync_library(site);
        site.postgres.iter().for_each(|it| it.restart_with(&library));
        site.variables.push(("LD_PRELOAD", library.display().to_string()));
    }
    let cable = Cable::to(site.postgres.as_ref().filter(|_| shape.distant_database)?.port).await;
    cable.set(Fault::Delay);
    site.database = Postgres::url_at(cable.port);
    Some(cable)
}

fn slow_sync_library(site: &Site) -> PathBuf {
    let path = site.path("slow-sync.so");
    std::fs::set_permissions(&site.folder, PermissionsExt::from_mode(0o755)).unwrap();
    let mut compiler = std::process::Command::new("cc");
    let mut compiler = compiler
        .args(["-shared", "-fPIC", "-x", "c", "-", "-o"])
        .arg(&path)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(SLOW_SYNC.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
    path
}

/// Delivered messages with random senders' ids and no bodies, spread so that a tenth are past the seven days.
async fn add_receipts(site: &Site, count: usize) {
    let span = 7 * 86_400_000 * 10 / 9;
    let (first, step) = (now() * 1000 - span - 60_000, span / count as i64);
    let (numbers, random, hash) = match site.postgres {
        Some(_) => (
            format!("SELECT generate_series(0::bigint, {count} - 1)"),
            "gen_random_uuid()::text",
            "((random() - 0.5) * 1.8e19)::bigint",
        ),
        None => (
            format!("SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count} - 1"),
            "lower(hex(randomblob(18)))",
            "random()",
        ),
    };
    let fill = format!(
        "WITH RECURSIVE numbers(n) AS ({numbers}) \
         INSERT INTO culvert.messages (id, channel, received_at, nonce, route, ordered, sender_id, sender_scope, sender_hash, format, content_type, metadata) \
         SELECT ({first} - {ID_EPOCH_MS} + n * {step}) << {ID_SHIFT}, 'orders', {first} + n * {step}, n, 'a b', FALSE, {random}, 0, {hash}, 'json', 'application/json', '{{}}' FROM numbers; \
         INSERT INTO culvert.outcomes SELECT id, id + 1, 'delivered', FALSE, '[]' FROM culvert.messages"
    );
    if site.postgres.is_some() {
        // Building the index afterwards takes a tenth of the time, and leaves room in its pages.
        let script = format!(
            "DROP INDEX culvert.messages_by_sender_id; {fill}; CREATE UNIQUE INDEX messages_by_sender_id \
             ON culvert.messages (sender_hash) WHERE sender_hash IS NOT NULL"
        );
        let mut connection = PgConnection::connect(&site.database).await.unwrap();
        for script in [script, "VACUUM ANALYZE".into(), "CHECKPOINT".into()] {
            sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await.unwrap();
        }
    } else {
        // Here that would fill every page, which use never does, and each insert would then split one.
        let script = format!(
            "PRAGMA cache_size = -4000000; {fill}; INSERT INTO filed_senders SELECT sender_hash, id FROM messages"
        );
        let mut connection = SqliteConnection::connect(&site.database).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(script.replace("culvert.", "")))
            .execute(&mut connection)
            .await
            .unwrap();
        connection.close().await.unwrap();
    }
}
