//! No command loses a file, by whatever name it is reached.

use super::corpus::Corpus;
use crate::support::assert_says;

/// After `setup`, each command must be refused with its message, and no file may change.
#[track_caller]
fn assert_refused(setup: &str, cases: &[(&str, &str)]) {
    let corpus = Corpus::new();
    corpus.shell(setup, 0);
    let before = corpus.tree("");
    for (command, message) in cases {
        assert_says(&corpus.shell(&format!("eggopt {command}"), 2), message);
        assert!(corpus.tree("") == before, "{command}");
    }
}

/// Each way to have a command write something that is no module to `OUT`.
const DOCUMENTS: [&str; 10] = [
    "in -o out --report OUT",
    "in/0.ll -o out.ll --report OUT",
    "explain in/0.ll --html OUT",
    "explain in/0.ll --dot OUT",
    "cost in --html OUT",
    "cost in --cache OUT",
    "sweep in --vary ops.shift=1 --html OUT",
    "tune in -o OUT",
    "tune in -o tuned.json --html OUT",
    "rules discover in --budget 1 -o OUT",
];

#[test]
fn no_command_replaces_the_rules_or_costs_that_it_reads() {
    let setup = r#"mkdir -p rules/deep; echo '(rule mine (sub ?x ?x) => 0)' > rules/deep/a.rules
        echo '{"version": 1}' > base.json; echo '{"version": 1, "extends": "base.json"}' > heir.json
        ln -s rules/deep linked; ln rules/deep/a.rules hard; ln -s base.json soft"#;
    let names = ["linked/a.rules", "hard", "soft", "none/../base.json"];
    let writers = DOCUMENTS.iter().chain(&["in/0.ll -o OUT"]);
    let commands: Vec<String> = writers
        .flat_map(|command| names.map(|name| command.replace("OUT", name)))
        .map(|command| command + " --rules rules --costs heir.json")
        .chain(["rules export mine --rules rules --format lit -o hard".into()])
        .chain(["compare in in --costs heir.json --html soft".into()])
        .collect();
    let cases: Vec<_> = commands.iter().map(|command| (&**command, "this is an input")).collect();
    assert_refused(setup, &cases);
}

#[test]
fn no_document_replaces_a_module() {
    let setup = "touch empty.ll; llvm-as-22 in/0.ll -o bitcode.o; ln -s empty.ll link.json
        { echo '; A remark.'; cat in/0.ll; } > text";
    let others = ["compare in in --html OUT", "merge-reports none.json -o OUT"];
    let names = ["empty.ll", "bitcode.o", "link.json", "text"];
    let commands: Vec<String> = (DOCUMENTS.iter().chain(&others))
        .flat_map(|command| names.map(|name| command.replace("OUT", name)))
        .collect();
    let cases: Vec<_> = commands.iter().map(|command| (&**command, "an LLVM module")).collect();
    assert_refused(setup, &cases);
}

#[test]
fn no_output_replaces_another_input() {
    assert_refused(
        "mkdir soft hard outer inner; ln -s ../in/1.ll soft/0.ll; ln in/1.ll hard/0.ll
         mkdir -p tree/sub; cp in/0.ll tree/sub; ln -s ../tree/sub outer/sub; ln -s ../in/0.ll inner",
        &[
            ("in -o soft", "this is an input, in/1.ll,"),
            ("in -o soft --shard 2/2", "this is an input, in/1.ll,"),
            ("in -o hard", "this is an input, in/1.ll,"),
            ("tree -o outer", "by way of a link this is the input tree/sub/0.ll"),
            ("inner -o in", "by way of a link this is the input inner/0.ll"),
            ("- -o out.ll --report in/0.ll < in/0.ll", "this is standard input"),
            ("in/0.ll >> in/0.ll", "would be spoiled"),
            ("triage in >> in/1.ll", "would be spoiled"),
            ("in/0.ll --z3 solver -o solver", "this is an input"),
        ],
    );
}

#[test]
fn two_outputs_never_collide() {
    assert_refused(
        "ln -s new.ll dangling; mkdir links; ln -s ../new.ll links/0.ll; ln -s ../dangling links/1.ll
         echo earlier > log",
        &[
            ("in -o out --report out/2.ll", "two outputs"),
            ("in -o out --report out", "two outputs"),
            ("in -o out --report out/2.ll/r.json", "two outputs"),
            ("in -o out --report out/.eggopt/r.json", "two outputs"),
            ("in/0.ll -o new.ll --report dangling", "two outputs"),
            ("in -o links", "two outputs"),
            ("explain in/0.ll --dot page --html in/../page", "two outputs"),
            ("in/0.ll --report /dev/stdout", "standard output goes here too"),
            ("in/0.ll --report log >> log", "standard output goes here too"),
            ("compare in in --html log >> log", "standard output goes here too"),
        ],
    );
}

