//! Reading through a real S3 server: `rclone serve s3`, on loopback.
#![cfg(all(feature = "s3", feature = "cli"))]

mod common;

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use batchline::prelude::*;
use batchline::reader::Json;
use batchline::storage::Remote;
use common::{all, assert_says, checkpoint_after, failure};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::json;

const KEY: &str = "the-key-id";
const SECRET: &str = "the-right-secret";
const OBJECTS: u64 = 1200;

struct Rclone {
    process: Child,
    endpoint: String,
}

impl Rclone {
    /// Each folder in `root` is a bucket.
    fn serve(root: &Path) -> Self {
        let program = std::env::var_os("BATCHLINE_RCLONE").unwrap_or("rclone".into());
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new(&program);
        command.args(["serve", "s3", "--log-level=CRITICAL", "--config", "", "--addr", &address]);
        command.args(["--auth-key", &format!("{KEY},{SECRET}")]).arg(root).stdin(Stdio::null());
        let process = command.spawn().unwrap_or_else(|error| panic!("{program:?}: {error}"));
        let (mut server, began) =
            (Self { process, endpoint: format!("http://{address}") }, Instant::now());
        while TcpStream::connect(&address).is_err() {
            assert_eq!(server.process.try_wait().unwrap(), None, "rclone has ended");
            assert!(began.elapsed() < Duration::from_secs(60), "rclone does not listen");
            std::thread::sleep(Duration::from_millis(20));
        }
        server
    }

    // Without the endpoint and the keys, a client would call AWS and the machine's metadata address.
    fn files(&self, key: &str, secret: &str) -> Files {
        let remote = Remote::new().option("endpoint", &self.endpoint).option("access_key_id", KEY);
        Files::from(format!("s3://bucket/{key}")).remote(remote.option("secret_access_key", secret))
    }

    fn cat(&self, key: &str, secret: &str) -> Command {
        let mut cat = Command::new(env!("CARGO_BIN_EXE_batchline"));
        cat.env_clear().env("AWS_ENDPOINT_URL", &self.endpoint);
        cat.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", secret);
        cat.args(["cat", &format!("s3://bucket/{key}")]);
        cat
    }
}

impl Drop for Rclone {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn write_parquet(path: &Path, rows: i64) {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows));
    let batch = RecordBatch::try_from_iter([("n", column)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1000)).build();
    let file = fs::File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

#[tokio::test]
#[ignore = "needs rclone"]
async fn a_real_server_is_listed_read_and_resumed() {
    let root = tempfile::tempdir().unwrap();
    let bucket = root.path().join("bucket");
    fs::create_dir_all(bucket.join("many")).unwrap();
    let rows = |count| Vec::from_iter((0..count).map(|n: u64| json!({"n": n})));
    let small = rows(2 * OBJECTS);
    for (number, pair) in small.chunks(2).enumerate() {
        let text = format!("{}\n{}\n", pair[0], pair[1]);
        fs::write(bucket.join(format!("many/{number:04}.jsonl")), text).unwrap();
    }
    fs::write(bucket.join("many/_SUCCESS"), "").unwrap();
    fs::write(bucket.join("day=1 é+%.txt"), "odd").unwrap();
    fs::write(bucket.join("empty.txt"), "").unwrap();
    let long = Vec::from_iter((0..9000).map(|number| format!("{number:08}").repeat(128)));
    fs::write(bucket.join("long.txt"), long.join("\n")).unwrap();
    write_parquet(&bucket.join("rows.parquet"), 5000);
    let server = Rclone::serve(root.path());
    let files = |key| server.files(key, SECRET);

    // A page of a listing holds 1,000 objects.
    assert_eq!(files("many").paths().unwrap().len() as u64, OBJECTS);
    assert!(all(jsonl::<Json>(files("many/*.jsonl"))).await == small);
    assert_eq!(all(jsonl::<Json>(files("many/{0000..0002}.jsonl"))).await, rows(6));
    assert_eq!(all(lines(files("{day*,empty.txt,day=1 é+%.txt}"))).await, ["odd", "odd"]);

    let shuffled = || jsonl::<Json>(files("many/")).shuffle(100).seed(7);
    let on_disk = all(jsonl::<Json>(bucket.join("many")).shuffle(100).seed(7)).await;
    let saved = checkpoint_after(shuffled(), 1501).await;
    assert!(all(shuffled().resume(saved)).await == on_disk[1501..]);

    assert!(all(lines(files("long.txt"))).await == long);
    let saved = checkpoint_after(lines(files("long.txt")), 5000).await;
    assert!(all(lines(files("long.txt")).resume(saved)).await == long[5000..]);

    let table = || batchline::reader::parquet::<Json>(files("*.parquet"));
    assert!(all(table()).await == rows(5000));
    let saved = checkpoint_after(table(), 3500).await;
    assert!(all(table().resume(saved)).await == rows(5000)[3500..]);

    let printed = server.cat("many/000?.jsonl", SECRET).output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let printed = serde_json::Deserializer::from_slice(&printed.stdout).into_iter::<Json>();
    assert_eq!(Vec::from_iter(printed.map(Result::unwrap)), rows(20));

    // An option counts for more than any variable.
    let mut cat = server.cat("many/0000.jsonl", SECRET);
    cat.env("AWS_ENDPOINT_URL_S3", format!("{}/elsewhere", server.endpoint));
    let printed = cat.arg(format!("--option=endpoint={}", server.endpoint)).output().unwrap();
    assert_eq!(printed.stdout, b"{\"n\":0}\n{\"n\":1}\n", "{printed:?}");

    assert_says(failure(lines(files("gone.txt"))).await, &["s3://bucket/gone.txt", "404"]);
    for key in ["long.txt", "many/"] {
        let error = failure(lines(server.files(key, "a-wrong-secret"))).await;
        let printed = server.cat(key, "a-wrong-secret").output().unwrap();
        assert_eq!(printed.status.code(), Some(1));
        for message in [format!("{error} {error:?}"), String::from_utf8(printed.stderr).unwrap()] {
            let url = format!("s3://bucket/{key}");
            assert_says(&message, &[&url, "403", "SignatureDoesNotMatch", "tried 3 times"]);
            assert!(!message.contains("-secret") && !message.contains(KEY), "{message}");
        }
    }
}
