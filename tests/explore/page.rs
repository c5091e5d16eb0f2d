//! The page of `eggopt explain --html`, in a browser.

use super::browser::Browser;
use super::{AARCH64, FREE_DIVISION, HOSTILE, MIXED, output};
use crate::support::{Workspace, fixture};

/// 1,000 unnamed instructions, with one thing to gain in the middle.
fn long_function() -> String {
    let mut body = String::new();
    for step in 0..250 {
        let (last, at) = (4 * step + 2, 4 * step + 3);
        let [a, b, c] = [at, at + 1, at + 2];
        body += &format!("  %{a} = load volatile i32, ptr %0\n");
        body += &match step {
            125 => format!("  %{b} = add i32 %{last}, %{a}\n  %{c} = sub i32 %{b}, %{a}\n"),
            _ => format!("  %{b} = call i32 @next(i32 %{last})\n  %{c} = xor i32 %{b}, %{a}\n"),
        };
        body += &format!("  %{} = call i32 @next(i32 %{c})\n", at + 3);
    }
    format!(
        "{AARCH64}declare i32 @next(i32)\ndefine i32 @long(ptr %0, i32 %1, i32 %2) {{\nstart:\n{body}  ret i32 %1002\n}}\n"
    )
}

#[test]
fn pages_show_the_run_answer_clicks_and_load_nothing() {
    let (space, browser) = (Workspace::new(), Browser::start());
    space.write("hostile.ll", HOSTILE);
    space.write("long.ll", long_function());
    space.write(
        "any.json",
        r#"{"version": 1, "extends": "aarch64", "objective": "size", "thresholds": {"function": 0}}"#,
    );
    let visit = |browser: &Browser, args: &[&str], check: &dyn Fn(&Browser)| {
        output(&space, &[&["explain", "--html", "page.html"], args].concat());
        browser.open(&space.path("page.html"));
        check(browser);
        browser.assert_is_whole_and_quiet();
    };

    visit(
        &browser,
        &[&fixture("examples/tour.ll"), "--function", "saturating_step_back"],
        &|browser| {
            assert!(
                browser
                    .text("#diff .added")
                    .contains("%last = select i1 %present, i32 %length, i32 0")
            );
            assert!(browser.text("#changes ol").contains("usub-sat-of-add"));
            assert!(!browser.text("#changes .egraph pre").contains("poison"));
            browser.click("#changes .eclass:has(.entry.one-way.chosen)");
            let details = browser.text("#changes .egraph pre");
            assert!(
                details.contains("may be poison")
                    && details.contains("cost ")
                    && details.contains("✓ may become"),
                "{details}"
            );
            assert_eq!(browser.eval("document.querySelectorAll('.eclass.selected').length"), 1);
            let overlapping = "[...document.querySelectorAll('#changes .frame')].map(frame => frame.getBoundingClientRect())
            .some((a, i, all) => all.slice(0, i).some(b => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom))";
            assert_eq!(browser.eval(overlapping), false);
            assert!(
                browser.eval("document.querySelectorAll('#growth circle').length").as_u64()
                    > Some(2)
            );
        },
    );

    visit(&browser, &["hostile.ll"], &|browser| {
        browser.click("#changes .eclass:has(.entry.one-way.chosen)");
        assert!(browser.text("#changes .egraph pre").contains("%<b id=hurt>"));
        assert_eq!(browser.text("h1"), "@</title><script>window.hurt=1</script>");
        assert_eq!(
            browser.eval("[window.hurt, document.images.length, document.scripts.length].join()"),
            ",0,1"
        );
    });

    space.write("mixed.ll", MIXED);
    space
        .write("grid.c", "int mix() {\n  return a ^ b ^ b; // <script>window.hurt=1</script>\n}\n");
    visit(&browser, &["mixed.ll", FREE_DIVISION], &|browser| {
        assert_eq!(browser.text("h1"), "Grid::mix()");
        assert!(browser.text(".warning").starts_with("Regression"));
        assert!(browser.text("#blame .added").contains("udiv"));
        assert!(
            browser.text("#assembly").contains("csel")
                && browser.text("#assembly .added").contains('w')
        );
        assert!(browser.text("#source .touched").contains("b; // <script>"));
        assert!(!browser.text("#why-not .idle").contains("becomes"));
        browser.click("#why-not .idle > summary");
        assert!(browser.text("#why-not .idle").contains("becomes"));
    });

    visit(&browser, &["long.ll", "--costs", "any.json"], &|browser| {
        let lines = |browser: &Browser| browser.text("#diff .diff").lines().count();
        assert!(lines(browser) < 30, "{}", browser.text("#diff"));
        assert!(browser.text("#diff .removed").contains("%504 = add i32 %502, %503"));
        browser.click("#diff summary");
        assert!(lines(browser) > 400);
        let drawn =
            browser.eval("document.querySelectorAll('#e-graph details[open] .eclass').length");
        assert!((2..=32).contains(&drawn.as_u64().unwrap()), "{drawn}");
    });

    visit(&browser, &[&fixture("amdgpu/split-lanes.ll")], &|browser| {
        assert!(browser.text("#costs").contains("predicted VGPRs"));
        assert!(browser.text("#changes").contains("split-lanes"));
        assert!(browser.text("#pressure").contains(" waves"));
        let tops = browser.eval(
            "[...document.querySelectorAll('#pressure polyline')].map(line => line.getBBox().y)",
        );
        assert!(
            tops[1].as_f64().unwrap() > tops[0].as_f64().unwrap(),
            "the pressure falls: {tops}"
        );
    });
}
