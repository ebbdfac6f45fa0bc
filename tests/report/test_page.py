"""The report in a real browser."""

import numpy as np
import pytest

import detmap
from detmap import analysis, classification, report
from detmap._utils import display
from tests.report.hostile import NAMES
from tests.report.scenes import confusing_scene
from tests.scenes import A, box, ground_truth, random_scene

pytestmark = pytest.mark.optional
METRICS = ("precision", "recall", "f1", "tp", "fp", "fn")


def shown_names(page):
    return page.locator("#classes tbody tr:visible td:first-child").all_text_contents()


def shown_point(page):
    return [page.text_content(f"#{name}") for name in METRICS]


def test_the_slider_and_a_click_show_the_librarys_metrics(visit, tmp_path):
    result = detmap.evaluate(*random_scene(2))
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    best = analysis.best_f1(result).overall
    assert analysis.at_threshold(result, float(page.input_value("#threshold-value"))).overall[1:] == best[1:]
    assert shown_point(page) == list(map(display.cell, best[1:]))

    pooled_curve = page.inner_html("#pr-chart")
    page.click("#classes tbody tr:nth-child(2)")
    assert page.text_content("#selected") == "class1"
    assert page.inner_html("#pr-chart") != pooled_curve
    seen = set()
    for key in ("Home", "PageUp", "PageUp", "ArrowRight", "End"):
        page.press("#threshold", key)
        seen.add(threshold := float(page.input_value("#threshold-value")))
        rows = analysis.at_threshold(result, threshold).per_class
        assert shown_point(page) == [display.cell(rows[1][name]) for name in METRICS]
        assert page.locator("#classes td:last-child").all_text_contents() == [display.cell(row["f1"]) for row in rows]
    assert len(seen) == 5

    page.click("#all-classes")
    page.click("#best-f1")
    assert page.inner_html("#pr-chart") == pooled_curve


def test_the_table_sorts_and_searches_names_that_stay_text(visit, command, files, tmp_path):
    assert command("eval", *files, "--report", tmp_path / "report.html")[0] == 0
    page, names = visit(tmp_path / "report.html"), list(map(display.printable, NAMES))
    assert shown_names(page) == names
    assert page.locator("img").count() == 0
    page.click("#classes th:nth-child(4)")
    assert shown_names(page) == [names[at] for at in (1, 0, 2, 3, 4)]
    page.click("#classes th:nth-child(4)")
    assert shown_names(page) == [names[at] for at in (2, 3, 0, 1, 4)]
    page.fill("#search", " SCRIPT")
    assert shown_names(page) == [names[1]]
    page.click("#classes tbody tr:visible")
    assert page.text_content("#selected") == names[1]
    assert page.locator("#errors tbody tr").count() == 6


def test_a_classifier_starts_at_its_threshold(visit, command, tmp_path):
    (tmp_path / "scores.csv").write_text("y,s\n1,2.5\n0,1\n1,0.25\n0,-4\n")
    words = ["--label", "y", "--score", "s", "--threshold", 0.5, "--report", tmp_path / "report.html"]
    assert command("classify", tmp_path / "scores.csv", *words)[0] == 0
    page = visit(tmp_path / "report.html")
    assert shown_point(page) == ["0.500", "0.500", "0.500", "1", "1", "1"]
    assert page.text_content("#metrics dd") == "0.750"
    assert page.locator("#roc-chart circle").count() == 1
    assert page.locator("#search").is_hidden()
    assert "Click a heading" not in page.inner_text("main")


@pytest.mark.parametrize(
    "make",
    [
        lambda: classification.evaluate([0, 1, 2, 2], np.eye(4, 3) * 0.7 + 0.1),
        lambda: classification.evaluate([[1, 0], [1, 0]], [[0.9, 0.1], [0.4, 0.6]]),
        lambda: classification.evaluate(list("abc"), predicted=list("abb")),
        lambda: detmap.evaluate(ground_truth(box(*A)), []),
        lambda: detmap.evaluate(ground_truth(), [box(*A, score=7)]),
        lambda: detmap.Result(detmap.evaluate(*random_scene(0)).matches),
    ],
)
def test_every_kind_of_result_makes_a_working_page(visit, tmp_path, make):
    result = make()
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    page.click("#classes tbody tr:last-child")
    assert shown_names(page) == [row["name"] for row in result.per_class]
    assert "NaN" not in page.inner_html("main")


def test_with_folds_the_headline_is_their_mean(visit, tmp_path):
    result = classification.evaluate([0, 1, 0, 1], [0.1, 0.2, 0.9, 0.8], folds=[1, 1, 2, 2])
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    assert page.text_content("#metrics dd") == "0.500 ± 0.707"


