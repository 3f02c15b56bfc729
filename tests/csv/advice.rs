//! Each option that an error names gives the right rows, when it is set as the error spells it.

use batchline::reader::Files;

use crate::common::assert_says;
use crate::support::{PLAIN, shown};

fn with_option(files: Files, call: &str) -> Files {
    let (method, value) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
    let character =
        || value.trim_matches('\'').replace(r"\t", "\t").replace(r"\\", r"\").parse().unwrap();
    match method {
        "csv_header" => files.csv_header(value.parse().unwrap()),
        "csv_row_names" => files.csv_row_names(value.parse().unwrap()),
        "csv_quotes" => files.csv_quotes(value.parse().unwrap()),
        "csv_skip_lines" => files.csv_skip_lines(value.parse().unwrap()),
        "csv_skip_below_header" => files.csv_skip_below_header(value.parse().unwrap()),
        "csv_delimiter" => files.csv_delimiter(character()),
        "csv_escape" => files.csv_escape(character()),
        other => panic!("{other}"),
    }
}

/// Checks that `content` is refused with each of `advice`, and gives `expected` with them all.
pub async fn assert_advises(name: &str, content: &str, advice: &[&str], expected: &str) {
    let message = shown(name, content, PLAIN).await;
    assert_says(&message, &[name]);
    assert!(!message.contains("--"), "the library names a flag: {message}");
    for options in advice {
        assert_says(&message, &[&format!("`{}`", options.replace(' ', "` and `"))]);
    }
    let options = advice.iter().flat_map(|options| options.split(' '));
    let rows = shown(name, content, |files| options.fold(files, with_option)).await;
    assert_eq!(rows, expected, "{content:?}");
}

#[tokio::test]
async fn a_single_column_that_holds_a_delimiter_is_not_cut_in_two() {
    let advice = ["csv_skip_lines(0)", "csv_delimiter('\\t')"];
    for name in ["image tags", "what it shows", "tags"] {
        for [first, second] in
            [["cat;dog", "sun;sea"], ["a|b|c", "d|e|f"], ["city,night", "sea,sun"]]
        {
            let expected = format!("{name}={first} / {name}={second}");
            assert_advises("a.csv", &format!("{name}\n{first}\n{second}\n"), &advice, &expected)
                .await;
        }
    }
    assert_advises("a.csv", "tags\n\na;b\nc;d\n", &advice, "tags=a;b / tags=c;d").await;
    let expected = "my notes=x / my notes=a;b / my notes=c;d";
    assert_advises("a.csv", "my notes\nx\na;b\nc;d\n", &advice, expected).await;
    assert_advises(
        "a.csv",
        "Our pets\ncat;dog\nTom;Rex\n",
        &["csv_skip_lines(1)"],
        "cat=Tom dog=Rex",
    )
    .await;
}

#[tokio::test]
async fn lines_to_skip_are_counted_from_the_top_of_the_file() {
    let cases: [(&str, &[&str], &str); _] = [
        ("sep=:\nTowns\na:b\nx:y\n", &["csv_skip_lines(2)"], "a=x b=y"),
        ("sep=:\nname:\nAnn:x\nBob:y\n", &["csv_skip_lines(1)"], "name=Ann f1=x / name=Bob f1=y"),
        ("Our films\ntitle\nUp\n", &["csv_skip_lines(1)"], "title=Up"),
        (
            "Film reviews\ntext\nI did not like it\nIt was not too bad\n",
            &["csv_skip_lines(1)"],
            "text=I did not like it / text=It was not too bad",
        ),
        (
            "# in May\n1,2\n3,4\n",
            &["csv_header(false)", "csv_skip_lines(1)"],
            "f0=1 f1=2 / f0=3 f1=4",
        ),
        (
            "# in May\na.png,x\nb.png,y\n",
            &["csv_header(false)", "csv_skip_lines(1)"],
            "f0=a.png f1=x / f0=b.png f1=y",
        ),
        ("# in May\nWho,What\na,b\nx,1\ny,2\n", &["csv_skip_lines(2)"], "a=x b=1 / a=y b=2"),
        ("Who,Where\nname,city\nAnn,Rome\n", &["csv_skip_lines(1)"], "name=Ann city=Rome"),
        (
            "a,b\nx,many\ny,1\nz,2\n",
            &["csv_skip_below_header(0)"],
            "a=x b=many / a=y b=1 / a=z b=2",
        ),
        ("\n\nword\nx\nword\n", &["csv_header(false) csv_skip_lines(3)"], "f0=x / f0=word"),
    ];
    for (content, advice, expected) in cases {
        assert_advises("a.csv", content, advice, expected).await;
    }
}

#[tokio::test]
async fn row_names_that_could_be_something_else_need_their_option() {
    let cases = [
        ("a,b\nx,1,2\n", "f0=x a=1 b=2"),
        ("a,b\nx,1,2\nx,3,4\n", "f0=x a=1 b=2 / f0=x a=3 b=4"),
        ("price\n1,5\n2,5\n", "f0=1 price=5 / f0=2 price=5"),
        ("id,text\n1,a,b\n2,c,d\n", "f0=1 id=a text=b / f0=2 id=c text=d"),
        ("id,price\n1,12,50\n2,13,75\n", "f0=1 id=12 price=50 / f0=2 id=13 price=75"),
        ("id,label\na,cat,0.9\nb,dog,0.8\n", "f0=a id=cat label=0.9 / f0=b id=dog label=0.8"),
        (
            "name,city\nAnn,Rome,it\nBob,Oslo,no\n",
            "f0=Ann name=Rome city=it / f0=Bob name=Oslo city=no",
        ),
        ("image\tn\na.jpg\t1\t2\nb.jpg\t3\t4\n", "f0=a.jpg image=1 n=2 / f0=b.jpg image=3 n=4"),
        ("n,text\n1,Hi, you\n2,Bye, me\n", "f0=1 n=Hi text= you / f0=2 n=Bye text= me"),
    ];
    for (content, expected) in cases {
        assert_advises("a.csv", content, &["csv_row_names(true)"], expected).await;
    }
}

#[tokio::test]
async fn a_table_from_r_with_spaces_and_no_quotes_is_not_taken_for_one_column() {
    let cases = [
        ("x y\n1 u a\n2 v b\n", "f0=1 x=u y=a / f0=2 x=v y=b"),
        ("x\n1 0.5\n2 0.7\n", "f0=1 x=0.5 / f0=2 x=0.7"),
        (
            "kind mpg\nMazda car 21\nVespa bike NA\n",
            "f0=Mazda kind=car mpg=21 / f0=Vespa kind=bike mpg=NA",
        ),
    ];
    for (content, expected) in cases {
        let options = ["`csv_delimiter(' ')` and `csv_row_names(true)`", "`csv_row_names(false)`"];
        assert_says(shown("a.csv", content, PLAIN).await, &options);
        let spaced = shown("a.csv", content, |files| files.csv_delimiter(' ').csv_row_names(true));
        assert_eq!(spaced.await, expected);
    }
    let single = shown("a.csv", "address\n1 Main\n2 High\n", |files| files.csv_row_names(false));
    assert_eq!(single.await, "address=1 Main / address=2 High");
    assert_eq!(
        shown("a.csv", "title\nRocky 2\nAlien 3\n", PLAIN).await,
        "title=Rocky 2 / title=Alien 3"
    );
}
