use super::*;

const GOOD: &str = "\
channels:
  orders:
    source:
      http: { token: \"${TOKEN}\" }
    processors:
      - name: paid
        filter: .paid
    destinations:
      billing:
        http: { url: \"http://127.0.0.1:1/{{ .id }}\" }
        timeout: 15s
";

fn parse(text: &str) -> Result<Config, Vec<yaml::Error>> {
    let variables = |name: &str| (name == "TOKEN").then(|| "a: \"b\" #{c}".to_owned());
    Config::parse(text, "/etc".as_ref(), Environment::new(&variables), &Steps::default())
}

#[test]
fn each_mistake_is_reported_with_its_line_and_cause() {
    for (good, bad, line, cause) in [
        ("filter:", "filtr:", 7, "did you mean `filter`?"),
        ("timeout:", "timout:", 11, "did you mean `timeout`?"),
        ("processors:", "steps:", 5, "valid here: source, format"),
        ("{ url", "{ uri", 10, "did you mean `url`?"),
        ("${TOKEN}", "${MISSING}", 4, "MISSING is not set"),
        ("${TOKEN}", "$TOKEN", 4, "needs braces"),
        ("15s", "15s\n        rate: 0", 12, "rate must be more than 0"),
        ("15s", "15s\n        retry: { factor: 0.5 }", 12, "factor must be at least 1"),
        ("http://127.0.0.1:1", "127.0.0.1:1", 10, "must start with http://"),
        ("${TOKEN}", "${MISSING:-}", 4, "cannot be empty"),
        ("{ token: \"${TOKEN}\" }", "{}", 3, "public: true"),
        (".paid", ".paid |", 7, "invalid jq"),
        (".paid", "{a: .b}", 7, "needs quotes"),
        (".paid", ".paid\n        transform: .", 8, "only one of"),
        ("15s", "15", 11, "not a duration"),
        ("15s", "\"${TOKEN}\"", 11, "\"${TOKEN}\" is not a duration"),
        ("15s", "15s\n        timeout: 1s", 12, "stands twice"),
        ("15s", "15s\n        when:", 12, "no value"),
        ("15s", "15s\n        concurrency: 0", 12, "nonzero"),
        ("15s", "15s\n        retry: { on: [200] }", 12, "not a failing status"),
        ("1/{{", "1{{", 10, "only in the path"),
        ("billing:", "bill ing:", 9, "not a valid name"),
        ("      - name: paid\n       ", "      -", 6, "`name` is missing"),
        ("    source", "\tsource", 3, "invalid YAML: tab"),
        ("channels:", "database: mysql://u:secret@h\nchannels:", 1, "starts with sqlite://"),
        (
            "http: { url: \"http://127.0.0.1:1/{{ .id }}\" }",
            "channel: orders",
            9,
            "cycle: orders → orders",
        ),
        (
            "http: { url: \"http://127.0.0.1:1/{{ .id }}\" }",
            "channel: other",
            9,
            "no channel \"other\"",
        ),
        ("filter: .paid", "validate: { type: nothing }", 6, "the schema is not valid at /type"),
        ("timeout: 15s", "timeout:\u{a0}15s\n        rate: 1", 11, "no-break space"),
        ("channels:", "```yaml\nchannels:", 1, "leave out"),
        ("channels:", "limits: { depth: 9999 }\nchannels:", 1, "limits.depth"),
    ] {
        let Err(errors) = parse(&GOOD.replace(good, bad)) else { panic!("{bad} was accepted") };
        let [error] = &errors[..] else { panic!("{bad}: {errors:?}") };
        assert!(error.message.contains(cause), "{bad}: {error}");
        assert_eq!(error.place.unwrap().line, line, "{bad}: {error}");
        assert!(!error.message.contains("secret@") && !error.message.contains("#{c}"), "{error}");
    }
}

#[test]
fn anchors_variables_and_spellings_are_understood() {
    let text = "\
x-patient: &patient { timeout: 2 Minutes, retry: { attempts: \"${TRIES:-3}\" } }
database: sqlite://data/c.db
channels:
  a:
    source: { http: { token: [0123, \"$${literal}\"] } }
    format: TEXT
    destinations:
      out: { <<: *patient, log: }
";
    let config = parse(&text.replace('\n', "\r\n")).unwrap();
    assert!(
        matches!(config.database, Some(Location::File(path)) if path == Path::new("/etc/data/c.db"))
    );
    let Served { hosted, feed: Feed::Push(source), .. } = &config.channels[0] else { panic!() };
    let destination = hosted.channel.destination("out").unwrap();
    assert_eq!((destination.timeout.as_secs(), destination.retry.attempts), (120, 3));
    for token in ["0123", "${literal}"] {
        let request = hyper::Request::post("/").header("authorization", format!("bearer {token}"));
        assert!(source.screen(&request.body(()).unwrap().into_parts().0).unwrap());
    }
}

#[test]
fn every_problem_is_reported_at_once() {
    let text = "\
listen: nowhere
channels:
  a:
    source: { github: { secret: \"${MISSING}\" } }
    processors:
      - { name: one, filter: '.a |' }
      - { name: two, transfrom: . }
    destinations:
      out: { http: { url: 'ftp://a' }, timeout: soon }
  b:
    source: { stripe: {} }
    destinations:
      out: { log: {}, rate: 0 }
";
    let Err(errors) = parse(text) else { panic!() };
    let lines: Vec<_> = errors.iter().map(|it| it.place.unwrap().line).collect();
    assert_eq!(lines, [1, 4, 6, 7, 9, 9, 11, 13], "{errors:?}");
}
