use super::edit::{self, New};
use super::*;
use crate::source::{Edit, SourceFile, Span};

fn stream(text: &str) -> Stream {
    parse(text, &|root| !root.is_absent())
}

fn root(text: &str) -> Node {
    let mut stream = stream(text);
    assert!(stream.problems.is_empty(), "{:?} in\n{text}", stream.problems);
    stream.trees.remove(0).root
}

/// `?` is an unknown value, `~` marks a conditional member and `..` an open collection.
fn show(node: &Node) -> String {
    let members = |mut members: Vec<String>| {
        members.extend(node.open.then(|| "..".to_owned()));
        members.join(" ")
    };
    let shown = match &node.value {
        Value::Absent => "absent".to_owned(),
        Value::Unknown => "?".to_owned(),
        Value::Null => "null".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        Value::Str(text) => format!("{text:?}"),
        Value::List(items) => format!("[{}]", members(items.iter().map(show).collect())),
        Value::Map(entries) => {
            format!("{{{}}}", members(entries.iter().map(|it| format!("{}:{}", *it.key, show(&it.value))).collect()))
        }
    };
    if node.conditional { format!("~{shown}") } else { shown }
}

#[track_caller]
fn assert_reads(text: &str, expected: &str) {
    assert_eq!(show(&root(text)), expected);
    assert_eq!(show(&root(&text.replace('\n', "\r\n"))), expected, "with CRLF");
}

#[test]
fn scalars_are_typed_as_in_yaml_1_1() {
    assert_reads(
        "[yes, 'yes', Off, 0755, 0x1f, 1_000, 1e3, 1.10, ~, 1.2.3, 2027-03-31, !!str 1, +inf]",
        r#"[true "yes" false 493 31 1000 1000.0 1.1 null "1.2.3" "2027-03-31" "1" "+inf"]"#,
    );
    assert_reads("n: 1\nb:\n", "{false:1 b:null}");
}

#[test]
fn merge_keys_apply_in_reading_order() {
    assert_reads("a: &a {p: 1, q: 1}\nb:\n  p: 2\n  <<: *a\n  q: 3\n", "{a:{p:1 q:1} b:{p:1 q:3}}");
}

#[test]
fn spans_cover_exactly_what_is_written() {
    let text = "é:\n- one  # note\n- 'two'\ntext: |\n  line\n\nflow: {a: [1]}\n";
    let root = root(text);
    let written = |key| &text[root.get(key).span.range()];
    assert_eq!([written("é"), written("text"), written("flow")], ["- one  # note\n- 'two'", "line", "{a: [1]}"]);
}

#[test]
fn a_broken_document_leaves_the_others_readable() {
    let text = "%YAML 1.1\n---\na: 1\n--- # next\nb: [\n---\n---\n\u{feff}c: 3\n...\n--- {d: 4}\n";
    let stream = stream(text);
    assert_eq!(stream.trees.iter().map(|tree| show(&tree.root)).collect::<Vec<_>>(), ["{a:1}", "{c:3}", "{d:4}"]);
    assert_eq!(stream.problems.len(), 1);
}

#[test]
fn json_may_be_indented_with_tabs() {
    assert_reads("{\n\t\"a\": [\n\t\t[\n\t\t\t\"\\/\"\n\t\t]\n\t]\n}", r#"{a:[["/"]]}"#);
}

#[test]
fn input_past_a_limit_is_refused() {
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    let mut chain = bomb.clone();
    for level in 1..200 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        chain += &format!("a{level}: &a{level} [*a{}]\n", level - 1);
    }
    for text in [bomb, chain, "[".repeat(100_000), "- ".repeat(100_000)] {
        let problems = stream(&text).problems;
        assert!(problems[0].kind == ProblemKind::Limit && problems[0].message.contains("limit"), "{problems:?}");
    }
}

