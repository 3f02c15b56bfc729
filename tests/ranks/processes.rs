//! Four processes that vote through sockets, and have a collective in each step.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use batchline::prelude::*;

use crate::support::{sorted, write};

/// An all-reduce through rank 0, which has a connection to each other rank.
struct Sockets {
    peers: Vec<TcpStream>,
    is_first: bool,
}

impl Sockets {
    fn new(rank: usize) -> io::Result<Self> {
        let peers = if rank == 0 {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            println!("\n> {}", listener.local_addr()?);
            listener.incoming().take(3).collect::<io::Result<_>>()?
        } else {
            vec![TcpStream::connect(std::env::var("FIRST_RANK").unwrap())?]
        };
        peers.iter().try_for_each(|peer| peer.set_nodelay(true))?;
        Ok(Self { peers, is_first: rank == 0 })
    }

    fn sum(&mut self, counts: &mut [u64]) -> io::Result<()> {
        if !self.is_first {
            self.send(counts)?;
            counts.fill(0);
        }
        for peer in &mut self.peers {
            for count in counts.iter_mut() {
                let mut bytes = [0; 8];
                peer.read_exact(&mut bytes)?;
                *count += u64::from_le_bytes(bytes);
            }
        }
        if self.is_first { self.send(counts) } else { Ok(()) }
    }

    fn send(&mut self, counts: &[u64]) -> io::Result<()> {
        let bytes = Vec::from_iter(counts.iter().flat_map(|count| count.to_le_bytes()));
        self.peers.iter_mut().try_for_each(|peer| peer.write_all(&bytes))
    }
}

fn is_bad(id: usize) -> bool {
    id % 37 == 5
}

/// It keeps far more of the later files, so the lanes differ in length.
fn is_kept(id: &usize) -> bool {
    id % 7 < 2 + id / 200
}

fn train(corpus: &str, epochs: u64) -> Result<(), BoxError> {
    let mut sockets = Sockets::new(Replica::from_env()?.rank())?;
    let records = jsonl::<usize>(corpus).skip_errors(1000).filter(is_kept).shuffle(50);
    let mut steps = records.epochs(epochs).distribute(16).blocking();
    while let Some(step) = steps.next_voted(|counts| sockets.sum(counts)) {
        let step = step?;
        // As a trainer adds up its gradients.
        let mut real = [step.real() as u64];
        sockets.sum(&mut real)?;
        assert_eq!((step.rows().len(), steps.global_real()), (4, Some(real[0])));
        println!("\n> {:?}", step.samples());
    }
    Ok(())
}

/// One of the ranks that the other tests start. By itself it does nothing.
#[test]
fn one_rank() {
    let Ok(corpus) = std::env::var("RANK_READS") else { return };
    if let Err(error) = train(&corpus, std::env::var("EPOCHS").unwrap().parse().unwrap()) {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

type Printed = Box<dyn Iterator<Item = String> + Send>;

fn launch(folder: &Path, epochs: u64) -> (Vec<Child>, Vec<Printed>) {
    for (file, ids) in [0..100, 100..450, 450..1000].into_iter().enumerate() {
        let line = |id| if is_bad(id) { "{broken\n".into() } else { format!("{id}\n") };
        write(&folder.join(format!("{file}.jsonl.gz")), &ids.map(line).collect::<String>(), true);
    }
    let mut first = String::new();
    let start = |rank: usize| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "processes::one_rank", "--nocapture"]).env("RANK_READS", folder);
        command.envs(
            [("RANK", rank as u64), ("WORLD_SIZE", 4), ("EPOCHS", epochs)]
                .map(|(name, n)| (name, n.to_string())),
        );
        command.env("FIRST_RANK", &first).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut printed = lines.filter_map(|line| Some(line.strip_prefix("> ")?.to_owned()));
        if rank == 0 {
            first = printed.next().unwrap();
        }
        (child, Box::new(printed) as Printed)
    };
    (0..4).map(start).unzip()
}

#[test]
fn three_epochs_end_in_step_with_each_good_record_three_times() {
    let folder = tempfile::tempdir().unwrap();
    let (ranks, printed) = launch(folder.path(), 3);
    let parse = |line: String| serde_json::from_str::<Vec<usize>>(&line).unwrap();
    let steps = Vec::from_iter(printed.into_iter().map(|own| Vec::from_iter(own.map(parse))));
    for rank in ranks {
        let output = rank.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert!(steps.iter().all(|own| own.len() == steps[0].len()));
    assert!(steps.iter().any(|own| own.last().unwrap().is_empty()), "no rank needed fillers");
    let good = (0..1000).filter(|&id| !is_bad(id)).filter(is_kept);
    assert_eq!(sorted(steps.concat().concat()), Vec::from_iter(good.flat_map(|id| [id; 3])));
}

#[test]
fn killing_one_rank_ends_the_others_with_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (mut ranks, mut printed) = launch(folder.path(), 1 << 40);
    assert!(printed[2].nth(10).is_some());
    ranks[2].kill().unwrap();
    // A rank whose pipe is full would wait for that.
    let readers = Vec::from_iter(printed.into_iter().map(|own| std::thread::spawn(|| own.count())));
    for (rank, child) in ranks.into_iter().enumerate() {
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), (rank != 2).then_some(1));
        assert_eq!(output.stderr.is_empty(), rank == 2);
    }
    assert!(readers.into_iter().all(|reader| reader.join().is_ok()));
}
