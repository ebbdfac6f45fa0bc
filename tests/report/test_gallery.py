"""The examples of a report, in real browsers."""

import shutil

import numpy as np
import pytest
from PIL import Image

import detmap
from detmap import analysis, report
from tests.report.firefox import firefox
from tests.report.scenes import confusing_scene

pytestmark = pytest.mark.optional


@pytest.fixture
def result():
    return detmap.evaluate(*confusing_scene(1), threshold=0.4, by="odd")


@pytest.fixture
def images(tmp_path):
    pytest.importorskip("cv2")
    (tmp_path / "images").mkdir()
    for at in range(12):
        noise = np.random.default_rng(at).integers(256, size=(300, 400, 3), dtype=np.uint8)
        Image.fromarray(noise).save(tmp_path / f"images/{at} #é.png", compress_level=0)
    return tmp_path / "images"


def listed(page):
    return int(page.text_content("#example-count").split()[0])


def test_each_number_leads_to_as_many_examples(visit, result, tmp_path):
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    count_after_click = """(elements, inner) => elements.map((element) => {
        element.click();
        const counts = [inner ? element.querySelector(inner) : element, document.querySelector("#example-count")];
        const numbers = counts.map((each) => parseInt(each.textContent));
        element.click();
        return numbers;
    })"""
    for selector, inner in (("#point button", None), ("#matrix [data-filter]", None), ("#errors tbody tr", ".live")):
        pairs = page.eval_on_selector_all(selector, count_after_click, inner)
        assert len(pairs) >= 3
        assert [shown for shown, _ in pairs] == [examples for _, examples in pairs]

    page.click("text=/^Likely wrong classes/ >> xpath=.. >> tbody tr")
    suspect = analysis.likely_wrong_classes(result)[0]
    assert f"{suspect['predicted_class']} {suspect['score']:#.2g}" in page.text_content("#crops")
    assert set(page.locator("#crops .file").all_text_contents()) == {suspect["image"]}


def test_filters_combine_with_the_threshold_and_are_kept_in_the_address(visit, result, tmp_path):
    page = visit(report.write_report(result, tmp_path / "report.html").files[0])
    everything = listed(page)
    for selector in ("#classes tr[data-index='2']", "#fp", "[data-filter='row=1']"):
        page.click(selector)
    page.fill("#threshold-value", "0.2")
    page.press("#threshold-value", "Enter")
    page.reload()
    rows = analysis.outcomes(result, 0.2)
    scores = rows["score"][(rows["class"] == "c") & (rows["outcome"] == "FP") & (rows["image_id"] % 2 == 1)]
    names = page.locator("#crops b").all_text_contents()
    assert [float(name.split()[-1]) for name in names] == sorted(scores, reverse=True) != []
    assert page.locator("#filters button").all_text_contents() == ["c ×", "false positive ×", "odd: 1 ×"]
    page.goto(page.url.split("#")[0] + "#class=99&error=x")
    page.wait_for_selector("#clear-filters", state="hidden")
    assert listed(page) == everything


def test_a_crop_opens_its_image_in_a_dialog_even_on_a_phone(visit, result, images, tmp_path):
    page = visit(report.write_report(result, tmp_path / "report.html", images=images).files[0], "#outcome=3")
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.click(".crop")
    assert page.locator("#viewer").bounding_box() == {"x": 0, "y": 0, "width": 320, "height": 640}
    assert " → " in page.text_content("#viewer-title")
    page.keyboard.press("ArrowRight")
    name = page.text_content("#viewer-image").removeprefix(f"2 of {listed(page)}, in ")
    (counts,) = (row for row in analysis.worst_images(result, most=12) if row["image"] == name)
    tp, fp, fn, mixed = (page.locator(f"#stage .mark.{look}").count() for look in ("tp", "fp", "fn", "mixed"))
    assert (tp, fp + mixed, fn + mixed) == (counts["tp"], counts["fp"], counts["fn"])
    assert page.locator("#stage .tp .object").count() == tp
    page.keyboard.press("+")
    assert float(page.get_attribute("#stage", "viewBox").split()[2]) == pytest.approx(400 / 1.5)
    page.uncheck("#viewer [data-look=mixed]")
    assert page.locator("#stage .mixed:visible").count() == 0
    page.keyboard.press("Escape")
    assert page.locator("#viewer").is_hidden()