#[test]
fn what_an_action_prints_is_unknown() {
    assert_reads("a: {{ .Values.a }}-x\nb: \"{{ include \"b\" . }}\"\nc: 1\n", "{a:? b:? c:1}");
    assert_reads("a: [${A}, b]\nb: ${B:=x}\nc: $${C}\nd: $(NAME)\n", r#"{a:[? "b"] b:? c:"$${C}" d:?}"#);
    assert_reads("a: x{{ if .A }}y{{ end }}\n{{ .Key }}: 1\n", "{a:? ..}");
    assert_reads("a: {{ ansible_name }}-x\n", "{a:?}");
}

#[test]
fn kyverno_variables_stay_text() {
    assert_reads("a: '{{ request.x }}'\nb: '{{ mine }}'\n", r#"{a:"{{ request.x }}" b:"{{ mine }}"}"#);
    assert_reads("a: \"{{`{{ mine }}`}}\"\nb: '{{ \"{{\" }}x{{ \"}}\" }}'\n", r#"{a:"{{ mine }}" b:"{{x}}"}"#);
    assert_eq!(stream("a: {{ request.x }}\n").problems[0].kind, ProblemKind::Syntax);
}

#[test]
fn a_splice_opens_the_collection_that_it_feeds() {
    assert_reads("a:\n  b: 1\n  {{- include \"x\" . | nindent 2 }}\nc:\n  d: 1\n", "{a:{b:1 ..} c:{d:1}}");
    assert_reads("a:\n  {{- toYaml . | nindent 2 }}\n  b: 1\n", "{a:{b:1 ..}}");
    assert_reads("a:\n  # note\n  {{- toYaml . | nindent 2 }}\nb:\n", "{a:? b:null}");
    assert_reads("a:\n  l:\n  - 1\n  {{- toYaml . | nindent 2 }}\n", "{a:{l:[1 ..] ..}}");
    assert_reads("a: |\n  text\n  {{- .More | nindent 2 }}\nb: |\n  text\n", r#"{a:? b:"text\n"}"#);
    assert_reads("a:\n  b: 1\n{{ include \"x\" . }}\n", "{a:{b:1 ..} ..}");
}

#[test]
fn members_inside_a_branch_are_conditional() {
    assert_reads(
        "{{- if .On }}\na:\n{{- if .B }}\n- b: 1\n{{- end }}\n- c\n{{- with .D }}\nd: 1\n{{- else }}\nd: 2\n{{- end }}\n{{- end }}\n",
        r#"{a:[~{b:1} "c"] d:~1 d:~2}"#,
    );
    assert_reads("{{- define \"x\" }}\n: [\n{{- end }}\n{{/* a\nb */}}\n{{ $a := 1 }}\na: 1\n", "{a:1}");
    assert_reads("{{ if .A }}\nkind: A\nb: 1\n{{ else }}\nkind: B\n{{ end }}\n", r#"{kind:"A" b:1 ..}"#);
}

#[test]
fn a_named_template_that_holds_an_object_is_a_document() {
    let text = "{{ define \"a\" }}\nkind: A\n{{ end }}\n{{ define \"b\" }}\n{{ $x := 1 }}\nkind: B\n{{ end }}\n";
    assert_eq!(
        stream(text).trees.iter().map(|tree| show(&tree.root)).collect::<Vec<_>>(),
        [r#"{kind:"A" ..}"#, r#"{kind:"B" ..}"#]
    );
}

#[test]
fn templates_keep_true_positions() {
    let text = "{{- if .On }}\nname: {{ .Name }}\nkinds: [{{ .Kind }}, Pod]\n{{- end }}\n";
    let root = root(text);
    assert_eq!(&text[root.get("name").span.range()], "{{ .Name }}");
    assert_eq!(&text[root.get("kinds").items()[1].span.range()], "Pod");
}

#[test]
fn places_inside_a_string_map_back_through_every_style() {
    let spellings = [
        "a: one\n  two needle",
        "a: 'it''s\n\n  needle'",
        "a: \"\\u00e9\\\"\\n \\\n  needle\"",
        "a: |\n  one\n    two\n  needle\n",
        "a: >-\n  one\n\n  é\n  needle\n",
    ];
    for text in spellings {
        let root = root(text);
        let at = root.get("a").as_str().unwrap().find("needle").unwrap();
        let span = OffsetMap::of_scalar(root.get("a"), text).span(Span::new(at, at + 6));
        assert_eq!(&text[span.range()], "needle", "{text}");
    }
}

#[track_caller]
fn assert_appends(text: &str, expected: &str) {
    let file = SourceFile::new("a.yaml", text);
    let edit = edit::append(&file, &root(text), &["a", "l"], vec![New::text("no")]).unwrap();
    assert_eq!(Edit::apply_all(text, [&edit]), expected);
}

#[test]
fn edits_follow_the_style_that_is_there() {
    assert_appends("a:\n  l:\n  - x # kept\nb: 1\n", "a:\n  l:\n  - x # kept\n  - \"no\"\nb: 1\n");
    assert_appends("a:\r\n  l:\r\n    - x\r\n", "a:\r\n  l:\r\n    - x\r\n    - \"no\"\r\n");
    assert_appends("a: {l: [x,]}\n", "a: {l: [x, \"no\",]}\n");
    assert_appends("a: # kept\nb: 1", "a: # kept\n  l: [\"no\"]\nb: 1");
    assert_appends("{\"b\": 1}", "{\"b\": 1, \"a\": {\"l\": [\"no\"]}}");
    assert_appends("b: |\n  text", "a:\n  l: [\"no\"]\nb: |\n  text");
}

#[test]
fn any_string_reads_back_as_it_was_written() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["a", "no", "1", " ", ": ", "#", "'", "\"", "\\", "\n", "\t", "é", "*", "[", ",", "-", "\u{85}", "~"];
    for _ in 0..2000 {
        let text: String = (0..random.usize(0..4)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let root = root(&format!("a: {0}\nb: [{0}]\n", edit::quoted(&text, false)));
        assert_eq!((root.get("a").as_str(), root.get("b").items()[0].as_str()), (Some(&*text), Some(&*text)));
    }
}

#[test]
fn spans_stay_inside_any_text() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces = [
        "a",
        ": ",
        "\n",
        "  ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        "é",
        "{{ if .A }}",
        "{{ else }}",
        "{{ end }}",
        "{{ .V }}",
        "{{`",
        "`}}",
        "${A}",
        "&a ",
        "*a",
        "<<",
        "|",
        "\"",
        "---",
        "#",
        "! ",
        "\r",
        "\u{feff}",
        "{% if a %}",
    ];
    for _ in 0..20_000 {
        let text: String = (0..random.usize(0..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let stream = stream(&text);
        let mut spans: Vec<Span> = stream.problems.iter().map(|problem| problem.span).collect();
        stream.trees.iter().for_each(|tree| tree.root.walk(&mut |node| spans.push(node.span)));
        assert!(spans.iter().all(|span| text.get(span.range()).is_some()), "{text:?}");
    }
}