#[test]
fn the_originals_of_a_tree_of_links_survive() {
    let corpus = Corpus::new();
    let originals = corpus.tree("in");
    corpus.run("in -o plain", 0);
    corpus
        .shell("cp -rs \"$PWD/in\" soft; cp -rl in hard; eggopt in -o soft; eggopt in -o hard", 0);
    assert_eq!(corpus.tree("in"), originals);
    assert_eq!([corpus.tree("soft"), corpus.tree("hard")], [(); 2].map(|()| corpus.tree("plain")));

    // Nor does a run into a copy of an output folder change the first, or its records.
    let first = corpus.tree("plain");
    corpus.shell("cp -rl plain copy; eggopt in -o copy --effort low", 0);
    assert_eq!(corpus.tree("plain"), first);
}

#[test]
fn a_module_may_replace_itself_and_keeps_its_permissions() {
    let corpus = Corpus::new();
    let lines = "chmod 640 in/0.ll; ln -s in/0.ll link.ll; eggopt link.ll -o link.ll
        test -L link.ll; test \"$(stat -c %a in/0.ll)\" = 640; test $(grep -c 'call i32' in/0.ll) = 0
        eggopt - -o in/1.ll < in/1.ll; test $(grep -c 'call i32' in/1.ll) = 0
        ln -s in same; eggopt in -o same; test $(grep -c 'call i32' in/2.ll) = 0
        ln -s new/2.ll dangling; eggopt in/2.ll -o dangling; test -L dangling; test -s new/2.ll";
    corpus.shell(lines, 0);
}

#[test]
fn a_read_only_file_is_heeded() {
    let setup = "mkdir out; echo mine | tee locked locked.jsonl > out/3.ll; chmod a-w locked* out/3.ll in/0.ll";
    let documents = DOCUMENTS.map(|command| command.replace("OUT", "locked"));
    let others = ["in/0.ll -o in/0.ll", "in/3.ll -o out", "in -o new --report locked.jsonl"];
    let commands = documents.iter().map(String::as_str).chain(others);
    assert_refused(setup, &commands.map(|it| (it, "it is read-only")).collect::<Vec<_>>());

    let corpus = Corpus::new();
    corpus.shell(&format!("{setup}; eggopt in -o out --report r.json"), 1);
    assert_eq!(corpus.failures("r.json"), ["in/3.ll io"]);
    assert_eq!(corpus.tree("out")[std::path::Path::new("3.ll")], "mine\n");
}

#[test]
fn a_stream_is_written_in_place() {
    let corpus = Corpus::new();
    corpus.shell("ln -s /dev/stdout link.jsonl; mkfifo pipe", 0);
    for (command, content) in [
        ("eggopt in/0.ll -o /dev/stdout", "define"),
        ("eggopt in/0.ll -o /dev/null --report /proc/self/fd/1", "totals"),
        ("eggopt in -o out --report link.jsonl", "totals"),
        ("eggopt in/0.ll -o /dev/fd/7 7>&1 >/dev/null", "define"),
        ("eggopt explain in/0.ll --dot /dev/stderr 2>&1", "digraph"),
        ("cat pipe & eggopt in/0.ll -o pipe; wait", "define"),
    ] {
        for redirection in [">", ">>"] {
            let lines = format!("{{ echo earlier; {command}; echo later; }} {redirection} log");
            corpus.shell(&format!("rm -f log; {lines}"), 0);
            let log = corpus.read("log");
            assert!(log.starts_with("earlier\n") && log.ends_with("later\n"), "{lines}: {log}");
            assert_says(&log, content);
        }
    }
    assert_says(&corpus.run("in/0.ll -o /dev/fd/9", 2), "descriptor 9 is not open for writing");
}

#[test]
fn a_run_that_is_refused_leaves_an_earlier_report() {
    assert_refused(
        "eggopt in -o out --report r.jsonl; echo '{' > cut.json",
        &[
            ("in -o out --report r.jsonl --disable nothing", "no rule or family"),
            ("merge-reports cut.json -o r.jsonl", "no whole report"),
            ("merge-reports r.jsonl -o out/../r.jsonl", "this is an input"),
        ],
    );
}

#[test]
fn an_output_folder_among_the_inputs_keeps_the_modules_that_it_had() {
    let setup = "mkdir in/lib; cp in/1.ll in/lib/0.ll";
    assert_refused(setup, &[("in -o in/lib", "in/lib/0.ll: error: this module lies in an input")]);
    Corpus::new().shell("eggopt in -o in/out; eggopt in -o in/out; test ! -e in/out/out", 0);
}
