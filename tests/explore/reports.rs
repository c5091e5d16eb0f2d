//! The pages of `compare`, `cost`, `tune` and `sweep`, in a browser.

use std::fs;

use super::browser::Browser;
use super::{HOSTILE, output};
use crate::support::{Workspace, fixture};

/// The numbers of a column, from the top.
fn column(browser: &Browser, index: usize) -> Vec<f64> {
    let keys = format!(
        "[...document.querySelectorAll('.rows > tbody')].map(body => +body.rows[0].cells[{index}].dataset.key)"
    );
    serde_json::from_value(browser.eval(&keys)).unwrap()
}

#[test]
fn pages_plot_sort_open_diffs_and_keep_names_as_text() {
    let (space, browser) = (Workspace::new(), Browser::start());
    fs::create_dir(space.path("in")).unwrap();
    for name in ["phi.ll", "select.ll", "saturating.ll"] {
        fs::copy(fixture(&format!("rewrites/{name}")), space.path("in").join(name)).unwrap();
    }
    space.write("in/<img src=x>.ll", HOSTILE);
    output(&space, &["in", "-o", "out"]);
    for (command, plots) in [
        (&["compare", "in", "out"][..], 2),
        (&["cost", "in"], 4),
        (&["tune", "in", "-o", "tuned.json", "--flat", "--budget=2", "--folds=2"], 6),
        (&["sweep", "in", "--vary=control.select=0,2"], 1),
    ] {
        output(&space, &[command, &["--html=page.html"]].concat());
        browser.open(&space.path("page.html"));
        let drawn = "[...document.querySelectorAll('.plot svg')].filter(svg => svg.querySelector('.series > *') && !svg.outerHTML.includes('NaN')).length";
        assert_eq!(browser.eval(drawn), plots, "{command:?}");
        if command[0] != "sweep" {
            browser.click(".rows th:nth-child(2) button");
            let sizes = column(&browser, 1);
            assert!(sizes.is_sorted() && sizes.first() < sizes.last(), "{sizes:?}");
            browser.click(".rows th:nth-child(2) button");
            assert!(column(&browser, 1).iter().eq(sizes.iter().rev()));

            browser.eval("[...document.querySelectorAll('.rows > tbody')].find(body => body.innerText.includes('<img src=x>')).id = 'odd'");
            assert!(
                browser.text("#odd button").contains("@</title><script>window.hurt=1</script>")
            );
            browser.click("#odd button");
            assert!(browser.text("#odd .ir .added").contains("%\"<b id=hurt>\" = select"));
            assert!(browser.text("#odd .assembly .removed").contains('w'));
            browser.click("#odd button");
            assert_eq!(browser.eval("document.querySelectorAll('.diff').length"), 0);
        }
        assert_eq!(
            browser.eval("[window.hurt, document.images.length, document.scripts.length].join()"),
            ",0,1"
        );
        browser.assert_is_whole_and_quiet();
    }
}
