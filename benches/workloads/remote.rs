//! One JPEG for each HTTP request to a server that answers after 20 ms, in batches of 64.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};

use batchline::SeededRng;
use batchline::prelude::*;
use batchline::reader::{WholeFile, WholeFiles};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::measure::{Entry, Job, Tally, Workload};

const FILES: usize = 1000;
const BATCH: usize = 64;
const IN_FLIGHT: usize = 128;

pub const WORKLOAD: Workload = Workload {
    name: "remote",
    inputs: "images/*.jpg",
    entries: &[
        Entry { peer: "batchline", settings: r#"{"in_order": true}"#, run: pipeline },
        Entry { peer: "ceiling", settings: r#"{"in_order": false}"#, run: ceiling },
    ],
};

/// The peers' server. `BATCHLINE_PYTHON` should name their interpreter, which has `uvloop`.
struct Server(Child, String);

impl Server {
    fn start(job: &Job) -> Result<Self, BoxError> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers/slow_http.py");
        let mut python =
            Command::new(std::env::var_os("BATCHLINE_PYTHON").unwrap_or("python3".into()));
        let child =
            python.arg(script).arg(job.data.join("images")).stdout(Stdio::piped()).spawn()?;
        let mut server = Self(child, String::new());
        BufReader::new(server.0.stdout.take().ok_or("the server has no output")?)
            .read_line(&mut server.1)?;
        server.1.truncate(server.1.trim_end().len());
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn pipeline(job: &Job) -> Result<Value, BoxError> {
    let server = Server::start(job)?;
    job.measure::<Bodies, _, _, _>(|| {
        let files = WholeFiles::open(format!("{}/{{0000..{:04}}}.jpg", server.1, FILES - 1))?;
        Ok(job.finish(sampler::random(FILES).repeat().fetch(files, job.reads()).batch(BATCH)))
    })
}

/// A task for each connection, on one thread, with no HTTP library.
fn ceiling(job: &Job) -> Result<Value, BoxError> {
    let server = Server::start(job)?;
    job.measure::<Bodies, _, _, _>(|| {
        let (address, (sender, batches)) = (server.1.replace("http://", ""), sync_channel(4));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let shared = Arc::new(Mutex::new((Vec::new(), Vec::new(), SeededRng::new(0))));
        for _ in 0..IN_FLIGHT {
            let (address, sender, shared) = (address.clone(), sender.clone(), shared.clone());
            runtime.spawn(async move {
                let fetch = async {
                    let (mut socket, mut body) = (TcpStream::connect(address).await?, None);
                    loop {
                        let index = {
                            let (order, batch, rng) = &mut *shared.lock().expect("no task panics");
                            batch.extend(body);
                            if batch.len() == BATCH {
                                sender
                                    .send(Ok(std::mem::take(batch)))
                                    .map_err(|_| "the consumer has gone")?;
                            }
                            if order.is_empty() {
                                order.extend(0..FILES);
                                rng.shuffle(order);
                            }
                            order.pop().unwrap_or(0)
                        };
                        body = Some(get(&mut socket, index).await?);
                    }
                };
                let failure: Result<(), BoxError> = fetch.await;
                let _ended = sender.send(failure.map(|()| Vec::new()));
            });
        }
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Ok(batches.into_iter())
    })
}

async fn get(socket: &mut TcpStream, index: usize) -> Result<Vec<u8>, BoxError> {
    socket
        .write_all(format!("GET /{index:04}.jpg HTTP/1.1\r\nHost: bench\r\n\r\n").as_bytes())
        .await?;
    let mut top = [0; 256];
    let read = socket.read(&mut top).await?;
    let end = memchr::memmem::find(&top[..read], b"\r\n\r\n").ok_or("the head came in pieces")?;
    let mut lines = str::from_utf8(&top[..end])?.lines();
    let len: usize =
        lines.find_map(|line| line.strip_prefix("Content-Length: ")).ok_or("no length")?.parse()?;
    let mut body = Vec::with_capacity(len);
    body.extend_from_slice(&top[end + 4..read]);
    while body.len() < len {
        if socket.read_buf(&mut body).await? == 0 {
            return Err("the body ended early".into());
        }
    }
    Ok(body)
}

#[derive(Default)]
struct Bodies;

fn check<'a>(bodies: impl Iterator<Item = &'a [u8]>) {
    assert_eq!(bodies.filter(|body| body.starts_with(b"\xff\xd8")).count(), BATCH);
}

impl Tally<Vec<WholeFile>> for Bodies {
    fn check(batch: &Vec<WholeFile>) {
        check(batch.iter().map(|file| &file.bytes()[..]));
    }

    fn add(&mut self, batch: &Vec<WholeFile>) -> usize {
        batch.len()
    }
}

impl Tally<Vec<Vec<u8>>> for Bodies {
    fn check(batch: &Vec<Vec<u8>>) {
        check(batch.iter().map(Vec::as_slice));
    }

    fn add(&mut self, batch: &Vec<Vec<u8>>) -> usize {
        batch.len()
    }
}
