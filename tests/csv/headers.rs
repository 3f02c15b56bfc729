//! Telling a header from a first row of data, and R's header that is one cell short.

use batchline::prelude::*;
use batchline::reader::{Value, csv};
use batchline::testing::check_pipeline;

use crate::advice::assert_advises;
use crate::common::assert_says;
use crate::fixtures::Folder;
use crate::support::{PLAIN, read, shown};

/// Rows of two cells, with ` / ` between rows and `|` between cells.
const DATA: [&str; 26] = [
    "a red boat tied to a pier .|https://example.org/0.jpg / two dogs , on a beach|https://example.org/1.jpg",
    "sunset|http://example.org/a / 2 dogs|http://example.org/b / 3 cats|http://example.org/c",
    "sunset|https://example.org/0.jpg",
    "cat_1.JPEG|cat / dog_1.png|dog",
    "/data/train/a|yes / /data/train/b|no",
    "C:\\clips\\one|hello / C:\\clips\\two|bye",
    "ann@example.org|Ann / bob@example.org|Bob",
    "9f86d081884c7d659a2feaa0c55ad015|cat / 60303ae22b998861bce3b28f33eec1be|dog",
    "[1, 2]|cat / [3, 4]|dog",
    "2024-01-31|rain / 2024-02-01|sun",
    "31/01/2024|rain / 1/2/2024|sun",
    "31 Jan 2024 10:00|rain / 1 Feb 2024 9:30|sun",
    "1999|Matrix / 2001|Amélie",
    "n01440764|tench / n01443537|goldfish",
    "$12|tea / $7|milk",
    "pos|the film was a joy to watch / neg|it went on and on",
    "ham|Ok / spam|Win / ham|Later",
    "description|How did serfdom end in Russia ? / entity|What films have Popeye ? / description|Why is the sky blue ? / description|What is a verb ?",
    "Go.|Va ! / Run!|Cours !",
    "a dog runs|dog / a cat sleeps|cat",
    "正面|这部电影非常好看我很喜欢 / 负面|剧情太拖沓了不推荐大家看",
    "NA|5 / 1|2 / 3|4",
    "0|1 / 0|2 / 1|2",
    "7|8",
    "1945|NA / 1945.25|87 / 1945.5|82",
    "0.5 -1|a / -2 3.25|b",
];

#[tokio::test]
async fn a_first_row_of_data_is_never_lost_as_the_header() {
    for rows in DATA {
        let content = rows.replace(" / ", "\n").replace('|', "\t");
        let expected = format!("f0={}", rows.replace(" / ", " / f0=").replace('|', " f1="));
        assert_advises("a.tsv", &content, &["csv_header(false)"], &expected).await;
        let all = rows.split(" / ").count();
        let headed = |files: Files| files.csv_header(true).csv_skip_below_header(0);
        let below = read::<Value>("a.tsv", &content, headed).await;
        assert_eq!(below.iter().flatten().count(), all - 1, "{below:?}");
    }
    assert_advises("a.csv", "0\n2.5\n", &["csv_header(false)"], "f0=0 / f0=2.5").await;
    let sentences = "The first of several long lines\nAnd here is the second\n";
    let expected = "f0=The first of several long lines / f0=And here is the second";
    assert_advises("a.csv", sentences, &["csv_header(false)"], expected).await;
}

