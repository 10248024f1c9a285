"""The report in Chromium, compared with the tables as pandas reads them."""

import re

import pandas as pd
import pytest
from support import write_study

A4_INSIDE_MARGINS = 672  # pixels
STICKING_OUT = """(boxes) => boxes.filter((box) => {
    const { left, right } = box.getBoundingClientRect();
    return box.checkVisibility() && (left < 0 || right > document.documentElement.clientWidth + 0.5);
}).map((box) => box.outerHTML.slice(0, 80))"""
TOP_DOT = """(plot) => {
    const dots = [...plot.querySelectorAll(".dots")].flatMap((path) => path.getAttribute("d").split("M").slice(1));
    const [x, y] = dots.map((dot) => dot.split(/[ h]/).map(Number)).sort((a, b) => a[1] - b[1])[0];
    return { x, y };
}"""


def table(report, name):
    return pd.read_csv(report.parent / f"{name}.csv").replace(r"^'(?=[-=+@])", "", regex=True)


def predictions(report, direct):
    rows = table(report, "predictions").query("size == 30").set_index("id")
    return rows[(rows["baseline"] == "none") == direct].eval("error = predicted - reference")


def point_at_top_dot(plot):
    plot.hover(position=plot.evaluate(TOP_DOT))
    return plot.locator(".card b").inner_text()


@pytest.fixture
def page(opened, awkward):
    with opened(awkward) as page:
        yield page


def test_the_answer_comes_first_and_names_stay_text(page, awkward):
    (best,) = table(awkward, "routes").query("best").itertuples()
    mae = table(awkward, "learning_curves").query("baseline == @best.baseline and size == 30")["mae"].item()
    answer = page.locator(".answer")
    assert answer.bounding_box()["y"] < 250
    route, error, labels = (cell.splitlines()[0] for cell in answer.locator("dd").all_inner_texts())
    assert (route, error) == ("paper, from =SUM(1;2)<script>", f"{mae:#.3g} kcal/mol")
    assert labels.split()[-1] == f"{best.labels:,.0f}"
    assert "</script><i>$\\high$" in answer.inner_text()
    assert page.locator("h1").inner_text() == "x=1+1 (trial)"
    order = ["curves", "shifts", "worst", "explore", "drops", "provenance"]
    assert page.locator("h2[id]").evaluate_all("(all) => all.map((h) => h.id)") == order
    worst = predictions(awkward, direct=False)["error"].abs().nlargest(12).index
    assert page.locator(".worst .id").all_inner_texts() == list(worst)
    assert re.search(r"<!--<script>3\t.*<b>failed", page.locator("details[open]").inner_text())
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 5)


def test_curves_answer_the_pointer_and_can_be_hidden(page, awkward):
    plot, curves = page.locator(".learning"), table(awkward, "learning_curves").query("size == 30")
    for mae in curves["mae"]:
        plot.locator(".route").first.locator("circle").last.hover(force=True)
        shown = re.search(r"30 labels\nMAE (\S+)", plot.locator(".card").inner_text())
        assert float(shown[1]) == pytest.approx(mae, abs=0.005)
        page.locator(".curves button[aria-pressed=true]").first.click()
    assert page.locator(".plot .route").count() == 0
    page.locator(".curves button").first.press("Enter")
    assert page.locator(".plot .route").count() == 2


def test_parity_plots_name_their_molecules_for_each_route(page, awkward):
    for direct in (False, True):
        rows = predictions(awkward, direct)
        page.select_option(".predictions select", index=int(not direct))
        assert point_at_top_dot(page.locator(".parity")) == rows["predicted"].idxmax()
        assert f"predicted {rows['predicted'].max():.2f}" in page.locator(".parity .card").inner_text()
        assert point_at_top_dot(page.locator(".residual")) == rows["error"].idxmax()


def test_the_map_switches_recolours_and_zooms(page, awkward):
    plot, maps = page.locator(".map"), table(awkward, "maps").set_index("id")
    for method in ("eigenmaps", "pca"):
        page.locator("#map select").first.select_option(method)
        assert maps[f"{method}_y"][point_at_top_dot(plot)] == pytest.approx(maps[f"{method}_y"].max(), rel=0.01)
    assert plot.locator(".dots").count() == 3
    page.locator("#map select").last.select_option("error")
    assert plot.locator(".dots").count() > 3
    whole, box = plot.evaluate(TOP_DOT), plot.bounding_box()
    plot.hover(position={"x": 100, "y": 100})
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 300)
    page.mouse.up()
    assert plot.evaluate(TOP_DOT)["y"] < 0
    plot.dblclick()
    assert plot.evaluate(TOP_DOT) == whole


def test_nothing_sticks_out_on_a_laptop_or_a_phone_and_a_tap_reads_a_plot(opened, awkward):
    with opened(awkward, has_touch=True) as page:
        for width in (1280, 320):
            page.set_viewport_size({"width": width, "height": 700})
            plot = page.locator(".residual")
            page.wait_for_function("(s) => Math.abs(s.viewBox.baseVal.width - s.clientWidth) < 2", arg=svg_of(plot))
            plot.tap(position=plot.evaluate(TOP_DOT))
            assert plot.locator(".card").is_visible()
            assert page.locator("figure, .card, .wide, li, p, dd").evaluate_all(STICKING_OUT) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def svg_of(plot):
    return plot.locator("> svg").element_handle()


def test_print_cuts_nothing_off_and_keeps_the_plots(opened, awkward):
    with opened(awkward, A4_INSIDE_MARGINS) as page:
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5
        page.emulate_media(media="print")
        assert page.locator("table, figure, li").evaluate_all(STICKING_OUT) == []
        assert not page.locator("nav").is_visible()
        assert min(plot.bounding_box()["height"] for plot in page.locator(".plot").all()) > 250
        sizes = page.locator("td, p, li, text").evaluate_all("(all) => all.map((e) => getComputedStyle(e).fontSize)")
        assert min(float(size[:-2]) for size in sizes if size != "7px") >= 9  # sketches are magnified


def test_pictures_stand_in_where_scripts_cannot_run(opened, awkward):
    with opened(awkward, 360, java_script_enabled=False) as page:
        assert [100 < image.bounding_box()["width"] < 360 for image in page.locator("img").all()] == [True] * 3
        assert page.locator("figure:visible").count() == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sizes": []}, "Closest baseline\nlow"),
        ({"sizes": [20], "validation": {"holdout": 10}, "unit": "eV", "goal": {"error": 1e-4}}, "not reached"),
        ({"goal": {"costs": {"high": 1, "low": 2}, "molecules": 3}}, "compute every molecule, at a cost of 3"),
    ],
)
def test_other_answers(opened, reported, tmp_path, keys, words):
    with opened(reported(write_study(tmp_path, 50, **keys))) as page:
        assert words in page.locator(".answer").inner_text()
