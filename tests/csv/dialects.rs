//! Files as people save them.

use crate::common::assert_says;
use crate::fixtures::utf16;
use crate::support::{PLAIN, Settings, shown};

async fn assert_read(name: &str, cases: &[(&str, &str)]) {
    for (content, expected) in cases {
        assert_eq!(shown(name, content, PLAIN).await, *expected, "{content:?}");
    }
}

#[tokio::test]
async fn every_way_to_save_a_table_gives_the_same_rows() {
    let ways = [
        "id,city\nx,Köln\ny,Rome\n",
        "id;city\r\nx;Köln\r\ny;Rome",
        "id\tcity\rx\tKöln\ry\tRome\r",
        "id|city\r\r\nx|Köln\r\r\ny|Rome\r\r\n",
        "id,city\rx,Köln\ry,Rome\r\n",
        "\u{feff}\"id\",\"city\"\n\"x\",\"Köln\"\n\"y\",\"Rome\"\n",
        "id, city\nx, Köln\ny, \"Rome\" \n",
        " id ,city\u{a0}\nx,Köln\ny,Rome\n",
        "\n,\nid,city\n\nx,Köln\n , \ny,Rome\n\n,\n",
        "id,city,,\nx,Köln,,\ny,Rome\n",
        "id,city\nx,Köln,\ny,Rome,,\n",
        "sep=:\r\nid:city\r\nx:Köln\r\ny:Rome\r\n",
        "\u{feff}\"SEP=:\"\nid:city\nx:Köln\ny:Rome\n",
        "Our towns\nid,city\nx,Köln\ny,Rome\n",
        "Our towns;\nid;city\nx;Köln\ny;Rome\n",
        "Towns\n\nid,city\nx,Köln\ny,Rome\n",
        "\"Towns, all\",\nMay 2024,\n,\nid,city\nx,Köln\ny,Rome\n",
        "Towns, all\nid\tcity\nx\tKöln\ny\tRome\n",
        "# by A, B\n# in May, June, July\nid,city\nx,Köln\ny,Rome\n",
        "id,city\nx,Köln\n\u{feff}id,city\r\n\"ID\", \"City\"\ny,Rome\n",
        "sep=;\nOur towns;\nid;city\nx;Köln\nsep=;\nOur towns;\nid;city\ny;Rome\n",
    ];
    for text in ways {
        let bare = text.trim_start_matches('\u{feff}');
        for content in [text.into(), utf16(bare, u16::to_le_bytes), utf16(bare, u16::to_be_bytes)] {
            let found = shown("a.csv", content, PLAIN).await;
            assert_eq!(found, "id=x city=Köln / id=y city=Rome", "{text:?}");
        }
    }
}