#[tokio::test]
async fn ordinary_headers_are_taken_as_they_are() {
    let tables = [
        "caption|url / a red boat tied to a pier .|https://example.org/0.jpg",
        "premise|hypothesis / A man is eating a pie.|A man eats. / Two dogs run on a beach.|Dogs rest.",
        "en|de / Go.|Geh! / Run!|Lauf!",
        "file.name|dd/mm/yyyy / a.jpg|31/01/2024 / b.jpg|01/02/2024",
        "Who are you?|What did you like about the course? / Ann|The pace was just right / Bob|Nothing much at all",
        "Name of the product as it was sold|Day / Blue cotton shirt with a collar|31/01/2024 / Red wool hat|01/02/2024",
        "The thing that the customer wrote|label / It was fine by me|pos / Not for me at all|neg",
        "Q1|Q2 / A1|B2 / A3|B1",
        "word|lemma / words|word / word|word",
        "sales 2023|growth 2024 Q1 / $1,200|5% / $900|7%",
        "a.png|b.png / 0.5|0.25 / 0.1|0.75",
        "2024-01-31|2024-02-01 / 5|6 / 7|8",
        "No.|Dept. / 1|Eng. / 2|Ops.",
        "Product short name|Place of sale / Blue cotton shirt|North of Rome / Red wool hat|South of Oslo",
        "The code that we gave it|What it is said to be for / ab|It cuts long grass / cd|It dries wet hair / ef|It heats cold soup",
        "E1|E2 / 1|2 / 3|4",
        "one two three four five|b / 0 7 7 1 6|x / 1 -2 3 4 5|y",
        "x1|x2",
    ];
    for table in tables {
        let content = table.replace(" / ", "\n").replace('|', "\t");
        let rows = read::<Value>("a.tsv", content, PLAIN).await;
        assert_eq!(rows.len(), table.matches(" / ").count(), "{rows:?}");
        let first = table.split('|').next().unwrap();
        for row in rows {
            assert!(row.expect(table).get(first).is_some(), "{table}");
        }
    }
}

#[tokio::test]
async fn a_title_is_passed_over_where_the_row_below_it_is_plainly_a_header() {
    let cases = [
        ("Our films\ntitle;year\nUp;old\n", "title=Up year=old"),
        ("Our films\nwas;wo\nUp;http://example.org\n", "was=Up wo=http://example.org"),
        ("Our films\nwas\two\nUp\there\n", "was=Up wo=here"),
        ("Our films\n\"was\";\"wo\"\n\"Up\";\"here\"\n", "was=Up wo=here"),
        ("Values,\nname,url\nUp,http://example.org\n", "name=Up url=http://example.org"),
        ("Made by,Ann\nid,n,m\nx,1,2\ny,3,4\n", "id=x n=1 m=2 / id=y n=3 m=4"),
    ];
    for (content, expected) in cases {
        assert_eq!(shown("a.csv", content, PLAIN).await, expected, "{content:?}");
    }
}

#[tokio::test]
async fn row_names_are_the_first_column() {
    let ways = [
        "text\tstars\na\tdull plot\tNA\nb\tgreat cast\t4\n",
        "text,stars\r\na,dull plot,NA\r\nb,great cast,4\r\n",
        "\"text\";\"stars\"\n\"a\";\"dull plot\";NA\n\"b\";\"great cast\";4\n",
        "\"text\" \"stars\"\n\"a\" \"dull plot\" NA\n\"b\" \"great cast\" 4\n",
        "# from R\ntext\tstars\na\tdull plot\tNA\nb\tgreat cast\t4\n",
        "Our films\n\ntext\tstars\na\tdull plot\tNA\nb\tgreat cast\t4\n",
        "text\tstars\na\tdull plot\tNA\ntext\tstars\nb\tgreat cast\t4\n",
    ];
    for content in ways {
        let expected = "f0=a text=dull plot stars=NA / f0=b text=great cast stars=4";
        assert_eq!(shown("a.csv", content, PLAIN).await, expected, "{content:?}");
    }
    for content in ["\"x\"\n\"1\" 5\n\"2\" 7\n", "x\n1\t5\n2\t7\n"] {
        assert_eq!(shown("a.csv", content, PLAIN).await, "f0=1 x=5 / f0=2 x=7", "{content:?}");
    }
    let told = |files: Files| files.csv_skip_lines(0).csv_row_names(false);
    assert_says(shown("a.csv", ways[1], told).await, &["line 2", "has 3 cells"]);
    let rows = read::<(char, String, Option<u8>)>("a.csv", ways[0], PLAIN).await;
    assert_eq!(
        rows,
        [Ok(('a', "dull plot".into(), None)), Ok(('b', "great cast".into(), Some(4)))]
    );
}

#[tokio::test]
async fn a_table_with_row_names_resumes() {
    let folder = Folder::new();
    let rows = (0..9).map(|id| format!("{id}\t{}\t{id}\n", "x".repeat(40_000)));
    let path = folder.write("a.tsv", format!("text\tn\n{}", String::from_iter(rows)));
    check_pipeline(csv::<(u8, String, u8)>(path).map(|row| (row.0, row.2))).await.unwrap();
}
