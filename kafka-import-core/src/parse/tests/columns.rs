//! Declared columns.

use super::*;

/// The values of one declared column, and how many did not fit.
fn values(column: &str, values: &[&str]) -> (String, u64) {
    let messages: Vec<_> = values.iter().map(|value| format!("{{\"v\":{value}}}")).collect();
    let output = run(&format!("{JSON}columns.v = {column}"), &messages);
    assert_eq!(output.bodies(), messages);
    let declared: Vec<_> = output.logs.iter().map(|log| &*log.declared[0]).collect();
    (declared.join(" "), output.counts.misfits)
}

#[test]
fn values_that_do_not_fit_are_counted_and_stay_in_the_log() {
    let ints = ["127", "-128", "\"7\"", "2.0", "128", "2.5", "\"OK\"", "null"];
    assert_eq!(values("'int8'", &ints), ("127 -128 7 2 null null null null".into(), 3));
    assert_eq!(values("'int32'", &["2.5E+2", "25e-1", "1e-400"]), ("250 null null".into(), 2));
    let longs = ["9007199254740993", "9223372036854775808"];
    assert_eq!(values("'int64'", &longs), ("9007199254740993 null".into(), 1));
    assert_eq!(values("'float32'", &["1.10", "1e39", "\"NaN\""]), ("1.1 null null".into(), 2));
    assert_eq!(values("'bool'", &["true", "\"FALSE\"", "2"]), ("true false null".into(), 1));
    assert_eq!(values("'string'", &["\" a\"", "[1]", "1.10"]), ("' a' '[1]' '1.10'".into(), 0));
    let times = ["\"2023-11-14T22:13:20Z\"", "\"soon\""];
    assert_eq!(values("'timestamp'", &times), ("1700000000000000 null".into(), 1));
}

#[test]
fn a_default_stands_for_null_but_not_for_a_misfit() {
    assert_eq!(values("{ type = 'int32', default = 5 }", &["null", "\"x\""]), ("5 null".into(), 1));
    assert_eq!(values("{ default = 'none' }", &["null"]), ("'none'".into(), 0));
    let blank = run("format = 'logfmt'\ncolumns.v = { type = 'int', default = 0 }", &["v=-", "v="]);
    assert!(blank.logs.iter().all(|log| log.declared == ["0"]));
}

#[test]
fn a_path_finds_nested_dotted_and_other_case_keys() {
    let messages = [
        r#"{"k":{"x":{"pod":0},"meta":{"p\u006fd":"a\n"}}}"#,
        r#"{"k":1,"k.meta":{"pod":"b"}}"#,
        r#"{"K.Meta.Pod":"no","k":{"meta.pod":"c"}}"#,
        r#"{"K":{"META":{"POD":"d"}}}"#,
        r#"{"k":[{"meta":{"pod":"no"}}]}"#,
    ];
    let output = run("format = 'json'\ncolumns.pod = { path = 'k.meta.pod' }", &messages);
    let declared: Vec<_> = output.logs.iter().map(|log| &*log.declared[0]).collect();
    assert_eq!(declared, ["'a\n'", "'b'", "'c'", "'d'", "null"]);
}

#[test]
fn a_missing_required_value_rejects_the_log() {
    let settings = "format = 'json'\ncolumns.id = { required = true }";
    let output = run(settings, &["{\"id\":1}\n{\"id\":null}", "{ }\n"]);
    assert_eq!(output.bodies(), ["{\"id\":1}"]);
    let rejects: Vec<_> =
        output.rejects.iter().map(|r| (r.item, r.reason, r.bytes.clone())).collect();
    let missing = |item, bytes: &str| (item, "missing_required", Some(bytes.into()));
    assert_eq!(rejects, [missing(Some(1), "{\"id\":null}"), missing(None, "{ }\n")]);
}

#[test]
fn hundreds_of_columns_can_be_declared() {
    let settings: String = (0..300).map(|n| format!("columns.c{n:03} = 'int32'\n")).collect();
    let fields: Vec<_> = (0..300).rev().map(|n| format!("\"c{n:03}\":{n}")).collect();
    let output = run(&format!("{JSON}{settings}"), &[format!("{{{}}}", fields.join(","))]);
    assert_eq!(output.logs[0].declared, (0..300).map(|n| n.to_string()).collect::<Vec<_>>());
}
