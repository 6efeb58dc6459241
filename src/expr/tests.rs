use std::time::Duration;

use super::*;
use crate::channel::{Content, Context, Format, Message};

fn context(json: &str) -> Context {
    Context::new(Message::new(Content::new(Format::Json, json.to_owned(), None)))
}

async fn run_with(limits: Limits, source: &str, json: &str) -> Result<String, String> {
    let result = Expression::new(source.parse()?, limits).json(&mut context(json)).await;
    result.map(|json| json.get().to_owned()).map_err(|error| error.to_string())
}

async fn run(source: &str, json: &str) -> Result<String, String> {
    run_with(Limits { time: Duration::from_secs(60), ..Limits::default() }, source, json).await
}

#[tokio::test]
async fn numbers_keep_their_digits_and_keys_their_order() {
    let json =
        r#"{"z":9007199254740993,"b":123456789012345678901234567890,"p":0.10,"n":-0,"e":1E3}"#;
    assert_eq!(run(".", json).await.unwrap(), json);
    let deleted = run("del(.z, .missing.inner)", json).await.unwrap();
    assert_eq!(deleted, r#"{"b":123456789012345678901234567890,"p":0.10,"n":-0,"e":1E3}"#);
    assert_eq!(run(".z == 9007199254740992", json).await.unwrap(), "false");
}

#[tokio::test]
async fn answers_as_jq_does() {
    for (source, json, expected) in [
        (".a.b[2] = 1", "{}", r#"{"a":{"b":[null,null,1]}}"#),
        ("del(.[0, 1])", "[1,2,3]", "[3]"),
        ("del(.[] | select(. > 1))", "[1,2,3]", "[1]"),
        ("del(.[1:])", "[1,2,3]", "[1]"),
        ("[4 / 2, 1 / 4, 7.9 % 2, (19.5 * 100 | round)]", "0", "[2,0.25,1,1950]"),
        (".[1:3] + .[-1:]", r#""aéb☃""#, r#""éb☃""#),
        (r#"join("-")"#, r#"["a",null,1]"#, r#""a--1""#),
        (r#"gsub("(?<d>\\d)"; "<\(.d)>")"#, r#""a1b2""#, r#""a<1>b<2>""#),
        (
            r#"[test("B"; "i"), match("b").offset, [splits("b")]]"#,
            r#""ébc""#,
            r#"[true,1,["é","c"]]"#,
        ),
        ("map(tonumber)", r#"["007","-1.50",3]"#, "[7,-1.50,3]"),
        ("with_entries(.value += 1) * {c: {d: 1}}", r#"{"b":1}"#, r#"{"b":2,"c":{"d":1}}"#),
        ("sort", r#"[{},[],"a",1,true,null]"#, r#"[null,true,1,"a",[],{}]"#),
        (r#"[IN(1, 2), (["a\"b", 1] | @csv)]"#, "2", r#"[true,"\"a\"\"b\",1"]"#),
        (
            r#"[indices("a"), contains("b"), split("")]"#,
            r#""aba""#,
            r#"[[0,2],true,["a","b","a"]]"#,
        ),
        (r#"fromdate | strftime("%Y")"#, r#""2027-01-01T00:00:00Z""#, r#""2027""#),
        (".", r#""\ud83d\ude00 \ud83d \n""#, "\"😀 \u{fffd} \\n\""),
        ("[range(200000)] | map(tostring) | join(\",\") | length", "0", "1288889"),
        ("[range(100) | {(tostring): .}] | add | del(.\"5\") | .\"99\"", "0", "99"),
    ] {
        assert_eq!(run(source, json).await.as_deref(), Ok(expected), "{source}");
    }
}

#[tokio::test]
async fn what_is_run_directly_gives_what_jaq_gives() {
    fn member(random: &mut fastrand::Rng, levels: usize) -> String {
        let keys =
            ["a", "b", "o", "if", r#""é x""#, r#""\u0061""#, r#"("b")"#, "(.s)", r#""\(.s)""#];
        let values = [
            ".a",
            ".o.a.b",
            ".s.a",
            ".s.a?",
            r#"."é x""#,
            r#".["o"]"#,
            ".b[0]",
            ".b[]",
            ".",
            "(.a)",
            r#".s == "a""#,
            r#".a < "a""#,
            r#".o.a != "b""#,
            "-1",
            "empty",
            "(1, 2)",
            ".a | . + 1",
            "$properties",
            ". as $x | $x.a",
            "if .a then 1, empty else 2 end",
            "def f: 1; f",
            "error",
            "1 # a, b\n",
            r#""\(.a, empty)""#,
            "{}",
            "{$properties}",
        ];
        let key = keys[random.usize(..keys.len())];
        match random.u8(..8) {
            0 => key.into(),
            1 if levels > 0 => format!("{key}: {}", object(random, levels - 1)),
            _ => format!("{key}:{}", values[random.usize(..values.len())]),
        }
    }
    fn object(random: &mut fastrand::Rng, levels: usize) -> String {
        let members = Vec::from_iter((0..random.usize(1..4)).map(|_| member(random, levels)));
        format!("{{{}{}}}", members.join(", "), ["", ","][random.usize(..2)])
    }
    let (mut random, mut succeeded) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..400 {
        let source = object(&mut random, 2);
        for json in [r#"{"a":1,"b":[0.10],"s":"a","o":{"a":{"b":2}},"é x":3}"#, "null", "[]"] {
            // No part of a pipe is run directly.
            let expected = run(&format!(". | {source}"), json).await;
            let in_the_same_columns = format!("    {source}");
            assert_eq!(run(&in_the_same_columns, json).await, expected, "{source} on {json}");
            succeeded += usize::from(expected.is_ok());
        }
    }
    assert!(succeeded > 200, "{succeeded}");
    for source in [".s.a", "{x: .s.a}", r#".s.a == "b""#, "{x: empty}", "{x: (1, 2)}"] {
        let json = r#"{"s":"a"}"#;
        let expected = run(&format!(". | {source}"), json).await.unwrap_err();
        assert_eq!(run(source, json).await, Err(expected));
    }
}

#[tokio::test]
async fn a_result_is_one_json_value() {
    for (source, cause) in [
        ("empty", "no value"),
        ("1, 2", "several values"),
        ("{a: (1, 2), b: empty}", "no value"),
        ("[nan]", "NaN"),
        ("{(1): 2}", "object key"),
        ("1 / 0", "cannot calculate"),
        (r#"error("no tax code")"#, "no tax code"),
    ] {
        let error = run(source, "0").await.unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[tokio::test]
async fn runaways_stop_at_a_limit_and_name_it() {
    let deep_text = format!("\"{}\"", "[".repeat(100_000));
    for (source, json, cause) in [
        ("last(repeat(1))", "0", "expression_time"),
        ("last(range(.))", "1e18", "expression_time"),
        ("def f: f; try f catch 1", "0", "expression_time"),
        ("reduce range(99) as $i (0; [., .]) | . == .", "0", "expression_time"),
        ("reduce range(99) as $i (0; [., .]) | last(..)", "0", "expression_time"),
        (r#""ab" * 400000 | test("(a|b)*a[ab]{2000}c")"#, "0", "expression_time"),
    ] {
        let limits = Limits { time: Duration::from_millis(100), ..Limits::default() };
        let error = run_with(limits, source, json).await.unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
    for (source, json, cause) in [
        (r#""x" * ."#, "1e15", "expression_memory"),
        ("[range(.)]", "1e18", "expression_memory"),
        (".[1e12] = 1", "[]", "expression_memory"),
        (r#"last("ab" | recurse(. + .))"#, "0", "expression_memory"),
        ("last(recurse(. * .))", "3", "expression_memory"),
        (r#"[range(99)] | sort_by("x" * 100000)"#, "0", "expression_memory"),
        ("reduce range(99) as $i (0; [., .])", "0", "expression_memory"),
        ("reduce range(.) as $i (0; [.])", "1000000", "limits.depth"),
        ("reduce range(.) as $i (0; [.])", "129", "limits.depth"),
        ("fromjson", &deep_text, "limits.depth"),
        ("def f: 1 + f; f", "0", "recurses"),
        ("def f(g): f(g + 1); f(1)", "0", "recurses"),
        ("[range(.) | 0] as $path | null | setpath($path; 1)", "100000", "recurses"),
    ] {
        let limits = Limits { memory: 4 << 20, time: Duration::from_secs(60), ..Limits::default() };
        let error = run_with(limits, source, json).await.unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn nothing_outside_can_be_reached() {
    for source in [
        "env",
        "$ENV",
        "halt",
        "halt_error",
        "input",
        "input_filename",
        "debug",
        r#"import "data" as $data; $data"#,
        r#"include "module"; ."#,
    ] {
        assert!(source.parse::<Program>().is_err(), "{source}");
    }
}

#[test]
fn a_mistake_is_reported_with_its_place() {
    let error = ".a | lenght".parse::<Program>().unwrap_err();
    assert_eq!(error, "invalid jq at column 6 of the expression: there is no function lenght/0");
    for (source, letter) in [(".größe", 'ö'), ("{größe}", 'ö'), (".a == “b”", '“')] {
        let error = source.parse::<Program>().unwrap_err();
        assert!(error.contains(&format!("{letter:?} can only stand between straight")), "{error}");
    }
    assert!("(".repeat(60_000).parse::<Program>().is_err());
}

#[tokio::test]
async fn only_json_is_accepted_as_json() {
    let invalid = [
        "",
        "NaN",
        "01",
        "1.",
        "-",
        "+1",
        "[1,]",
        "{1:2}",
        "'a'",
        "# c\n1",
        "1 2",
        "\"\t\"",
        r#""\x41""#,
        r#""\u12""#,
        "tru",
        "-01",
        "1e",
        "1.e1",
    ];
    for json in invalid {
        for padding in [0, decode::QUICK_BYTES] {
            let cx = context(&format!("{}{json}", " ".repeat(padding)));
            assert!(decode(cx.message().content(), &Limits::default()).await.is_err(), "{json}");
        }
    }
    let error = decode(context("{\n  \"é\": x}").message().content(), &Limits::default())
        .await
        .unwrap_err();
    assert_eq!(error.to_string(), "invalid JSON at line 2, column 8: value expected");
}

#[tokio::test]
async fn a_template_ends_each_expression_where_it_compiles() {
    let template = Template::try_from("a{{ {x: {y: .}}.x.y }}b}}".to_owned()).unwrap();
    let pieces = template.pieces(&context("7")).await.unwrap();
    assert_eq!(pieces, [Piece::Literal("a"), Piece::Value("7".into()), Piece::Literal("b}}")]);
    assert!(template.pieces(&context("null")).await.is_err());
    assert!(Template::try_from("{{ .a".to_owned()).is_err());
}

#[tokio::test]
async fn a_part_that_is_built_late_acts_like_any_other() {
    let json = r#"{"a":[1,{"b":0.10}],"s":{ "k" : "\u00e9\/" },"o":{"x":[[]],"y":2}}"#;
    for (source, expected) in [
        ("{a, s}", r#"{"a":[1,{"b":0.10}],"s":{"k":"é/"}}"#),
        (".a[1].b = 2 | .a", r#"[1,{"b":2}]"#),
        ("[.a + [3], .a]", r#"[[1,{"b":0.10},3],[1,{"b":0.10}]]"#),
        ("del(.o.x, .a[0]) | [.o, .a]", r#"[{"y":2},[{"b":0.10}]]"#),
        ("[.o * {x: 1}, .o == {y: 2, x: [[]]}, (.a | length)]", r#"[{"x":1,"y":2},true,2]"#),
    ] {
        assert_eq!(run(source, json).await.as_deref(), Ok(expected), "{source}");
    }
    let shallow = Limits { depth: 4, ..Limits::default() };
    assert!(run_with(shallow, "[.o]", json).await.is_ok());
    assert!(run_with(shallow, "[[.o]]", json).await.unwrap_err().contains("limits.depth"));

    // Building it counts as reading the message, which may take more than the expression may.
    let large = format!(r#"{{"o":{{"n":0,"list":[{}1]}}}}"#, "1,".repeat(100_000));
    let small = Limits { memory: 1 << 20, time: Duration::from_secs(60), ..Limits::default() };
    assert_eq!(run_with(small, ".o.n = 1 | .o.list | length", &large).await.unwrap(), "100001");
}

#[test]
fn a_string_ends_at_its_first_special_byte() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let bytes = Vec::from_iter((0..random.usize(..30)).map(|_| random.u8(..)));
        let plain = bytes.iter().take_while(|it| !matches!(it, b'"' | b'\\' | ..0x20)).count();
        assert_eq!(value::read::plain_length(&bytes), plain, "{bytes:?}");
    }
}