def test_images_beyond_the_size_of_the_page_become_crops_or_links(visit, result, images, tmp_path, monkeypatch):
    monkeypatch.setattr("detmap.report.page_images.PAGE_BYTES", 500_000)
    monkeypatch.setattr("detmap.report.page_images.LEAST_BYTES", 0)
    (file,), notices = report.write_report(result, tmp_path / "report.html", images=images, most=1)
    assert 350_000 < file.stat().st_size < 650_000
    assert " of 12 images, and crops of " in notices[-1]
    page = visit(file, linked=images)
    for error in range(6):
        page.click(f"[data-filter='error={error}']")
        assert listed(page)

    monkeypatch.undo()
    (file,), notices = report.write_report(result, file, images=images, link_images=True)
    assert "image/jpeg" not in file.read_text(encoding="utf-8")
    assert not any("crops" in notice for notice in notices)
    page.reload()
    load = "(shown) => { const i = new Image(); i.src = shown.href.baseVal; return i.decode().then(() => i.width); }"
    assert page.eval_on_selector(".crop image", load) == 400


def test_the_page_works_in_firefox(result, images, tmp_path):
    pytest.importorskip("jinja2")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    (file,), _ = report.write_report(result, tmp_path / "report.html", images=images)
    (tmp_path / "profile").mkdir()
    with firefox(program, tmp_path / "profile") as send:

        def find(selector):
            return next(iter(send("FindElement", using="css selector", value=selector).values()))

        send("Navigate", url=f"{file.as_uri()}#threshold=0.25")
        send("ElementClick", id=find("#fp"))
        false_positives = result.at_threshold(0.25).overall.fp
        assert send("GetElementText", id=find("#example-count")).startswith(
            f"{false_positives} here at a score of 0.25"
        )
        assert send("GetCurrentURL").endswith("#threshold=0.25&outcome=1")
        send("ElementClick", id=find(".crop"))
        send("ElementSendKeys", id=find("[data-key=Escape]"), text="\ue014")  # the right arrow
        assert send("GetElementText", id=find("#viewer-image")).startswith(f"2 of {false_positives}")
        assert send("ExecuteScript", script="return document.getElementById('stage').clientHeight", args=[]) > 200


def test_a_comparison_shows_each_changed_object_beside_the_baseline(visit, images, tmp_path):
    truth, detections = confusing_scene(1)
    a, b, c = (detmap.evaluate(truth, each) for each in (detections[40:], detections[:-40], detections))
    comparison = detmap.compare(a, b, c, names=["<i>old", "new", "all"], resamples=20)
    page = visit(report.write_report(comparison, tmp_path / "compare.html", images=images).files[0])
    assert page.locator("#pr-chart path[style]").count() == 3
    page.click("[data-filter='model=0&fixed=1']")
    fixed = analysis.changed_objects(a, b).examples("fixed", 100)
    assert listed(page) == len(fixed) > 0
    before, after = page.locator(".pair").first.locator(".crop").all_text_contents()
    assert (before.startswith("<i>old: "), "true positive" in before) == (True, False)
    assert after.startswith(f"new: {fixed[0]['class']} {fixed[0]['score_b']:#.2g}true positive")
    page.click(".moved [data-filter='class=1']")
    assert listed(page) == sum(row["class"] == "b" for row in fixed)
    page.click(".crop")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#viewer-title").startswith("new: b ")


def test_a_row_says_so_if_the_report_lacks_its_image(visit, result, images, tmp_path):
    worst = analysis.worst_images(result)[0]["image"]
    (images / worst).unlink()
    page = visit(report.write_report(result, tmp_path / "report.html", images=images).files[0])
    page.locator(".list tbody tr", has=page.get_by_text(worst, exact=True)).first.click()
    assert page.inner_text("#no-examples").endswith(f"{worst}: its image file was skipped or did not fit.")
