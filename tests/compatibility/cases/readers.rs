//! Each format, as a stream and by index.

use std::path::Path;

use batchline::prelude::*;
use batchline::reader::{self, TokenFiles, TokenType, WholeFiles};

use super::{Cases, Ranks};

#[derive(serde::Deserialize)]
struct Row {
    #[serde(alias = "cls")]
    id: i64,
}

fn ids(rows: Pipeline<Row>) -> Pipeline<i64> {
    rows.map(|row| row.id)
}

fn by_index<D: Dataset>(dataset: batchline::Result<D>) -> Pipeline<D::Item> {
    let dataset = dataset.unwrap();
    sampler::random(dataset.len()).fetch(dataset, 2)
}

pub fn add(cases: &mut Cases, data: &Path) {
    let file = |name| data.join(name);
    let three = || Files::new(["0.jsonl", "1.jsonl.gz", "2.jsonl.zst"].map(file));
    cases.add("lines", lines(file("0.jsonl")));
    cases.add("jsonl, in gzip members", ids(jsonl(file("1.jsonl.gz"))));
    cases.add("jsonl, in zstd frames", ids(jsonl(file("2.jsonl.zst"))));
    cases.add("jsonl, in UTF-16", ids(jsonl(file("utf16.jsonl"))));
    cases.add("files, in order", ids(jsonl(three())));
    cases.add("files, shuffled", ids(jsonl(three()).shuffle(5).epochs(2)));
    cases.add("files, two at a time", ids(jsonl(three().shuffle(true).interleave(2))));
    cases.add(
        "files, more than are open",
        ids(jsonl(Files::new(vec![file("0.jsonl"); 18])).shuffle(3)).take(24),
    );
    cases.add("a draw for each line", lines(three()).map_seeded(|_, rng| rng.below(1000)));
    cases.split(
        "lanes, by file",
        Ranks::InTurn,
        ids(jsonl(three())).epochs(2).lanes(Lanes::uneven(2)),
    );
    cases.split(
        "lanes, by record",
        Ranks::InTurn,
        ids(jsonl(file("1.jsonl.gz"))).lanes(Lanes::uneven(4)),
    );
    let ranges = Files::from(file("0.jsonl")).min_split_bytes(1);
    cases.split("lanes, by byte range", Ranks::InTurn, ids(jsonl(ranges)).lanes(Lanes::uneven(2)));
    cases.add("csv", ids(reader::csv(file("ids.csv"))));
    let told = Files::from(file("ids.csv"))
        .csv_delimiter(';')
        .csv_skip_lines(0)
        .csv_skip_below_header(1)
        .csv_totals(true)
        .keep_blank_lines(true);
    cases.add("csv, with options", ids(reader::csv(told)));
    cases.split(
        "lanes, by row",
        Ranks::InTurn,
        ids(reader::csv(file("ids.csv"))).lanes(Lanes::uneven(2)),
    );
    let windows = TokenFiles::open(file("tokens.bin"), TokenType::U16).unwrap().windows(3, 4);
    cases.add("token windows", by_index(windows).map(|window| window.to_vec::<u32>()));
    cases.add("whole files", by_index(WholeFiles::open(three())).map(|file| file.bytes().len()));

    #[cfg(feature = "image")]
    {
        let folder = batchline::vision::ImageFolder::open(file("images"));
        cases.add(
            "image folder",
            by_index(folder).map(|(image, label)| (image.bytes().len(), label)),
        );
        let list = batchline::vision::ImageList::open(file("images"), vec![9, 8, 7, 6, 5]);
        cases.add("image list", by_index(list).map(|(_, label)| label));
    }
    #[cfg(feature = "webdataset")]
    cases.add("webdataset", ids(reader::webdataset(file("ids.tar"))));
    #[cfg(feature = "tfrecord")]
    cases.add("tfrecord", ids(reader::tfrecord(file("ids.tfrecord"))));
    #[cfg(feature = "tfrecord")]
    cases.add(
        "tfrecord, raw",
        reader::tfrecord_raw(file("ids.tfrecord")).map(|raw| raw.last().copied()),
    );
    #[cfg(feature = "npy")]
    {
        let values = |row: reader::ArrayRow| row.to_tensor()?.into_values::<u8>();
        cases.add("npy", reader::arrays(file("ids.npy")).try_map(values));
        cases.add("idx", reader::arrays(file("ids.idx")).try_map(values));
        cases.add(
            "arrays, by index",
            by_index(reader::Arrays::open(file("ids.npy"))).try_map(values),
        );
    }
    #[cfg(feature = "arrow")]
    {
        cases.add("arrow file", ids(reader::arrow(file("ids.arrow"))));
        cases.add("arrow stream", ids(reader::arrow(file("ids.arrows"))));
        let tables = reader::arrow_tables(file("ids.arrow"));
        cases.add(
            "arrow, as tables",
            tables.try_map(|table| table.column::<i64>("id")?.into_values::<i64>()),
        );
        cases.add("arrow, by index", ids(by_index(reader::TableRows::arrow(file("ids.arrow")))));
    }
    #[cfg(feature = "parquet")]
    {
        let rows = || ids(reader::parquet(file("ids.parquet")));
        let columns = reader::parquet_tables(file("ids.parquet"))
            .try_map(|table| {
                table.column::<i64>("id").map(|ids| batchline::data::Record::new().with("id", ids))
            })
            .shuffle_samples(2, 2)
            .try_map(|batch| batch["id"].values::<i64>().map(<[i64]>::to_vec));
        cases.add("parquet", rows());
        cases.add("parquet, shuffled", rows().shuffle(2).epochs(2));
        cases.add("parquet, as columns", columns);
        cases.add(
            "parquet, by index",
            ids(by_index(reader::TableRows::parquet(file("ids.parquet")))),
        );
        cases.split("lanes, by row group", Ranks::InTurn, rows().lanes(Lanes::uneven(2)));
    }
}
