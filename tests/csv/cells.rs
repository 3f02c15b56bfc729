//! How cells become a user's types.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::common::assert_says;
use crate::support::{PLAIN, read};

#[derive(Debug, PartialEq, Deserialize)]
struct One<T> {
    value: T,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Label {
    VeryGood,
    #[serde(rename = "not_good")]
    Bad,
}

async fn cell<T: DeserializeOwned + Send + 'static>(text: &str) -> Result<T, String> {
    let content = format!("id;value\nx;\"{}\"\n", text.replace('"', "\"\""));
    read::<One<T>>("a.csv", content, PLAIN).await.remove(0).map(|one| one.value)
}

async fn gives<T: DeserializeOwned + Send + PartialEq + Debug + 'static>(text: &str, value: T) {
    assert_eq!(cell(text).await, Ok(value), "{text:?}");
}

async fn refuses<T: DeserializeOwned + Send + Debug + 'static>(text: &str, cause: &str) {
    assert_says(cell::<T>(text).await.unwrap_err(), &["a.csv, line 2", "field \"value\"", cause]);
}

#[tokio::test]
async fn a_cell_becomes_the_type_that_is_wanted() {
    for text in ["12", " +12 ", "012", "12.0", "1.2E1"] {
        gives(text, 12u8).await;
        gives(text, 12f32).await;
        gives(text, text.to_owned()).await;
    }
    gives("18446744073709551615", u64::MAX).await;
    gives("-170141183460469231731687303715884105728", i128::MIN).await;
    gives("0.30000000000000004", 0.1 + 0.2).await;
    gives("-inf", f64::NEG_INFINITY).await;
    assert!(cell::<f32>("NaN").await.unwrap().is_nan());
    for (text, truth) in [("TRUE", true), (" False", false), ("1", true), ("0", false)] {
        gives(text, truth).await;
    }
    gives("é", 'é').await;
    gives("ab", bytes::Bytes::from("ab")).await;
    gives("verygood", Label::VeryGood).await;
    gives(" Not Good", Label::Bad).await;
    gives("[1, 2.5]", vec![1.0, 2.5]).await;
    gives("[1, \"a\"]", (1, 'a')).await;
    gives("{\"value\": 3}", One { value: 3 }).await;
}

#[tokio::test]
async fn an_empty_cell_is_none() {
    gives("", None::<u8>).await;
    gives(" ", None::<String>).await;
    gives("0", Some(0)).await;
    gives("", String::new()).await;
    refuses::<f32>("", "make it an `Option`").await;
}

#[tokio::test]
async fn what_programs_write_for_a_missing_number_is_none_but_stays_text() {
    for missing in ["NA", "#N/A", "NULL", "\\N"] {
        gives(missing, None::<u8>).await;
        gives(missing, None::<f64>).await;
        gives(missing, None::<bool>).await;
        gives(missing, Some(missing.to_owned())).await;
        refuses::<f32>(missing, "is not a number").await;
    }
}

#[tokio::test]
async fn json_in_a_cell_may_be_as_python_writes_it() {
    gives("[1.5, Infinity, -Infinity]", vec![1.5, f32::INFINITY, f32::NEG_INFINITY]).await;
    gives(r#"["NaN", "a\ud83d"]"#, vec!["NaN".to_owned(), "a\u{fffd}".to_owned()]).await;
    assert!(cell::<One<f64>>(r#"{"value": NaN}"#).await.unwrap().value.is_nan());
    refuses::<Vec<String>>("[NaN]", "floating point `NaN`, expected a string").await;
}

#[tokio::test]
async fn a_cell_is_never_bent_to_fit() {
    refuses::<u8>("256", "expected u8").await;
    refuses::<u8>("-1", "expected u8").await;
    refuses::<i32>("1.5", "expected i32").await;
    refuses::<i64>("9007199254740993.0", "expected i64").await;
    refuses::<u32>("12.000", "could separate thousands").await;
    refuses::<f32>("1,5", "decimal point").await;
    refuses::<Option<f32>>("n/a", "\"n/a\" is not a number").await;
    refuses::<bool>("yes", "\"yes\" is not true, false, 1 or 0").await;
    refuses::<bool>("2", "expected a boolean").await;
    refuses::<Label>("fine", "unknown variant `fine`").await;
    refuses::<Vec<u8>>("1 2", "trailing characters").await;
}

#[tokio::test]
async fn columns_are_matched_by_name_whatever_their_case_and_order() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct House {
        floor_area: u8,
        rooms: Option<u8>,
    }
    let cases = [
        ("ROOMS,other, Floor Area \n2,x,70\n", Some(2)),
        ("floor-area\n70\n", None),
        ("Rooms,rooms,floor_area\n1,2,70\n", Some(2)),
    ];
    for (content, rooms) in cases {
        assert_eq!(read("a.csv", content, PLAIN).await, [Ok(House { floor_area: 70, rooms })]);
    }
    let message = read::<House>("a.csv", "area,rooms\n1,2\n", PLAIN).await.remove(0).unwrap_err();
    assert_says(message, &["missing field \"floor_area\" (the record has: area, rooms)"]);
}

#[tokio::test]
async fn a_row_is_also_a_tuple_a_list_or_a_map() {
    let content = "a,b,\n1,2,\n";
    assert_eq!(read("a.csv", content, PLAIN).await, [Ok((1, '2'))]);
    assert_eq!(read("a.csv", content, |f| f.columns(["b", "a"])).await, [Ok(vec![2.0, 1.0])]);
    let map = BTreeMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]);
    assert_eq!(read("a.csv", content, PLAIN).await, [Ok(map)]);
    let short = read::<(u8,)>("a.csv", content, PLAIN).await.remove(0);
    assert_says(short.unwrap_err(), &["line 2", "invalid length 2"]);
}

#[tokio::test]
async fn a_decimal_comma_is_read_when_it_is_asked_for() {
    let content = "price;count;note\n1.234,5;12.000;1,5\n-0,25;7;\n0.125;1;\n2.5;1;\n\
        1234.567;1;\n.125;1;\n+0.125;1;\n1.5e3;1;\n";
    let rows =
        read::<(f64, u32, Option<String>)>("a.csv", content, |files| files.csv_decimal_comma(true))
            .await;
    assert_eq!(rows[..2], [Ok((1234.5, 12_000, Some("1,5".into()))), Ok((-0.25, 7, None))]);
    assert_eq!(rows.len(), 8);
    for row in &rows[2..] {
        assert_says(row.as_ref().unwrap_err(), &["has a decimal point"]);
    }
}