def test_a_class_without_objects_comes_last_and_keeps_its_own_metrics(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = detmap.evaluate(ground_truth(box(*A, label=2)), [box(*A, label=2, score=0.9)])
    result.notices.append(f"See {tmp_path / 'labels.txt'}.")
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    assert shown_names(page) == ["dog", "cat"]
    assert page.locator("#classes td:last-child").all_text_contents() == ["1.000", "n/a"]
    assert "See labels.txt." in page.text_content("#notices")


def type_into(page, selector, value):
    page.fill(selector, str(value))
    page.press(selector, "Enter")


def shown_matrix(page):
    read = "(rows) => rows.map((row) => [...row.cells].slice(1).map((cell) => +cell.textContent.replace(/\\D/g, '')))"
    return page.eval_on_selector_all("#matrix tbody tr", read)


@pytest.mark.parametrize("most_scores", [10**6, 50])
def test_the_matrix_and_the_errors_follow_any_threshold(visit, tmp_path, monkeypatch, most_scores):
    monkeypatch.setattr("detmap.report.page_data.MOST_SCORES", most_scores)
    result = detmap.evaluate(*confusing_scene(3))
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    for typed in (0, 0.3001, 0.5, 0.777, 2):
        type_into(page, "#threshold-value", typed)
        threshold = float(page.input_value("#threshold-value"))
        assert threshold == typed or (most_scores == 50 and typed < threshold < typed + 0.01)
        assert shown_point(page) == list(map(display.cell, result.at_threshold(threshold).overall[1:]))
        assert shown_matrix(page) == analysis.confusion_matrix(result, threshold).matrix.tolist()
        counts = analysis.error_types(result, threshold).count_at_threshold.values()
        assert page.locator("#errors td.live").all_text_contents() == list(map(display.cell, counts))


def test_thresholds_by_class_hold_until_the_slider_moves(visit, tmp_path):
    result = detmap.evaluate(*confusing_scene(4), threshold={"a": 0.2, "b": 0.5, "c": 0.8})
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    assert shown_point(page) == list(map(display.cell, result.at_threshold().overall[1:]))
    assert shown_matrix(page) == analysis.confusion_matrix(result).matrix.tolist()
    assert page.get_attribute("#threshold", "aria-valuetext") == "by class"
    assert page.locator("#threshold-chart circle").count() == 0
    type_into(page, "#threshold-value", 0.4)
    assert shown_matrix(page) == analysis.confusion_matrix(result, 0.4).matrix.tolist()


def test_the_best_f1_and_the_targets_are_the_librarys(visit, tmp_path):
    result = detmap.evaluate(*confusing_scene(5))
    page = visit(report.write_report(result, tmp_path / "report.html").files[0], "#class=1")

    def is_shown(points):
        return shown_point(page) == [display.cell(points.per_class[1][name]) for name in METRICS]

    page.click("#best-f1")
    assert is_shown(analysis.best_f1(result))
    type_into(page, "#target", 0.3)
    assert is_shown(analysis.threshold_for_precision(result, 0.3))
    page.select_option("#target-metric", "recall")
    assert is_shown(analysis.threshold_for_recall(result, 0.3))
    type_into(page, "#target", 1)
    assert page.text_content("#unreached") == "No threshold reaches a recall of 1."


def test_the_slider_skips_no_recall_of_a_rare_class_and_moves_the_matrix(visit, tmp_path):
    labels, scores = [1] * 5 + [0] * 95, [0.0011, 0.0012, 0.0013, 0.0014, 0.9, *np.linspace(0, 0.001, 95)]
    page = visit(report.write_report(classification.evaluate(labels, scores), tmp_path / "report.html").files[0])
    page.press("#threshold", "Home")
    for found in (5, 4, 3, 2, 1):
        page.press("#threshold", "ArrowRight")
        assert shown_matrix(page) == [[95, 0], [5 - found, found]]
    assert page.text_content("#tn") == "95"
    assert "Type II error" in page.text_content("#metrics")


def test_a_multi_label_page_counts_what_a_label_is_confused_with(visit, tmp_path):
    truth, predicted = [[1, 0, 0], [1, 0, 1], [0, 1, 0], [1, 0, 0]], [[0, 1, 0], [0, 1, 1], [0, 1, 1], [1, 0, 0]]
    result = classification.evaluate(truth, np.array(predicted, float), threshold=0.5)
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    assert shown_matrix(page) == [[1, 2, 0], [0, 1, 0], [0, 0, 1]]


def test_a_long_table_stays_sorted_has_one_tab_stop_and_prints_whole(visit, tmp_path):
    random = np.random.default_rng(0)
    result = classification.evaluate(random.random((40, 130)) < 0.3, random.random((40, 130)))
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    page.click("#classes th:last-child")
    type_into(page, "#threshold-value", 0.7)
    f1 = page.locator("#classes td:last-child").all_text_contents()
    assert (len(f1), f1) == (100, sorted(f1, reverse=True))
    page.press("#classes tr[tabindex='0']", "ArrowDown")
    page.keyboard.press("Space")
    assert page.text_content("#selected") == shown_names(page)[1]
    page.click("#later-classes")
    assert len(shown_names(page)) == 30
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, within its margins
    assert len(shown_names(page)) == 130
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert page.locator("#threshold").is_hidden()


def test_a_tie_is_rounded_as_the_command_rounds_it(visit, tmp_path):
    result = classification.evaluate([1] * 16 + [0], [*range(16, 0, -1), 0])
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    for found in range(1, 17):
        type_into(page, "#threshold-value", 17 - found)
        assert page.text_content("#recall") == display.cell(found / 16)


def test_a_target_is_not_shown_beside_the_counts_of_another_class(visit, tmp_path):
    page = visit(report.write_report(detmap.evaluate(*confusing_scene(5)), tmp_path / "report.html").files[0])
    type_into(page, "#target", 0.1)
    threshold = page.input_value("#threshold-value")
    assert page.input_value("#target") == "0.1"
    page.click("#classes tr[data-index='1']")
    assert (page.input_value("#target"), page.input_value("#threshold-value")) == ("", threshold)


def test_the_matrix_keeps_the_word_background_whole_on_a_phone(visit, tmp_path):
    truth = ground_truth(box(*A), names=[f"c{at}" for at in range(20)])
    page = visit(report.write_report(detmap.evaluate(truth, [box(*A, score=0.9)]), tmp_path / "report.html").files[0])
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator("#confusion").scroll_into_view_if_needed()
    count_lines = "(cell) => { const r = new Range(); r.selectNodeContents(cell); return r.getClientRects().length; }"
    assert page.eval_on_selector("#matrix tbody tr:last-child th", count_lines) == 1