#[tokio::test]
async fn other_delimiters_inside_cells_do_not_mislead() {
    let cases = [
        ("a;b\n1,5;2,5\n", "a=1,5 b=2,5"),
        ("a;b, c\n1,5;2,5\n3;4\n", "a=1,5 b, c=2,5 / a=3 b, c=4"),
        ("id,tags\n1,x|y\n2,z|w\n", "id=1 tags=x|y / id=2 tags=z|w"),
        ("\"a\";\"b\"\n\"x,y\";\"z,w\"\n", "a=x,y b=z,w"),
        ("text\n\"Hello, you\"\n\"a, b\"\n", "text=Hello, you / text=a, b"),
        ("text\nx; y\nz\n", "text=x; y / text=z"),
        ("text\nz\nx|y\n", "text=z / text=x|y"),
    ];
    assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn the_name_of_a_tsv_file_settles_a_doubt() {
    let cases = [
        ("my text\nHello,you\nBye,now\n", "my text=Hello,you / my text=Bye,now"),
        ("a,b\tc\nx,y\tz\n", "a,b=x,y c=z"),
        ("a,b\nx,y\n", "a=x b=y"),
    ];
    assert_read("A.TSV", &cases).await;
}

#[tokio::test]
async fn quotes_hold_anything_and_are_text_inside_a_cell() {
    let cases = [
        ("a,b\n\"x,\r\n\ny\",\"say \"\"hi\"\"\"\n", "a=x,\r\n\ny b=say \"hi\""),
        ("a,b\n\"\"\"\",\"\"\n", "a=\" b="),
        ("a,b\n5\" nail,it's\n'x',“y”\n", "a=5\" nail b=it's / a='x' b=“y”"),
        ("a,b\r1,\"x\ny\"\r2,z\r", "a=1 b=x\ny / a=2 b=z"),
        ("a,b\nx\ry, z \n", "a=x\ry b= z "),
        ("a\tb\n1\t\"x\ny\"\n", "a=1 b=x\ny"),
        ("\"a\nb\",c\nx,y\n", "a\nb=x c=y"),
        ("a\nx\n\"\"\n", "a=x / a="),
    ];
    assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn every_column_gets_a_name_of_its_own() {
    let cases = [
        (",name\n0,Ann\n1,Bob\n", "f0=0 name=Ann / f0=1 name=Bob"),
        (",a,b\n\nx,y,z\nu,v,w\n", "f0=x a=y b=z / f0=u a=v b=w"),
        ("a,,b\nx,y,z\n", "a=x f1=y b=z"),
        ("a,a,A\nx,y,z\n", "a=x a_1=y A=z"),
        ("a,a,a_1\nx,y,z\n", "a=x a_1_1=y a_1=z"),
        (",f0\nx,y\n", "f0_0=x f0=y"),
        ("a,b,\nx,y,note\nu,v,\ns,t,\n", "a=x b=y f2=note / a=u b=v / a=s b=t"),
        ("#,name\n#1,Ann\n#2,Bob\n", "#=#1 name=Ann / #=#2 name=Bob"),
    ];
    assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn numbers_show_which_row_is_the_header() {
    let cases = [
        ("Report\nid,n\nx,NA\ny,2\n", "id=x n=NA / id=y n=2"),
        ("Exported,2024-01-01,\nid,n,m\nx,1,2\n", "id=x n=1 m=2"),
        ("Who,,Size,\nid,name,w,h\n1,Ann,2,3\n", "id=1 name=Ann w=2 h=3"),
        (",Our title,\n,a,b\n,1,2\n", "f0= a=1 b=2"),
        ("Our sales,,\n,,\ncity,2023,2024\nRome,1,2\n", "city=Rome 2023=1 2024=2"),
        ("city,2023,2024\nRome,1,2\n", "city=Rome 2023=1 2024=2"),
        ("0,1\n0.5,1\n1.5,0\n", "0=0.5 1=1 / 0=1.5 1=0"),
        ("0,1,2,3\n1,0,0,1\n", "0=1 1=0 2=0 3=1"),
    ];
    assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn files_with_no_rows_give_none() {
    for content in ["", "\u{feff}", "\n\r\n", ",,\n", "a,b", "a\n", "sep=;\n", "A b\n\na,b\n"] {
        assert_read("a.csv", &[(content, "")]).await;
    }
}

#[tokio::test]
async fn what_is_ambiguous_names_the_option_that_settles_it() {
    let (skip_0, skip_1): (Settings, Settings) = (|f| f.csv_skip_lines(0), |f| f.csv_skip_lines(1));
    let one_column: Settings = |f| f.csv_skip_lines(0).csv_delimiter('\t');
    let no_header: Settings = |f| f.csv_header(false);
    let cases: [(&str, &str, Settings, &str); _] = [
        ("a;b,c\n1;2,3\n", "csv_delimiter", |f| f.csv_delimiter(';'), "a=1 b,c=2,3"),
        (
            "my text\nHi, you\nBye, me\n",
            "single column",
            one_column,
            "my text=Hi, you / my text=Bye, me",
        ),
        ("text\nx\ny\nHi, you\n", "single column", one_column, "text=x / text=y / text=Hi, you"),
        ("price\n1,5\n2,5\n", "single column", one_column, "price=1,5 / price=2,5"),
        ("Towns\na,b\nx,y\n", "`csv_skip_lines(1)`", skip_1, "a=x b=y"),
        ("name,\nAnn,x\nBob,y\n", "`csv_skip_lines(0)`", skip_0, "name=Ann f1=x / name=Bob f1=y"),
        ("Our sales,\ncity,2023\nRome,2\n", "csv_skip_lines(1)", skip_1, "city=Rome 2023=2"),
        ("Our words\n\ntext\nx\n", "csv_skip_lines(2)", |f| f.csv_skip_lines(2), "text=x"),
        ("# in May\ntext\nx\n", "csv_skip_lines(1)", skip_1, "text=x"),
        ("5.1,iris\n4.9,rose\n", "csv_header(false)", no_header, "f0=5.1 f1=iris / f0=4.9 f1=rose"),
        ("0.25,0.5\n1,2\n", "csv_header(true)", |f| f.csv_header(true), "0.25=1 0.5=2"),
        ("0.25,0.5\n1,2\n", "csv_header(true)", skip_0, "0.25=1 0.5=2"),
        (
            "word\nword\n",
            "`csv_header(false)` and `csv_skip_lines(1)`",
            |f| f.csv_header(false).csv_skip_lines(1),
            "f0=word",
        ),
        (
            "a\tb\n1\t\"x\n2\ty\"\n",
            "csv_quotes(false)",
            |f| f.csv_quotes(false),
            "a=1 b=\"x / a=2 b=y\"",
        ),
        ("a\tb\n1\t\"x\n2\ty\"\n", "csv_quotes(true)", |f| f.csv_quotes(true), "a=1 b=x\n2\ty"),
        ("a\tb\n1\t\"x\" y\n", "csv_quotes(false)", |f| f.csv_quotes(false), "a=1 b=\"x\" y"),
    ];
    for (content, option, settings, expected) in cases {
        assert_says(shown("a.csv", content, PLAIN).await, &["a.csv, line", option]);
        assert_eq!(shown("a.csv", content, settings).await, expected, "{content:?}");
    }
}

#[tokio::test]
async fn units_totals_and_a_second_header_never_pass_for_data_unasked() {
    let cases: [(&str, &str, Settings); _] = [
        ("a,b\nname,kg\nx,1\ny,2\n", "line 2", |f| f.csv_skip_below_header(1)),
        ("a;b\r\n;[m/s]\r\n\r\nx;1\r\ny;2", "line 2", |f| f.csv_skip_below_header(1)),
        ("a,b\n,-\nx,1\ny,2\n", "line 2", |f| f.csv_skip_below_header(1)),
        ("a,b\n,kg\nx,1\na,b\n,kg\ny,2\n", "line 2", |f| f.csv_skip_below_header(1)),
        ("Who,What\na,b\nx,1\ny,2\n", "line 2", |f| f.csv_skip_lines(1)),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4", |f| f.csv_totals(true)),
        ("a;b\r\nx;1\r\ny;2\r\n\"GRAND TOTAL:\";$3\r\n;\r\n", "line 4", |f| f.csv_totals(true)),
        ("a,b\nx,1\nSubtotal,1\ny,2\nSumme,", "line 5", |f| f.csv_totals(true)),
        ("```csv\na,b\nx,1\ny,2\n", "code fence", |f| f.csv_skip_lines(1)),
    ];
    for (content, place, settings) in cases {
        assert_says(shown("a.csv", content, PLAIN).await, &[place, "set `"]);
        assert_eq!(shown("a.csv", content, settings).await, "a=x b=1 / a=y b=2", "{content:?}");
    }
    let data: [(&str, Settings, &str); _] = [
        ("a,b\nx,kg\ny,2\n", |f| f.csv_skip_below_header(0), "a=x b=kg / a=y b=2"),
        (
            "a,b\n0,0\n0,0\ny,2\n0,0\n",
            |f| f.csv_skip_below_header(1),
            "a=0 b=0 / a=y b=2 / a=0 b=0",
        ),
        (
            "a,b\nu,v\n,\nw,x\nu,v\na,b\nu,v\nw,x\nw,x",
            |f| f.csv_skip_below_header(2),
            "a=u b=v / a=w b=x",
        ),
        ("a,b\n\"\",\"\"\n\"\",\"kg\"\nx,1\n", |f| f.csv_skip_below_header(2), "a=x b=1"),
        (
            "a,b\n,kg\nx,1\n\"a\",\"b\"\n,\n\"\",\"lb\"\ny,2\n",
            |f| f.csv_skip_below_header(1),
            "a=x b=1 / a=y b=2",
        ),
        ("a,b\nx,1\ntotal,2\n", |f| f.csv_totals(false), "a=x b=1 / a=total b=2"),
        ("a,b\nx,NA\ny,2\n", PLAIN, "a=x b=NA / a=y b=2"),
        ("a,b\ntotal,1\ny,2\n", PLAIN, "a=total b=1 / a=y b=2"),
        ("a,b\nx,yes\ntotal,no\n", PLAIN, "a=x b=yes / a=total b=no"),
        ("a\nx\ntotal\n", PLAIN, "a=x / a=total"),
    ];
    for (content, settings, expected) in data {
        assert_eq!(shown("a.csv", content, settings).await, expected, "{content:?}");
    }
}

#[tokio::test]
async fn options_choose_columns_and_keep_blank_rows() {
    let cases: [(&str, Settings, &str); _] = [
        ("A b,c,D\n1,2,3\n", |f| f.columns(["d", "a_b", "absent"]), "d=3 a_b=1"),
        ("a,A\n1,2\n", |f| f.columns(["A"]), "A=2"),
        ("a,b\n1,2\n\n,\n", |f| f.keep_blank_lines(true), "a=1 b=2 / a= b= / a= b="),
        ("a b\n\"x y\" z\n", |f| f.csv_delimiter(' '), "a=x y b=z"),
        ("x,y\nx,y\n", |f| f.csv_header(false), "f0=x f1=y / f0=x f1=y"),
        ("a,b\n1,2\n", |f| f.csv_skip_lines(9), ""),
    ];
    for (content, settings, expected) in cases {
        assert_eq!(shown("a.csv", content, settings).await, expected, "{content:?}");
    }
}

#[tokio::test]
async fn a_header_or_a_row_may_be_longer_than_the_top_that_is_looked_at() {
    let names = Vec::from_iter((0..2000).map(|n| format!("\"{}{n}\"", "g".repeat(50))));
    let wide = format!("\"a\";{}\n7{}\n", names.join(";"), ";1".repeat(2000));
    assert_eq!(shown("a.csv", wide, |f| f.columns(["a"])).await, "a=7");
    let long = format!("a;b\n1;\"{}\"\n2;y\n", "x,y\n".repeat(50_000));
    assert_eq!(shown("a.csv", long, |f| f.columns(["a"])).await, "a=1 / a=2");
}
